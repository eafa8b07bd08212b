// Phi-3, 3.5, 4 and 4-mini. One tensor holds Q, K and V, and one holds gate and up. RoPE may turn part of each head.
#include "models/blocks.h"
#include "models/family.h"

static qn_value attention(qn_network *net, qn_value h) {
    const qn_layer *layer = net->layer;
    const uint32_t rows[] = {layer->heads * layer->key_size, layer->kv_heads * layer->key_size,
                             layer->kv_heads * layer->value_size};
    qn_value matrices[3];
    qn_stacked_weights(net, "attn_qkv", rows, 3, net->config->width, matrices);

    qn_value q = qn_rotate(net, qn_matmul(net->graph, h, matrices[0])); // [tokens, heads * head size]
    qn_value k = qn_rotate(net, qn_matmul(net->graph, h, matrices[1])); // [tokens, kv heads * head size]
    qn_value v = qn_matmul(net->graph, h, matrices[2]);
    return qn_attend(net, q, k, v, QN_BIAS_NONE);
}

static qn_value feed_forward(qn_network *net, qn_value h) {
    const uint32_t rows[] = {net->layer->feed_forward, net->layer->feed_forward};
    qn_value matrices[2];
    qn_stacked_weights(net, "ffn_up", rows, 2, net->config->width, matrices);

    qn_value gate = qn_matmul(net->graph, h, matrices[0]); // [tokens, feed forward]
    qn_value up = qn_matmul(net->graph, h, matrices[1]);
    qn_value gated = qn_glu(net->graph, gate, up, QN_ACTIVATION_SILU);
    return qn_linear(net, gated, "ffn_down", net->config->width, QN_BIAS_NONE);
}

static qn_value phi3(qn_network *net) {
    return qn_decoder(net, attention, feed_forward);
}

static const qn_default defaults[] = {
    {"vocab_size", 32064},
    {"hidden_size", 3072},
    {"intermediate_size", 8192},
    {"num_hidden_layers", 32},
    {"num_attention_heads", 32},
    {"max_position_embeddings", 4096},
    {"original_max_position_embeddings", 4096},
    {"rms_norm_eps", 1e-5},
    {NULL, 0},
};

static const qn_tensor_alias aliases[] = {
    {"attn_qkv", "self_attn.qkv_proj"},
    {"ffn_up", "mlp.gate_up_proj"},
    {NULL, NULL},
};

const qn_family qn_family_phi3 = {
    .name = "phi3",
    .classes = {{.model_type = "phi3",
                 .defaults = defaults,
                 .window = QN_WINDOW_EVERY_LAYER,
                 .traits = QN_TRAIT_PARTIAL_ROPE}},
    .gguf_pairing = QN_ROPE_HALVES,
    .aliases = aliases,
    .build = phi3,
};
