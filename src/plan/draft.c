// A plan in the making.
#include "plan/draft.h"

#include <string.h>

#include "device/kv_layout.h"

bool qn_draft_init(qn_draft *draft, const qn_graph *graph, qn_device *const *devices, uint32_t device_count,
                   quern_error *error) {
    *draft = (qn_draft){
        .graph = graph,
        .devices = devices,
        .device_count = device_count,
        .value_count = (uint32_t)graph->value_count,
        .node_count = (uint32_t)graph->node_count,
        .result = graph->logits,
        .readout = graph->readout,
    };

    // The rows pass adds at most one value for each that there is.
    draft->values = qn_arena_alloc(&draft->arena, 2 * graph->value_count, sizeof *draft->values, error);
    draft->nodes = qn_arena_alloc(&draft->arena, graph->node_count, sizeof *draft->nodes, error);
    if (!draft->values || !draft->nodes) {
        return false;
    }

    memcpy(draft->values, graph->values, graph->value_count * sizeof *draft->values);
    memcpy(draft->nodes, graph->nodes, graph->node_count * sizeof *draft->nodes);
    return true;
}

void qn_draft_release(qn_draft *draft) {
    qn_arena_release(&draft->arena);
}

qn_operand qn_draft_operand(const qn_draft *draft, qn_value id, const qn_step_limits *limits) {
    const qn_value_info *value = &draft->values[id];
    switch (value->kind) {
    case QN_VALUE_COMPUTED:
        return (qn_operand){0, QN_SLOT_ARENA, QN_TYPE_F32,
                            value->axis == QN_AXIS_FRAMES ? value->frames : limits->rows[value->axis], value->width};
    case QN_VALUE_TRANSIENT_KV: // its size is in floats, like that of all else in the arena
        return (qn_operand){0, QN_SLOT_ARENA, qn_kv_tensor_type(value->kv.key_type), qn_pages_of(value->frames),
                            (uint32_t)(qn_kv_page_bytes(&value->kv) / sizeof(float))};
    case QN_VALUE_WEIGHT:
        return (qn_operand){0, QN_SLOT_WEIGHTS, value->weight->type, value->weight->rows, value->width};
    case QN_VALUE_KV:
    case QN_VALUE_WRITE_ONCE_KV:
        return (qn_operand){.slot = QN_SLOT_FIRST_FREE, .type = qn_kv_tensor_type(value->kv.key_type)};
    case QN_VALUE_RECURRENT:
        return (qn_operand){.slot = QN_SLOT_FIRST_FREE, .type = QN_TYPE_F32, .width = value->width};
    default:
        return (qn_operand){.slot = QN_SLOT_NONE};
    }
}

qn_command qn_draft_command(const qn_draft *draft, const qn_node *node, const qn_step_limits *limits) {
    qn_command command = {.op = node->op,
                          .axis = node->axis,
                          .frames = node->frames,
                          .block = node->block,
                          .attributes = node->attributes};
    for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
        command.inputs[i] = qn_draft_operand(draft, node->inputs[i], limits);
    }
    command.output = qn_draft_operand(draft, node->output, limits);
    return command;
}

qn_value qn_node_matrix(const qn_value_info *values, const qn_node *node) {
    for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
        const qn_weight_info *weight = values[node->inputs[i]].weight;
        if (weight && weight->is_matrix) {
            return node->inputs[i];
        }
    }
    return QN_NO_VALUE;
}

qn_value qn_node_variable(const qn_value_info *values, const qn_node *node) {
    for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
        const qn_value_info *input = &values[node->inputs[i]];
        if (qn_is_state(input) || input->kind == QN_VALUE_TRANSIENT_KV) {
            return node->inputs[i];
        }
    }
    return QN_NO_VALUE;
}

double qn_draft_cost(const qn_draft *draft, const qn_node *node, uint32_t device) {
    const qn_step_limits one_row = {.rows = {1, 1}, .sequences = 1, .positions = 1};
    qn_command command = qn_draft_command(draft, node, &one_row);
    return draft->devices[device]->class->cost(draft->devices[device], &command, 1);
}
