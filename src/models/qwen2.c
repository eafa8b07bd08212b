// Qwen2 and Qwen2.5: biases on Q, K and V, and nowhere else.
#include "models/blocks.h"
#include "models/family.h"

static qn_value attention(qn_network *net, qn_value h) {
    qn_value q = qn_rotate(net, qn_queries(net, h, QN_BIAS_REQUIRED)); // [tokens, heads * head size]
    qn_value k = qn_rotate(net, qn_keys(net, h, QN_BIAS_REQUIRED));    // [tokens, kv heads * head size]
    qn_value v = qn_values(net, h, QN_BIAS_REQUIRED);
    return qn_attend(net, q, k, v, QN_BIAS_NONE);
}

static qn_value qwen2(qn_network *net) {
    return qn_decoder(net, attention, qn_plain_feed_forward);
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
    {NULL, 0},
};

const qn_family qn_family_qwen2 = {
    .name = "qwen2",
    .classes = {{.model_type = "qwen2", .defaults = defaults, .window = QN_WINDOW_SWITCHED}},
    .gguf_pairing = QN_ROPE_HALVES,
    .build = qwen2,
};
