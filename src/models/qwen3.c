// Qwen3, dense or with experts: an RMS norm on each head of Q and K, before RoPE. The head size does not follow from
// the width.
#include "models/blocks.h"
#include "models/experts.h"
#include "models/family.h"

// Any layer of a mixture may be dense.
static qn_value feed_forward(qn_network *net, qn_value h) {
    bool is_dense = net->config->experts.count == 0 || qn_has_weight(net, "ffn_gate");
    return is_dense ? qn_plain_feed_forward(net, h) : qn_mixture(net, h);
}

static qn_value qwen3(qn_network *net) {
    return qn_decoder(net, qn_normed_attention, feed_forward);
}

static bool read_mixture(const json_object *json, qn_config *config, quern_error *error) {
    config->experts.renormalized = false;
    return qn_json_get_bool(json, "norm_topk_prob", &config->experts.renormalized, error);
}

static bool write_mixture(const qn_config *config, qn_gguf_writer *writer, quern_error *error) {
    (void)writer;
    return config->experts.renormalized || qn_gguf_cannot_hold("\"norm_topk_prob\": false", error);
}

static const qn_default defaults[] = {
    {"vocab_size", 151936},
    {"hidden_size", 4096},
    {"intermediate_size", 22016},
    {"num_hidden_layers", 32},
    {"num_attention_heads", 32},
    {"num_key_value_heads", 32},
    {"max_position_embeddings", 32768},
    {"rms_norm_eps", 1e-6},
    {"sliding_window", 4096},
    {"max_window_layers", 28},
    {"head_dim", 128},
    {NULL, 0},
};

const qn_family qn_family_qwen3 = {
    .name = "qwen3",
    .classes = {{.model_type = "qwen3", .defaults = defaults, .window = QN_WINDOW_SWITCHED}},
    .gguf_pairing = QN_ROPE_HALVES,
    .build = qwen3,
};

static const qn_default mixture_defaults[] = {
    {"vocab_size", 151936},
    {"hidden_size", 2048},
    {"intermediate_size", 6144},
    {"num_hidden_layers", 24},
    {"num_attention_heads", 32},
    {"num_key_value_heads", 4},
    {"max_position_embeddings", 32768},
    {"rms_norm_eps", 1e-6},
    {"sliding_window", 4096},
    {"moe_intermediate_size", 768},
    {"num_experts", 128},
    {"num_experts_per_tok", 8},
    {NULL, 0},
};

const qn_family qn_family_qwen3moe = {
    .name = "qwen3moe",
    .classes = {{.model_type = "qwen3_moe",
                 .defaults = mixture_defaults,
                 .window = QN_WINDOW_SWITCHED,
                 .traits = QN_TRAIT_EXPERTS}},
    .gguf_pairing = QN_ROPE_HALVES,
    .read_json = read_mixture,
    .write_gguf = write_mixture,
    .build = qwen3,
};
