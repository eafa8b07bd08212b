// A runner's insides, shared by its set-up (runner.c) and its replay (replay.c).
#ifndef QN_PLAN_RUNNER_STATE_H
#define QN_PLAN_RUNNER_STATE_H

#include "plan/plan.h"
#include "plan/profile.h"

// The first two differ only in capacity. The small one keeps a step's values close together, and is what a GPU records.
// The others are empty unless the graph has that part.
typedef enum qn_plan_class {
    QN_PLAN_DECODE,
    QN_PLAN_PREFILL,
    QN_PLAN_READOUT,
    QN_PLAN_INITIALIZERS,
    QN_PLAN_CLASS_COUNT,
} qn_plan_class;

struct qn_runner {
    const qn_graph *graph;
    qn_device *devices[QN_MAX_DEVICES];
    qn_runner_options options; // its devices are those above
    qn_plan plans[QN_PLAN_CLASS_COUNT];

    qn_buffer *slots[QN_MAX_DEVICES]; // shared by the plans
    uint32_t slot_counts[QN_MAX_DEVICES];
    qn_buffer staging; // host memory for what passes between devices that have none, and for their logits

    uint32_t block_count;
    bool *initialized; // for each block
    qn_buffer inputs;  // host memory for each block's input, with `no_state_init` alone

    qn_plan *last_plan; // that was run
    qn_runner_counts counts;
    qn_profile *profile; // may be NULL
};

uint64_t qn_runner_input_bytes(const qn_runner *runner);

// Builds and prepares one plan anew.
bool qn_runner_rebuild(qn_runner *runner, qn_plan *plan, quern_error *error);

#endif
