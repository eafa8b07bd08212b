// A plan: the command lists that compute any step within its limits, and the copies between them.
#ifndef QN_PLAN_PLAN_H
#define QN_PLAN_PLAN_H

#include "plan/draft.h"
#include "plan/runner.h"

// Where a weight or a state variable lives on a device. The slot is QN_SLOT_NONE if it is not there.
typedef struct qn_home {
    uint32_t slot;
    uint64_t offset;
} qn_home;

// What stays on one device from step to step. Every plan of a graph has the same.
typedef struct qn_residents {
    qn_home *homes; // for each value of the graph
    uint32_t slot_count;
    uint64_t weight_bytes;
    uint64_t cached_bytes; // the first of those, which are an entry of the model cache
    uint64_t mapped_bytes;
    uint64_t unit_bytes[QN_STORE_COUNT];    // of one unit, over all the variables of its store
    uint64_t largest_units[QN_STORE_COUNT]; // in any one of those variables
} qn_residents;

// A state variable's share of one page, slot or block.
uint64_t qn_state_unit_bytes(const qn_value_info *state);

enum {
    QN_FROM_HOST = QN_MAX_DEVICES // where the graph's input comes from
};

// A computed value that one device needs from another. Only its live rows are copied.
typedef struct qn_crossing {
    qn_value value;
    uint32_t from_device;
    qn_axis axis;
    uint32_t frames;
    uint32_t width;
    uint64_t from_offset; // in each device's arena
    uint64_t to_offset;
} qn_crossing;

// `rows` has a count for each axis: a step's live rows, or a plan's capacities.
static inline uint64_t qn_crossing_bytes(const qn_crossing *crossing, const uint32_t rows[QN_AXIS_COUNT]) {
    uint64_t count = crossing->axis == QN_AXIS_FRAMES ? crossing->frames : rows[crossing->axis];
    return count * crossing->width * sizeof(float);
}

// Weights that a segment needs sent, from the host's buffer of weights to its device's.
typedef struct qn_weight_stream {
    uint64_t from_offset;
    uint64_t to_offset;
    uint64_t size;

    // Of a matrix of experts, only those in use are sent. The host stores its rows in groups, which are sent whole.
    uint32_t experts; // 0 for any other weight
    uint32_t expert_rows;
    uint32_t group_rows;
    uint64_t group_bytes;
} qn_weight_stream;

// A run of commands on one device, and the crossings and streams that come before it.
typedef struct qn_segment {
    uint32_t device;
    uint32_t first_command;
    uint32_t command_count;
    uint32_t first_crossing;
    uint32_t crossing_count;
    uint32_t first_stream;
    uint32_t stream_count;
    uint32_t half;         // of the streaming space, which they fill while the other half is in use
    bool reads_routes;     // its streams wait until the host has read its first command's routes
    qn_prepared *prepared; // the runner's
} qn_segment;

// A write-once variable, and the command that completes it.
typedef struct qn_initializer {
    qn_value variable;
    uint32_t command;
} qn_initializer;

// A zeroed one computes nothing.
typedef struct qn_plan {
    qn_plan_part part;
    qn_step_limits limits;
    uint32_t stream_rows; // it streams what a step of this many tokens should
    qn_arena arena;       // owns the arrays below

    qn_command *commands;
    uint32_t command_count;
    uint32_t *command_ids; // a command that several parts of the graph need has the same id in their plans
    uint32_t id_count;
    bool is_whole; // it has all of the graph's commands
    qn_initializer *initializers;
    uint32_t initializer_count;
    uint64_t *times;      // nanoseconds of each command in the last run, if the runner is timed
    uint64_t *host_times; // and those that the host took to queue it on an accelerator
    qn_segment *segments;
    uint32_t segment_count;
    qn_crossing *crossings;
    uint32_t crossing_count;
    qn_weight_stream *streams;
    uint32_t stream_count;
    uint64_t streamed_bytes[QN_WEIGHT_KINDS]; // if every expert is in use
    uint64_t half_bytes;                      // of the streaming space, which follows the device's resident weights
    qn_fallback *fallbacks;
    uint32_t fallback_count;

    qn_residents residents[QN_MAX_DEVICES];
    uint64_t arena_bytes[QN_MAX_DEVICES];
    uint64_t scratch_bytes[QN_MAX_DEVICES];

    qn_crossing result; // where it is, if the part has one; its `to_offset` has no meaning
} qn_plan;

// Runs every pass on a plan that has its part, limits and stream_rows, and is otherwise zeroed. It must be released
// whether or not this succeeds.
bool qn_plan_build(qn_plan *plan, const qn_graph *graph, const qn_runner_options *options, quern_error *error);
void qn_plan_release(qn_plan *plan);

qn_command_list qn_plan_list(const qn_plan *plan, const qn_segment *segment);

// The passes that turn a draft into a plan, in order. The first two do the same for every plan. The initializers pass,
// which follows fusion, keeps only the plan's part of the graph. From then on command n is the draft's node n.
bool qn_pass_place(qn_draft *draft, const qn_placement *placement, qn_plan *plan, quern_error *error);
bool qn_pass_residents(const qn_draft *draft, const qn_runner_options *options, qn_plan *plan, quern_error *error);
void qn_pass_offload(qn_draft *draft, const qn_runner_options *options, const qn_plan *plan);
bool qn_pass_initializers(qn_draft *draft, qn_plan *plan, quern_error *error);
bool qn_pass_split(qn_draft *draft, uint32_t host, qn_plan *plan, quern_error *error);
bool qn_pass_memory(qn_draft *draft, qn_plan *plan, quern_error *error);
void qn_pass_barriers(qn_plan *plan);

// Appends the plan for a person to read, with its command lists if `commands` is set.
bool qn_plan_describe(const qn_plan *plan, const char *title, const qn_graph *graph, const qn_runner_options *options,
                      bool commands, qn_bytes *text, quern_error *error);

#endif
