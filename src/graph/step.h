// The data of one step: which rows there are, and where each sequence keeps its state. It is all that changes between
// two replays of a plan. One block of memory with no pointers, so that a device can copy or send it as it is.
#ifndef QN_GRAPH_STEP_H
#define QN_GRAPH_STEP_H

#include "base/error.h"
#include "graph/ops.h"

enum {
    QN_PAGE_POSITIONS = 64 // positions in a KV page
};

static inline uint32_t qn_pages_of(uint32_t positions) {
    return (positions + QN_PAGE_POSITIONS - 1) / QN_PAGE_POSITIONS;
}

#define QN_NO_SLOT UINT32_MAX

// A sequence's rows are neighbours, at consecutive positions.
typedef struct qn_step_sequence {
    uint32_t first_row;
    uint32_t row_count;
    uint32_t position;                     // of its first row
    uint32_t first_pages[QN_PAGED_STORES]; // where its page tables start in qn_step_pages
    uint32_t source; // the slot with its recurrent state before its first row; QN_NO_SLOT means zeros
    uint32_t block;  // with its write-once state
} qn_step_sequence;

typedef struct qn_step_row {
    uint32_t token;
    uint32_t position;
    uint32_t pages[QN_PAGED_STORES]; // that hold this position
    uint32_t snapshot;               // the slot that gets the recurrent state after this row, or QN_NO_SLOT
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
    uint32_t logit_sequence_count;
    uint32_t page_count;
    uint32_t block; // that commands over frames use. Only the step of an initializer, which has no rows, has one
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

typedef struct qn_sequence_list {
    const qn_step_sequence *items;
    uint32_t count;
} qn_sequence_list;

// The sequences that have rows on an axis, with their rows and first position there.
static inline qn_sequence_list qn_step_sequences_on(const qn_step *step, uint32_t axis) {
    if (axis == QN_AXIS_LOGITS) {
        return (qn_sequence_list){qn_step_sequences(step) + step->limits.sequences, step->logit_sequence_count};
    }
    return (qn_sequence_list){qn_step_sequences(step), step->sequence_count};
}

static inline const uint32_t *qn_step_pages(const qn_step *step) {
    return (const uint32_t *)(qn_step_sequences(step) + (size_t)QN_AXIS_COUNT * step->limits.sequences);
}

// Where a step finds a sequence's state.
typedef struct qn_step_place {
    // Page tables, from position 0 to the step's last. NULL for a store that the model does not use. Entries before a
    // window may name any page of their store.
    const uint32_t *pages[QN_PAGED_STORES];
    uint32_t source; // as in qn_step_sequence. At position 0 it is taken to be QN_NO_SLOT
    uint32_t block;  // neighbouring sequences with the same one read it together
} qn_step_place;

qn_step *qn_step_create(const qn_step_limits *limits, quern_error *error);
void qn_step_destroy(qn_step *step);

// Empties the step, to fill it again.
void qn_step_clear(qn_step *step);

// Adds `count` tokens of one sequence, the first at `position`. The last `logit_count` of them ask for logits, which
// come in the order asked. The caller keeps within the limits and the vocabulary.
void qn_step_add(qn_step *step, const int32_t *tokens, uint32_t count, uint32_t position, const qn_step_place *place,
                 uint32_t logit_count);

// Replaces with 0 the tokens that are past a vocabulary.
void qn_step_limit_tokens(qn_step *step, uint32_t vocabulary);

// Has the recurrent state after the first `length` tokens of the sequence added last written to `slot`. Nothing else is
// kept of it, so the last row usually has one. No two snapshots of a step share a slot, and none is a source in the
// step, except that a sequence with a single row may overwrite its own.
void qn_step_snapshot(qn_step *step, uint32_t length, uint32_t slot);

#endif
