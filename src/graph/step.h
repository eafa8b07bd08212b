// The data of one step: which rows there are, and where each sequence keeps its state. It is all that changes between
// two replays of a plan. One block of memory with no pointers, so that a device can copy or send it as it is.
#ifndef QN_GRAPH_STEP_H
#define QN_GRAPH_STEP_H

#include "base/error.h"
#include "graph/ops.h"

enum {
    QN_PAGE_POSITIONS = 64 // positions in a KV page
};

// A sequence's rows are neighbours, at consecutive positions.
typedef struct qn_step_sequence {
    uint32_t first_row;
    uint32_t row_count;
    uint32_t position;   // of its first row
    uint32_t first_page; // where its page table starts in qn_step_pages
} qn_step_sequence;

typedef struct qn_step_row {
    uint32_t token;
    uint32_t position;
    uint32_t page; // that holds this position
} qn_step_row;

typedef struct qn_step_limits {
    uint32_t rows[QN_AXIS_COUNT];
    uint32_t sequences;
    uint32_t positions; // of one sequence
} qn_step_limits;

typedef struct qn_step {
    qn_step_limits limits;
    uint32_t live[QN_AXIS_COUNT];
    uint32_t sequence_count;
    uint32_t page_count;
    // The arrays below follow, in that order, each as long as the limits allow.
} qn_step;

static inline const qn_step_row *qn_step_rows(const qn_step *step) {
    return (const qn_step_row *)(step + 1);
}

// For each logit row, its token row.
static inline const uint32_t *qn_step_logit_rows(const qn_step *step) {
    return (const uint32_t *)(qn_step_rows(step) + step->limits.rows[QN_AXIS_TOKENS]);
}

static inline const qn_step_sequence *qn_step_sequences(const qn_step *step) {
    return (const qn_step_sequence *)(qn_step_logit_rows(step) + step->limits.rows[QN_AXIS_LOGITS]);
}

static inline const uint32_t *qn_step_pages(const qn_step *step) {
    return (const uint32_t *)(qn_step_sequences(step) + step->limits.sequences);
}

qn_step *qn_step_create(const qn_step_limits *limits, quern_error *error);
void qn_step_destroy(qn_step *step);

// Empties the step, to fill it again.
void qn_step_clear(qn_step *step);

// Adds `count` tokens of one sequence, the first at `position`. `pages` is its page table, from position 0 to the last
// of these tokens. The last `logit_count` of them ask for logits, which come in the order asked. The caller keeps
// within the limits and the vocabulary.
void qn_step_add(qn_step *step, const int32_t *tokens, uint32_t count, uint32_t position, const uint32_t *pages,
                 uint32_t logit_count);

#endif
