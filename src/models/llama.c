// Llama 2 and 3, and the models that share their shape: Mistral, which adds a window, and SmolLM2.
#include "models/blocks.h"
#include "models/family.h"

static qn_value attention(qn_network *net, qn_value h) {
    return qn_self_attention(net, h, net->config->attention_bias);
}

static qn_value feed_forward(qn_network *net, qn_value h) {
    return qn_swiglu(net, h, net->config->feed_forward_bias);
}

static qn_value llama(qn_network *net) {
    return qn_decoder(net, attention, feed_forward);
}

static const qn_default llama_defaults[] = {
    {"vocab_size", 32000},        {"hidden_size", 4096},
    {"intermediate_size", 11008}, {"num_hidden_layers", 32},
    {"num_attention_heads", 32},  {"max_position_embeddings", 2048},
    {"rms_norm_eps", 1e-6},       {NULL, 0},
};

static const qn_default mistral_defaults[] = {
    {"vocab_size", 32000},
    {"hidden_size", 4096},
    {"intermediate_size", 14336},
    {"num_hidden_layers", 32},
    {"num_attention_heads", 32},
    {"num_key_value_heads", 8},
    {"max_position_embeddings", 131072},
    {"rms_norm_eps", 1e-6},
    {"sliding_window", 4096},
    {NULL, 0},
};

const qn_family qn_family_llama = {
    .name = "llama",
    .classes = {{"llama", llama_defaults, QN_WINDOW_NEVER}, {"mistral", mistral_defaults, QN_WINDOW_EVERY_LAYER}},
    .gguf_pairing = QN_ROPE_ADJACENT,
    .build = llama,
};
