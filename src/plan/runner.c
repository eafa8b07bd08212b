// Setting a runner up: its plans, and what they need.
#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "device/remote/remote.h"
#include "plan/runner_state.h"

// The decode plan has room for a draft to verify, or for a row from every sequence if that is more.
enum {
    DECODE_ROWS = 16
};

static qn_step_limits class_limits(const qn_runner *runner, qn_plan_class kind) {
    qn_step_limits limits = runner->options.limits;
    for (uint32_t axis = 0; axis < QN_AXIS_COUNT && runner->options.chunk_rows > 0; axis++) {
        limits.rows[axis] = (uint32_t)qn_min(limits.rows[axis], runner->options.chunk_rows);
    }
    for (uint32_t axis = 0; axis < QN_AXIS_COUNT && kind == QN_PLAN_DECODE; axis++) {
        limits.rows[axis] = (uint32_t)qn_min(limits.rows[axis], qn_max(DECODE_ROWS, limits.sequences));
    }
    return limits;
}

static const struct {
    const char *title;
    qn_plan_part part;
} classes[QN_PLAN_CLASS_COUNT] = {
    [QN_PLAN_DECODE] = {"Decode", QN_PART_STEP},
    [QN_PLAN_PREFILL] = {"Prefill", QN_PART_STEP},
    [QN_PLAN_STREAMED] = {"Streamed prefill", QN_PART_STEP},
    [QN_PLAN_ALL_STREAMED] = {"Streamed prefill", QN_PART_STEP},
    [QN_PLAN_READOUT] = {"Readout", QN_PART_READOUT},
    [QN_PLAN_INITIALIZERS] = {"Initializer", QN_PART_INITIALIZERS},
};

static bool has_part(const qn_graph *graph, qn_plan_part part) {
    return part == QN_PART_STEP || (part == QN_PART_READOUT ? graph->readout != QN_NO_VALUE : graph->has_write_once);
}

static bool build_plan(qn_runner *runner, qn_plan *plan, quern_error *error) {
    runner->counts.plans_built++;
    return qn_plan_build(plan, runner->graph, &runner->options, error);
}

bool qn_runner_prepare(qn_runner *runner, qn_plan *plan, quern_error *error) {
    for (qn_segment *segment = plan->segments; segment < plan->segments + plan->segment_count; segment++) {
        qn_device *device = runner->devices[segment->device];
        qn_command_list list = qn_plan_list(plan, segment);
        segment->prepared = device->class->prepare(device, &list, runner->slots[segment->device], error);
        if (!segment->prepared) {
            return false;
        }
    }
    return true;
}

static void release_plan(qn_runner *runner, qn_plan *plan) {
    for (uint32_t s = 0; s < plan->segment_count; s++) {
        qn_device *device = runner->devices[plan->segments[s].device];
        device->class->release(device, plan->segments[s].prepared);
    }
    qn_plan_release(plan);
}

bool qn_runner_rebuild(qn_runner *runner, qn_plan *plan, quern_error *error) {
    qn_plan fresh = {.part = plan->part, .limits = plan->limits, .stream_rows = plan->stream_rows};
    if (!build_plan(runner, &fresh, error) || !qn_runner_prepare(runner, &fresh, error)) {
        release_plan(runner, &fresh);
        return false;
    }
    release_plan(runner, plan);
    *plan = fresh;
    return true;
}

// The fewest tokens of the steps that a streamed class is for, or 0 if there are none.
static uint32_t stream_rows_of(const qn_runner *runner, qn_plan_class kind) {
    const uint32_t *rows = runner->options.offload.rows;
    uint32_t higher = (uint32_t)qn_max(rows[QN_WEIGHTS_DENSE], rows[QN_WEIGHTS_EXPERTS]);
    uint32_t lower = (uint32_t)qn_min(rows[QN_WEIGHTS_DENSE], rows[QN_WEIGHTS_EXPERTS]);
    uint32_t chosen = kind == QN_PLAN_ALL_STREAMED ? higher : lower < higher ? lower : 0;
    return chosen <= runner->options.limits.rows[QN_AXIS_TOKENS] ? chosen : 0;
}

static uint64_t all_streamed_bytes(const qn_plan *plan) {
    return plan->streamed_bytes[QN_WEIGHTS_DENSE] + plan->streamed_bytes[QN_WEIGHTS_EXPERTS];
}

static bool build_class(qn_runner *runner, qn_plan_class kind, quern_error *error) {
    qn_plan plan = {.part = classes[kind].part, .limits = class_limits(runner, kind)};
    if (kind != QN_PLAN_STREAMED && kind != QN_PLAN_ALL_STREAMED) {
        runner->plans[kind] = plan;
        return build_plan(runner, &runner->plans[kind], error);
    }

    plan.stream_rows = stream_rows_of(runner, kind);
    bool built = plan.stream_rows == 0 || qn_plan_build(&plan, runner->graph, &runner->options, error);
    uint64_t before =
        qn_max(all_streamed_bytes(&runner->plans[QN_PLAN_PREFILL]), all_streamed_bytes(&runner->plans[kind - 1]));
    if (built && all_streamed_bytes(&plan) > before) {
        runner->plans[kind] = plan;
        runner->counts.plans_built++;
    } else {
        qn_plan_release(&plan);
    }
    return built;
}

qn_runner *qn_runner_create(const qn_graph *graph, const qn_runner_options *options, quern_error *error) {
    assert(options->device_count > 0 && options->device_count <= QN_MAX_DEVICES);
    qn_runner *runner = qn_alloc(1, sizeof *runner, error);
    if (!runner) {
        return NULL;
    }

    runner->graph = graph;
    runner->streaming_limit = UINT32_MAX;
    runner->options = *options;
    runner->options.devices = memcpy(runner->devices, options->devices, options->device_count * sizeof(qn_device *));

    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT; i++) {
        if (has_part(graph, classes[i].part) && !build_class(runner, i, error)) {
            qn_runner_destroy(runner);
            return NULL;
        }
    }

    const qn_plan *decode = &runner->plans[QN_PLAN_DECODE];
    for (uint32_t s = 0; s < decode->segment_count; s++) {
        runner->counts.devices[decode->segments[s].device].segments++;
    }
    return runner;
}

void qn_runner_destroy(qn_runner *runner) {
    if (!runner) {
        return;
    }

    qn_step_pipeline_settle(runner->pipeline);
    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT; i++) {
        release_plan(runner, &runner->plans[i]);
    }
    qn_runner_unload(runner);
    qn_free(runner);
}

qn_working_bytes qn_runner_working_bytes(const qn_runner *runner, uint32_t device) {
    qn_working_bytes most = {0};
    for (const qn_plan *plan = runner->plans; plan < runner->plans + QN_PLAN_CLASS_COUNT; plan++) {
        most.arena = qn_max(most.arena, plan->arena_bytes[device]);
        most.scratch = qn_max(most.scratch, plan->scratch_bytes[device]);
        most.streaming = qn_max(most.streaming, device == runner->options.offload.device ? 2 * plan->half_bytes : 0);
    }
    return most;
}

qn_runner_needs qn_runner_needs_of(const qn_runner *runner, uint32_t device) {
    const qn_residents *residents = &runner->plans[QN_PLAN_DECODE].residents[device];
    qn_working_bytes working = qn_runner_working_bytes(runner, device);
    uint64_t budget = runner->devices[device]->class->is_host ? runner->options.weight_budget : 0;
    uint64_t paged = budget > 0 && residents->cached_bytes > budget ? residents->cached_bytes - budget : 0;
    qn_runner_needs needs = {
        .weights = residents->weight_bytes - paged,
        .mapped = residents->mapped_bytes,
        .paged = paged,
        .working = qn_saturating_add(qn_saturating_add(working.arena, working.scratch), working.streaming),
        .streaming = working.streaming,
    };
    if (runner->options.chunk_rows > 0) {
        needs.working = qn_saturating_add(needs.working, QN_PIPELINE_SLOTS * residents->unit_bytes[QN_STORE_SLOTS]);
    }
    memcpy(needs.unit, residents->unit_bytes, sizeof needs.unit);
    memcpy(needs.largest_unit, residents->largest_units, sizeof needs.largest_unit);
    return needs;
}

uint64_t qn_runner_most_streamed(const qn_runner *runner, qn_weight_kind kind) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT; i++) {
        bytes = qn_max(bytes, runner->plans[i].streamed_bytes[kind]);
    }
    return bytes;
}

// A step holds a device until it has been there for the last time, so steps that return to one would only queue.
uint32_t qn_runner_most_in_flight(const qn_runner *runner) {
    uint32_t far_sides = 0;
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        uint32_t segments = runner->counts.devices[d].segments;
        if (segments > 1 || runner->options.chunk_rows == 0 || runner->options.no_reuse) {
            return 0;
        }
        far_sides += segments > 0 && qn_device_is_remote(runner->devices[d]);
    }
    return far_sides;
}

void qn_runner_limit_streaming(qn_runner *runner, uint32_t rows) {
    runner->streaming_limit = rows;
}

const qn_fallback *qn_runner_fallback(const qn_runner *runner, uint32_t index) {
    const qn_plan *plan = &runner->plans[QN_PLAN_DECODE];
    return index < plan->fallback_count ? &plan->fallbacks[index] : NULL;
}

void qn_runner_read_counts(const qn_runner *runner, qn_runner_counts *counts) {
    *counts = runner->counts;
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        const qn_device *device = runner->devices[d];
        counts->devices[d].round_trips =
            qn_device_is_remote(device) ? qn_remote_counts_of(device).round_trips : device->waits;
    }
}

bool qn_runner_describe(const qn_runner *runner, bool commands, qn_bytes *text, quern_error *error) {
    bool described = true;
    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT && described; i++) {
        described =
            runner->plans[i].command_count == 0 || qn_plan_describe(&runner->plans[i], classes[i].title, runner->graph,
                                                                    &runner->options, commands, text, error);
    }
    for (uint32_t i = 0; qn_runner_fallback(runner, i) && described; i++) {
        described =
            qn_bytes_print(text, error, "fallback: %s\n",
                           qn_fallback_describe(qn_runner_fallback(runner, i), runner->graph, runner->devices).text);
    }
    return described;
}
