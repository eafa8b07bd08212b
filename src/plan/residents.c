// The residents pass: a home for each weight and state variable, on each device that uses it.
#include "base/checked.h"
#include "base/file.h"
#include "device/kv_layout.h"
#include "format/cache_entry.h"
#include "plan/plan.h"

uint64_t qn_state_unit_bytes(const qn_value_info *state) {
    if (state->kind == QN_VALUE_RECURRENT) {
        return state->width * sizeof(float);
    }
    return qn_kv_page_bytes(&state->kv) * qn_max(qn_pages_of(state->frames), 1);
}

// Each mapped weight has a window of its own in one range of addresses, so that one slot serves them all.
static qn_home settle_mapped(qn_residents *residents, const qn_weight_info *weight, uint64_t file_offset) {
    qn_home home = {QN_SLOT_MAPPED, residents->mapped_bytes + file_offset % QN_MAP_ALIGNMENT};
    residents->mapped_bytes = qn_round_up(home.offset + qn_weight_bytes(weight), QN_MAP_ALIGNMENT);
    return home;
}

static qn_home settle(qn_residents *residents, const qn_device *device, uint64_t budget, const qn_value_info *value) {
    if (qn_is_state(value)) {
        qn_state_store store = qn_store_of(value);
        residents->unit_bytes[store] += qn_state_unit_bytes(value);
        residents->largest_units[store] = qn_max(residents->largest_units[store], qn_state_unit_bytes(value));
        return (qn_home){.slot = residents->slot_count++};
    }

    uint64_t bytes = qn_round_up(device->class->weight_bytes(device, value->weight), QN_OPERAND_ALIGNMENT);
    uint64_t end = qn_saturating_add(residents->weight_bytes, bytes);
    uint64_t file_offset = 0;
    if (budget > 0 && end > budget && device->class->is_host && qn_weight_file_offset(value->weight, &file_offset)) {
        return settle_mapped(residents, value->weight, file_offset);
    }

    // In the order of first use, so that a step reads the weights from one end to the other.
    qn_home home = {QN_SLOT_WEIGHTS, residents->weight_bytes};
    residents->weight_bytes = end;
    return home;
}

// The files' matrices come first and in the graph's order, so that neither the context nor fusion changes their entry.
static void settle_cached(const qn_draft *draft, uint32_t d, qn_residents *residents) {
    for (const qn_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++) {
        for (uint32_t i = 0; i < QN_MAX_INPUTS && draft->sites[node - draft->nodes].device == d; i++) {
            const qn_weight_info *weight = draft->values[node->inputs[i]].weight;
            if (weight && weight->is_matrix && weight->tensor) {
                residents->homes[node->inputs[i]].slot = QN_SLOT_WEIGHTS;
            }
        }
    }

    const qn_device *device = draft->devices[d];
    for (qn_value value = 0; value < draft->graph->value_count; value++) {
        qn_home *home = &residents->homes[value];
        if (home->slot == QN_SLOT_WEIGHTS) {
            home->offset = qn_round_up(qn_max(residents->cached_bytes, QN_CACHE_HEADER_BYTES), QN_OPERAND_ALIGNMENT);
            residents->cached_bytes =
                qn_saturating_add(home->offset, device->class->weight_bytes(device, draft->values[value].weight));
        }
    }
    residents->weight_bytes = qn_round_up(residents->cached_bytes, QN_MAP_ALIGNMENT);
}

// An accelerator's entry is written and read by the host, so the two must have one layout.
static bool has_cache_entry(const qn_draft *draft, const qn_runner_options *options, uint32_t d) {
    const qn_device *device = draft->devices[d];
    const qn_device *host = draft->devices[options->placement.host];
    return options->cache.folder &&
           (device->class->is_host || (host->class->is_host && qn_device_takes_streams(device, host)));
}

static bool is_unmappable_weight(const qn_value_info *value) {
    uint64_t file_offset = 0;
    return value->kind == QN_VALUE_WEIGHT && !qn_weight_file_offset(value->weight, &file_offset);
}

static bool is_resident(const qn_value_info *value) {
    return value->kind == QN_VALUE_WEIGHT || qn_is_state(value);
}

// Gives a home to each chosen input that has none yet on its node's device.
static void settle_inputs(const qn_draft *draft, bool (*is_chosen)(const qn_value_info *value), uint64_t budget,
                          qn_plan *plan) {
    for (uint32_t n = 0; n < draft->node_count; n++) {
        uint32_t device = draft->sites[n].device;
        qn_residents *residents = &plan->residents[device];
        for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
            qn_value input = draft->nodes[n].inputs[i];
            if (is_chosen(&draft->values[input]) && residents->homes[input].slot == QN_SLOT_NONE) {
                residents->homes[input] = settle(residents, draft->devices[device], budget, &draft->values[input]);
            }
        }
    }
}

bool qn_pass_residents(const qn_draft *draft, const qn_runner_options *options, qn_plan *plan, quern_error *error) {
    for (uint32_t d = 0; d < draft->device_count; d++) {
        plan->residents[d].slot_count = QN_SLOT_FIRST_FREE;
        plan->residents[d].homes = qn_arena_alloc(&plan->arena, draft->graph->value_count, sizeof(qn_home), error);
        if (!plan->residents[d].homes) {
            return false;
        }
        if (has_cache_entry(draft, options, d)) {
            settle_cached(draft, d, &plan->residents[d]);
        }
    }

    // What cannot stay mapped has the first claim on a budget.
    if (options->weight_budget > 0) {
        settle_inputs(draft, is_unmappable_weight, options->weight_budget, plan);
    }
    settle_inputs(draft, is_resident, options->weight_budget, plan);
    return true;
}
