// The place pass. Whole blocks are placed, never single ops, and a change of device has a price: asking op by op
// which device is able cuts a model into hundreds of segments.
#include <math.h>

#include "plan/draft.h"

// A copy and a wait, in nanoseconds.
static const double crossing_cost = 20e3;

// Fills costs[block][device], with infinity where the device cannot run the block.
static void add_costs(const qn_draft *draft, double *costs) {
    for (uint32_t n = 0; n < draft->node_count; n++) {
        for (uint32_t d = 0; d < draft->device_count; d++) {
            double cost = qn_draft_cost(draft, &draft->nodes[n], d);
            costs[(size_t)draft->nodes[n].block * draft->device_count + d] += cost < 0 ? INFINITY : cost;
        }
    }
}

// The device for a block that is cheapest from there on, given where its neighbour is. Ties go to the earlier device.
static uint32_t cheapest(const double *costs, uint32_t device_count, uint32_t neighbour, double *cost) {
    uint32_t best = 0;
    *cost = INFINITY;
    for (uint32_t d = 0; d < device_count; d++) {
        double total = costs[d] + (d == neighbour || neighbour == device_count ? 0 : crossing_cost);
        if (total < *cost) {
            best = d;
            *cost = total;
        }
    }
    return best;
}

// State is never copied between devices, so the blocks that share a variable must agree.
static bool check_state(qn_draft *draft, quern_error *error) {
    const qn_node **first_users = qn_arena_alloc(&draft->arena, draft->value_count, sizeof(const qn_node *), error);
    if (!first_users) {
        return false;
    }

    for (const qn_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++) {
        for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
            const qn_node **first = &first_users[node->inputs[i]];
            *first = *first ? *first : node;
            const qn_value_info *input = &draft->values[node->inputs[i]];
            if ((qn_is_state(input) || input->kind == QN_VALUE_TRANSIENT_KV) &&
                draft->block_devices[(*first)->block] != draft->block_devices[node->block]) {
                return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "%s and %s share state, but not a device",
                               draft->graph->block_names[(*first)->block], draft->graph->block_names[node->block]);
            }
        }
    }
    return true;
}

bool qn_pass_place(qn_draft *draft, quern_error *error) {
    size_t blocks = draft->graph->block_count;
    uint32_t devices = draft->device_count;
    double *costs = qn_arena_alloc(&draft->arena, (blocks + 1) * devices, sizeof *costs, error);
    if (!costs) {
        return false;
    }
    add_costs(draft, costs);

    // From the last block back, turn each cost into that of the block and all that follow it.
    for (size_t block = blocks; block-- > 0;) {
        double *own = costs + block * devices;
        bool runs = false;
        for (uint32_t d = 0; d < devices; d++) {
            double rest = 0;
            cheapest(own + devices, devices, d, &rest);
            own[d] += rest;
            runs = runs || isfinite(own[d]);
        }
        if (!runs) {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "none of the chosen devices can run all of %s",
                           draft->graph->block_names[block]);
        }
    }

    uint32_t previous = devices; // none
    for (size_t block = 0; block < blocks; block++) {
        double cost = 0;
        previous = cheapest(costs + block * devices, devices, previous, &cost);
        draft->block_devices[block] = previous;
    }
    return check_state(draft, error);
}
