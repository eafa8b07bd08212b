// Gemma 4. Its layers without a window have heads of their own. The small sizes give each layer an embedding of the
// token, and let late layers attend to the keys of earlier ones. One size has experts beside its feed-forward.
#include <math.h>

#include "base/checked.h"
#include "models/blocks.h"
#include "models/experts.h"
#include "models/family.h"

// An input for each layer, side by side: [tokens, layers * layer input width].
static qn_value layer_inputs(qn_network *net, qn_value x) {
    const qn_config *config = net->config;
    uint32_t size = config->layer_input_width;
    uint32_t width = config->layer_count * size;

    qn_value embedded = qn_embed(net->graph, qn_matrix_weight(net, "per_layer_token_embd", config->vocabulary, width));
    qn_value projected = qn_linear(net, x, "per_layer_model_proj", width, QN_BIAS_NONE);
    projected = qn_scale(net->graph, projected, 1 / sqrtf((float)config->width));
    projected =
        qn_rms_norm(net->graph, projected, qn_norm_weight(net, "per_layer_proj_norm", size), config->norm_epsilon);
    return qn_scale(net->graph, qn_add(net->graph, projected, qn_scale(net->graph, embedded, sqrtf((float)size))),
                    sqrtf(0.5F));
}

static qn_value own_cache(qn_network *net, qn_value h) {
    const qn_config *config = net->config;
    bool has_values = !config->keys_as_values || net->layer->window > 0 || qn_has_weight(net, "attn_v");
    qn_value k = qn_keys(net, h, config->attention_bias);
    qn_value v = has_values ? qn_values(net, h, config->attention_bias) : k;
    k = qn_rotate(net, qn_head_norm(net, k, "attn_k_norm"));
    return qn_cache(net, k, qn_rms_norm(net->graph, v, qn_ones(net, net->layer->value_size), config->norm_epsilon));
}

// Some checkpoints hold these for layers that have no use for them.
static void pass_over_keys_and_values(qn_network *net) {
    static const char *const stems[] = {"attn_k", "attn_v", "attn_k_norm"};
    for (size_t index = 0; index < QN_COUNT(stems); index++) {
        qn_tensor_set_pass_over(&net->tensors, qn_name_in(net, stems[index], "weight"));
        qn_tensor_set_pass_over(&net->tensors, qn_name_in(net, stems[index], "bias"));
    }
}

// `kv` is the latest cache of the layer's kind.
static qn_value attention(qn_network *net, qn_value h, qn_value *kv) {
    const qn_config *config = net->config;
    qn_value q = qn_rotate(net, qn_head_norm(net, qn_queries(net, h, config->attention_bias), "attn_q_norm"));
    if (qn_layer_index(net) < config->layer_count - config->shared_kv_layers) {
        *kv = own_cache(net, h);
    } else {
        pass_over_keys_and_values(net);
    }
    return qn_linear(net, qn_heads(net, q, *kv, QN_NO_VALUE), "attn_output", config->width, config->attention_bias);
}

static qn_value mixture(qn_network *net, qn_value x) {
    const qn_config *config = net->config;
    qn_value h =
        qn_rms_norm(net->graph, x, qn_vector_weight(net, "ffn_gate_inp", "scale", config->width), config->norm_epsilon);
    qn_value scores = qn_scale(net->graph, qn_expert_scores(net, h, QN_BIAS_NONE), 1 / sqrtf((float)config->width));
    qn_value gains = qn_vector_weight(net, "ffn_down_exps", "scale", config->experts.count);
    qn_value routes = qn_route(net->graph, scores, config->experts.choices, true, gains);
    return qn_experts(net, qn_norm(net, x, "pre_ffw_norm_2"), routes, false);
}

static qn_value feed_forward(qn_network *net, qn_value x) {
    qn_value dense = qn_plain_feed_forward(net, qn_begin_feed_forward(net, x));
    if (net->config->experts.count == 0) {
        return dense;
    }
    dense = qn_norm(net, dense, "post_ffw_norm_1");
    return qn_add(net->graph, dense, qn_norm(net, mixture(net, x), "post_ffw_norm_2"));
}

static qn_value own_input(qn_network *net, qn_value x, qn_value inputs) {
    uint32_t size = net->config->layer_input_width;
    qn_value gate = qn_linear(net, x, "inp_gate", size, QN_BIAS_NONE);
    qn_value input = qn_columns(net->graph, inputs, qn_layer_index(net) * size, size);
    return qn_linear(net, qn_glu(net->graph, gate, input, QN_ACTIVATION_GELU), "proj", net->config->width,
                     QN_BIAS_NONE);
}

static qn_value gemma4(qn_network *net) {
    qn_value x = qn_scale(net->graph, qn_token_embeddings(net), sqrtf((float)net->config->width)); // [tokens, width]
    qn_value inputs = net->config->layer_input_width > 0 ? layer_inputs(net, x) : QN_NO_VALUE;
    qn_value caches[2] = {QN_NO_VALUE, QN_NO_VALUE}; // without a window, and with one

    while (qn_next_layer(net)) {
        qn_value attended = attention(net, qn_begin_attention(net, x), &caches[net->layer->window > 0]);
        x = qn_add(net->graph, x, qn_norm(net, attended, "post_attention_norm"));
        x = qn_add(net->graph, x, qn_norm(net, feed_forward(net, x), "post_ffw_norm"));
        if (inputs != QN_NO_VALUE) {
            x = qn_add(net->graph, x, qn_norm(net, own_input(net, x, inputs), "post_norm"));
        }
        if (qn_has_weight(net, "layer_output_scale")) {
            x = qn_scale(net->graph, x, qn_scalar_weight(net, "layer_output_scale"));
        }
    }
    return qn_output_logits(net, x);
}

// What both formats need after their own keys.
static bool settle(qn_config *config, quern_error *error) {
    config->attention_scale = 1;
    if (config->layer_input_width > QN_MAX_WIDTH) {
        return qn_check_size("the width of a layer's input", config->layer_input_width, QN_MAX_WIDTH, error);
    }

    uint32_t own = config->layer_count - (uint32_t)qn_min(config->shared_kv_layers, config->layer_count);
    for (uint32_t index = own; index < config->layer_count; index++) {
        if (qn_first_layer(config, config->layers[index].window > 0) >= &config->layers[own]) {
            return qn_fail(error, QUERN_ERROR_FORMAT,
                           "the last %u layers share keys and values, but no earlier layer is of the kind of layer %u",
                           config->shared_kv_layers, index);
        }
    }
    return true;
}

static bool read_json(const json_object *json, qn_config *config, quern_error *error) {
    bool has_experts = false;
    bool doubled = false;
    if (!qn_json_get_u32(json, "hidden_size_per_layer_input", &config->layer_input_width, error) ||
        !qn_json_get_u32(json, "num_kv_shared_layers", &config->shared_kv_layers, error) ||
        !qn_json_get_bool(json, "enable_moe_block", &has_experts, error) ||
        !qn_json_get_bool(json, "use_double_wide_mlp", &doubled, error) || !settle(config, error)) {
        return false;
    }

    config->experts.count = has_experts ? config->experts.count : 0;
    for (uint32_t index = config->layer_count - config->shared_kv_layers; doubled && index < config->layer_count;
         index++) {
        config->layers[index].feed_forward *= 2;
    }
    return true;
}

static bool read_gguf(const qn_metadata *metadata, qn_config *config, quern_error *error) {
    return qn_metadata_get_u32(metadata, "gemma4.embedding_length_per_layer_input", &config->layer_input_width,
                               error) &&
           qn_metadata_get_u32(metadata, "gemma4.attention.shared_kv_layers", &config->shared_kv_layers, error) &&
           settle(config, error);
}

static bool write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error) {
    qn_gguf_put_u32(writer, "gemma4.embedding_length_per_layer_input", config->layer_input_width);
    qn_gguf_put_u32(writer, "gemma4.attention.shared_kv_layers", config->shared_kv_layers);
    for (const qn_layer *layer = config->layers; layer < config->layers + config->layer_count; layer++) {
        if (layer->key_size != qn_first_layer(config, layer->window > 0)->key_size) {
            return qn_gguf_cannot_hold("two head sizes among layers of one kind", error);
        }
    }
    return true;
}

static const qn_default defaults[] = {
    {"vocab_size", 262144},
    {"hidden_size", 2304},
    {"intermediate_size", 9216},
    {"num_hidden_layers", 30},
    {"num_attention_heads", 8},
    {"num_key_value_heads", 4},
    {"head_dim", 256},
    {"global_head_dim", 512},
    {"rms_norm_eps", 1e-6},
    {"rope_theta", 1e6},
    {NULL, 0},
};

#define SHARED_DEFAULTS                                                                                                \
    "\"tie_word_embeddings\": true, \"rope_parameters\": {\"full_attention\": {\"rope_type\": \"proportional\", "      \
    "\"partial_rotary_factor\": 0.25}}"

static const char usual_defaults[] = "{\"max_position_embeddings\": 131072, \"sliding_window\": 512, "
                                     "\"hidden_size_per_layer_input\": 256, " SHARED_DEFAULTS "}";
static const char unified_defaults[] =
    "{\"max_position_embeddings\": 262144, \"sliding_window\": 1024, " SHARED_DEFAULTS "}";

static const qn_tensor_alias aliases[] = {
    {"per_layer_token_embd", "embed_tokens_per_layer"},
    {"per_layer_model_proj", "per_layer_model_projection"},
    {"per_layer_proj_norm", "per_layer_projection_norm"},
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
    {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
    {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
    {"ffn_gate_inp.weight", "router.proj.weight"},
    {"ffn_gate_inp.scale", "router.scale"},
    {"ffn_down_exps.scale", "router.per_expert_scale"},
    {"ffn_gate_up_exps.weight", "experts.gate_up_proj"},
    {"ffn_down_exps.weight", "experts.down_proj"},
    {"inp_gate", "per_layer_input_gate"},
    {"proj", "per_layer_projection"},
    {"post_norm", "post_per_layer_input_norm"},
    {"layer_output_scale.weight", "layer_scalar"},
    {NULL, NULL},
};

enum {
    TRAITS = QN_TRAIT_GELU | QN_TRAIT_LOGIT_CAP | QN_TRAIT_WINDOW_ROPE | QN_TRAIT_WINDOW_HEADS
};

const qn_family qn_family_gemma4 = {
    .name = "gemma4",
    .classes =
        {
            {"gemma4_text", defaults, QN_WINDOW_PERIODIC, TRAITS | QN_TRAIT_EXPERTS, usual_defaults},
            {"gemma4_unified_text", defaults, QN_WINDOW_PERIODIC, TRAITS, unified_defaults},
        },
    .gguf_pairing = QN_ROPE_HALVES,
    .period = 6,
    .unquantized = "per_layer_model_proj",
    .aliases = aliases,
    .read_json = read_json,
    .read_gguf = read_gguf,
    .write_gguf = write_gguf,
    .build = gemma4,
};
