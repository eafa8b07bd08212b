// Loading a runner: its buffers, its weights and its prepared command lists.
#include "base/alloc.h"
#include "base/checked.h"
#include "base/file.h"
#include "plan/model_cache.h"
#include "plan/runner_state.h"

// The end of the longest run of whole weights from `start` that takes at most `largest` bytes. No device is given a
// weight that takes more.
static uint64_t end_of_part(const qn_runner *runner, const qn_residents *residents, uint64_t start, uint64_t largest) {
    if (residents->weight_bytes - start <= largest) {
        return residents->weight_bytes;
    }
    uint64_t last = start;
    uint64_t next = residents->weight_bytes;
    for (const qn_home *home = residents->homes; home < residents->homes + runner->graph->value_count; home++) {
        if (home->slot == QN_SLOT_WEIGHTS && home->offset > start) {
            last = home->offset - start <= largest ? qn_max(last, home->offset) : last;
            next = qn_min(next, home->offset);
        }
    }
    return last > start ? last : next;
}

// The resident weights, and then the space that streamed ones pass through.
static bool allocate_weights(qn_runner *runner, uint32_t d, uint64_t streaming, quern_error *error) {
    qn_device *device = runner->devices[d];
    const qn_residents *residents = &runner->plans[QN_PLAN_DECODE].residents[d];
    qn_buffer *buffer = &runner->slots[d][QN_SLOT_WEIGHTS];
    uint64_t bytes = qn_saturating_add(residents->weight_bytes, streaming);
    qn_device_limits limits = {0};
    if (device->class->alloc_parts) {
        qn_device_read_limits(device, &limits);
    }
    if (limits.largest_buffer == 0 || bytes <= limits.largest_buffer) {
        return device->class->alloc(device, bytes, true, buffer, error);
    }

    uint64_t *ends = qn_alloc(runner->graph->value_count + 2, sizeof *ends, error);
    uint32_t count = 0;
    for (uint64_t start = 0; ends && start < bytes; start = ends[count++]) {
        ends[count] =
            start < residents->weight_bytes ? end_of_part(runner, residents, start, limits.largest_buffer) : bytes;
    }
    bool allocated = ends && device->class->alloc_parts(device, ends, count, buffer, error);
    qn_free(ends);
    return allocated;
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

    qn_working_bytes working = qn_runner_working_bytes(runner, d);
    bool allocated = device->class->alloc(device, working.arena, true, &slots[QN_SLOT_ARENA], error) &&
                     device->class->alloc(device, working.scratch, true, &slots[QN_SLOT_SCRATCH], error) &&
                     allocate_weights(runner, d, working.streaming, error) &&
                     device->class->alloc(device, residents->mapped_bytes, false, &slots[QN_SLOT_MAPPED], error);

    for (qn_value value = 0; value < runner->graph->value_count && allocated; value++) {
        const qn_value_info *info = &runner->graph->values[value];
        uint32_t slot = residents->homes[value].slot;
        if (qn_is_state(info) && slot != QN_SLOT_NONE) {
            uint64_t spare = runner->pipeline && qn_store_of(info) == QN_STORE_SLOTS ? QN_PIPELINE_SLOTS : 0;
            uint64_t bytes = qn_saturating_multiply(units[qn_store_of(info)] + spare, qn_state_unit_bytes(info));
            allocated = device->class->alloc(device, bytes, false, &slots[slot], error);
        }
    }
    return allocated;
}

// No value is larger than its arena.
static bool allocate_staging(qn_runner *runner, quern_error *error) {
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        if (!runner->slots[d][QN_SLOT_ARENA].host) {
            runner->staging.size = qn_max(runner->staging.size, runner->slots[d][QN_SLOT_ARENA].size);
        }
    }
    if (runner->staging.size == 0) {
        return true;
    }
    runner->staging.host = qn_alloc_pages(runner->staging.size, false, error);
    return runner->staging.host != NULL;
}

static bool allocate_experts(qn_runner *runner, quern_error *error) {
    uint64_t most = 0;
    for (const qn_plan *plan = runner->plans; plan < runner->plans + QN_PLAN_CLASS_COUNT; plan++) {
        for (uint32_t i = 0; i < plan->stream_count; i++) {
            most = qn_max(most, plan->streams[i].experts);
        }
    }
    runner->experts_in_use = most > 0 ? qn_alloc(most, sizeof *runner->experts_in_use, error) : NULL;
    return most == 0 || runner->experts_in_use;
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

// Sends an accelerator the matrices of its entry, which the host has mapped.
static bool send_entry(qn_runner *runner, uint32_t d, const qn_cache_load *load, quern_error *error) {
    qn_device *device = runner->devices[d];
    for (qn_value value = 0; value < runner->graph->value_count; value++) {
        const qn_weight_info *weight = qn_cached_matrix(runner->graph, load->residents, value);
        uint64_t offset = load->residents->homes[value].offset;
        qn_copy copy = {&runner->slots[d][QN_SLOT_WEIGHTS], offset, load->weights, offset,
                        weight ? device->class->weight_bytes(device, weight) : 0};
        if (weight && !qn_device_copy_now(device, &copy, error)) {
            return false;
        }
    }
    return true;
}

static bool load_cached(qn_runner *runner, uint32_t d, const qn_load_meter *meter, quern_error *error) {
    bool is_host = runner->devices[d]->class->is_host;
    qn_device *host = runner->devices[is_host ? d : runner->options.placement.host];
    qn_buffer mapping = {0};
    const qn_cache_load load = {
        .cache = &runner->options.cache,
        .graph = runner->graph,
        .holder = runner->devices[d],
        .device = host,
        .residents = &runner->plans[QN_PLAN_DECODE].residents[d],
        .weights = is_host ? &runner->slots[d][QN_SLOT_WEIGHTS] : &mapping,
        .meter = meter,
    };

    bool written = false;
    bool loaded = (is_host || host->class->alloc(host, load.residents->weight_bytes, false, &mapping, error)) &&
                  qn_model_cache_load(&load, &written, error) && (is_host || send_entry(runner, d, &load, error));
    host->class->free(host, &mapping);
    runner->counts.cache_hits += loaded && !written;
    runner->counts.cache_writes += loaded && written;
    return loaded;
}

// Does nothing unless `value` is a weight on the device, and outside its entry of the model cache.
static bool load_weight(qn_runner *runner, uint32_t d, qn_value value, qn_load_meter *meter, quern_error *error) {
    const qn_residents *residents = &runner->plans[QN_PLAN_DECODE].residents[d];
    const qn_weight_info *weight = runner->graph->values[value].weight;
    qn_home home = residents->homes[value];
    if (home.slot == QN_SLOT_MAPPED) {
        return map_weight(weight, &runner->slots[d][home.slot], home.offset, error);
    }
    if (home.slot != QN_SLOT_WEIGHTS || qn_cached_matrix(runner->graph, residents, value)) {
        return true;
    }

    qn_device *device = runner->devices[d];
    meter->done += qn_round_up(device->class->weight_bytes(device, weight), QN_OPERAND_ALIGNMENT);
    return device->class->load_weight(device, weight, &runner->slots[d][home.slot], home.offset, error) &&
           qn_load_meter_report(meter, 0, error);
}

static bool load_weights(qn_runner *runner, qn_load_progress *progress, void *context, quern_error *error) {
    const qn_residents *residents = runner->plans[QN_PLAN_DECODE].residents;
    qn_load_meter meter = {.progress = progress, .context = context};
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        meter.total += residents[d].weight_bytes;
    }

    bool loaded = true;
    for (uint32_t d = 0; d < runner->options.device_count && loaded; d++) {
        loaded = residents[d].cached_bytes == 0 || load_cached(runner, d, &meter, error);
        meter.done += qn_round_up(residents[d].cached_bytes, QN_MAP_ALIGNMENT);
    }
    for (qn_value value = 0; value < runner->graph->value_count; value++) {
        for (uint32_t d = 0; d < runner->options.device_count && loaded; d++) {
            loaded = load_weight(runner, d, value, &meter, error);
        }
    }
    return loaded;
}

static void pin(qn_runner *runner, qn_device *device, const qn_buffer *buffer) {
    if (buffer->size > 0 && device->class->pin && device->class->pin(device, buffer)) {
        runner->pins[runner->pin_count++] = (qn_pin){device, buffer};
    }
}

// A driver pins a range only once, so the accelerator that copies the most is asked.
static void pin_host_memory(qn_runner *runner) {
    uint32_t chosen = runner->options.offload.device;
    if (qn_runner_working_bytes(runner, chosen).streaming > 0) {
        pin(runner, runner->devices[chosen], &runner->slots[runner->options.placement.host][QN_SLOT_WEIGHTS]);
    } else {
        for (uint32_t d = runner->options.device_count; d-- > 0;) {
            chosen = runner->devices[d]->class->is_host || runner->slots[d][QN_SLOT_ARENA].size == 0 ? chosen : d;
        }
    }

    for (uint32_t d = 0; d < runner->options.device_count && runner->staging.size > 0; d++) {
        if (runner->devices[d]->class->is_host) {
            pin(runner, runner->devices[chosen], &runner->slots[d][QN_SLOT_ARENA]);
        }
    }
    pin(runner, runner->devices[chosen], &runner->staging);
}

bool qn_runner_load(qn_runner *runner, const uint32_t units[QN_STORE_COUNT], qn_load_progress *progress, void *context,
                    quern_error *error) {
    if (runner->options.chunk_rows > 0) {
        runner->pipeline = qn_step_pipeline_create(runner, units[QN_STORE_SLOTS], error);
        if (!runner->pipeline) {
            return false;
        }
    }
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        if (!allocate_slots(runner, d, units, error)) {
            return false;
        }
    }
    bool loaded = allocate_staging(runner, error) && allocate_experts(runner, error) &&
                  allocate_blocks(runner, units[QN_STORE_BLOCKS], error) &&
                  load_weights(runner, progress, context, error);
    for (uint32_t i = 0; i < QN_PLAN_CLASS_COUNT && loaded; i++) {
        loaded = qn_runner_prepare(runner, &runner->plans[i], error);
    }
    if (loaded) {
        pin_host_memory(runner);
    }
    return loaded;
}

void qn_runner_unload(qn_runner *runner) {
    for (const qn_pin *pin = runner->pins; pin < runner->pins + runner->pin_count; pin++) {
        pin->device->class->unpin(pin->device, pin->buffer);
    }

    // After a failure an accelerator may still be reading the host's weights, and its free waits for that.
    for (uint32_t hosts = 0; hosts < 2; hosts++) {
        for (uint32_t d = 0; d < runner->options.device_count; d++) {
            qn_device *device = runner->devices[d];
            for (uint32_t slot = 0; slot < runner->slot_counts[d] && device->class->is_host == hosts; slot++) {
                device->class->free(device, &runner->slots[d][slot]);
            }
        }
    }
    for (uint32_t d = 0; d < runner->options.device_count; d++) {
        qn_free(runner->slots[d]);
    }
    qn_free_pages(runner->staging.host, runner->staging.size);
    qn_free_pages(runner->inputs.host, runner->inputs.size);
    qn_step_pipeline_destroy(runner->pipeline);
    qn_free(runner->initialized);
    qn_free(runner->experts_in_use);
}
