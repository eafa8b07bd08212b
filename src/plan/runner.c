// Setting a runner up: its plans, its buffers and its weights.
#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/file.h"
#include "plan/model_cache.h"
#include "plan/runner_state.h"

// The decode plan has room for a draft to verify, or for a row from every sequence if that is more.
enum {
    DECODE_ROWS = 16
};

static qn_step_limits class_limits(const qn_runner *runner, qn_plan_class kind) {
    qn_step_limits limits = runner->options.limits;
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
    [QN_PLAN_READOUT] = {"Readout", QN_PART_READOUT},
    [QN_PLAN_INITIALIZERS] = {"Initializer", QN_PART_INITIALIZERS},
};

static bool has_part(const qn_graph *graph, qn_plan_part part) {
    return part == QN_PART_STEP || (part == QN_PART_READOUT ? graph->readout != QN_NO_VALUE : graph->has_write_once);
}

static bool build_plan(qn_runner *runner, qn_plan *plan, qn_plan_part part, qn_step_limits limits, quern_error *error) {
    runner->counts.plans_built++;
    return qn_plan_build(plan, runner->graph, &runner->options, part, &limits, error);
}

static bool prepare_plan(qn_runner *runner, qn_plan *plan, quern_error *error) {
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
    qn_plan fresh;
    if (!build_plan(runner, &fresh, plan->part, plan->limits, error) || !prepare_plan(runner, &fresh, error)) {
        release_plan(runner, &fresh);
        return false;
    }
    release_plan(runner, plan);
    *plan = fresh;
    return true;
}

qn_runner *qn_runner_create(const qn_graph *graph, const qn_runner_options *options, quern_error *error) {
    assert(options->device_count > 0 && options->device_count <= QN_MAX_DEVICES);
    qn_runner *runner = qn_alloc(1, sizeof *runner, error);
    if (!runner) {
        return NULL;
    }

    runner->graph = graph;
    runner->options = *options;
    runner->options.devices = memcpy(runner->devices, options->devices, options->device_count * sizeof(qn_device *));

    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT; i++) {
        if (has_part(graph, classes[i].part) &&
            !build_plan(runner, &runner->plans[i], classes[i].part, class_limits(runner, i), error)) {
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

    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT; i++) {
        release_plan(runner, &runner->plans[i]);
    }
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        for (uint32_t slot = 0; slot < runner->slot_counts[d]; slot++) {
            runner->devices[d]->class->free(runner->devices[d], &runner->slots[d][slot]);
        }
        qn_free(runner->slots[d]);
    }
    qn_free_pages(runner->staging.host, runner->staging.size);
    qn_free_pages(runner->inputs.host, runner->inputs.size);
    qn_free(runner->initialized);
    qn_free(runner);
}

static uint64_t arena_bytes(const qn_runner *runner, uint32_t device) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT; i++) {
        bytes = qn_max(bytes, runner->plans[i].arena_bytes[device]);
    }
    return bytes;
}

static uint64_t scratch_bytes(const qn_runner *runner, uint32_t device) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT; i++) {
        bytes = qn_max(bytes, runner->plans[i].scratch_bytes[device]);
    }
    return bytes;
}

qn_runner_needs qn_runner_needs_of(const qn_runner *runner, uint32_t device) {
    const qn_residents *residents = &runner->plans[QN_PLAN_DECODE].residents[device];
    uint64_t budget = runner->options.weight_budget;
    uint64_t paged = budget > 0 && residents->cached_bytes > budget ? residents->cached_bytes - budget : 0;
    qn_runner_needs needs = {
        .weights = residents->weight_bytes - paged,
        .mapped = residents->mapped_bytes,
        .paged = paged,
        .working = qn_saturating_add(arena_bytes(runner, device), scratch_bytes(runner, device)),
    };
    memcpy(needs.unit, residents->unit_bytes, sizeof needs.unit);
    return needs;
}

static bool allocate_slots(qn_runner *runner, uint32_t d, const uint32_t *units, quern_error *error) {
    qn_device *device = runner->devices[d];
    const qn_residents *residents = &runner->plans[QN_PLAN_DECODE].residents[d];
    qn_buffer *slots = qn_alloc(residents->slot_count, sizeof *slots, error);
    if (!slots) {
        return false;
    }
    runner->slots[d] = slots;
    runner->slot_counts[d] = residents->slot_count;

    bool allocated = device->class->alloc(device, arena_bytes(runner, d), true, &slots[QN_SLOT_ARENA], error) &&
                     device->class->alloc(device, scratch_bytes(runner, d), true, &slots[QN_SLOT_SCRATCH], error) &&
                     device->class->alloc(device, residents->weight_bytes, true, &slots[QN_SLOT_WEIGHTS], error) &&
                     device->class->alloc(device, residents->mapped_bytes, false, &slots[QN_SLOT_MAPPED], error);

    for (qn_value value = 0; value < runner->graph->value_count && allocated; value++) {
        const qn_value_info *info = &runner->graph->values[value];
        uint32_t slot = residents->homes[value].slot;
        if (qn_is_state(info) && slot != QN_SLOT_NONE) {
            uint64_t bytes = qn_saturating_multiply(units[qn_store_of(info)], qn_state_unit_bytes(info));
            allocated = device->class->alloc(device, bytes, false, &slots[slot], error);
        }
    }
    return allocated;
}

// No value is larger than its arena.
static bool allocate_staging(qn_runner *runner, quern_error *error) {
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        if (!runner->slots[d][QN_SLOT_ARENA].host) {
            runner->staging.size = qn_max(runner->staging.size, arena_bytes(runner, d));
        }
    }
    if (runner->staging.size == 0) {
        return true;
    }
    runner->staging.host = qn_alloc_pages(runner->staging.size, false, error);
    return runner->staging.host != NULL;
}

uint64_t qn_runner_input_bytes(const qn_runner *runner) {
    const qn_value_info *input = &runner->graph->values[runner->graph->input];
    return (uint64_t)input->frames * input->width * sizeof(float);
}

static bool allocate_blocks(qn_runner *runner, uint32_t count, quern_error *error) {
    if (!runner->graph->has_write_once) {
        return true;
    }
    runner->block_count = count;
    runner->initialized = qn_alloc(count, sizeof *runner->initialized, error);
    runner->inputs.size =
        runner->options.no_state_init ? qn_saturating_multiply(count, qn_runner_input_bytes(runner)) : 0;
    if (!runner->initialized || runner->inputs.size == 0) {
        return runner->initialized != NULL;
    }
    runner->inputs.host = qn_alloc_pages(runner->inputs.size, false, error);
    return runner->inputs.host != NULL;
}

static bool map_weight(const qn_weight_info *weight, const qn_buffer *buffer, uint64_t offset, quern_error *error) {
    uint64_t file_offset = 0;
    qn_weight_file_offset(weight, &file_offset);

    uint64_t lead = offset % QN_MAP_ALIGNMENT;
    return qn_file_map(weight->tensor->file, file_offset - lead, lead + qn_weight_bytes(weight),
                       (char *)buffer->host + offset - lead, false, error);
}

// `load` has its fields for progress set.
static bool load_cached(qn_runner *runner, uint32_t d, qn_cache_load load, quern_error *error) {
    load.cache = &runner->options.cache;
    load.graph = runner->graph;
    load.device = runner->devices[d];
    load.residents = &runner->plans[QN_PLAN_DECODE].residents[d];
    load.weights = &runner->slots[d][QN_SLOT_WEIGHTS];

    bool written = false;
    if (!qn_model_cache_load(&load, &written, error)) {
        return false;
    }
    runner->counts.cache_hits += !written;
    runner->counts.cache_writes += written;
    return true;
}

static bool load_weights(qn_runner *runner, qn_load_progress *progress, void *context, quern_error *error) {
    const qn_residents *residents = runner->plans[QN_PLAN_DECODE].residents;
    uint64_t total = 0;
    uint64_t done = 0;
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        total += residents[d].weight_bytes;
    }

    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        qn_cache_load load = {
            .progress = progress, .context = context, .progress_start = done, .progress_total = total};
        if (residents[d].cached_bytes > 0 && !load_cached(runner, d, load, error)) {
            return false;
        }
        done += qn_round_up(residents[d].cached_bytes, QN_MAP_ALIGNMENT);
    }

    for (qn_value value = 0; value < runner->graph->value_count; value++) {
        const qn_weight_info *weight = runner->graph->values[value].weight;
        for (uint32_t d = 0; d < runner->options.device_count && weight; d++) {
            qn_device *device = runner->devices[d];
            qn_home home = residents[d].homes[value];
            if (home.slot == QN_SLOT_MAPPED && !map_weight(weight, &runner->slots[d][home.slot], home.offset, error)) {
                return false;
            }
            if (home.slot != QN_SLOT_WEIGHTS || qn_cached_matrix(runner->graph, &residents[d], value)) {
                continue;
            }

            if (!device->class->load_weight(device, weight, &runner->slots[d][home.slot], home.offset, error)) {
                return false;
            }
            done += qn_round_up(device->class->weight_bytes(device, weight), QN_OPERAND_ALIGNMENT);
            if (progress && !progress(context, done, total)) {
                return qn_fail(error, QUERN_ERROR_CANCELLED, "loading was cancelled");
            }
        }
    }
    return true;
}

bool qn_runner_load(qn_runner *runner, const uint32_t units[QN_STORE_COUNT], qn_load_progress *progress, void *context,
                    quern_error *error) {
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        if (!allocate_slots(runner, d, units, error)) {
            return false;
        }
    }
    bool loaded = allocate_staging(runner, error) && allocate_blocks(runner, units[QN_STORE_BLOCKS], error) &&
                  load_weights(runner, progress, context, error);
    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT && loaded; i++) {
        loaded = prepare_plan(runner, &runner->plans[i], error);
    }
    return loaded;
}

void qn_runner_read_counts(const qn_runner *runner, qn_runner_counts *counts) {
    *counts = runner->counts;
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        counts->devices[d].round_trips = runner->devices[d]->waits;
    }
}

bool qn_runner_describe(const qn_runner *runner, bool commands, qn_bytes *text, quern_error *error) {
    bool described = true;
    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT && described; i++) {
        described = !has_part(runner->graph, classes[i].part) ||
                    qn_plan_describe(&runner->plans[i], classes[i].title, runner->graph, runner->devices, commands,
                                     text, error);
    }
    return described;
}
