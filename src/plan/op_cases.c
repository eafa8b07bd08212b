// The graphs that ops are checked and timed on. Sizes for checking are chosen to leave a remainder in every loop of a
// kernel.
#include "plan/op_cases.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "plan/op_case_data.h"

enum {
    ROW_WIDTH = 203
};

static uint32_t row_width(const qn_case_builder *b) {
    return b->op_case->width > 0 ? b->op_case->width : ROW_WIDTH;
}

// Two groups of 256 values, and a short third where the type allows one.
static uint32_t depth(const qn_case_builder *b) {
    uint32_t block_size = qn_type_info_of(b->type)->block_size;
    return b->op_case->width > 0 ? b->op_case->width : 512 + (block_size < 256 ? 3 * block_size : 0);
}

static qn_value angles(qn_case_builder *b, uint32_t pairs) {
    float frequencies[128];
    for (uint32_t i = 0; i < pairs; i++) {
        frequencies[i] = powf(10000, -(float)i / (float)pairs);
    }
    return qn_rope_angles(b->graph, qn_constant_vector(b->graph, "frequencies", frequencies, pairs), 1.125F);
}

// A matmul, with a bias if the case has extras.
static qn_value project(qn_case_builder *b, qn_value x, qn_type type, uint32_t outputs) {
    qn_value y = qn_matmul(b->graph, x, qn_case_matrix(b, type, outputs, depth(b), false));
    return b->op_case->extras ? qn_add_bias(b->graph, y, qn_case_vector(b, outputs)) : y;
}

static qn_value normed_input(qn_case_builder *b) {
    qn_value x = qn_case_input(b, depth(b));
    return qn_rms_norm(b->graph, x, qn_case_vector(b, depth(b)), 0.01F);
}

static qn_value build_embed(qn_case_builder *b) {
    return qn_embed(b->graph, qn_case_matrix(b, b->type, QN_CASE_VOCABULARY, depth(b), false));
}

static qn_value build_rms_norm(qn_case_builder *b) {
    qn_value x = qn_case_input(b, row_width(b));
    return qn_rms_norm(b->graph, x, qn_case_vector(b, row_width(b) / b->op_case->heads), 0.01F);
}

static qn_value build_embed_position(qn_case_builder *b) {
    return qn_embed_position(b->graph, qn_case_matrix(b, b->type, QN_CASE_POSITIONS, row_width(b), false));
}

static qn_value layer_norm(qn_case_builder *b, qn_value x) {
    qn_value weight = qn_case_vector(b, qn_width(b->graph, x));
    return qn_layer_norm(b->graph, x, weight, qn_case_scaled_vector(b, qn_width(b->graph, x), 0.1F), 0.01F);
}

// With extras the mean is far from 0.
static qn_value build_layer_norm(qn_case_builder *b) {
    qn_value x = qn_case_input(b, row_width(b));
    return layer_norm(b, b->op_case->extras ? qn_add_bias(b->graph, x, qn_case_scaled_vector(b, row_width(b), 9)) : x);
}

static qn_value build_matmul(qn_case_builder *b) {
    return project(b, qn_case_input(b, depth(b)), b->type, b->op_case->outputs);
}

// Each input row is one value throughout, so that every activation is quantized exactly, to the largest code that it
// may have.
static qn_value build_extreme_matmul(qn_case_builder *b) {
    qn_value one_column = qn_case_input(b, 1);
    float ones[1024];
    for (uint32_t i = 0; i < depth(b); i++) {
        ones[i] = 1;
    }

    qn_weight_info spread = {"ones", depth(b), 1, .is_matrix = true, .type = QN_TYPE_F32, .constant = ones};
    qn_value x = qn_matmul(b->graph, one_column, qn_declare_weight(b->graph, &spread));
    return qn_matmul(b->graph, x, qn_case_matrix(b, b->type, 20, depth(b), true));
}

static qn_value build_add(qn_case_builder *b) {
    qn_value x = qn_case_input(b, row_width(b));
    return qn_add(b->graph, x, qn_case_input(b, row_width(b)));
}

static qn_value build_add_bias(qn_case_builder *b) {
    qn_value x = qn_case_input(b, row_width(b));
    return qn_add_bias(b->graph, x, qn_case_vector(b, row_width(b)));
}

static qn_value build_scale(qn_case_builder *b) {
    return qn_scale(b->graph, qn_case_input(b, row_width(b)), 0.3F);
}

static qn_value scaled_input(qn_case_builder *b, uint32_t width, float factor) {
    return qn_scale(b->graph, qn_case_input(b, width), factor);
}

static qn_value build_soft_cap(qn_case_builder *b) {
    return qn_soft_cap(b->graph, scaled_input(b, row_width(b), b->op_case->extras ? 3000 : 2), 30);
}

static qn_value build_columns(qn_case_builder *b) {
    return qn_columns(b->graph, qn_case_input(b, row_width(b)), 17, row_width(b) / 2);
}

static qn_value build_gelu(qn_case_builder *b) {
    return qn_gelu(b->graph, scaled_input(b, row_width(b), b->op_case->extras ? 200 : 3));
}

static qn_value glu(qn_case_builder *b, qn_value gate, qn_value up) {
    qn_activation activation = b->op_case->activation;
    return activation == QN_ACTIVATION_CLAMPED ? qn_clamped_glu(b->graph, gate, up, 1.702F, 0.7F)
                                               : qn_glu(b->graph, gate, up, activation);
}

static qn_value build_glu(qn_case_builder *b) {
    qn_value gate = scaled_input(b, b->op_case->one_gate ? 1 : row_width(b), b->op_case->extras ? 200 : 4);
    return glu(b, gate, qn_case_input(b, row_width(b)));
}

static qn_value build_rope_angles(qn_case_builder *b) {
    return angles(b, b->op_case->kv.key_size / 2);
}

static qn_value build_rope(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    qn_value x = qn_case_input(b, c->heads * c->kv.key_size);
    return qn_rope(b->graph, x, angles(b, c->kv.key_size / 2 - (c->extras ? 4 : 0)), c->kv.key_size, c->pairing);
}

static qn_value build_attention(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    qn_value kv = qn_declare_kv(b->graph, &c->kv, c->window);
    qn_value keys = qn_case_input(b, c->kv.heads * c->kv.key_size);
    qn_kv_write(b->graph, kv, keys, qn_case_input(b, c->kv.heads * c->kv.value_size));
    qn_value queries = qn_case_input(b, c->heads * c->kv.key_size);
    qn_value sinks = c->sinks ? qn_case_scaled_vector(b, c->heads, 4) : QN_NO_VALUE;
    if (c->in_later_block) {
        qn_begin_block(b->graph, "later");
    }
    // Errors grow with the scores, and those with the head. This is still about three times the scale that models have.
    float scale = c->kv.key_size > 150 ? 64.0F / (float)c->kv.key_size : 0.7F;
    return qn_attention(b->graph, queries, kv, c->extras ? 30 : scale, c->window, sinks);
}

static qn_value frames_of(qn_case_builder *b, uint32_t frames, uint32_t width) {
    return qn_table_frames(b->graph, qn_case_matrix(b, QN_TYPE_F32, frames, width, false));
}

static qn_value kv_of_frames(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    uint32_t key_width = c->kv.heads * c->kv.key_size;
    qn_value keys = c->write_once ? qn_input(b->graph, c->frames, key_width) : frames_of(b, c->frames, key_width);
    qn_value values = frames_of(b, c->frames, c->kv.heads * c->kv.value_size);
    return (c->write_once ? qn_write_once_kv : qn_transient_kv)(b->graph, &c->kv, keys, values);
}

static qn_value build_cross_attention(qn_case_builder *b) {
    qn_value kv = kv_of_frames(b);
    return qn_full_attention(b->graph, qn_case_input(b, b->op_case->heads * b->op_case->kv.key_size), kv, 0.7F);
}

// Frames reach the result as the values of an attention, whose scores are large enough to tell them apart.
static qn_value seen_by_tokens(qn_case_builder *b, qn_value values, uint32_t frames) {
    qn_kv_shape shape = {1, 16, qn_width(b->graph, values), QN_KV_F16, QN_KV_F16};
    qn_value kv = qn_transient_kv(b->graph, &shape, frames_of(b, frames, shape.key_size), values);
    return qn_full_attention(b->graph, qn_case_input(b, shape.key_size), kv, 2);
}

static qn_value build_frame_attention(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    qn_value kv = kv_of_frames(b);
    qn_value queries = frames_of(b, c->frames, c->heads * c->kv.key_size);
    return seen_by_tokens(b, qn_full_attention(b->graph, queries, kv, 0.7F), c->frames);
}

static qn_value build_unfold(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    qn_value unfolded = qn_unfold(b->graph, frames_of(b, c->frames, 13), c->taps, c->stride);
    return seen_by_tokens(b, unfolded, (uint32_t)qn_divide_up(c->frames, c->stride));
}

static qn_value build_attention_map(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    qn_value kv = kv_of_frames(b);
    qn_value queries = qn_case_input(b, c->heads * c->kv.key_size);
    qn_value first = qn_attention_map(b->graph, QN_NO_VALUE, queries, kv, 0.7F, (uint32_t[]){1}, 1);
    return qn_attention_map(b->graph, first, queries, kv, 0.3F, (uint32_t[]){c->heads - 1, 0}, 2);
}

static qn_value build_route(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    qn_value scores = scaled_input(b, c->experts, 3);
    return qn_route(b->graph, scores, c->choices, !c->extras, c->extras ? qn_case_vector(b, c->experts) : QN_NO_VALUE);
}

static qn_value routes_of(qn_case_builder *b) {
    return qn_route(b->graph, qn_case_input(b, b->op_case->experts), b->op_case->choices, true, QN_NO_VALUE);
}

static qn_value by_experts(qn_case_builder *b, qn_value x, qn_type type, qn_value routes) {
    const qn_op_case *c = b->op_case;
    qn_value matrices = qn_case_matrix(b, type, c->experts * c->outputs, depth(b), false);
    qn_value biases = c->extras ? qn_case_vector(b, c->experts * c->outputs) : QN_NO_VALUE;
    return qn_expert_matmul(b->graph, x, matrices, biases, c->experts, routes);
}

static qn_value build_expert_matmul(qn_case_builder *b) {
    qn_value routes = routes_of(b);
    return by_experts(b, qn_case_input(b, b->op_case->choices * depth(b)), b->type, routes);
}

static qn_value build_gated_experts(qn_case_builder *b) {
    qn_value routes = routes_of(b);
    qn_value x = scaled_input(b, depth(b), 0.2F);
    qn_value gate = by_experts(b, x, b->type, routes);
    return glu(b, gate, by_experts(b, x, b->op_case->extras ? QN_TYPE_F16 : b->type, routes));
}

static qn_value build_combine(qn_case_builder *b) {
    qn_value routes = routes_of(b);
    return qn_combine(b->graph, qn_case_input(b, b->op_case->choices * row_width(b)), routes);
}

static qn_value build_causal_conv(qn_case_builder *b) {
    qn_value x = qn_case_input(b, row_width(b));
    qn_value taps = qn_case_vector(b, b->op_case->taps * row_width(b));
    return qn_causal_conv(b->graph, x, taps, b->op_case->extras ? qn_case_vector(b, row_width(b)) : QN_NO_VALUE);
}

static qn_value build_ssm_scan(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    uint32_t channels = c->outputs;
    qn_scan scan = {.x = qn_case_input(b, channels)};
    scan.steps = scaled_input(b, channels, c->extras ? 100 : 5);
    scan.b = qn_case_input(b, c->states);
    scan.c = qn_case_input(b, c->states);
    scan.gate = scaled_input(b, channels, 3);
    scan.a = qn_case_scaled_vector(b, c->states * channels, c->extras ? -5 : -0.1F);
    scan.d = qn_case_vector(b, channels);
    return qn_ssm_scan(b->graph, &scan);
}

static qn_value build_gated_delta(qn_case_builder *b) {
    const qn_delta_shape *shape = &b->op_case->delta;
    qn_delta delta = {.shape = *shape, .epsilon = 0.01F};
    delta.qkv = qn_case_input(b, 2 * shape->key_heads * shape->key_size + shape->value_heads * shape->value_size);
    delta.steps = scaled_input(b, shape->value_heads, b->op_case->extras ? 100 : 4);
    delta.strengths = scaled_input(b, shape->value_heads, 3);
    delta.step_bias = qn_case_vector(b, shape->value_heads);
    delta.a = qn_case_scaled_vector(b, shape->value_heads, b->op_case->extras ? -2 : -0.05F);
    return qn_gated_delta(b->graph, &delta);
}

static qn_value build_linear(qn_case_builder *b) {
    qn_value y = qn_scale(b->graph, project(b, normed_input(b), b->type, b->op_case->outputs), 0.3F);
    return qn_add(b->graph, qn_case_input(b, b->op_case->outputs), y);
}

static qn_value build_gelu_linear(qn_case_builder *b) {
    qn_value y = project(b, layer_norm(b, qn_case_input(b, depth(b))), b->type, b->op_case->outputs);
    return qn_add(b->graph, qn_case_input(b, b->op_case->outputs), qn_gelu(b->graph, y));
}

static qn_value build_gated_linear(qn_case_builder *b) {
    qn_value x = normed_input(b);
    qn_value gate = project(b, x, b->type, b->op_case->outputs);
    return qn_glu(b->graph, gate, project(b, x, b->op_case->extras ? QN_TYPE_F16 : b->type, b->op_case->outputs),
                  QN_ACTIVATION_SILU);
}

static qn_value turned_heads(qn_case_builder *b, qn_value x, qn_value turns, uint32_t heads) {
    uint32_t size = b->op_case->kv.key_size;
    qn_value y = project(b, x, b->type, heads * size);
    y = b->op_case->extras ? qn_rms_norm(b->graph, y, qn_case_vector(b, size), 0.02F) : y;
    return qn_rope(b->graph, y, turns, size, b->op_case->pairing);
}

// When checking, V has another type than Q and K, as in mixed files.
static qn_value build_qkv(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    qn_value turns = angles(b, c->kv.key_size / 2 - (c->extras ? 3 : 0));
    qn_value x = normed_input(b);
    qn_value queries = turned_heads(b, x, turns, c->heads);
    qn_value keys = turned_heads(b, x, turns, c->kv.heads);
    qn_type other = depth(b) % 32 == 0 ? QN_TYPE_Q8_0 : QN_TYPE_F16;
    qn_value values = project(b, x, c->width > 0 ? b->type : other, c->kv.heads * c->kv.value_size);
    values = c->extras ? qn_rms_norm(b->graph, values, qn_case_vector(b, c->kv.value_size), 0.02F) : values;

    qn_value kv = qn_declare_kv(b->graph, &c->kv, c->window);
    qn_kv_write(b->graph, kv, keys, values);
    return qn_attention(b->graph, queries, kv, c->extras ? 0.2F : 0.002F, c->window, QN_NO_VALUE);
}

// Without RoPE or a bias for K. The queries of write-once keys are those of tokens, which leaves K and V alone.
static qn_value build_frame_qkv(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    uint32_t width = c->kv.heads * c->kv.key_size;
    qn_value x =
        layer_norm(b, c->write_once ? qn_input(b->graph, c->frames, depth(b)) : frames_of(b, c->frames, depth(b)));
    qn_value keys = qn_matmul(b->graph, x, qn_case_matrix(b, b->type, width, depth(b), false));
    qn_value values = project(b, x, b->type, c->kv.heads * c->kv.value_size);
    if (c->write_once) {
        qn_value kv = qn_write_once_kv(b->graph, &c->kv, keys, values);
        return qn_full_attention(b->graph, qn_case_input(b, width), kv, 0.05F);
    }
    qn_value kv = qn_transient_kv(b->graph, &c->kv, keys, values);
    return seen_by_tokens(b, qn_full_attention(b->graph, project(b, x, b->type, width), kv, 0.002F), c->frames);
}

static const qn_op_case cases[] = {
    {QN_OP_EMBED, "", build_embed, .each_type = true},
    {QN_OP_EMBED_POSITION, "", build_embed_position, .each_type = false},
    {QN_OP_LAYER_NORM, "", build_layer_norm, .extras = false},
    {QN_OP_LAYER_NORM, "large mean", build_layer_norm, .extras = true},
    {QN_OP_RMS_NORM, "whole rows", build_rms_norm, .heads = 1},
    {QN_OP_RMS_NORM, "7 heads of 29", build_rms_norm, .heads = 7},
    {QN_OP_MATMUL, "", build_matmul, .each_type = true, .outputs = 659},
    {QN_OP_MATMUL, "extreme codes", build_extreme_matmul, .each_type = true, .extras = true},
    {QN_OP_ADD, "", build_add, .each_type = false},
    {QN_OP_ADD_BIAS, "", build_add_bias, .each_type = false},
    {QN_OP_SCALE, "", build_scale, .each_type = false},
    {QN_OP_GELU, "", build_gelu, .extras = false},
    {QN_OP_GELU, "values up to 200", build_gelu, .extras = true},
    {QN_OP_UNFOLD, "3 taps, 9 frames", build_unfold, .frames = 9, .taps = 3, .stride = 1},
    {QN_OP_UNFOLD, "5 taps, stride 2, 21 frames", build_unfold, .frames = 21, .taps = 5, .stride = 2},
    {QN_OP_GLU, "SiLU", build_glu, .extras = false},
    {QN_OP_GLU, "SiLU, gates up to 200", build_glu, .extras = true},
    {QN_OP_GLU, "GELU", build_glu, .activation = QN_ACTIVATION_GELU},
    {QN_OP_GLU, "GELU, gates up to 200", build_glu, .extras = true, .activation = QN_ACTIVATION_GELU},
    {QN_OP_GLU, "sigmoid, one gate", build_glu, .one_gate = true, .activation = QN_ACTIVATION_SIGMOID},
    {QN_OP_GLU, "clamped", build_glu, .activation = QN_ACTIVATION_CLAMPED},
    {QN_OP_SOFT_CAP, "small values", build_soft_cap, .extras = false},
    {QN_OP_SOFT_CAP, "large values", build_soft_cap, .extras = true},
    {QN_OP_COLUMNS, "", build_columns, .each_type = false},
    {QN_OP_ROPE_ANGLES, "", build_rope_angles, .kv.key_size = 42},
    {QN_OP_ROPE, "halves, 42 of 50 channels", build_rope, .heads = 3, .kv.key_size = 50, .extras = true,
     .pairing = QN_ROPE_HALVES},
    {QN_OP_ROPE, "adjacent, 42 of 50 channels", build_rope, .heads = 3, .kv.key_size = 50, .extras = true,
     .pairing = QN_ROPE_ADJACENT},
    {QN_OP_KV_WRITE, "2 heads, keys 150, values 21", build_attention, .heads = 2,
     .kv = {2, 150, 21, QN_KV_F16, QN_KV_F16}, .window = 3},
    {QN_OP_KV_WRITE, "2 heads, keys 21, values 150, Q8_0", build_attention, .heads = 2,
     .kv = {2, 21, 150, QN_KV_Q8_0, QN_KV_Q8_0}, .window = 3},
    {QN_OP_ATTENTION, "2 heads of 64", build_attention, .heads = 2, .kv = {2, 64, 64, QN_KV_F16, QN_KV_F16}},
    {QN_OP_ATTENTION, "7 heads on 1 of 20", build_attention, .heads = 7, .kv = {1, 20, 20, QN_KV_F16, QN_KV_F16}},
    {QN_OP_ATTENTION, "17 heads of 8, values 20", build_attention, .heads = 17,
     .kv = {17, 8, 20, QN_KV_F16, QN_KV_F16}},
    {QN_OP_ATTENTION, "4 on 2 of 96, window 70", build_attention, .heads = 4, .kv = {2, 96, 96, QN_KV_F16, QN_KV_F16},
     .window = 70},
    {QN_OP_ATTENTION, "3 on 1 of 32, large scores", build_attention, .heads = 3,
     .kv = {1, 32, 32, QN_KV_F16, QN_KV_F16}, .extras = true},
    {QN_OP_ATTENTION, "2 on 1 of 128, Q8_0", build_attention, .heads = 2, .kv = {1, 128, 128, QN_KV_Q8_0, QN_KV_Q8_0}},
    {QN_OP_ATTENTION, "1 of 80, Q8_0 keys", build_attention, .heads = 1, .kv = {1, 80, 80, QN_KV_Q8_0, QN_KV_F16}},
    {QN_OP_ATTENTION, "5 on 1 of 42, Q8_0 values, window 300", build_attention, .heads = 5,
     .kv = {1, 42, 42, QN_KV_F16, QN_KV_Q8_0}, .window = 300},
    {QN_OP_ATTENTION, "16 heads of 34, Q8_0, window 290", build_attention, .heads = 16,
     .kv = {16, 34, 34, QN_KV_Q8_0, QN_KV_Q8_0}, .window = 290},
    {QN_OP_ATTENTION, "2 on 1 of 256, window 100", build_attention, .heads = 2,
     .kv = {1, 256, 256, QN_KV_F16, QN_KV_F16}, .window = 100},
    {QN_OP_ATTENTION, "2 on 1 of 512, Q8_0 values", build_attention, .heads = 2,
     .kv = {1, 512, 512, QN_KV_F16, QN_KV_Q8_0}},
    {QN_OP_ATTENTION, "4 on 2 of 16, sinks, shared keys", build_attention, .heads = 4,
     .kv = {2, 16, 16, QN_KV_F16, QN_KV_F16}, .window = 40, .sinks = true, .in_later_block = true},
    {QN_OP_ATTENTION, "3 heads of 20, a block of 540 frames", build_cross_attention, .heads = 3,
     .kv = {3, 20, 20, QN_KV_F16, QN_KV_F16}, .frames = 540, .write_once = true},
    {QN_OP_ATTENTION, "16 heads of 8, Q8_0, a block of 530 frames", build_cross_attention, .heads = 16,
     .kv = {16, 8, 8, QN_KV_Q8_0, QN_KV_Q8_0}, .frames = 530, .write_once = true},
    {QN_OP_ATTENTION, "4 on 2 of 34, 70 transient frames", build_cross_attention, .heads = 4,
     .kv = {2, 34, 34, QN_KV_F16, QN_KV_F16}, .frames = 70},
    {QN_OP_ATTENTION, "2 heads of 10, among 277 frames", build_frame_attention, .heads = 2,
     .kv = {2, 10, 10, QN_KV_F16, QN_KV_F16}, .frames = 277},
    {QN_OP_ATTENTION_MAP, "3 of 4 on 2 of 20, 301 frames", build_attention_map, .heads = 4,
     .kv = {2, 20, 20, QN_KV_F16, QN_KV_F16}, .frames = 301, .write_once = true},
    {QN_OP_ATTENTION_MAP, "3 of 3 of 64, Q8_0, 37 frames", build_attention_map, .heads = 3,
     .kv = {3, 64, 64, QN_KV_Q8_0, QN_KV_Q8_0}, .frames = 37},
    {QN_OP_ROUTE, "8 of 37", build_route, .experts = 37, .choices = 8},
    {QN_OP_ROUTE, "3 of 3, softmax first, gains", build_route, .experts = 3, .choices = 3, .extras = true},
    {QN_OP_ROUTE, "2 of 9, softmax first, gains", build_route, .experts = 9, .choices = 2, .extras = true},
    {QN_OP_EXPERT_MATMUL, "3 of 5, biases", build_expert_matmul, .each_type = true, .outputs = 37, .experts = 5,
     .choices = 3, .extras = true},
    {QN_OP_COMBINE, "3 of 5", build_combine, .experts = 5, .choices = 3},
    {QN_OP_CAUSAL_CONV, "4 taps, bias", build_causal_conv, .taps = 4, .extras = true},
    {QN_OP_CAUSAL_CONV, "7 taps", build_causal_conv, .taps = 7},
    {QN_OP_SSM_SCAN, "state 16", build_ssm_scan, .outputs = 603, .states = 16},
    {QN_OP_SSM_SCAN, "state 16, steps up to 100", build_ssm_scan, .outputs = 83, .states = 16, .extras = true},
    {QN_OP_SSM_SCAN, "state 21", build_ssm_scan, .outputs = 203, .states = 21},
    {QN_OP_GATED_DELTA, "6 on 2 of 21, values 45", build_gated_delta, .delta = {2, 6, 21, 45, false}},
    {QN_OP_GATED_DELTA, "4 on 2 of 64, tiled, steps up to 100", build_gated_delta, .delta = {2, 4, 64, 64, true},
     .extras = true},
    {QN_OP_GATED_DELTA, "1 of 140, values 5", build_gated_delta, .delta = {1, 1, 140, 5, false}},
    {QN_OP_LOGIT_ROWS, "", build_scale, .each_type = false},
    {QN_OP_LINEAR, "norm, bias, scale, add", build_linear, .each_type = true, .outputs = 83, .extras = true},
    {QN_OP_LINEAR, "layer norm, bias, GELU, add", build_gelu_linear, .outputs = 83, .extras = true},
    {QN_OP_GATED_LINEAR, "norm, biases, up in F16", build_gated_linear, .each_type = true, .outputs = 531,
     .extras = true},
    {QN_OP_QKV, "2 on 1 of 64", build_qkv, .heads = 2, .kv = {1, 64, 64, QN_KV_F16, QN_KV_F16},
     .pairing = QN_ROPE_ADJACENT},
    {QN_OP_QKV, "6 on 3 of 20, biases, norms", build_qkv, .each_type = true, .heads = 6,
     .kv = {3, 20, 24, QN_KV_F16, QN_KV_F16}, .extras = true},
    {QN_OP_QKV, "2 heads of 12, layer norm, 19 frames", build_frame_qkv, .kv = {2, 12, 12, QN_KV_F16, QN_KV_F16},
     .frames = 19, .extras = true},
    {QN_OP_QKV, "no Q, 3 heads of 12, layer norm, 270 frames", build_frame_qkv, .kv = {3, 12, 12, QN_KV_F16, QN_KV_F16},
     .frames = 270, .write_once = true, .extras = true},
    {QN_OP_GATED_EXPERTS, "2 of 3, biases, clamped, up in F16", build_gated_experts, .each_type = true, .outputs = 41,
     .experts = 3, .choices = 2, .extras = true, .activation = QN_ACTIVATION_CLAMPED},
    {QN_OP_GATED_EXPERTS, "4 of 7", build_gated_experts, .outputs = 300, .experts = 7, .choices = 4},
};

// Those of an 8B model, and for matmul and attention of a 1.7B one too. Attention is timed at a depth of 4096.
static const qn_op_case perf_cases[] = {
    {QN_OP_EMBED, "4096", build_embed, .each_type = true, .width = 4096},
    {QN_OP_RMS_NORM, "4096", build_rms_norm, .width = 4096, .heads = 1},
    {QN_OP_EMBED_POSITION, "1280", build_embed_position, .width = 1280},
    {QN_OP_LAYER_NORM, "1280", build_layer_norm, .width = 1280},
    {QN_OP_GELU, "5120", build_gelu, .width = 5120},
    {QN_OP_MATMUL, "m=4096 k=14336", build_matmul, .each_type = true, .width = 14336, .outputs = 4096},
    {QN_OP_MATMUL, "m=2048 k=2048", build_matmul, .each_type = true, .width = 2048, .outputs = 2048},
    {QN_OP_ADD, "4096", build_add, .width = 4096},
    {QN_OP_ADD_BIAS, "4096", build_add_bias, .width = 4096},
    {QN_OP_SCALE, "4096", build_scale, .width = 4096},
    {QN_OP_GLU, "14336", build_glu, .width = 14336},
    {QN_OP_SOFT_CAP, "4096", build_soft_cap, .width = 4096},
    {QN_OP_COLUMNS, "2048 of 4096", build_columns, .width = 4096},
    {QN_OP_ROPE_ANGLES, "128", build_rope_angles, .width = 128, .kv.key_size = 128},
    {QN_OP_ROPE, "32 heads of 128", build_rope, .width = 4096, .heads = 32, .kv.key_size = 128},
    {QN_OP_KV_WRITE, "8 heads of 128", build_attention, .width = 4096, .heads = 8,
     .kv = {8, 128, 128, QN_KV_F16, QN_KV_F16}, .window = 1},
    {QN_OP_ATTENTION, "32 on 8 of 128, d=4096", build_attention, .width = 4096, .heads = 32,
     .kv = {8, 128, 128, QN_KV_F16, QN_KV_F16}},
    {QN_OP_ATTENTION, "32 on 32 of 64, d=4096", build_attention, .width = 2048, .heads = 32,
     .kv = {32, 64, 64, QN_KV_F16, QN_KV_F16}},
    {QN_OP_ATTENTION, "12 on 2 of 128, d=4096", build_attention, .width = 1536, .heads = 12,
     .kv = {2, 128, 128, QN_KV_F16, QN_KV_F16}},
    {QN_OP_ATTENTION, "15 on 5 of 64, d=4096", build_attention, .width = 960, .heads = 15,
     .kv = {5, 64, 64, QN_KV_F16, QN_KV_F16}},
    {QN_OP_ATTENTION, "32 on 8 of 128, d=4096", build_attention, .width = 4096, .heads = 32,
     .kv = {8, 128, 128, QN_KV_Q8_0, QN_KV_Q8_0}},
    {QN_OP_ATTENTION, "32 on 32 of 64, d=4096", build_attention, .width = 2048, .heads = 32,
     .kv = {32, 64, 64, QN_KV_Q8_0, QN_KV_Q8_0}},
    {QN_OP_ROUTE, "8 of 128", build_route, .width = 128, .experts = 128, .choices = 8},
    {QN_OP_EXPERT_MATMUL, "8 of 32, m=1024 k=512", build_expert_matmul, .each_type = true, .width = 512,
     .outputs = 1024, .experts = 32, .choices = 8},
    {QN_OP_COMBINE, "8 of 2048", build_combine, .width = 2048, .experts = 128, .choices = 8},
    {QN_OP_CAUSAL_CONV, "4 taps, 4096", build_causal_conv, .width = 4096, .taps = 4},
    {QN_OP_SSM_SCAN, "16x1536", build_ssm_scan, .width = 1536, .outputs = 1536, .states = 16},
    {QN_OP_GATED_DELTA, "16 on 16 of 128", build_gated_delta, .width = 2048, .delta = {16, 16, 128, 128, true}},
    {QN_OP_LOGIT_ROWS, "4096", build_embed, .width = 4096},
    {QN_OP_LINEAR, "m=4096 k=4096", build_linear, .each_type = true, .width = 4096, .outputs = 4096},
    {QN_OP_GATED_LINEAR, "m=2x4096 k=4096", build_gated_linear, .each_type = true, .width = 4096, .outputs = 4096},
    {QN_OP_QKV, "32 on 8 of 128, k=4096", build_qkv, .each_type = true, .width = 4096, .heads = 32,
     .kv = {8, 128, 128, QN_KV_F16, QN_KV_F16}, .window = 1},
    {QN_OP_GATED_EXPERTS, "8 of 32, m=2x512 k=1024", build_gated_experts, .each_type = true, .width = 1024,
     .outputs = 512, .experts = 32, .choices = 8},
};

const qn_op_case *qn_op_case_at(size_t index) {
    return index < QN_COUNT(cases) ? &cases[index] : NULL;
}

const qn_op_case *qn_op_perf_case_at(size_t index) {
    return index < QN_COUNT(perf_cases) ? &perf_cases[index] : NULL;
}

bool qn_op_case_selected(const qn_op_case *op_case, const char *name, uint32_t type) {
    const qn_type_info *info = qn_type_info_of(type);
    return info && info->decode && (op_case->each_type || type == QN_TYPE_F32) &&
           (!name || strcmp(name, qn_op_info_of(op_case->op)->name) == 0);
}

qn_graph *qn_op_case_graph(const qn_op_case *op_case, qn_type type, uint32_t copies, quern_error *error) {
    qn_case_builder builder = {qn_graph_create(error), op_case, type, .random = 1};
    if (!builder.graph) {
        return NULL;
    }

    qn_value sum = op_case->build(&builder);
    for (uint32_t i = 1; i < copies; i++) {
        builder.input_count = 0;
        sum = qn_add(builder.graph, sum, op_case->build(&builder));
    }

    if (!qn_graph_finish(builder.graph, qn_logit_rows(builder.graph, sum), error)) {
        qn_graph_destroy(builder.graph);
        return NULL;
    }
    return builder.graph;
}
