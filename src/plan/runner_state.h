// A runner's insides, shared by its set-up (runner.c, load.c) and its replay (step.c, replay.c, step_pipeline.c).
#ifndef QN_PLAN_RUNNER_STATE_H
#define QN_PLAN_RUNNER_STATE_H

#include "plan/plan.h"
#include "plan/profile.h"
#include "plan/step_pipeline.h"

// The first two differ only in capacity. The small one keeps a step's values close together, and is what a GPU records.
// The next two are for steps that reach the lower and the higher threshold of streaming, and are empty unless they
// stream more than the plan before. The others are empty unless the graph has that part.
typedef enum qn_plan_class {
    QN_PLAN_DECODE,
    QN_PLAN_PREFILL,
    QN_PLAN_STREAMED,
    QN_PLAN_ALL_STREAMED,
    QN_PLAN_READOUT,
    QN_PLAN_INITIALIZERS,
    QN_PLAN_CLASS_COUNT,
} qn_plan_class;

// Host memory that a device has pinned.
typedef struct qn_pin {
    qn_device *device;
    const qn_buffer *buffer;
} qn_pin;

struct qn_runner {
    const qn_graph *graph;
    qn_device *devices[QN_MAX_DEVICES];
    qn_runner_options options; // its devices are those above
    qn_plan plans[QN_PLAN_CLASS_COUNT];

    qn_buffer *slots[QN_MAX_DEVICES]; // shared by the plans
    uint32_t slot_counts[QN_MAX_DEVICES];
    qn_buffer staging; // host memory for what passes between devices that have none, and for their results
    qn_pin pins[QN_MAX_DEVICES + 2]; // the staging buffer, and the host's arenas and streamed weights
    uint32_t pin_count;

    qn_step_pipeline *pipeline; // NULL unless the options have `chunk_rows`

    uint32_t streaming_limit; // thresholds above it are ignored
    bool *experts_in_use;     // by the routes that were read last

    uint32_t block_count;
    bool *initialized; // for each block
    qn_buffer inputs;  // host memory for each block's input, with `no_state_init` alone

    qn_plan *last_plan; // that was run
    qn_runner_counts counts;
    qn_profile *profile; // may be NULL
};

uint64_t qn_runner_input_bytes(const qn_runner *runner);

// The most that any plan needs of a device.
typedef struct qn_working_bytes {
    uint64_t arena;
    uint64_t scratch;
    uint64_t streaming;
} qn_working_bytes;

qn_working_bytes qn_runner_working_bytes(const qn_runner *runner, uint32_t device);

bool qn_runner_prepare(qn_runner *runner, qn_plan *plan, quern_error *error);

// Builds and prepares one plan anew.
bool qn_runner_rebuild(qn_runner *runner, qn_plan *plan, quern_error *error);

// Frees what qn_runner_load took, even if that failed.
void qn_runner_unload(qn_runner *runner);

// Fails once `cancel`, which may be NULL, is set.
bool qn_runner_check_cancel(const atomic_bool *cancel, quern_error *error);

// Runs a plan's segments, and waits for them. The initializers take `input`, and the other parts give `*result`.
bool qn_runner_replay(qn_runner *runner, qn_plan *plan, qn_submission submission, const float *input, float **result,
                      quern_error *error);

#endif
