// The small graphs that the op check runs. Their inputs are rows of random tables, picked by token.
#ifndef QN_PLAN_OP_CASES_H
#define QN_PLAN_OP_CASES_H

#include "graph/builder.h"

enum {
    QN_CASE_VOCABULARY = 101
};

typedef struct qn_case_builder qn_case_builder;

typedef struct qn_op_case {
    qn_op op;
    const char *variant;
    qn_value (*build)(qn_case_builder *builder);
    bool each_type; // it is run for every tensor type; otherwise for F32

    // What `build` reads, where it applies.
    uint32_t heads;
    qn_kv_shape kv;
    uint32_t window;
    qn_rope_pairing pairing;
    bool extras; // has its pattern's optional parts, or extreme values
} qn_op_case;

// NULL past the last.
const qn_op_case *qn_op_case_at(size_t index);

// The same graph every time. Its result has a row for each logit row.
qn_graph *qn_op_case_graph(const qn_op_case *op_case, qn_type type, quern_error *error);

#endif
