// Qwen3: an RMS norm on each head of Q and K, before RoPE. The head size does not follow from the width.
#include "models/blocks.h"
#include "models/family.h"

static qn_value attention(qn_network *net, qn_value h) {
    qn_bias bias = net->config->attention_bias;

    qn_value q = qn_rotate(net, qn_head_norm(net, qn_queries(net, h, bias), "attn_q_norm"));
    qn_value k = qn_rotate(net, qn_head_norm(net, qn_keys(net, h, bias), "attn_k_norm"));
    qn_value v = qn_values(net, h, bias);
    return qn_attend(net, q, k, v, bias);
}

static qn_value qwen3(qn_network *net) {
    return qn_decoder(net, attention, qn_plain_swiglu);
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
    .classes = {{"qwen3", defaults, QN_WINDOW_SWITCHED}},
    .gguf_pairing = QN_ROPE_HALVES,
    .build = qwen3,
};
