// Gemma 3: a norm after each block as well as before it, and five layers with a window to one without.
#include <math.h>

#include "models/blocks.h"
#include "models/family.h"

enum {
    LARGEST_LAYER_COUNT = 62
};

static qn_value gemma3(qn_network *net) {
    qn_value x = qn_scale(net->graph, qn_token_embeddings(net), sqrtf((float)net->config->width)); // [tokens, width]
    while (qn_next_layer(net)) {
        qn_value attended = qn_normed_attention(net, qn_begin_attention(net, x));
        x = qn_add(net->graph, x, qn_norm(net, attended, "post_attention_norm"));

        qn_value fed = qn_plain_feed_forward(net, qn_begin_feed_forward(net, x));
        x = qn_add(net->graph, x, qn_norm(net, fed, "post_ffw_norm"));
    }
    return qn_output_logits(net, x);
}

// GGUF has no key for it. Only the largest size has another than the usual one.
static float published_attention_scale(const qn_config *config) {
    const qn_layer *layer = config->layers;
    uint32_t size = config->layer_count == LARGEST_LAYER_COUNT ? config->width / layer->heads : layer->key_size;
    return 1 / sqrtf((float)size);
}

static bool read_json(const json_object *json, qn_config *config, quern_error *error) {
    uint32_t size = 0;
    bool read = qn_json_size(json, "query_pre_attn_scalar", QN_MAX_WIDTH, &size, error);
    config->attention_scale = 1 / sqrtf((float)size);
    return read;
}

static bool read_gguf(const qn_metadata *metadata, qn_config *config, quern_error *error) {
    (void)metadata;
    (void)error;
    config->attention_scale = published_attention_scale(config);
    return true;
}

static bool write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error) {
    (void)writer;
    return config->attention_scale == published_attention_scale(config) ||
           qn_gguf_cannot_hold("a query_pre_attn_scalar other than the head size", error);
}

static const qn_default defaults[] = {
    {"vocab_size", 262208},
    {"hidden_size", 2304},
    {"intermediate_size", 9216},
    {"num_hidden_layers", 26},
    {"num_attention_heads", 8},
    {"num_key_value_heads", 4},
    {"head_dim", 256},
    {"max_position_embeddings", 131072},
    {"rms_norm_eps", 1e-6},
    {"sliding_window", 4096},
    {"rope_theta", 1e6},
    {"query_pre_attn_scalar", 256},
    {NULL, 0},
};

static const qn_tensor_alias aliases[] = {
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
    {NULL, NULL},
};

enum {
    TRAITS = QN_TRAIT_GELU | QN_TRAIT_LOGIT_CAP | QN_TRAIT_NORMS_FROM_ONE | QN_TRAIT_WINDOW_ROPE
};

const qn_family qn_family_gemma3 = {
    .name = "gemma3",
    .classes = {{"gemma3_text", defaults, QN_WINDOW_PERIODIC, TRAITS, "{\"tie_word_embeddings\": true}"}},
    .gguf_pairing = QN_ROPE_HALVES,
    .period = 6,
    .aliases = aliases,
    .read_json = read_json,
    .read_gguf = read_gguf,
    .write_gguf = write_gguf,
    .build = gemma3,
};
