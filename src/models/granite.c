// Granite, dense or with experts: a Llama with multipliers on the embeddings, the attention scores, each block and the
// logits.
#include "models/blocks.h"
#include "models/experts.h"
#include "models/family.h"

static qn_value add_scaled(qn_network *net, qn_value x, qn_value block) {
    return qn_add(net->graph, x, qn_scale(net->graph, block, net->config->residual_scale));
}

static qn_value granite(qn_network *net) {
    const qn_config *config = net->config;

    qn_value x = qn_scale(net->graph, qn_token_embeddings(net), config->embedding_scale); // [tokens, width]
    while (qn_next_layer(net)) {
        x = add_scaled(net, x, qn_self_attention(net, qn_begin_attention(net, x), config->attention_bias));
        x = add_scaled(net, x, qn_dense_or_mixture(net, qn_begin_feed_forward(net, x)));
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
    if (!qn_metadata_get_bool(metadata, qn_key_of(config, "rope.scaling.finetuned").text, &has_rope, error)) {
        return false;
    }
    if (!has_rope) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "%s.rope.scaling.finetuned is false: attention without RoPE is not supported",
                       config->family->name);
    }
    return qn_metadata_require(metadata, qn_key_of(config, "logit_scale").text, error) &&
           qn_metadata_get_float(metadata, qn_key_of(config, "embedding_scale").text, &config->embedding_scale,
                                 error) &&
           qn_metadata_get_float(metadata, qn_key_of(config, "attention.scale").text, &config->attention_scale,
                                 error) &&
           qn_metadata_get_float(metadata, qn_key_of(config, "residual_scale").text, &config->residual_scale, error) &&
           qn_metadata_get_float(metadata, qn_key_of(config, "logit_scale").text, &config->logit_divisor, error);
}

static bool write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error) {
    (void)error;
    qn_gguf_put_float(writer, qn_key_of(config, "embedding_scale").text, config->embedding_scale);
    qn_gguf_put_float(writer, qn_key_of(config, "attention.scale").text, config->attention_scale);
    qn_gguf_put_float(writer, qn_key_of(config, "residual_scale").text, config->residual_scale);
    qn_gguf_put_float(writer, qn_key_of(config, "logit_scale").text, config->logit_divisor);
    return true;
}

static const qn_default defaults[] = {
    {"vocab_size", 32000},        {"hidden_size", 4096},
    {"intermediate_size", 11008}, {"num_hidden_layers", 32},
    {"num_attention_heads", 32},  {"max_position_embeddings", 2048},
    {"rms_norm_eps", 1e-6},       {NULL, 0},
};

const qn_family qn_family_granite = {
    .name = "granite",
    .classes = {{.model_type = "granite", .defaults = defaults}},
    .gguf_pairing = QN_ROPE_ADJACENT,
    .read_json = read_json,
    .read_gguf = read_gguf,
    .write_gguf = write_gguf,
    .build = granite,
};

static const qn_tensor_alias mixture_aliases[] = {
    {"ffn_gate_inp", "block_sparse_moe.router.layer"},
    {"ffn_gate_inp", "block_sparse_moe.router"},
    {"ffn_gate_up_exps", "block_sparse_moe.input_linear"},
    {"ffn_gate_up_exps.weight", "block_sparse_moe.experts.gate_up_proj"},
    {"ffn_down_exps", "block_sparse_moe.output_linear"},
    {"ffn_down_exps.weight", "block_sparse_moe.experts.down_proj"},
    {NULL, NULL},
};

const qn_family qn_family_granitemoe = {
    .name = "granitemoe",
    .classes = {{.model_type = "granitemoe",
                 .defaults = defaults,
                 .traits = QN_TRAIT_EXPERTS,
                 .other_defaults = "{\"num_experts\": 8, \"num_experts_per_tok\": 2}"}},
    .gguf_pairing = QN_ROPE_ADJACENT,
    .aliases = mixture_aliases,
    .read_json = read_json,
    .read_gguf = read_gguf,
    .write_gguf = write_gguf,
    .build = granite,
};
