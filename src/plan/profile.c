// Recording a profile. Each moment of a step is charged to one row, so the host's times add up to the wall time.
#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/kv_layout.h"
#include "device/remote/remote.h"
#include "device/work.h"
#include "plan/profile_state.h"
#include "plan/runner_state.h"

static const char *const activity_names[QN_ACTIVITY_COUNT] = {
    [QN_ACTIVITY_CALLER] = "caller",           [QN_ACTIVITY_SETUP] = "setup",
    [QN_ACTIVITY_DRAFT_MODEL] = "draft_model", [QN_ACTIVITY_TRANSFERS] = "transfers",
    [QN_ACTIVITY_SUBMITS] = "submits",         [QN_ACTIVITY_WAITING] = "waiting",
    [QN_ACTIVITY_SAMPLING] = "sampling",       [QN_ACTIVITY_PROFILING] = "profiling",
};

// ---- The rows -------------------------------------------------------------------------------------------------------

static void add_type(qn_profile_row *row, uint32_t type, uint32_t *last_type) {
    size_t length = strlen(row->kernel);
    if (type != *last_type) {
        qn_print(row->kernel + length, sizeof row->kernel - length, "%s%s", *last_type == QN_TYPE_LIMIT ? " " : "+",
                 qn_type_info_of(type)->name);
    }
    *last_type = type;
}

// The ISA, then the types of the command's matrices or cache, such as "avx2 Q4_K+Q6_K".
static void name_kernel(qn_profile_row *row, const char *isa, const qn_command *command) {
    qn_print(row->kernel, sizeof row->kernel, "%s", isa);
    uint32_t last_type = QN_TYPE_LIMIT;
    for (const qn_operand *input = command->inputs; input < command->inputs + QN_MAX_INPUTS; input++) {
        if ((input->slot == QN_SLOT_WEIGHTS || input->slot == QN_SLOT_MAPPED) && input->rows > 1) {
            add_type(row, input->type, &last_type);
        } else if ((input->slot >= QN_SLOT_FIRST_FREE || command->attributes.kv_frames > 0) &&
                   !qn_op_info_of(command->op)->fused && command->attributes.kv.heads > 0 &&
                   last_type == QN_TYPE_LIMIT) {
            add_type(row, qn_kv_tensor_type(command->attributes.kv.key_type), &last_type);
            add_type(row, qn_kv_tensor_type(command->attributes.kv.value_type), &last_type);
        }
    }
    if (last_type == QN_TYPE_LIMIT) {
        qn_print(row->kernel, sizeof row->kernel, "%s F32", isa);
    }
}

// A block's second matmul is BLOCK/matmul.2.
static qn_profile_row *add_op_row(qn_profile *profile, uint32_t block, qn_op op, uint32_t ordinal) {
    qn_profile_row *row = &profile->rows[profile->row_count++];
    row->op = qn_op_info_of(op)->name;
    qn_print(row->name, sizeof row->name, "%s/%s%s%s", profile->runner->graph->block_names[block], row->op,
             ordinal > 1 ? "." : "", ordinal > 1 ? qn_grouped(ordinal).text : "");
    return row;
}

// How many of each op one block of the graph has had so far.
typedef struct block_tally {
    uint32_t commands[QN_OP_COUNT];
    uint32_t nodes[QN_OP_COUNT];
} block_tally;

// Plans that run a command on the same device share its row. Returns the link to that, which is 0 if there is none yet.
static uint32_t *row_link(const qn_profile *profile, const qn_plan *plan, uint32_t device, uint32_t index) {
    const char *op = qn_op_info_of(plan->commands[index].op)->name;
    uint32_t *link = &profile->command_rows[plan->command_ids[index]];
    while (*link > 0 && (profile->rows[*link].device != device || profile->rows[*link].op != op)) {
        link = &profile->rows[*link].next;
    }
    return link;
}

static void add_command_rows(qn_profile *profile, const qn_plan *plan, block_tally *blocks) {
    for (const qn_segment *segment = plan->segments; segment < plan->segments + plan->segment_count; segment++) {
        for (uint32_t index = segment->first_command; index < segment->first_command + segment->command_count;
             index++) {
            const qn_command *command = &plan->commands[index];
            uint32_t *link = row_link(profile, plan, segment->device, index);
            if (*link > 0) {
                continue;
            }
            *link = profile->row_count;
            uint32_t ordinal = ++blocks[command->block].commands[command->op];
            qn_profile_row *row = add_op_row(profile, command->block, command->op, ordinal);
            row->device = segment->device;
            name_kernel(row, profile->devices[segment->device].kernels, command);
        }
    }
}

// Within a block, the graph's first nodes of an op are taken to be those that still have commands.
static bool add_op_rows(qn_profile *profile, quern_error *error) {
    const qn_graph *graph = profile->runner->graph;
    block_tally *blocks = qn_alloc(graph->block_count, sizeof *blocks, error);
    if (!blocks) {
        return false;
    }

    for (uint32_t kind = 0; kind < QN_PLAN_CLASS_COUNT; kind++) {
        add_command_rows(profile, &profile->runner->plans[kind], blocks);
    }
    for (const qn_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        uint32_t ordinal = ++blocks[node->block].nodes[node->op];
        if (ordinal > blocks[node->block].commands[node->op]) {
            add_op_row(profile, node->block, node->op, ordinal)->optimized_out = true;
        }
    }
    qn_free(blocks);
    return true;
}

static void add_device_row(qn_profile *profile, uint32_t device, const char *op) {
    qn_profile_row *row = &profile->rows[profile->row_count++];
    *row = (qn_profile_row){.op = op, .device = device};
    qn_print(row->name, sizeof row->name, "%s/%s", profile->devices[device].name, op);
    qn_print(row->kernel, sizeof row->kernel, "%s", profile->devices[device].name);
}

static bool add_rows(qn_profile *profile, quern_error *error) {
    uint32_t ids = profile->runner->plans[QN_PLAN_DECODE].id_count;
    size_t most_rows = QN_ACTIVITY_COUNT + 2 * profile->device_count + profile->runner->graph->node_count;
    for (uint32_t kind = 0; kind < QN_PLAN_CLASS_COUNT; kind++) {
        most_rows += profile->runner->plans[kind].command_count;
    }
    profile->rows = qn_arena_alloc(&profile->arena, most_rows, sizeof *profile->rows, error);
    profile->command_rows = qn_arena_alloc(&profile->arena, ids, sizeof *profile->command_rows, error);
    if (!profile->rows || !profile->command_rows) {
        return false;
    }

    for (uint32_t activity = 0; activity < QN_ACTIVITY_COUNT; activity++) {
        qn_profile_row *row = &profile->rows[profile->row_count++];
        row->op = activity_names[activity];
        row->device = QN_PROFILE_HOST;
        qn_print(row->name, sizeof row->name, "%s", row->op);
    }
    for (uint32_t device = 0; device < profile->device_count; device++) {
        if (!profile->devices[device].is_host) {
            profile->transfer_rows[device] = profile->row_count;
            add_device_row(profile, device, activity_names[QN_ACTIVITY_TRANSFERS]);
        }
        if (profile->is_remote[device]) {
            add_device_row(profile, device, "between_ops");
        }
    }
    return add_op_rows(profile, error);
}

// A crossing is at most two copies, each after a wait. A segment may read routes, send weights twice, wait and submit.
static uint32_t most_laps(const qn_runner *runner) {
    uint32_t most = 0;
    for (const qn_plan *plan = runner->plans; plan < runner->plans + QN_PLAN_CLASS_COUNT; plan++) {
        most = (uint32_t)qn_max(most, 4 * plan->crossing_count + 7 * plan->segment_count);
    }
    return most + 2 * QN_ACTIVITY_COUNT;
}

qn_profile *qn_profile_create(qn_runner *runner, uint32_t events, quern_error *error) {
    qn_profile *profile = qn_alloc(1, sizeof *profile, error);
    if (!profile) {
        return NULL;
    }

    profile->runner = runner;
    profile->phase_count = runner->graph->has_write_once ? QN_PHASE_COUNT : QN_PHASE_INITIALIZE;
    profile->device_count = runner->options.device_count;
    for (uint32_t device = 0; device < profile->device_count; device++) {
        qn_device_read_limits(runner->devices[device], &profile->devices[device]);
        profile->is_remote[device] = qn_device_is_remote(runner->devices[device]);
    }

    profile->lap_capacity = most_laps(runner);
    profile->laps = qn_arena_alloc(&profile->arena, profile->lap_capacity, sizeof *profile->laps, error);
    profile->event_capacity = events;
    profile->events = qn_alloc(events, sizeof *profile->events, error);
    if (!profile->laps || !profile->events || !add_rows(profile, error)) {
        qn_profile_destroy(profile);
        return NULL;
    }

    for (uint32_t device = 0; device < profile->device_count; device++) {
        runner->devices[device]->timed = true;
    }
    runner->options.timed = true;
    runner->profile = profile;
    return profile;
}

void qn_profile_destroy(qn_profile *profile) {
    if (profile) {
        qn_arena_release(&profile->arena);
        qn_free(profile->events);
        qn_free(profile);
    }
}

// ---- A step ---------------------------------------------------------------------------------------------------------

void qn_profile_begin(qn_profile *profile, uint64_t busy_since, uint64_t start) {
    if (profile) {
        profile->counted_until = qn_max(profile->counted_until, qn_min(busy_since, start));
        profile->laps[0] = (qn_profile_lap_end){QN_ACTIVITY_CALLER, start};
        profile->lap_count = 1;
    }
    for (uint32_t device = 0; profile && device < profile->device_count; device++) {
        profile->copy_times[device] = profile->runner->devices[device]->copy_time; // loading is no part of a step
        profile->far_times[device] = qn_remote_counts_of(profile->runner->devices[device]).computing;
    }
}

void qn_profile_lap(qn_profile *profile, qn_activity activity) {
    if (profile) {
        assert(profile->lap_count < profile->lap_capacity);
        profile->laps[profile->lap_count++] = (qn_profile_lap_end){activity, qn_os_time()};
    }
}

void qn_profile_lap_of(qn_profile *profile, qn_activity activity, uint64_t time) {
    qn_profile_lap(profile, activity);
    if (profile) {
        profile->laps[profile->lap_count - 1].time = profile->laps[profile->lap_count - 2].time + time;
    }
}

static qn_profile_counters *count_call(qn_profile *profile, qn_profile_event event) {
    if (profile->steps_left_out == 0) {
        profile->events[profile->event_count++] = event;
    }
    qn_profile_counters *counters = &profile->rows[event.row].phases[event.phase];
    counters->calls++;
    return counters;
}

// Devices give durations only, so the commands are laid end to end from `*clock`. Returns the time that the host spent
// in them.
static uint64_t count_segment(qn_profile *profile, qn_phase phase, const qn_step *step, const qn_segment *segment,
                              uint64_t *clock) {
    const qn_plan *plan = profile->runner->last_plan;
    uint64_t host_time = 0;

    for (uint32_t index = segment->first_command; index < segment->first_command + segment->command_count; index++) {
        const qn_command *command = &plan->commands[index];
        if (qn_command_rows(command, step) == 0) {
            continue;
        }

        uint64_t time = plan->times[index];
        uint64_t on_host = profile->devices[segment->device].is_host ? time : plan->host_times[index];
        qn_command_work work = qn_command_work_of(command, step);
        qn_profile_counters *counters = count_call(
            profile, (qn_profile_event){*clock, time, *row_link(profile, plan, segment->device, index), phase});
        counters->host_time += on_host;
        counters->device_time += time;
        counters->bytes += work.bytes;
        counters->operations += qn_work_operations(&work);
        profile->between_ops[segment->device][phase] -= (int64_t)time;
        host_time += on_host;
        *clock += time;
    }
    return host_time;
}

// Charges the time up to the lap's end, but for the part that ops have been charged with.
static void count_lap(qn_profile *profile, qn_phase phase, qn_profile_lap_end lap, uint64_t in_ops) {
    uint64_t time = lap.time - profile->counted_until;
    qn_profile_event event = {profile->counted_until, time, lap.activity, phase};
    count_call(profile, event)->host_time += time - qn_min(time, in_ops);
    profile->counted_until = lap.time;
}

// Accelerators give only the sum, so these have no place in the timeline.
static void count_transfers(qn_profile *profile, qn_phase phase) {
    for (uint32_t device = 0; device < profile->device_count; device++) {
        const qn_runner_device_counts *counts = &profile->runner->counts.devices[device];
        uint64_t time = profile->runner->devices[device]->copy_time;
        uint64_t bytes = counts->copied_bytes + counts->streamed_bytes;
        if (profile->transfer_rows[device] > 0 &&
            (bytes > profile->copy_bytes[device] || time > profile->copy_times[device])) {
            qn_profile_counters *counters = &profile->rows[profile->transfer_rows[device]].phases[phase];
            counters->calls++;
            counters->device_time += time - profile->copy_times[device];
            counters->bytes += (double)(bytes - profile->copy_bytes[device]);
        }
        profile->copy_bytes[device] = bytes;
    }
}

static void count_between_ops(qn_profile *profile, qn_phase phase) {
    for (uint32_t device = 0; device < profile->device_count; device++) {
        uint64_t time = qn_remote_counts_of(profile->runner->devices[device]).computing - profile->far_times[device];
        if (profile->is_remote[device]) {
            int64_t total = profile->between_ops[device][phase] += (int64_t)time;
            qn_profile_counters *counters = &profile->rows[profile->transfer_rows[device] + 1].phases[phase];
            counters->calls += time > 0;
            counters->device_time = total > 0 ? (uint64_t)total : 0;
        }
    }
}

void qn_profile_end(qn_profile *profile, qn_phase phase, const qn_step *step) {
    if (!profile) {
        return;
    }

    const qn_plan *plan = profile->runner->last_plan;
    uint64_t most_events = profile->lap_count + 1 + (step ? plan->command_count : 0);
    if (profile->steps_left_out > 0 || most_events > profile->event_capacity - profile->event_count) {
        profile->steps_left_out++;
    }
    profile->steps[phase]++;
    profile->tokens[phase] += step ? step->live[QN_AXIS_TOKENS] : 0;

    uint32_t segment = 0;
    uint64_t clock = 0;
    for (const qn_profile_lap_end *lap = profile->laps; lap < profile->laps + profile->lap_count; lap++) {
        uint64_t in_ops = 0;
        if (step && lap->activity == QN_ACTIVITY_SUBMITS) {
            clock = qn_max(clock, profile->counted_until);
            in_ops = count_segment(profile, phase, step, &plan->segments[segment++], &clock);
        }
        count_lap(profile, phase, *lap, in_ops);
    }
    count_transfers(profile, phase);
    count_between_ops(profile, phase);
    count_lap(profile, phase, (qn_profile_lap_end){QN_ACTIVITY_PROFILING, qn_os_time()}, 0);
}
