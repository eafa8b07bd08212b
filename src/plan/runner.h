// A graph made ready to run: its plans, its weights and its state, on their devices. One thread uses it at a time.
//
//     create -> needs -> load -> [initialize ->] run, run, run...
//
// Nothing is built or allocated after load.
#ifndef QN_PLAN_RUNNER_H
#define QN_PLAN_RUNNER_H

#include <stdatomic.h>

#include "base/bytes.h"
#include "device/registry.h"
#include "graph/builder.h"
#include "graph/step.h"

enum {
    QN_MAX_DEVICES = 16
};

typedef struct qn_runner qn_runner;

// Where packed matrices are kept for the next start. The strings need last only until the load is done.
typedef struct qn_model_cache {
    const char *folder; // NULL: nowhere
    const char *model_path;
    const char *quant;          // the recipe's name, or NULL
    quern_log_callback *on_log; // may be NULL
    void *user_data;
} qn_model_cache;

enum {
    QN_WITH_BLOCK = UINT8_MAX // in place of a matrix's device
};

// Where weights and state are to live. Devices are indexes into the options' list, and the arrays are borrowed for the
// runner's life. A zeroed one leaves each block to the device that runs it soonest.
typedef struct qn_placement {
    const uint8_t *blocks;   // a device for each block of the graph
    const uint8_t *matrices; // for each value of the graph, a device or QN_WITH_BLOCK. May be NULL
    uint32_t host;           // takes the blocks that their devices cannot run, and holds the weights that are streamed
} qn_placement;

typedef enum qn_weight_kind {
    QN_WEIGHTS_DENSE,
    QN_WEIGHTS_EXPERTS,
    QN_WEIGHT_KINDS,
} qn_weight_kind;

// From how many tokens in a step, or frames, the host's matrices are streamed to `device` and multiplied there.
typedef struct qn_offload {
    uint32_t device;
    uint32_t rows[QN_WEIGHT_KINDS]; // 0: never
} qn_offload;

typedef struct qn_runner_options {
    qn_device *const *devices; // borrowed for the runner's life; of two that cost the same, the earlier is used
    uint32_t device_count;
    qn_step_limits limits; // of the largest step
    uint32_t chunk_rows;   // if not 0, a step is pipelined in chunks of at most this many tokens, and cannot stream

    // 0, or the most bytes of weights that a host device should hold. The matrices past it stay in their files, mapped,
    // and are packed anew in every step: slow, but a model larger than memory runs. With a cache they are all mapped
    // from there, already packed, and the budget only says how much of them counts as memory.
    uint64_t weight_budget;
    qn_model_cache cache;

    qn_placement placement;
    qn_offload offload; // to a device that qn_device_takes_streams from the placement's host

    bool timed; // the devices time each command
    bool no_fusion;
    bool no_reuse;      // builds the plan again for every step, to measure what reuse saves
    bool no_state_init; // runs the initializers in every step, for each block that it reads, to measure the same
} qn_runner_options;

// The memory that one device needs, in bytes.
typedef struct qn_runner_needs {
    uint64_t weights;
    uint64_t mapped;               // weights left in their files, which need no memory of their own
    uint64_t paged;                // weights in the model cache that are past the budget, and need none either
    uint64_t working;              // activations and the kernels' scratch, in the largest step
    uint64_t streaming;            // the part of `working` that streamed weights pass through
    uint64_t unit[QN_STORE_COUNT]; // for each page, slot or block of a store; 0 if the device has no variable there
    uint64_t largest_unit[QN_STORE_COUNT]; // the largest variable's share of that. Each variable is one buffer
} qn_runner_needs;

typedef struct qn_runner_device_counts {
    uint32_t segments; // in a decode step
    uint64_t submits;
    uint64_t round_trips;    // times that the host has waited for the device, or for a far side's reply
    uint64_t streamed_bytes; // of weights sent after loading
    uint64_t copied_bytes;   // of computed values, to it and from it
} qn_runner_device_counts;

typedef struct qn_runner_counts {
    uint64_t steps;
    uint64_t initializer_runs;
    uint64_t plans_built;
    uint64_t cache_hits; // entries of the model cache
    uint64_t cache_writes;
    qn_runner_device_counts devices[QN_MAX_DEVICES];
} qn_runner_counts;

// Called on the loading thread. Returning false stops the load with QUERN_ERROR_CANCELLED.
typedef bool qn_load_progress(void *context, uint64_t bytes_done, uint64_t bytes_total);

// Builds the plans. It is quick: it reads no weight and takes no device memory. Borrows the finished `graph`.
qn_runner *qn_runner_create(const qn_graph *graph, const qn_runner_options *options, quern_error *error);
void qn_runner_destroy(qn_runner *runner);

// `device` is an index into the options' list.
qn_runner_needs qn_runner_needs_of(const qn_runner *runner, uint32_t device);

// The most bytes of one kind that a step or an initializer streams. 0 if none has the rows, or the host holds none.
uint64_t qn_runner_most_streamed(const qn_runner *runner, qn_weight_kind kind);

// Has steps ignore the thresholds above `rows`, to measure what streaming gains.
void qn_runner_limit_streaming(qn_runner *runner, uint32_t rows);

// A block that is not on the device that it was meant for, which cannot run one of its ops.
typedef struct qn_fallback {
    uint32_t block;
    uint32_t device;
    qn_op op;
    qn_type type;   // of the op's matrix; QN_TYPE_LIMIT if it has none
    uint64_t bytes; // of that matrix, on the device
} qn_fallback;

// Each in turn, and then NULL.
const qn_fallback *qn_runner_fallback(const qn_runner *runner, uint32_t index);

typedef struct qn_fallback_text {
    char text[256];
} qn_fallback_text;

// Such as "opencl0 cannot run the IQ1_S matmul of blk.0.ffn".
qn_fallback_text qn_fallback_describe(const qn_fallback *fallback, const qn_graph *graph, qn_device *const *devices);

// Loads the weights, and sets aside `units` pages, slots or blocks of each store. In host memory one costs nothing
// until it is first written. `progress` may be NULL.
bool qn_runner_load(qn_runner *runner, const uint32_t units[QN_STORE_COUNT], qn_load_progress *progress, void *context,
                    quern_error *error);

// Fills a block's write-once variables from `input`, which has the shape given to qn_input and is not needed
// afterwards. It is NULL for a graph without one. Whatever the block held is lost, even after a failure; all other
// state is intact. `cancel` is as for qn_runner_run. This ends the life of an earlier run's results.
bool qn_runner_initialize(qn_runner *runner, uint32_t block, const float *input, const atomic_bool *cancel,
                          quern_error *error);

// Makes a block count as not initialized, as all do at first. A step that reads such a block is refused.
void qn_runner_reset_block(qn_runner *runner, uint32_t block);

// Replays a plan over `step`, which keeps within the options' limits. `*logits` is [logit rows, vocabulary]; the caller
// may change it, and it lasts until the next run.
//
// `cancel` may be NULL. Any thread may set it: the run then ends soon with QUERN_ERROR_CANCELLED. After any failure the
// step's own positions and its snapshots are undefined, and all other state is intact.
bool qn_runner_run(qn_runner *runner, const qn_step *step, const atomic_bool *cancel, float **logits,
                   quern_error *error);

// The same, but for the graph's readout [tokens, its width] instead of the logits.
bool qn_runner_read_out(qn_runner *runner, const qn_step *step, const atomic_bool *cancel, float **readout,
                        quern_error *error);

// How many steps can be in flight, each at work on another far side. 0 unless the options have `chunk_rows`.
uint32_t qn_runner_most_in_flight(const qn_runner *runner);

// Puts a copy of `step` in flight, behind the others. It has at most `chunk_rows` tokens, shares no sequence with them,
// reads no write-once block, and cannot be cancelled. Until all have landed, nothing else is run or copied.
void qn_runner_launch(qn_runner *runner, const qn_step *step);

// Both pointers last until the next launch or run.
typedef struct qn_landing {
    const qn_step *step;
    float *logits;
    uint64_t computing; // nanoseconds, on all far sides
} qn_landing;

// Moves the steps in flight along until the oldest has ended, and leaves the others at work. A failure is that step's.
bool qn_runner_land(qn_runner *runner, qn_landing *landing, quern_error *error);

// Copies one page or slot over another, in every layer. Blocks are shared, never copied.
bool qn_runner_copy_unit(qn_runner *runner, qn_state_store store, uint32_t from, uint32_t to, quern_error *error);

void qn_runner_read_counts(const qn_runner *runner, qn_runner_counts *counts);

// Appends, for a person to read: each plan's segments, crossings, fusions and fallbacks, and with `commands` its
// command lists too. Works before load.
bool qn_runner_describe(const qn_runner *runner, bool commands, qn_bytes *text, quern_error *error);

#endif
