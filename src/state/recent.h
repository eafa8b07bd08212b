// The kind of state that forgets: window pages and recurrent slots. A sequence holds only what its next token needs, so
// it can start from a prefix only where a checkpoint was kept.
#ifndef QN_STATE_RECENT_H
#define QN_STATE_RECENT_H

#include "state/state.h"

typedef struct qn_recent_options {
    uint32_t window;                     // 0 without window pages
    uint64_t unit_bytes[QN_STORE_COUNT]; // that of slots is 0 without recurrent state
    uint32_t positions;                  // of one sequence
    uint32_t step_rows;                  // the most of one sequence in a step

    // Each has room of its own in the stores, so a sequence never waits for a unit.
    uint32_t sequences;
    uint32_t tentative_rows; // in a step, of all sequences together
    uint32_t checkpoints;

    qn_copy_unit *copy;
    void *context;
} qn_recent_options;

// Sets the counts of window pages and of slots that the options need.
void qn_recent_count_units(const qn_recent_options *options, uint64_t units[QN_STORE_COUNT]);

qn_state_kind *qn_recent_create(const qn_recent_options *options, quern_error *error);

#endif
