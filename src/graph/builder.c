// The builder's ops: each is a shape rule and a node.
#include "graph/builder.h"

#include "base/checked.h"
#include "graph/graph.h"

enum {
    MAX_FRAMES = 1 << 20,
    MAX_FRAME_WIDTH = 1 << 24,
    MAX_MAPPED_HEADS = 1024,
};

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

static bool is_vector_of(qn_graph *graph, qn_value vector, uint64_t size) {
    return is_weight(graph, vector, false) &&
           qn_graph_require(graph, qn_width(graph, vector) == size, "%s has %u numbers, where %s are needed",
                            graph->values[vector].weight->name, qn_width(graph, vector), qn_grouped(size).text);
}

static bool is_absent_or_vector_of(qn_graph *graph, qn_value vector, uint64_t size) {
    return vector == QN_NO_VALUE || is_vector_of(graph, vector, size);
}

static bool is_per_token_of(qn_graph *graph, qn_value value, uint64_t width) {
    return is_per_token(graph, value) &&
           qn_graph_require(graph, qn_width(graph, value) == width, "an input is %u wide, where %s are needed",
                            qn_width(graph, value), qn_grouped(width).text);
}

static bool have_same_rows(qn_graph *graph, qn_value x, qn_value y) {
    return is_computed(graph, x) && is_computed(graph, y) &&
           qn_graph_require(graph,
                            graph->values[x].axis == graph->values[y].axis &&
                                graph->values[x].frames == graph->values[y].frames,
                            "two inputs have different rows");
}

static bool have_one_shape(qn_graph *graph, qn_value x, qn_value y) {
    return have_same_rows(graph, x, y) &&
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

qn_value qn_embed_position(qn_graph *graph, qn_value table) {
    if (!is_weight(graph, table, true)) {
        return QN_NO_VALUE;
    }
    return qn_graph_add_node(graph, (qn_node){.op = QN_OP_EMBED_POSITION, .inputs = {table}}, qn_width(graph, table));
}

qn_value qn_rms_norm(qn_graph *graph, qn_value x, qn_value weight, float epsilon) {
    if (!is_computed(graph, x) || !is_weight(graph, weight, false) ||
        !fits_weight(graph, x, weight, qn_width(graph, x) % qn_width(graph, weight) == 0)) {
        return QN_NO_VALUE;
    }
    return add_like_input(graph, QN_OP_RMS_NORM, x, weight, (qn_attributes){.epsilon = epsilon});
}

qn_value qn_layer_norm(qn_graph *graph, qn_value x, qn_value weight, qn_value bias, float epsilon) {
    uint32_t width = qn_width(graph, x);
    if (!is_computed(graph, x) || !is_vector_of(graph, weight, width) || !is_vector_of(graph, bias, width)) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_LAYER_NORM,
                    .axis = graph->values[x].axis,
                    .inputs = {x, weight, bias},
                    .attributes.epsilon = epsilon};
    return qn_graph_add_node(graph, node, width);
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

qn_value qn_soft_cap(qn_graph *graph, qn_value x, float limit) {
    if (!is_computed(graph, x) || !qn_graph_require(graph, limit > 0, "a cap of %g makes no sense", limit)) {
        return QN_NO_VALUE;
    }
    return add_like_input(graph, QN_OP_SOFT_CAP, x, QN_NO_VALUE, (qn_attributes){.scale = limit});
}

qn_value qn_columns(qn_graph *graph, qn_value x, uint32_t first, uint32_t count) {
    if (!is_computed(graph, x) ||
        !qn_graph_require(graph, count > 0 && (uint64_t)first + count <= qn_width(graph, x),
                          "a row of %u has no %u columns from %u", qn_width(graph, x), count, first)) {
        return QN_NO_VALUE;
    }
    qn_node node = {
        .op = QN_OP_COLUMNS, .axis = graph->values[x].axis, .inputs = {x}, .attributes.first_column = first};
    return qn_graph_add_node(graph, node, count);
}

qn_value qn_gelu(qn_graph *graph, qn_value x) {
    return is_computed(graph, x) ? add_like_input(graph, QN_OP_GELU, x, QN_NO_VALUE, (qn_attributes){0}) : QN_NO_VALUE;
}

static qn_value add_glu(qn_graph *graph, qn_value gate, qn_value up, qn_gating gating) {
    if (qn_width(graph, gate) == 1 ? !have_same_rows(graph, gate, up) : !have_one_shape(graph, gate, up)) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_GLU, .axis = graph->values[up].axis, .inputs = {gate, up}, .attributes.gating = gating};
    return qn_graph_add_node(graph, node, qn_width(graph, up));
}

qn_value qn_glu(qn_graph *graph, qn_value gate, qn_value up, qn_activation activation) {
    return add_glu(graph, gate, up, (qn_gating){.activation = activation});
}

qn_value qn_clamped_glu(qn_graph *graph, qn_value gate, qn_value up, float slope, float limit) {
    return add_glu(graph, gate, up, (qn_gating){QN_ACTIVATION_CLAMPED, slope, limit});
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

static qn_attributes kv_attributes(const qn_graph *graph, qn_value kv) {
    const qn_value_info *info = &graph->values[kv];
    return (qn_attributes){.store = qn_store_of(info), .kv = info->kv, .kv_frames = info->frames};
}

static void add_kv_write(qn_graph *graph, qn_value kv, qn_value keys, qn_value values) {
    qn_kv_shape shape = graph->values[kv].kv;
    bool fits = qn_width(graph, keys) == shape.heads * shape.key_size &&
                qn_width(graph, values) == shape.heads * shape.value_size;
    if (qn_graph_require(graph, fits, "keys and values are %u and %u wide, which is not %u heads of %u and %u",
                         qn_width(graph, keys), qn_width(graph, values), shape.heads, shape.key_size,
                         shape.value_size)) {
        qn_node node = {.op = QN_OP_KV_WRITE,
                        .axis = graph->values[keys].axis,
                        .inputs = {kv, keys, values},
                        .attributes = kv_attributes(graph, kv)};
        qn_graph_add_node(graph, node, 0);
    }
}

void qn_kv_write(qn_graph *graph, qn_value kv, qn_value keys, qn_value values) {
    if (is_kv(graph, kv) && is_per_token(graph, keys) && is_per_token(graph, values)) {
        add_kv_write(graph, kv, keys, values);
    }
}

// Returns 0 after an error.
static uint32_t query_heads(qn_graph *graph, qn_value queries, qn_value kv) {
    qn_kv_shape shape = graph->values[kv].kv;
    uint32_t width = qn_width(graph, queries);
    uint64_t output_width = (uint64_t)(width / shape.key_size) * shape.value_size;
    bool fits = qn_graph_require(graph, width % (shape.heads * shape.key_size) == 0 && output_width <= INT32_MAX,
                                 "queries are %u wide, which %u KV heads of %u cannot share", width, shape.heads,
                                 shape.key_size);
    return fits ? width / shape.key_size : 0;
}

static qn_value add_attention(qn_graph *graph, qn_value queries, qn_value kv, float scale, uint32_t window,
                              qn_value sinks) {
    uint32_t heads = query_heads(graph, queries, kv);
    uint32_t kept = graph->values[kv].window;
    if (!is_absent_or_vector_of(graph, sinks, heads) ||
        !qn_graph_require(graph, kept == 0 || (window > 0 && window <= kept),
                          "attention looks further back than the %u positions that are kept", kept)) {
        return QN_NO_VALUE;
    }

    qn_node node = {.op = QN_OP_ATTENTION,
                    .axis = graph->values[queries].axis,
                    .inputs = {queries, kv, sinks},
                    .attributes = kv_attributes(graph, kv)};
    node.attributes.scale = scale;
    node.attributes.window = window;
    return qn_graph_add_node(graph, node, heads * node.attributes.kv.value_size);
}

qn_value qn_attention(qn_graph *graph, qn_value queries, qn_value kv, float scale, uint32_t window, qn_value sinks) {
    bool fits = is_per_token(graph, queries) && is_kv(graph, kv);
    return fits ? add_attention(graph, queries, kv, scale, window, sinks) : QN_NO_VALUE;
}

static bool is_frame_shape(qn_graph *graph, uint32_t frames, uint64_t width) {
    return qn_graph_require(graph, frames > 0 && frames <= MAX_FRAMES && width > 0 && width <= MAX_FRAME_WIDTH,
                            "%u frames of %s numbers make no sense", frames, qn_grouped(width).text);
}

static bool is_per_frame(qn_graph *graph, qn_value value) {
    return is_computed(graph, value) &&
           qn_graph_require(graph, graph->values[value].axis == QN_AXIS_FRAMES, "an op needs a row for every frame");
}

static bool is_kv_of_frames(qn_graph *graph, qn_value value) {
    qn_value_kind kind = graph->values[value].kind;
    return qn_graph_require(graph, kind == QN_VALUE_WRITE_ONCE_KV || kind == QN_VALUE_TRANSIENT_KV,
                            "an op lacks the keys and values of its frames");
}

qn_value qn_input(qn_graph *graph, uint32_t frames, uint32_t width) {
    if (!is_frame_shape(graph, frames, width) ||
        !qn_graph_require(graph, graph->input == QN_NO_VALUE, "there is an input already")) {
        return QN_NO_VALUE;
    }
    qn_value_info input = {.kind = QN_VALUE_COMPUTED, .width = width, .axis = QN_AXIS_FRAMES, .frames = frames};
    graph->input = qn_graph_add_value(graph, &input);
    return graph->input;
}

qn_value qn_table_frames(qn_graph *graph, qn_value table) {
    if (!is_weight(graph, table, true) ||
        !is_frame_shape(graph, graph->values[table].weight->rows, qn_width(graph, table))) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_EMBED_POSITION,
                    .axis = QN_AXIS_FRAMES,
                    .frames = graph->values[table].weight->rows,
                    .inputs = {table}};
    return qn_graph_add_node(graph, node, qn_width(graph, table));
}

qn_value qn_unfold(qn_graph *graph, qn_value x, uint32_t taps, uint32_t stride) {
    uint64_t width = (uint64_t)qn_width(graph, x) * taps;
    if (!is_per_frame(graph, x) || !is_frame_shape(graph, graph->values[x].frames, width) ||
        !qn_graph_require(graph, taps % 2 == 1 && stride > 0, "%u taps at a stride of %u make no sense", taps,
                          stride)) {
        return QN_NO_VALUE;
    }
    uint32_t frames = (uint32_t)qn_divide_up(graph->values[x].frames, qn_max(stride, 1));
    qn_node node = {
        .op = QN_OP_UNFOLD, .axis = QN_AXIS_FRAMES, .frames = frames, .inputs = {x}, .attributes.stride = stride};
    return qn_graph_add_node(graph, node, (uint32_t)width);
}

static qn_value add_kv_of_frames(qn_graph *graph, qn_value_kind kind, const qn_kv_shape *shape, qn_value keys,
                                 qn_value values) {
    qn_value kv =
        is_per_frame(graph, keys) && have_same_rows(graph, keys, values) ? qn_declare_kv(graph, shape, 0) : QN_NO_VALUE;
    if (kv != QN_NO_VALUE) {
        graph->values[kv].kind = kind;
        graph->values[kv].frames = graph->values[keys].frames;
        add_kv_write(graph, kv, keys, values);
    }
    return qn_graph_failed(graph) ? QN_NO_VALUE : kv;
}

qn_value qn_write_once_kv(qn_graph *graph, const qn_kv_shape *shape, qn_value keys, qn_value values) {
    graph->has_write_once = true;
    return add_kv_of_frames(graph, QN_VALUE_WRITE_ONCE_KV, shape, keys, values);
}

qn_value qn_transient_kv(qn_graph *graph, const qn_kv_shape *shape, qn_value keys, qn_value values) {
    return add_kv_of_frames(graph, QN_VALUE_TRANSIENT_KV, shape, keys, values);
}

qn_value qn_full_attention(qn_graph *graph, qn_value queries, qn_value kv, float scale) {
    bool fits = is_computed(graph, queries) && is_kv_of_frames(graph, kv);
    return fits ? add_attention(graph, queries, kv, scale, 0, QN_NO_VALUE) : QN_NO_VALUE;
}

// Kernels trust the numbers in this vector.
static qn_value chosen_heads(qn_graph *graph, const uint32_t *heads, uint32_t count, uint32_t head_count) {
    float numbers[MAX_MAPPED_HEADS];
    qn_graph_require(graph, count <= MAX_MAPPED_HEADS, "%u heads are chosen, but the limit is %u", count,
                     MAX_MAPPED_HEADS);
    for (uint32_t i = 0; i < count && !qn_graph_failed(graph); i++) {
        qn_graph_require(graph, heads[i] < head_count, "head %u is chosen, but there are %u", heads[i], head_count);
        numbers[i] = (float)heads[i];
    }
    return qn_graph_failed(graph) ? QN_NO_VALUE : qn_constant_vector(graph, "chosen heads", numbers, count);
}

qn_value qn_attention_map(qn_graph *graph, qn_value earlier, qn_value queries, qn_value kv, float scale,
                          const uint32_t *heads, uint32_t count) {
    uint64_t width = qn_width(graph, earlier) + (uint64_t)count * graph->values[kv].frames;
    if (!is_per_token(graph, queries) || !is_kv_of_frames(graph, kv) ||
        (earlier != QN_NO_VALUE && !is_per_token(graph, earlier)) || !is_frame_shape(graph, 1, width)) {
        return QN_NO_VALUE;
    }
    qn_value chosen = chosen_heads(graph, heads, count, query_heads(graph, queries, kv));
    qn_node node = {
        .op = QN_OP_ATTENTION_MAP, .inputs = {queries, kv, chosen, earlier}, .attributes = kv_attributes(graph, kv)};
    node.attributes.scale = scale;
    return qn_graph_add_node(graph, node, (uint32_t)width);
}

qn_value qn_route(qn_graph *graph, qn_value scores, uint32_t choices, bool renormalized, qn_value gains) {
    uint32_t experts = qn_width(graph, scores);
    if (!is_computed(graph, scores) || !is_absent_or_vector_of(graph, gains, experts) ||
        !qn_graph_require(graph, choices > 0 && choices <= qn_min(experts, QN_MAX_CHOICES),
                          "a token cannot use %u of %u experts: it must use 1 to %u", choices, experts,
                          (uint32_t)qn_min(experts, QN_MAX_CHOICES))) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_ROUTE,
                    .axis = graph->values[scores].axis,
                    .inputs = {scores, gains},
                    .attributes.renormalized = renormalized};
    return qn_graph_add_node(graph, node, 2 * choices);
}

// Whether the routes choose among that many experts, or any number if 0. A kernel would take a wrong one for the first.
static bool are_routes(qn_graph *graph, qn_value routes, uint32_t experts) {
    const qn_node *node = graph->nodes + graph->node_count;
    while (node > graph->nodes && node[-1].output != routes) {
        node--;
    }
    bool found = node > graph->nodes && node[-1].op == QN_OP_ROUTE;
    return qn_graph_require(graph, found && (experts == 0 || qn_width(graph, node[-1].inputs[0]) == experts),
                            "an op lacks its routes");
}

qn_value qn_expert_matmul(qn_graph *graph, qn_value x, qn_value matrices, qn_value biases, uint32_t experts,
                          qn_value routes) {
    if (!have_same_rows(graph, x, routes) || !are_routes(graph, routes, experts) || !is_weight(graph, matrices, true)) {
        return QN_NO_VALUE;
    }

    const qn_weight_info *weight = graph->values[matrices].weight;
    uint32_t choices = qn_width(graph, routes) / 2;
    uint32_t width = qn_width(graph, x);
    if (!fits_weight(graph, x, matrices, width == weight->columns || width == choices * weight->columns) ||
        !is_absent_or_vector_of(graph, biases, weight->rows) ||
        !qn_graph_require(graph, experts > 0 && weight->rows % experts == 0, "%s is not the matrices of %u experts",
                          weight->name, experts)) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_EXPERT_MATMUL,
                    .axis = graph->values[x].axis,
                    .inputs = {x, matrices, routes, biases},
                    .attributes.experts = experts};
    return qn_graph_add_node(graph, node, choices * (uint32_t)(weight->rows / qn_max(experts, 1)));
}

qn_value qn_combine(qn_graph *graph, qn_value results, qn_value routes) {
    if (!have_same_rows(graph, results, routes) || !are_routes(graph, routes, 0)) {
        return QN_NO_VALUE;
    }
    uint32_t choices = qn_width(graph, routes) / 2;
    if (!qn_graph_require(graph, qn_width(graph, results) % choices == 0, "a row of %u is not %u results",
                          qn_width(graph, results), choices)) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_COMBINE, .axis = graph->values[results].axis, .inputs = {results, routes}};
    return qn_graph_add_node(graph, node, qn_width(graph, results) / choices);
}

qn_value qn_causal_conv(qn_graph *graph, qn_value x, qn_value taps, qn_value bias) {
    if (!is_per_token(graph, x) || !is_weight(graph, taps, false)) {
        return QN_NO_VALUE;
    }

    uint32_t channels = qn_width(graph, x);
    uint32_t count = qn_width(graph, taps) / channels;
    if (!qn_graph_require(graph, count >= 2 && count <= QN_MAX_TAPS, "a convolution has %u taps, but must have 2 to %u",
                          count, QN_MAX_TAPS) ||
        !is_vector_of(graph, taps, (uint64_t)count * channels) || !is_absent_or_vector_of(graph, bias, channels)) {
        return QN_NO_VALUE;
    }
    qn_value history = qn_declare_recurrent(graph, (uint64_t)(count - 1) * channels);
    return qn_graph_add_node(graph, (qn_node){.op = QN_OP_CAUSAL_CONV, .inputs = {history, x, taps, bias}}, channels);
}

qn_value qn_ssm_scan(qn_graph *graph, const qn_scan *scan) {
    uint32_t channels = qn_width(graph, scan->x);
    uint64_t states = qn_width(graph, scan->b);
    if (!is_per_token(graph, scan->x) || !is_per_token_of(graph, scan->steps, channels) ||
        !is_per_token(graph, scan->b) || !is_per_token_of(graph, scan->c, states) ||
        !is_per_token_of(graph, scan->gate, channels) || !is_vector_of(graph, scan->a, states * channels) ||
        !is_vector_of(graph, scan->d, channels)) {
        return QN_NO_VALUE;
    }

    qn_value state = qn_declare_recurrent(graph, states * channels);
    qn_node node = {.op = QN_OP_SSM_SCAN,
                    .inputs = {state, scan->x, scan->steps, scan->b, scan->c, scan->gate, scan->a, scan->d}};
    return qn_graph_add_node(graph, node, channels);
}

qn_value qn_gated_delta(qn_graph *graph, const qn_delta *delta) {
    const qn_delta_shape *shape = &delta->shape;
    uint32_t heads = shape->value_heads;
    uint64_t keys = (uint64_t)shape->key_heads * shape->key_size;
    uint64_t values = (uint64_t)heads * shape->value_size;
    if (!qn_graph_require(graph, keys > 0 && values > 0 && heads % shape->key_heads == 0,
                          "%u value heads cannot share %u key heads", heads, shape->key_heads) ||
        !is_per_token_of(graph, delta->qkv, 2 * keys + values) || !is_per_token_of(graph, delta->steps, heads) ||
        !is_per_token_of(graph, delta->strengths, heads) || !is_vector_of(graph, delta->step_bias, heads) ||
        !is_vector_of(graph, delta->a, heads)) {
        return QN_NO_VALUE;
    }

    qn_value state =
        qn_declare_recurrent(graph, qn_round_up(shape->value_size, QN_DELTA_ALIGNMENT) * shape->key_size * heads);
    qn_node node = {
        .op = QN_OP_GATED_DELTA,
        .inputs = {state, delta->qkv, delta->steps, delta->strengths, delta->step_bias, delta->a},
        .attributes = {.epsilon = delta->epsilon, .delta = *shape},
    };
    return qn_graph_add_node(graph, node, (uint32_t)values);
}

qn_value qn_logit_rows(qn_graph *graph, qn_value x) {
    if (!is_per_token(graph, x)) {
        return QN_NO_VALUE;
    }
    qn_node node = {.op = QN_OP_LOGIT_ROWS, .axis = QN_AXIS_LOGITS, .inputs = {x}};
    return qn_graph_add_node(graph, node, qn_width(graph, x));
}

void qn_set_readout(qn_graph *graph, qn_value readout) {
    graph->readout = is_per_token(graph, readout) ? readout : QN_NO_VALUE;
}
