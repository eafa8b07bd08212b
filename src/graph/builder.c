// The builder's ops: each is a shape rule and a node.
#include "graph/builder.h"

#include "graph/graph.h"

static bool is_computed(qn_graph *graph, qn_value value) {
    return qn_graph_require(graph, graph->values[value].kind == QN_VALUE_COMPUTED, "an op lacks its input");
}

static bool is_per_token(qn_graph *graph, qn_value value) {
    return is_computed(graph, value) &&
           qn_graph_require(graph, graph->values[value].axis == QN_AXIS_TOKENS, "an op needs a row for every token");
}

static bool is_weight(qn_graph *graph, qn_value value, bool matrix) {
    const qn_weight_info *weight = graph->values[value].weight;
    return qn_graph_require(graph, weight && weight->is_matrix == matrix, "an op lacks its %s",
                            matrix ? "matrix" : "vector");
}

static bool is_kv(qn_graph *graph, qn_value value) {
    return qn_graph_require(graph, graph->values[value].kind == QN_VALUE_KV, "an op lacks its keys and values");
}

static bool fits_weight(qn_graph *graph, qn_value x, qn_value weight, bool fits) {
    return qn_graph_require(graph, fits, "%s is %u wide, but its input is %u wide", graph->values[weight].weight->name,
                            qn_width(graph, weight), qn_width(graph, x));
}

static bool have_one_shape(qn_graph *graph, qn_value x, qn_value y) {
    return is_computed(graph, x) && is_computed(graph, y) &&
           qn_graph_require(graph, graph->values[x].axis == graph->values[y].axis, "two inputs have different rows") &&
           qn_graph_require(graph, qn_width(graph, x) == qn_width(graph, y), "two inputs are %u and %u wide",
                            qn_width(graph, x), qn_width(graph, y));
}

// Adds a node whose output has the shape of its first input.
static qn_value add_like_input(qn_graph *graph, qn_op op, qn_value x, qn_value other, qn_attributes attributes) {
    qn_node node = {.op = op, .axis = graph->values[x].axis, .inputs = {x, other}, .attributes = attributes};
    return qn_graph_add_node(graph, node, qn_width(graph, x));
}

qn_value qn_embed(qn_graph *graph, qn_value table) {
    if (!is_weight(graph, table, true)) {
        return QN_NO_VALUE;
    }
    return qn_graph_add_node(graph, (qn_node){.op = QN_OP_EMBED, .inputs = {table}}, qn_width(graph, table));
}

qn_value qn_rms_norm(qn_graph *graph, qn_value x, qn_value weight, float epsilon) {
    if (!is_computed(graph, x) || !is_weight(graph, weight, false) ||
        !fits_weight(graph, x, weight, qn_width(graph, x) % qn_width(graph, weight) == 0)) {
        return QN_NO_VALUE;
    }
    return add_like_input(graph, QN_OP_RMS_NORM, x, weight, (qn_attributes){.epsilon = epsilon});
}

qn_value qn_matmul(qn_graph *graph, qn_value x, qn_value matrix) {
    if (!is_computed(graph, x) || !is_weight(graph, matrix, true) ||
        !fits_weight(graph, x, matrix, qn_width(graph, x) == qn_width(graph, matrix))) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_MATMUL, .axis = graph->values[x].axis, .inputs = {x, matrix}};
    return qn_graph_add_node(graph, node, graph->values[matrix].weight->rows);
}

qn_value qn_add(qn_graph *graph, qn_value x, qn_value y) {
    return have_one_shape(graph, x, y) ? add_like_input(graph, QN_OP_ADD, x, y, (qn_attributes){0}) : QN_NO_VALUE;
}

qn_value qn_add_bias(qn_graph *graph, qn_value x, qn_value bias) {
    if (!is_computed(graph, x) || !is_weight(graph, bias, false) ||
        !fits_weight(graph, x, bias, qn_width(graph, x) == qn_width(graph, bias))) {
        return QN_NO_VALUE;
    }
    return add_like_input(graph, QN_OP_ADD_BIAS, x, bias, (qn_attributes){0});
}

qn_value qn_scale(qn_graph *graph, qn_value x, float factor) {
    if (!is_computed(graph, x)) {
        return QN_NO_VALUE;
    }
    return factor == 1 ? x : add_like_input(graph, QN_OP_SCALE, x, QN_NO_VALUE, (qn_attributes){.scale = factor});
}

qn_value qn_glu(qn_graph *graph, qn_value gate, qn_value up, qn_activation activation) {
    if (!have_one_shape(graph, gate, up)) {
        return QN_NO_VALUE;
    }
    return add_like_input(graph, QN_OP_GLU, gate, up, (qn_attributes){.activation = activation});
}

qn_value qn_rope_angles(qn_graph *graph, qn_value frequencies, float gain) {
    if (!is_weight(graph, frequencies, false)) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_ROPE_ANGLES, .inputs = {frequencies}, .attributes = {.scale = gain}};
    return qn_graph_add_node(graph, node, 2 * qn_width(graph, frequencies));
}

qn_value qn_rope(qn_graph *graph, qn_value x, qn_value angles, uint32_t head_size, qn_rope_pairing pairing) {
    if (!is_per_token(graph, x) || !is_per_token(graph, angles)) {
        return QN_NO_VALUE;
    }

    bool fits = head_size > 0 && qn_width(graph, angles) <= head_size && qn_width(graph, x) % head_size == 0;
    if (!qn_graph_require(graph, fits, "RoPE cannot turn %u channels in heads of %u, in a row of %u",
                          qn_width(graph, angles), head_size, qn_width(graph, x))) {
        return QN_NO_VALUE;
    }
    return add_like_input(graph, QN_OP_ROPE, x, angles, (qn_attributes){.head_size = head_size, .pairing = pairing});
}

void qn_kv_write(qn_graph *graph, qn_value kv, qn_value keys, qn_value values) {
    if (!is_kv(graph, kv) || !is_per_token(graph, keys) || !is_per_token(graph, values)) {
        return;
    }

    qn_kv_shape shape = graph->values[kv].kv;
    bool fits = qn_width(graph, keys) == shape.heads * shape.key_size &&
                qn_width(graph, values) == shape.heads * shape.value_size;
    if (qn_graph_require(graph, fits, "keys and values are %u and %u wide, which is not %u heads of %u and %u",
                         qn_width(graph, keys), qn_width(graph, values), shape.heads, shape.key_size,
                         shape.value_size)) {
        qn_node node = {.op = QN_OP_KV_WRITE, .inputs = {kv, keys, values}, .attributes = {.kv = shape}};
        qn_graph_add_node(graph, node, 0);
    }
}

qn_value qn_attention(qn_graph *graph, qn_value queries, qn_value kv, float scale, uint32_t window) {
    if (!is_per_token(graph, queries) || !is_kv(graph, kv)) {
        return QN_NO_VALUE;
    }

    qn_kv_shape shape = graph->values[kv].kv;
    uint32_t width = qn_width(graph, queries);
    uint64_t output_width = (uint64_t)(width / shape.key_size) * shape.value_size;
    if (!qn_graph_require(graph, width % (shape.heads * shape.key_size) == 0 && output_width <= INT32_MAX,
                          "queries are %u wide, which %u KV heads of %u cannot share", width, shape.heads,
                          shape.key_size)) {
        return QN_NO_VALUE;
    }

    qn_node node = {
        .op = QN_OP_ATTENTION, .inputs = {queries, kv}, .attributes = {.scale = scale, .window = window, .kv = shape}};
    return qn_graph_add_node(graph, node, (uint32_t)output_width);
}

qn_value qn_logit_rows(qn_graph *graph, qn_value x) {
    if (!is_per_token(graph, x)) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_LOGIT_ROWS, .axis = QN_AXIS_LOGITS, .inputs = {x}};
    return qn_graph_add_node(graph, node, qn_width(graph, x));
}
