// The residents pass: a home for each weight and state variable, on each device that uses it.
#include "base/checked.h"
#include "plan/plan.h"

static qn_home settle(qn_residents *residents, const qn_device *device, const qn_value_info *value) {
    if (value->kind == QN_VALUE_KV) {
        residents->page_bytes += qn_kv_page_bytes(&value->kv);
        return (qn_home){.slot = residents->slot_count++};
    }

    // In the order of first use, so that a step reads the weights from one end to the other.
    qn_home home = {QN_SLOT_WEIGHTS, residents->weight_bytes};
    uint64_t bytes = qn_round_up(device->class->weight_bytes(device, value->weight), QN_OPERAND_ALIGNMENT);
    residents->weight_bytes = qn_saturating_add(residents->weight_bytes, bytes);
    return home;
}

bool qn_pass_residents(const qn_draft *draft, qn_plan *plan, quern_error *error) {
    for (uint32_t d = 0; d < draft->device_count; d++) {
        plan->residents[d].slot_count = QN_SLOT_FIRST_FREE;
        plan->residents[d].homes = qn_arena_alloc(&plan->arena, draft->graph->value_count, sizeof(qn_home), error);
        if (!plan->residents[d].homes) {
            return false;
        }
    }

    for (uint32_t n = 0; n < draft->node_count; n++) {
        const qn_node *node = &draft->nodes[n];
        uint32_t device = draft->block_devices[node->block];

        for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
            const qn_value_info *value = &draft->values[node->inputs[i]];
            if (value->kind != QN_VALUE_WEIGHT && value->kind != QN_VALUE_KV) {
                continue;
            }

            qn_home *home = &plan->residents[device].homes[node->inputs[i]];
            if (home->slot == QN_SLOT_NONE) {
                *home = settle(&plan->residents[device], draft->devices[device], value);
            }
            plan->commands[n].inputs[i].slot = home->slot;
            plan->commands[n].inputs[i].offset = home->offset;
        }
    }
    return true;
}
