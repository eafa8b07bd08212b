// Mamba: each layer is a short convolution and a selective scan, with no attention. Falcon-Mamba adds a norm on the
// scan's steps, B and C.
#include <string.h>

#include "models/blocks.h"
#include "models/family.h"

enum {
    MAX_STATES = 4096,
    MAX_EXPANSION = 1024,
};

// Falcon-Mamba's, in transformers. GGUF has no key for it.
static const float usual_epsilon = 1e-6F;

// The scan's input and its gate, each [tokens, channels].
static void expand(qn_network *net, qn_value h, qn_value halves[2]) {
    const qn_config *config = net->config;
    uint32_t channels = config->recurrent.channels;
    qn_stacked_weights(net, "ssm_in", (uint32_t[]){channels, channels}, 2, config->width, halves);
    for (uint32_t half = 0; half < 2; half++) {
        halves[half] = qn_matmul(net->graph, h, halves[half]);
    }
}

static void expand_with_bias(qn_network *net, qn_value h, qn_value halves[2]) {
    uint32_t channels = net->config->recurrent.channels;
    qn_value both = qn_linear(net, h, "ssm_in", 2 * channels, QN_BIAS_REQUIRED);
    for (uint32_t half = 0; half < 2; half++) {
        halves[half] = qn_columns(net->graph, both, half * channels, channels);
    }
}

static qn_value selection_part(qn_network *net, qn_value selection, uint32_t first, uint32_t count) {
    const qn_recurrent_config *ssm = &net->config->recurrent;
    qn_value part = qn_columns(net->graph, selection, first, count);
    return ssm->normed ? qn_rms_norm(net->graph, part, qn_ones(net, count), ssm->epsilon) : part;
}

static qn_value mixer(qn_network *net, qn_value h) {
    const qn_recurrent_config *ssm = &net->config->recurrent;
    qn_bias bias = net->config->feed_forward_bias;
    qn_value halves[2];
    (qn_has_bias(net, "ssm_in", bias) ? expand_with_bias : expand)(net, h, halves);

    qn_scan scan = {.gate = halves[1]};
    qn_value taps = qn_taps_weight(net, "ssm_conv1d", ssm->channels);
    scan.x =
        qn_causal_conv(net->graph, halves[0], taps, qn_bias_weight(net, "ssm_conv1d", ssm->channels, ssm->taps_bias));

    qn_value selection = qn_linear(net, scan.x, "ssm_x", ssm->step_rank + 2 * ssm->states, QN_BIAS_NONE);
    qn_value steps = selection_part(net, selection, 0, ssm->step_rank);
    scan.b = selection_part(net, selection, ssm->step_rank, ssm->states);
    scan.c = selection_part(net, selection, ssm->step_rank + ssm->states, ssm->states);
    scan.steps = qn_linear(net, steps, "ssm_dt", ssm->channels, QN_BIAS_REQUIRED);
    scan.a = qn_decay_weight(net, "ssm_a", ssm->channels, ssm->states);
    scan.d = qn_vector_weight(net, "ssm_d", NULL, ssm->channels);
    return qn_linear(net, qn_ssm_scan(net->graph, &scan), "ssm_out", net->config->width, bias);
}

static qn_value mamba(qn_network *net) {
    qn_value x = qn_token_embeddings(net); // [tokens, width]
    while (qn_next_layer(net)) {
        qn_begin_part(net, "ssm");
        x = qn_add(net->graph, x, mixer(net, qn_norm(net, x, "attn_norm")));
    }
    return qn_output_logits(net, x);
}

// Falcon-Mamba's config.json has an `expand` that is wrong, beside the size itself.
static bool read_json_sizes(const json_object *json, qn_config *config, quern_error *error) {
    qn_recurrent_config *ssm = &config->recurrent;
    uint32_t expansion = 0;
    if (!qn_json_size(json, "expand", MAX_EXPANSION, &expansion, error)) {
        return false;
    }
    ssm->channels = expansion * config->width;
    ssm->step_rank = (config->width + 15) / 16;

    json_object *rank = qn_json_member(json, "time_step_rank");
    bool is_automatic =
        !rank || (json_object_is_type(rank, json_type_string) && strcmp(json_object_get_string(rank), "auto") == 0);
    return qn_json_get_u32(json, "intermediate_size", &ssm->channels, error) &&
           qn_check_size("intermediate_size", ssm->channels, QN_MAX_FEED_FORWARD, error) &&
           (is_automatic || qn_json_size(json, "time_step_rank", QN_MAX_WIDTH, &ssm->step_rank, error)) &&
           qn_json_size(json, "state_size", MAX_STATES, &ssm->states, error) &&
           qn_json_size(json, "conv_kernel", QN_MAX_TAPS, &ssm->taps, error);
}

static bool read_json(const json_object *json, qn_config *config, quern_error *error) {
    qn_recurrent_config *ssm = &config->recurrent;
    bool has_bias = false;
    bool has_taps_bias = true;
    ssm->normed = strcmp(json_object_get_string(qn_json_member(json, "model_type")), "falcon_mamba") == 0;
    ssm->epsilon = usual_epsilon;
    if (!read_json_sizes(json, config, error) || !qn_json_get_bool(json, "use_bias", &has_bias, error) ||
        !qn_json_get_bool(json, "use_conv_bias", &has_taps_bias, error) ||
        !qn_json_get_float(json, "layer_norm_epsilon", &config->norm_epsilon, error) ||
        !qn_json_get_float(json, "mixer_rms_eps", &ssm->epsilon, error)) {
        return false;
    }
    config->feed_forward_bias = has_bias ? QN_BIAS_REQUIRED : QN_BIAS_NONE;
    ssm->taps_bias = has_taps_bias ? QN_BIAS_REQUIRED : QN_BIAS_NONE;
    return ssm->epsilon >= 0 ||
           qn_fail(error, QUERN_ERROR_FORMAT, "mixer_rms_eps is %g, but must not be negative", ssm->epsilon);
}

static bool read_gguf(const qn_metadata *metadata, qn_config *config, quern_error *error) {
    qn_recurrent_config *ssm = &config->recurrent;
    ssm->taps_bias = QN_BIAS_IF_PRESENT;
    ssm->epsilon = usual_epsilon;
    return qn_gguf_size(metadata, config, "ssm.conv_kernel", QN_MAX_TAPS, &ssm->taps, error) &&
           qn_gguf_size(metadata, config, "ssm.inner_size", QN_MAX_FEED_FORWARD, &ssm->channels, error) &&
           qn_gguf_size(metadata, config, "ssm.state_size", MAX_STATES, &ssm->states, error) &&
           qn_gguf_size(metadata, config, "ssm.time_step_rank", QN_MAX_WIDTH, &ssm->step_rank, error) &&
           qn_metadata_get_bool(metadata, "mamba.ssm.dt_b_c_rms", &ssm->normed, error);
}

static bool write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error) {
    const qn_recurrent_config *ssm = &config->recurrent;
    qn_gguf_put_u32(writer, "mamba.ssm.conv_kernel", ssm->taps);
    qn_gguf_put_u32(writer, "mamba.ssm.inner_size", ssm->channels);
    qn_gguf_put_u32(writer, "mamba.ssm.state_size", ssm->states);
    qn_gguf_put_u32(writer, "mamba.ssm.time_step_rank", ssm->step_rank);
    qn_gguf_put_bool(writer, "mamba.ssm.dt_b_c_rms", ssm->normed);
    return !ssm->normed || ssm->epsilon == usual_epsilon || qn_gguf_cannot_hold("an unusual mixer_rms_eps", error);
}

// Nothing in it limits the context, so that is the one that llama.cpp's converter writes.
static const qn_default defaults[] = {
    {"vocab_size", 50280},
    {"hidden_size", 768},
    {"num_hidden_layers", 32},
    {"state_size", 16},
    {"expand", 2},
    {"conv_kernel", 4},
    {"rms_norm_eps", 1e-5},
    {"max_position_embeddings", 1 << 20},
    {NULL, 0},
};

static const char other_defaults[] = "{\"tie_word_embeddings\": true}";

static const qn_tensor_alias aliases[] = {
    {"token_embd", "embeddings"}, {"token_embd", "embedding"},   {"output_norm", "norm_f"},
    {"attn_norm", "norm"},        {"ssm_in", "mixer.in_proj"},   {"ssm_conv1d", "mixer.conv1d"},
    {"ssm_x", "mixer.x_proj"},    {"ssm_dt", "mixer.dt_proj"},   {"ssm_a", "mixer.A_log"},
    {"ssm_d", "mixer.D"},         {"ssm_out", "mixer.out_proj"}, {NULL, NULL},
};

const qn_family qn_family_mamba = {
    .name = "mamba",
    .classes =
        {
            {"mamba", defaults, QN_WINDOW_NEVER, QN_TRAIT_NO_ATTENTION, other_defaults},
            {"falcon_mamba", defaults, QN_WINDOW_NEVER, QN_TRAIT_NO_ATTENTION, other_defaults},
        },
    .aliases = aliases,
    .read_json = read_json,
    .read_gguf = read_gguf,
    .write_gguf = write_gguf,
    .build = mamba,
};
