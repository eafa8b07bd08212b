// gpt-oss: a mixture of experts with biases everywhere and a clamped gate. Each head has a sink, and every other layer
// a window.
#include "models/blocks.h"
#include "models/experts.h"
#include "models/family.h"

// GGUF has no keys for these.
static const qn_gating usual_gating = {QN_ACTIVATION_CLAMPED, .slope = 1.702F, .limit = 7};

static qn_value attention(qn_network *net, qn_value h) {
    qn_bias bias = net->config->attention_bias;
    qn_value q = qn_rotate(net, qn_queries(net, h, bias));
    qn_value k = qn_rotate(net, qn_keys(net, h, bias));
    qn_value kv = qn_cache(net, k, qn_values(net, h, bias));
    qn_value heads = qn_heads(net, q, kv, qn_vector_weight(net, "attn_sinks", "weight", net->layer->heads));
    return qn_linear(net, heads, "attn_output", net->config->width, bias);
}

static qn_value mixture(qn_network *net, qn_value x) {
    qn_begin_part(net, "ffn");
    qn_value h = qn_norm(net, x, "post_attention_norm");
    qn_value scores = qn_expert_scores(net, h, QN_BIAS_REQUIRED); // [tokens, experts]
    return qn_experts(net, h, qn_route(net->graph, scores, net->config->experts.choices, true, QN_NO_VALUE), true);
}

static qn_value gpt_oss(qn_network *net) {
    qn_value x = qn_token_embeddings(net); // [tokens, width]
    while (qn_next_layer(net)) {
        x = qn_add(net->graph, x, attention(net, qn_begin_attention(net, x)));
        x = qn_add(net->graph, x, mixture(net, x));
    }
    return qn_output_logits(net, x);
}

static bool read_json(const json_object *json, qn_config *config, quern_error *error) {
    qn_gating *gating = &config->experts.gating;
    *gating = usual_gating;
    return qn_json_get_float(json, "swiglu_alpha", &gating->slope, error) &&
           qn_json_get_float(json, "swiglu_limit", &gating->limit, error) &&
           (gating->limit > 0 ||
            qn_fail(error, QUERN_ERROR_FORMAT, "swiglu_limit is %g, but must be above 0", gating->limit));
}

static bool read_gguf(const qn_metadata *metadata, qn_config *config, quern_error *error) {
    config->experts.gating = usual_gating;
    return qn_metadata_require(metadata, "gpt-oss.attention.sliding_window", error);
}

static bool write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error) {
    (void)writer;
    const qn_gating *gating = &config->experts.gating;
    return (gating->slope == usual_gating.slope && gating->limit == usual_gating.limit) ||
           qn_gguf_cannot_hold("an unusual swiglu_alpha or swiglu_limit", error);
}

static const qn_default defaults[] = {
    {"vocab_size", 201088},
    {"hidden_size", 2880},
    {"intermediate_size", 2880},
    {"num_hidden_layers", 36},
    {"num_attention_heads", 64},
    {"num_key_value_heads", 8},
    {"head_dim", 64},
    {"max_position_embeddings", 131072},
    {"rms_norm_eps", 1e-5},
    {"sliding_window", 128},
    {"rope_theta", 150000},
    {"num_experts", 128},
    {"num_experts_per_tok", 4},
    {NULL, 0},
};

static const char other_defaults[] =
    "{\"attention_bias\": true, \"rope_parameters\": {\"rope_type\": \"yarn\", \"factor\": 32, \"truncate\": false, "
    "\"original_max_position_embeddings\": 4096}}";

static const qn_tensor_alias aliases[] = {
    {"attn_sinks.weight", "self_attn.sinks"},
    {"ffn_gate_inp", "mlp.router"},
    {"ffn_gate_up_exps.bias", "mlp.experts.gate_up_proj_bias"},
    {"ffn_gate_up_exps.blocks", "mlp.experts.gate_up_proj_blocks"},
    {"ffn_gate_up_exps.scales", "mlp.experts.gate_up_proj_scales"},
    {"ffn_down_exps.bias", "mlp.experts.down_proj_bias"},
    {"ffn_down_exps.blocks", "mlp.experts.down_proj_blocks"},
    {"ffn_down_exps.scales", "mlp.experts.down_proj_scales"},
    {NULL, NULL},
};

const qn_family qn_family_gpt_oss = {
    .name = "gpt-oss",
    .classes = {{"gpt_oss", defaults, QN_WINDOW_PERIODIC, QN_TRAIT_EXPERTS | QN_TRAIT_INTERLEAVED_EXPERTS,
                 other_defaults}},
    .gguf_pairing = QN_ROPE_HALVES,
    .exact_yarn_ramp = true,
    .period = 2,
    .aliases = aliases,
    .read_json = read_json,
    .read_gguf = read_gguf,
    .write_gguf = write_gguf,
    .build = gpt_oss,
};
