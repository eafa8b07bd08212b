// Llama 2 and 3, and the models that share their shape: SmolLM2; Mistral, which adds a window; and Mixtral, which adds
// experts.
#include "models/blocks.h"
#include "models/experts.h"
#include "models/family.h"

static qn_value attention(qn_network *net, qn_value h) {
    return qn_self_attention(net, h, net->config->attention_bias);
}

static qn_value llama(qn_network *net) {
    return qn_decoder(net, attention, qn_dense_or_mixture);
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

static const qn_default mixtral_defaults[] = {
    {"vocab_size", 32000},
    {"hidden_size", 4096},
    {"intermediate_size", 14336},
    {"num_hidden_layers", 32},
    {"num_attention_heads", 32},
    {"num_key_value_heads", 8},
    {"max_position_embeddings", 131072},
    {"rms_norm_eps", 1e-5},
    {"rope_theta", 1e6},
    {"num_experts", 8},
    {"num_experts_per_tok", 2},
    {NULL, 0},
};

static const qn_tensor_alias aliases[] = {
    {"ffn_gate_inp", "block_sparse_moe.gate"},       {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate.#", "block_sparse_moe.experts.#.w1"}, {"ffn_up.#", "block_sparse_moe.experts.#.w3"},
    {"ffn_down.#", "block_sparse_moe.experts.#.w2"}, {NULL, NULL},
};

const qn_family qn_family_llama = {
    .name = "llama",
    .classes =
        {
            {.model_type = "llama", .defaults = llama_defaults},
            {.model_type = "mistral", .defaults = mistral_defaults, .window = QN_WINDOW_EVERY_LAYER},
            {.model_type = "mixtral",
             .defaults = mixtral_defaults,
             .window = QN_WINDOW_EVERY_LAYER,
             .traits = QN_TRAIT_EXPERTS},
        },
    .gguf_pairing = QN_ROPE_ADJACENT,
    .aliases = aliases,
    .build = llama,
};
