// Qwen3.5, dense or with experts: three layers of gated delta net to one of gated attention.
#include <string.h>

#include "base/checked.h"
#include "base/strings.h"
#include "models/blocks.h"
#include "models/experts.h"
#include "models/family.h"

// Queries, keys and values together.
static uint32_t delta_channels(const qn_delta_shape *shape) {
    return 2 * shape->key_heads * shape->key_size + shape->value_heads * shape->value_size;
}

static qn_value delta_net(qn_network *net, qn_value h) {
    const qn_config *config = net->config;
    qn_delta delta = {.shape = config->recurrent.delta, .epsilon = 1e-6F};
    uint32_t heads = delta.shape.value_heads;
    uint32_t channels = delta_channels(&delta.shape);

    qn_value mixed = qn_linear(net, h, "attn_qkv", channels, QN_BIAS_NONE);
    qn_value gate = qn_linear(net, h, "attn_gate", heads * delta.shape.value_size, QN_BIAS_NONE);
    delta.steps = qn_linear(net, h, "ssm_alpha", heads, QN_BIAS_NONE);
    delta.strengths = qn_linear(net, h, "ssm_beta", heads, QN_BIAS_NONE);
    delta.qkv = qn_causal_conv(net->graph, mixed, qn_taps_weight(net, "ssm_conv1d", channels), QN_NO_VALUE);
    delta.step_bias = qn_vector_weight(net, "ssm_dt", "bias", heads);
    delta.a = qn_decay_weight(net, "ssm_a", heads, 1);

    qn_value values = qn_gated_delta(net->graph, &delta); // [tokens, value heads * value size]
    values = qn_rms_norm(net->graph, values, qn_vector_weight(net, "ssm_norm", "weight", delta.shape.value_size),
                         config->norm_epsilon);
    return qn_linear(net, qn_glu(net->graph, gate, values, QN_ACTIVATION_SILU), "ssm_out", config->width, QN_BIAS_NONE);
}

// Each head of Q's matrix is followed by that head's gate.
static qn_value gated_attention(qn_network *net, qn_value h) {
    const qn_layer *layer = net->layer;
    qn_value matrices[2];
    qn_alternating_weights(net, "attn_q", layer->heads * layer->key_size, layer->key_size, net->config->width,
                           matrices);

    qn_value gate = qn_matmul(net->graph, h, matrices[1]);
    qn_value q = qn_rotate(net, qn_head_norm(net, qn_matmul(net->graph, h, matrices[0]), "attn_q_norm"));
    qn_value k = qn_rotate(net, qn_head_norm(net, qn_keys(net, h, QN_BIAS_NONE), "attn_k_norm"));
    qn_value heads = qn_heads(net, q, qn_cache(net, k, qn_values(net, h, QN_BIAS_NONE)), QN_NO_VALUE);
    return qn_linear(net, qn_glu(net->graph, gate, heads, QN_ACTIVATION_SIGMOID), "attn_output", net->config->width,
                     QN_BIAS_NONE);
}

// The chosen experts, and one that every token uses as far as its own gate says.
static qn_value mixture(qn_network *net, qn_value h) {
    uint32_t size = net->config->experts.shared_size;
    qn_value chosen = qn_mixture(net, h);
    qn_value gate = qn_linear(net, h, "ffn_gate_shexp", size, QN_BIAS_NONE);
    qn_value up = qn_linear(net, h, "ffn_up_shexp", size, QN_BIAS_NONE);
    qn_value shared = qn_linear(net, qn_glu(net->graph, gate, up, QN_ACTIVATION_SILU), "ffn_down_shexp",
                                net->config->width, QN_BIAS_NONE);
    qn_value weight = qn_linear(net, h, "ffn_gate_inp_shexp", 1, QN_BIAS_NONE);
    return qn_add(net->graph, chosen, qn_glu(net->graph, weight, shared, QN_ACTIVATION_SIGMOID));
}

static qn_value qwen35(qn_network *net) {
    qn_sublayer *feed_forward = net->config->experts.count > 0 ? mixture : qn_plain_feed_forward;
    qn_value x = qn_token_embeddings(net); // [tokens, width]
    while (qn_next_layer(net)) {
        qn_sublayer *mixer = net->layer->recurrent ? delta_net : gated_attention;
        x = qn_add(net->graph, x, mixer(net, qn_begin_attention(net, x)));

        qn_begin_part(net, "ffn");
        x = qn_add(net->graph, x, feed_forward(net, qn_norm(net, x, "post_attention_norm")));
    }
    return qn_output_logits(net, x);
}

static bool check_heads(const qn_delta_shape *shape, quern_error *error) {
    return shape->value_heads % shape->key_heads == 0 ||
           qn_fail(error, QUERN_ERROR_FORMAT,
                   "the delta net has %u value heads, which is no multiple of its %u key heads", shape->value_heads,
                   shape->key_heads);
}

static bool read_json(const json_object *json, qn_config *config, quern_error *error) {
    qn_delta_shape *shape = &config->recurrent.delta;
    if (config->attention_bias != QN_BIAS_NONE) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "attention_bias is true, which is not supported for %s",
                       config->family->name);
    }
    return qn_json_size(json, "linear_conv_kernel_dim", QN_MAX_TAPS, &config->recurrent.taps, error) &&
           qn_json_size(json, "linear_num_key_heads", QN_MAX_HEADS, &shape->key_heads, error) &&
           qn_json_size(json, "linear_num_value_heads", QN_MAX_HEADS, &shape->value_heads, error) &&
           check_heads(shape, error) &&
           qn_json_size(json, "linear_key_head_dim", QN_MAX_HEAD_SIZE, &shape->key_size, error) &&
           qn_json_size(json, "linear_value_head_dim", QN_MAX_HEAD_SIZE, &shape->value_size, error) &&
           (config->experts.count == 0 || qn_json_size(json, "shared_expert_intermediate_size", QN_MAX_FEED_FORWARD,
                                                       &config->experts.shared_size, error));
}

// The keys are named for what they mean in Mamba.
static bool read_gguf(const qn_metadata *metadata, qn_config *config, quern_error *error) {
    qn_delta_shape *shape = &config->recurrent.delta;
    const char *shared = "expert_shared_feed_forward_length";
    uint32_t values = 0;
    config->experts.shared_size = config->layers[0].feed_forward;
    if (!qn_gguf_size(metadata, config, "ssm.conv_kernel", QN_MAX_TAPS, &config->recurrent.taps, error) ||
        !qn_gguf_size(metadata, config, "ssm.group_count", QN_MAX_HEADS, &shape->key_heads, error) ||
        !qn_gguf_size(metadata, config, "ssm.time_step_rank", QN_MAX_HEADS, &shape->value_heads, error) ||
        !check_heads(shape, error) ||
        !qn_gguf_size(metadata, config, "ssm.state_size", QN_MAX_HEAD_SIZE, &shape->key_size, error) ||
        !qn_gguf_size(metadata, config, "ssm.inner_size", shape->value_heads * QN_MAX_HEAD_SIZE, &values, error) ||
        (qn_metadata_find(metadata, qn_key_of(config, shared).text) &&
         !qn_gguf_size(metadata, config, shared, QN_MAX_FEED_FORWARD, &config->experts.shared_size, error))) {
        return false;
    }
    shape->value_size = values / shape->value_heads;
    shape->tiled = true;
    return values % shape->value_heads == 0 ||
           qn_fail(error, QUERN_ERROR_FORMAT, "%s is %u, which is no multiple of the %u value heads",
                   qn_key_of(config, "ssm.inner_size").text, values, shape->value_heads);
}

static bool write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error) {
    (void)error;
    const qn_delta_shape *shape = &config->recurrent.delta;
    qn_gguf_put_u32(writer, qn_key_of(config, "ssm.conv_kernel").text, config->recurrent.taps);
    qn_gguf_put_u32(writer, qn_key_of(config, "ssm.group_count").text, shape->key_heads);
    qn_gguf_put_u32(writer, qn_key_of(config, "ssm.time_step_rank").text, shape->value_heads);
    qn_gguf_put_u32(writer, qn_key_of(config, "ssm.state_size").text, shape->key_size);
    qn_gguf_put_u32(writer, qn_key_of(config, "ssm.inner_size").text, shape->value_heads * shape->value_size);
    if (config->experts.count > 0) {
        qn_gguf_put_u32(writer, qn_key_of(config, "expert_shared_feed_forward_length").text,
                        config->experts.shared_size);
    }

    // The pairs that turn with an image's time, height and width: each in turn, in every published size.
    int32_t pairs = (int32_t)config->rope.channels / 2;
    const int32_t sections[] = {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0};
    qn_gguf_put_array(writer, qn_key_of(config, "rope.dimension_sections").text, QN_METADATA_I32, QN_COUNT(sections));
    qn_gguf_append(writer, sections, sizeof sections);
    return true;
}

// A folder keeps a key head's value heads together, and GGUF deals them out.
static void reorder(const qn_config *config, const char *stem, qn_export_tensor *tensor) {
    const qn_delta_shape *shape = &config->recurrent.delta;
    qn_reordering heads = {.outer = shape->key_heads, .inner = shape->value_heads / shape->key_heads, .unit = 1};
    qn_reordering values = heads;
    values.unit = shape->value_size;

    if (strcmp(stem, "attn_qkv") == 0 || strcmp(stem, "ssm_conv1d") == 0) {
        values.first = 2 * shape->key_heads * shape->key_size;
        tensor->row_order = values;
    } else if (strcmp(stem, "attn_gate") == 0) {
        tensor->row_order = values;
    } else if (strcmp(stem, "ssm_out") == 0) {
        tensor->column_order = values;
    } else if (qn_starts_with(stem, "ssm_") && strcmp(stem, "ssm_norm") != 0) {
        tensor->row_order = heads;
    }
}

static const qn_default defaults[] = {
    {"vocab_size", 248320},
    {"num_attention_heads", 16},
    {"head_dim", 256},
    {"max_position_embeddings", 32768},
    {"rms_norm_eps", 1e-6},
    {"partial_rotary_factor", 0.25},
    {"linear_conv_kernel_dim", 4},
    {"linear_key_head_dim", 128},
    {"linear_value_head_dim", 128},
    {"linear_num_key_heads", 16},
    {"linear_num_value_heads", 32},
    {NULL, 0},
};

static const char dense_defaults[] =
    "{\"hidden_size\": 4096, \"intermediate_size\": 12288, \"num_hidden_layers\": 32, \"num_key_value_heads\": 4}";

static const char mixture_defaults[] =
    "{\"hidden_size\": 2048, \"num_hidden_layers\": 40, \"num_key_value_heads\": 2, \"num_experts\": 256, "
    "\"num_experts_per_tok\": 8, \"moe_intermediate_size\": 512, \"shared_expert_intermediate_size\": 512}";

static const qn_tensor_alias aliases[] = {
    {"attn_qkv", "linear_attn.in_proj_qkv"},
    {"attn_gate", "linear_attn.in_proj_z"},
    {"ssm_alpha", "linear_attn.in_proj_a"},
    {"ssm_beta", "linear_attn.in_proj_b"},
    {"ssm_conv1d", "linear_attn.conv1d"},
    {"ssm_dt.bias", "linear_attn.dt_bias"},
    {"ssm_a", "linear_attn.A_log"},
    {"ssm_norm", "linear_attn.norm"},
    {"ssm_out", "linear_attn.out_proj"},
    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
    {"ffn_down_shexp", "mlp.shared_expert.down_proj"},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
    {NULL, NULL},
};

enum {
    TRAITS = QN_TRAIT_HYBRID | QN_TRAIT_NORMS_FROM_ONE | QN_TRAIT_PARTIAL_ROPE | QN_TRAIT_SECTIONED_ROPE
};

#define SHARED_MEMBERS                                                                                                 \
    .gguf_pairing = QN_ROPE_HALVES, .period = 4, .aliases = aliases, .read_json = read_json, .read_gguf = read_gguf,   \
    .write_gguf = write_gguf, .reorder = reorder, .build = qwen35

const qn_family qn_family_qwen35 = {
    .name = "qwen35",
    .classes = {{"qwen3_5_text", defaults, QN_WINDOW_NEVER, TRAITS, dense_defaults}},
    SHARED_MEMBERS,
};

const qn_family qn_family_qwen35moe = {
    .name = "qwen35moe",
    .classes = {{"qwen3_5_moe_text", defaults, QN_WINDOW_NEVER, TRAITS | QN_TRAIT_EXPERTS, mixture_defaults}},
    SHARED_MEMBERS,
};
