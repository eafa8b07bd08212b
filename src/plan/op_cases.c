// The graphs that ops are checked and timed on. Sizes for checking are chosen to leave a remainder in every loop of a
// kernel.
#include "plan/op_cases.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

enum {
    ROW_WIDTH = 203,
    MOST_WIDTH = 14336,
    TIMED_ROWS = 3, // distinct ones in a matrix that is only timed
    MAX_BLOCK_SIZE = 256,
};

struct qn_case_builder {
    qn_graph *graph;
    const qn_op_case *op_case;
    qn_type type;
    uint64_t random;
    qn_value inputs[3];
    uint32_t input_count; // that this copy has taken
};

static uint32_t next_random(qn_case_builder *b) {
    b->random = b->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(b->random >> 32);
}

// Between -1 and 1.
static float random_float(qn_case_builder *b) {
    return (float)next_random(b) * 0x1p-31F - 1;
}

static bool is_moderate(const qn_type_info *type, const uint8_t *block) {
    float values[MAX_BLOCK_SIZE];
    type->decode(block, values, type->block_size);

    bool some_large = false;
    for (uint32_t i = 0; i < type->block_size; i++) {
        if (!(fabsf(values[i]) <= 1)) {
            return false;
        }
        some_large = some_large || fabsf(values[i]) > 0.05F;
    }
    return some_large;
}

// Random bytes, drawn until they decode to values of a sensible size. That needs no encoder, and reaches every code.
static void random_block(qn_case_builder *b, const qn_type_info *type, uint8_t *block) {
    if (type->block_size == 1) {
        float value = random_float(b);
        type->encode(&value, block, 1);
        return;
    }
    do {
        for (uint32_t i = 0; i < type->block_bytes; i++) {
            block[i] = (uint8_t)next_random(b);
        }
    } while (!is_moderate(type, block));
}

// Sets as many bytes as it can to `fill`, for the codes that bring an integer sum nearest to overflow.
static void saturate_block(const qn_type_info *type, uint8_t fill, uint8_t *block) {
    for (uint32_t i = 0; i < type->block_bytes; i++) {
        uint8_t before = block[i];
        block[i] = fill;
        block[i] = is_moderate(type, block) ? fill : before;
    }
}

static qn_value random_matrix(qn_case_builder *b, qn_type type, uint32_t rows, uint32_t columns, bool extreme) {
    static const uint8_t fills[] = {0x00, 0xff, 0x80, 0x7f};
    const qn_type_info *info = qn_type_info_of(type);
    size_t row_blocks = columns / info->block_size;

    uint32_t distinct_rows = b->op_case->width > 0 ? TIMED_ROWS : rows;

    quern_error error;
    uint8_t *blocks = qn_alloc(distinct_rows * row_blocks, info->block_bytes, &error);
    if (!blocks) {
        qn_graph_fail(b->graph, &error);
        return QN_NO_VALUE;
    }
    for (size_t i = 0; i < distinct_rows * row_blocks; i++) {
        random_block(b, info, blocks + i * info->block_bytes);
        if (extreme) {
            saturate_block(info, fills[i / row_blocks % QN_COUNT(fills)], blocks + i * info->block_bytes);
        }
    }

    qn_weight_info weight = {
        "matrix", rows, columns, .is_matrix = true, .type = type, .constant = blocks, .constant_rows = distinct_rows};
    qn_value value = qn_declare_weight(b->graph, &weight);
    qn_free(blocks);
    return value;
}

static qn_value random_vector(qn_case_builder *b, uint32_t count) {
    float values[MOST_WIDTH];
    for (uint32_t i = 0; i < count; i++) {
        values[i] = 1 + random_float(b) / 2;
    }
    return qn_constant_vector(b->graph, "vector", values, count);
}

// Copies of a case share their inputs.
static qn_value input(qn_case_builder *b, uint32_t width) {
    qn_value *value = &b->inputs[b->input_count++];
    if (*value == QN_NO_VALUE) {
        *value = qn_embed(b->graph, random_matrix(b, QN_TYPE_F32, QN_CASE_VOCABULARY, width, false));
    }
    return *value;
}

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
    qn_value y = qn_matmul(b->graph, x, random_matrix(b, type, outputs, depth(b), false));
    return b->op_case->extras ? qn_add_bias(b->graph, y, random_vector(b, outputs)) : y;
}

static qn_value normed_input(qn_case_builder *b) {
    qn_value x = input(b, depth(b));
    return qn_rms_norm(b->graph, x, random_vector(b, depth(b)), 0.01F);
}

static qn_value build_embed(qn_case_builder *b) {
    return qn_embed(b->graph, random_matrix(b, b->type, QN_CASE_VOCABULARY, depth(b), false));
}

static qn_value build_rms_norm(qn_case_builder *b) {
    qn_value x = input(b, row_width(b));
    return qn_rms_norm(b->graph, x, random_vector(b, row_width(b) / b->op_case->heads), 0.01F);
}

static qn_value build_matmul(qn_case_builder *b) {
    return project(b, input(b, depth(b)), b->type, b->op_case->outputs);
}

// Each input row is one value throughout, so that every activation is quantized exactly, to the largest code that it
// may have.
static qn_value build_extreme_matmul(qn_case_builder *b) {
    qn_value one_column = input(b, 1);
    float ones[1024];
    for (uint32_t i = 0; i < depth(b); i++) {
        ones[i] = 1;
    }

    qn_weight_info spread = {"ones", depth(b), 1, .is_matrix = true, .type = QN_TYPE_F32, .constant = ones};
    qn_value x = qn_matmul(b->graph, one_column, qn_declare_weight(b->graph, &spread));
    return qn_matmul(b->graph, x, random_matrix(b, b->type, 20, depth(b), true));
}

static qn_value build_add(qn_case_builder *b) {
    qn_value x = input(b, row_width(b));
    return qn_add(b->graph, x, input(b, row_width(b)));
}

static qn_value build_add_bias(qn_case_builder *b) {
    qn_value x = input(b, row_width(b));
    return qn_add_bias(b->graph, x, random_vector(b, row_width(b)));
}

static qn_value build_scale(qn_case_builder *b) {
    return qn_scale(b->graph, input(b, row_width(b)), 0.3F);
}

static qn_value build_glu(qn_case_builder *b) {
    qn_value gate = qn_scale(b->graph, input(b, row_width(b)), b->op_case->extras ? 200 : 4);
    return qn_glu(b->graph, gate, input(b, row_width(b)), QN_ACTIVATION_SILU);
}

static qn_value build_rope_angles(qn_case_builder *b) {
    return angles(b, b->op_case->kv.key_size / 2);
}

static qn_value build_rope(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    qn_value x = input(b, c->heads * c->kv.key_size);
    return qn_rope(b->graph, x, angles(b, c->kv.key_size / 2 - (c->extras ? 4 : 0)), c->kv.key_size, c->pairing);
}

static qn_value build_attention(qn_case_builder *b) {
    const qn_op_case *c = b->op_case;
    qn_value kv = qn_declare_kv(b->graph, &c->kv);
    qn_value keys = input(b, c->kv.heads * c->kv.key_size);
    qn_kv_write(b->graph, kv, keys, input(b, c->kv.heads * c->kv.value_size));
    return qn_attention(b->graph, input(b, c->heads * c->kv.key_size), kv, c->extras ? 30 : 0.7F, c->window);
}

static qn_value build_linear(qn_case_builder *b) {
    qn_value y = qn_scale(b->graph, project(b, normed_input(b), b->type, b->op_case->outputs), 0.3F);
    return qn_add(b->graph, input(b, b->op_case->outputs), y);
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
    y = b->op_case->extras ? qn_rms_norm(b->graph, y, random_vector(b, size), 0.02F) : y;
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

    qn_value kv = qn_declare_kv(b->graph, &c->kv);
    qn_kv_write(b->graph, kv, keys, values);
    return qn_attention(b->graph, queries, kv, c->extras ? 0.2F : 0.002F, c->window);
}

static const qn_op_case cases[] = {
    {QN_OP_EMBED, "", build_embed, .each_type = true},
    {QN_OP_RMS_NORM, "whole rows", build_rms_norm, .heads = 1},
    {QN_OP_RMS_NORM, "7 heads of 29", build_rms_norm, .heads = 7},
    {QN_OP_MATMUL, "", build_matmul, .each_type = true, .outputs = 659},
    {QN_OP_MATMUL, "extreme codes", build_extreme_matmul, .each_type = true, .extras = true},
    {QN_OP_ADD, "", build_add, .each_type = false},
    {QN_OP_ADD_BIAS, "", build_add_bias, .each_type = false},
    {QN_OP_SCALE, "", build_scale, .each_type = false},
    {QN_OP_GLU, "SiLU", build_glu, .extras = false},
    {QN_OP_GLU, "SiLU, gates up to 200", build_glu, .extras = true},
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
    {QN_OP_LOGIT_ROWS, "", build_scale, .each_type = false},
    {QN_OP_LINEAR, "norm, bias, scale, add", build_linear, .each_type = true, .outputs = 83, .extras = true},
    {QN_OP_GATED_LINEAR, "norm, biases, up in F16", build_gated_linear, .each_type = true, .outputs = 531,
     .extras = true},
    {QN_OP_QKV, "2 on 1 of 64", build_qkv, .heads = 2, .kv = {1, 64, 64, QN_KV_F16, QN_KV_F16},
     .pairing = QN_ROPE_ADJACENT},
    {QN_OP_QKV, "6 on 3 of 20, biases, norms", build_qkv, .each_type = true, .heads = 6,
     .kv = {3, 20, 24, QN_KV_F16, QN_KV_F16}, .extras = true},
};

// Those of an 8B model, and for matmul and attention of a 1.7B one too. Attention is timed at a depth of 4096.
static const qn_op_case perf_cases[] = {
    {QN_OP_EMBED, "4096", build_embed, .each_type = true, .width = 4096},
    {QN_OP_RMS_NORM, "4096", build_rms_norm, .width = 4096, .heads = 1},
    {QN_OP_MATMUL, "m=4096 k=14336", build_matmul, .each_type = true, .width = 14336, .outputs = 4096},
    {QN_OP_MATMUL, "m=2048 k=2048", build_matmul, .each_type = true, .width = 2048, .outputs = 2048},
    {QN_OP_ADD, "4096", build_add, .width = 4096},
    {QN_OP_ADD_BIAS, "4096", build_add_bias, .width = 4096},
    {QN_OP_SCALE, "4096", build_scale, .width = 4096},
    {QN_OP_GLU, "14336", build_glu, .width = 14336},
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
    {QN_OP_LOGIT_ROWS, "4096", build_embed, .width = 4096},
    {QN_OP_LINEAR, "m=4096 k=4096", build_linear, .each_type = true, .width = 4096, .outputs = 4096},
    {QN_OP_GATED_LINEAR, "m=2x4096 k=4096", build_gated_linear, .each_type = true, .width = 4096, .outputs = 4096},
    {QN_OP_QKV, "32 on 8 of 128, k=4096", build_qkv, .each_type = true, .width = 4096, .heads = 32,
     .kv = {8, 128, 128, QN_KV_F16, QN_KV_F16}, .window = 1},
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
