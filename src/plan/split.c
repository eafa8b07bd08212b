// The split pass: a command for each node, a segment for each run on one device, and the crossings between them.
#include "plan/plan.h"

// Where a computed value is.
typedef struct whereabouts {
    uint32_t origin;  // the device that computed it
    uint32_t devices; // a bit for each that has it
} whereabouts;

static qn_crossing crossing_of(const qn_draft *draft, const whereabouts *places, qn_value value) {
    const qn_value_info *info = &draft->values[value];
    return (qn_crossing){.value = value,
                         .from_device = places[value].origin,
                         .axis = info->axis,
                         .frames = info->frames,
                         .width = info->width};
}

static qn_command command_of(const qn_draft *draft, const qn_plan *plan, const qn_node *node, uint32_t device) {
    qn_command command = qn_draft_command(draft, node, &plan->limits);
    for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
        const qn_value_info *input = &draft->values[node->inputs[i]];
        if (input->kind == QN_VALUE_WEIGHT || qn_is_state(input)) {
            command.inputs[i].slot = plan->residents[device].homes[node->inputs[i]].slot;
            command.inputs[i].offset = plan->residents[device].homes[node->inputs[i]].offset;
        }
    }
    return command;
}

bool qn_pass_split(qn_draft *draft, qn_plan *plan, quern_error *error) {
    size_t most_crossings = (size_t)draft->node_count * (draft->device_count - 1) + draft->device_count;
    whereabouts *places = qn_arena_alloc(&draft->arena, draft->value_count, sizeof *places, error);
    plan->commands = qn_arena_alloc(&plan->arena, draft->node_count, sizeof *plan->commands, error);
    plan->times = qn_arena_alloc(&plan->arena, draft->node_count, sizeof *plan->times, error);
    plan->segments = qn_arena_alloc(&plan->arena, draft->graph->block_count, sizeof *plan->segments, error);
    plan->crossings = qn_arena_alloc(&plan->arena, most_crossings, sizeof *plan->crossings, error);
    if (!places || !plan->commands || !plan->times || !plan->segments || !plan->crossings) {
        return false;
    }

    places[draft->graph->input].origin = QN_FROM_HOST;
    qn_segment *segment = NULL;
    for (uint32_t n = 0; n < draft->node_count; n++) {
        const qn_node *node = &draft->nodes[n];
        uint32_t device = draft->block_devices[node->block];
        if (!segment || segment->device != device) {
            segment = &plan->segments[plan->segment_count++];
            *segment = (qn_segment){.device = device, .first_command = n, .first_crossing = plan->crossing_count};
        }

        for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
            qn_value input = node->inputs[i];
            if (draft->values[input].kind == QN_VALUE_COMPUTED && !(places[input].devices >> device & 1)) {
                plan->crossings[plan->crossing_count++] = crossing_of(draft, places, input);
                segment->crossing_count++;
                places[input].devices |= 1U << device;
            }
        }

        places[node->output] = (whereabouts){device, 1U << device};
        plan->commands[plan->command_count++] = command_of(draft, plan, node, device);
        segment->command_count++;
    }

    plan->result = crossing_of(draft, places, draft->result);
    return true;
}
