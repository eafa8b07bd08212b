// Granite's dense models: a Llama with multipliers on the embeddings, the attention scores, each block and the logits.
#include "models/blocks.h"
#include "models/family.h"

static qn_value add_scaled(qn_network *net, qn_value x, qn_value block) {
    return qn_add(net->graph, x, qn_scale(net->graph, block, net->config->residual_scale));
}

static qn_value granite(qn_network *net) {
    const qn_config *config = net->config;

    qn_value x = qn_scale(net->graph, qn_token_embeddings(net), config->embedding_scale); // [tokens, width]
    while (qn_next_layer(net)) {
        x = add_scaled(net, x, qn_self_attention(net, qn_begin_attention(net, x), config->attention_bias));
        x = add_scaled(net, x, qn_swiglu(net, qn_begin_feed_forward(net, x), config->feed_forward_bias));
    }
    return qn_scale(net->graph, qn_output_logits(net, x), 1 / config->logit_divisor);
}

static bool read_json(const json_object *json, qn_config *config, quern_error *error) {
    config->attention_scale = 1; // transformers' default here, not one over the root of the head size
    return qn_json_get_float(json, "embedding_multiplier", &config->embedding_scale, error) &&
           qn_json_get_float(json, "attention_multiplier", &config->attention_scale, error) &&
           qn_json_get_float(json, "residual_multiplier", &config->residual_scale, error) &&
           qn_json_get_float(json, "logits_scaling", &config->logit_divisor, error);
}

static bool read_gguf(const qn_metadata *metadata, qn_config *config, quern_error *error) {
    bool has_rope = true; // llama.cpp gives the key this meaning for Granite
    if (!qn_metadata_get_bool(metadata, "granite.rope.scaling.finetuned", &has_rope, error)) {
        return false;
    }
    if (!has_rope) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "granite.rope.scaling.finetuned is false: attention without RoPE is not supported");
    }
    return qn_metadata_require(metadata, "granite.logit_scale", error) &&
           qn_metadata_get_float(metadata, "granite.embedding_scale", &config->embedding_scale, error) &&
           qn_metadata_get_float(metadata, "granite.attention.scale", &config->attention_scale, error) &&
           qn_metadata_get_float(metadata, "granite.residual_scale", &config->residual_scale, error) &&
           qn_metadata_get_float(metadata, "granite.logit_scale", &config->logit_divisor, error);
}

static void write_gguf(const qn_config *config, qn_gguf_writer *writer) {
    qn_gguf_put_float(writer, "granite.embedding_scale", config->embedding_scale);
    qn_gguf_put_float(writer, "granite.attention.scale", config->attention_scale);
    qn_gguf_put_float(writer, "granite.residual_scale", config->residual_scale);
    qn_gguf_put_float(writer, "granite.logit_scale", config->logit_divisor);
}

static const qn_default defaults[] = {
    {"vocab_size", 32000},        {"hidden_size", 4096},
    {"intermediate_size", 11008}, {"num_hidden_layers", 32},
    {"num_attention_heads", 32},  {"max_position_embeddings", 2048},
    {"rms_norm_eps", 1e-6},       {NULL, 0},
};

const qn_family qn_family_granite = {
    .name = "granite",
    .classes = {{"granite", defaults, QN_WINDOW_NEVER}},
    .gguf_pairing = QN_ROPE_ADJACENT,
    .read_json = read_json,
    .read_gguf = read_gguf,
    .write_gguf = write_gguf,
    .build = granite,
};
