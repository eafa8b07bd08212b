// The graphs that ops are checked and timed on. Their inputs are rows of random tables, picked by token.
#ifndef QN_PLAN_OP_CASES_H
#define QN_PLAN_OP_CASES_H

#include "graph/builder.h"

enum {
    QN_CASE_VOCABULARY = 101,
    QN_CASE_POSITIONS = 4608, // the most that a case may be run for
};

typedef struct qn_case_builder qn_case_builder;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that reads best in a table
typedef struct qn_op_case {
    qn_op op;
    const char *variant;
    qn_value (*build)(qn_case_builder *builder);
    bool each_type; // it is run for every tensor type; otherwise for F32
    bool extras;    // has its pattern's optional parts, or extreme values

    // What `build` reads, where it applies.
    uint32_t width;   // of an input row; 0: an awkward one
    uint32_t outputs; // of a matrix
    uint32_t heads;
    qn_kv_shape kv;
    uint32_t window;
    bool sinks;
    bool in_later_block; // than the write of its keys, so that attention runs on the logit rows alone
    uint32_t frames;     // that attention is over
    bool write_once;     // they come from the input, through write-once state
    uint32_t stride;     // of unfold
    qn_rope_pairing pairing;
    qn_activation activation;
    bool one_gate; // for all of a GLU's row
    uint32_t experts;
    uint32_t choices;
    uint32_t taps;   // of a convolution or of unfold
    uint32_t states; // of a scan
    qn_delta_shape delta;
} qn_op_case;

// Small and awkward, for checking; the sizes of real models, for timing. NULL past the last.
const qn_op_case *qn_op_case_at(size_t index);
const qn_op_case *qn_op_perf_case_at(size_t index);

// Whether a case is run with `type`, and is of the op named, if one is.
bool qn_op_case_selected(const qn_op_case *op_case, const char *name, uint32_t type);

// The same graph every time: the sum of `copies` of the case, with a row for each logit row.
qn_graph *qn_op_case_graph(const qn_op_case *op_case, qn_type type, uint32_t copies, quern_error *error);

#endif
