// A graph's storage: its values, weights, nodes and blocks, and its first error.
#include "graph/graph.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

enum {
    MAX_WIDTH = 1 << 24 // of a row or a column, so that offsets within one are safe in 32 bits
};

qn_graph *qn_graph_create(quern_error *error) {
    qn_graph *graph = qn_alloc(1, sizeof *graph, error);
    if (!graph) {
        return NULL;
    }

    qn_graph_add_value(graph, &(qn_value_info){.kind = QN_VALUE_NONE});
    qn_begin_block(graph, "input");
    if (qn_graph_failed(graph)) {
        qn_error_copy(error, &graph->error);
        qn_graph_destroy(graph);
        return NULL;
    }
    return graph;
}

void qn_graph_destroy(qn_graph *graph) {
    if (!graph) {
        return;
    }
    qn_free(graph->values);
    qn_free(graph->nodes);
    qn_free(graph->block_names);
    qn_arena_release(&graph->arena);
    qn_free(graph);
}

bool qn_graph_failed(const qn_graph *graph) {
    return graph->error.status != QUERN_OK;
}

void qn_graph_fail(qn_graph *graph, const quern_error *error) {
    if (!qn_graph_failed(graph)) {
        graph->error = *error;
    }
}

bool qn_graph_require(qn_graph *graph, bool holds, const char *format, ...) {
    if (holds || qn_graph_failed(graph)) {
        return !qn_graph_failed(graph);
    }

    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    qn_vprint(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return qn_fail(&graph->error, QUERN_ERROR_FORMAT, "%s: %s", graph->block_names[graph->block_count - 1], cause);
}

void qn_begin_block(qn_graph *graph, const char *format, ...) {
    if (qn_graph_failed(graph) || !qn_reserve(&graph->block_names, &graph->block_capacity, graph->block_count + 1,
                                              sizeof *graph->block_names, &graph->error)) {
        return;
    }

    char name[QN_NAME_SIZE];
    va_list arguments;
    va_start(arguments, format);
    qn_vprint(name, sizeof name, format, arguments);
    va_end(arguments);

    graph->block_names[graph->block_count++] = qn_arena_text(&graph->arena, name, strlen(name), &graph->error);
}

qn_value qn_graph_add_value(qn_graph *graph, const qn_value_info *value) {
    if (qn_graph_failed(graph) || !qn_reserve(&graph->values, &graph->value_capacity, graph->value_count + 1,
                                              sizeof *graph->values, &graph->error)) {
        return QN_NO_VALUE;
    }
    graph->values[graph->value_count] = *value;
    return (qn_value)graph->value_count++;
}

qn_value qn_graph_add_node(qn_graph *graph, qn_node node, uint32_t output_width) {
    for (uint32_t i = 0; i < QN_MAX_INPUTS && node.axis == QN_AXIS_FRAMES && node.frames == 0; i++) {
        const qn_value_info *input = &graph->values[node.inputs[i]];
        node.frames = input->kind == QN_VALUE_COMPUTED ? input->frames : 0;
    }
    if (output_width > 0) {
        qn_value_info output = {
            .kind = QN_VALUE_COMPUTED, .width = output_width, .axis = node.axis, .frames = node.frames};
        node.output = qn_graph_add_value(graph, &output);
    }
    if (qn_graph_failed(graph) ||
        !qn_reserve(&graph->nodes, &graph->node_capacity, graph->node_count + 1, sizeof node, &graph->error)) {
        return QN_NO_VALUE;
    }

    node.block = (uint32_t)graph->block_count - 1;
    graph->nodes[graph->node_count++] = node;
    return node.output;
}

static bool holds_whole_blocks(qn_graph *graph, const qn_weight_info *weight, qn_type type) {
    const qn_type_info *info = qn_type_info_of(type);
    return qn_graph_require(graph, info && info->decode, "%s has a type that cannot be run", weight->name) &&
           qn_graph_require(graph, info && weight->columns % info->block_size == 0,
                            "a row of %s is not a whole number of blocks", weight->name);
}

static bool check_source(qn_graph *graph, const qn_weight_info *weight) {
    const qn_tensor *tensor = weight->tensor;
    if (!tensor) {
        return qn_graph_require(graph, weight->constant != NULL, "%s has no values", weight->name);
    }
    qn_type source = qn_weight_source_type(weight);
    return holds_whole_blocks(graph, weight, source) &&
           qn_graph_require(graph, qn_weight_fits_source(weight), "%s is larger than tensor %s", weight->name,
                            tensor->name) &&
           qn_graph_require(graph, source == weight->type || qn_type_info_of(weight->type)->encode,
                            "%s cannot be converted to %s", weight->name, qn_type_info_of(weight->type)->name);
}

qn_value qn_declare_weight(qn_graph *graph, const qn_weight_info *weight) {
    qn_weight_info declared = *weight;
    if (!declared.is_matrix) {
        declared.type = QN_TYPE_F32;
        declared.rows = 1;
    }

    bool sane =
        declared.rows > 0 && declared.rows <= MAX_WIDTH && declared.columns > 0 && declared.columns <= MAX_WIDTH;
    if (!qn_graph_require(graph, sane, "%s is %u x %u, but a side must be 1 to %s", declared.name, declared.rows,
                          declared.columns, qn_grouped(MAX_WIDTH).text) ||
        !holds_whole_blocks(graph, &declared, declared.type) || !check_source(graph, &declared)) {
        return QN_NO_VALUE;
    }

    if (!declared.tensor) {
        uint32_t rows = declared.constant_rows > 0 ? declared.constant_rows : declared.rows;
        declared.constant = qn_arena_text(&graph->arena, weight->constant,
                                          rows * qn_row_bytes(declared.type, declared.columns), &graph->error);
    }
    if (declared.stack) {
        declared.stack = (const void *)qn_arena_text(&graph->arena, (const void *)weight->stack,
                                                     weight->stack_count * sizeof(qn_tensor *), &graph->error);
    }
    qn_weight_info *record = qn_arena_alloc(&graph->arena, 1, sizeof *record, &graph->error);
    if (!record) {
        return QN_NO_VALUE;
    }
    *record = declared;
    return qn_graph_add_value(graph,
                              &(qn_value_info){.kind = QN_VALUE_WEIGHT, .width = record->columns, .weight = record});
}

qn_value qn_constant_vector(qn_graph *graph, const char *name, const float *values, uint32_t count) {
    qn_weight_info vector = {.columns = count, .constant = values};
    qn_print(vector.name, sizeof vector.name, "%s", name);
    return qn_declare_weight(graph, &vector);
}

qn_value qn_declare_kv(qn_graph *graph, const qn_kv_shape *shape, uint32_t window) {
    uint64_t width = shape->heads * qn_max(shape->key_size, shape->value_size);
    bool sane = shape->heads > 0 && shape->key_size > 0 && shape->value_size > 0 && width <= MAX_WIDTH;
    if (!qn_graph_require(graph, sane, "%u KV heads of size %u make no sense", shape->heads, shape->key_size)) {
        return QN_NO_VALUE;
    }
    graph->window = (uint32_t)qn_max(graph->window, window);
    return qn_graph_add_value(graph, &(qn_value_info){.kind = QN_VALUE_KV, .kv = *shape, .window = window});
}

qn_value qn_declare_recurrent(qn_graph *graph, uint64_t floats) {
    if (!qn_graph_require(graph, floats <= MAX_WIDTH, "its state would be %s numbers, but the limit is %s",
                          qn_grouped(floats).text, qn_grouped(MAX_WIDTH).text)) {
        return QN_NO_VALUE;
    }
    return qn_graph_add_value(graph, &(qn_value_info){.kind = QN_VALUE_RECURRENT, .width = (uint32_t)floats});
}

uint32_t qn_width(const qn_graph *graph, qn_value value) {
    return graph->values[value].width;
}

bool qn_graph_finish(qn_graph *graph, qn_value logits, quern_error *error) {
    const qn_value_info *result = &graph->values[logits];
    if (!qn_graph_require(graph, result->kind == QN_VALUE_COMPUTED && result->axis == QN_AXIS_LOGITS,
                          "the result does not have a row for each logit row")) {
        return qn_fail_with(error, &graph->error);
    }
    graph->logits = logits;
    return true;
}
