// Settings as GGUF metadata, under the keys that llama.cpp's converter gives them. config_gguf.c reads them back.
#include <string.h>

#include "models/family.h"

typedef struct writing {
    const qn_config *config;
    qn_gguf_writer *writer;
    qn_key key;
} writing;

// The whole key, which lasts until the next call.
static const char *key(writing *to, const char *ending) {
    to->key = qn_key_of(to->config, ending);
    return to->key.text;
}

static void put_u32(writing *to, const char *ending, uint32_t value) {
    qn_gguf_put_u32(to->writer, key(to, ending), value);
}

static void put_float(writing *to, const char *ending, float value) {
    qn_gguf_put_float(to->writer, key(to, ending), value);
}

// One number if the layers agree, and otherwise a list. `field` is an offset in qn_layer.
static void put_layer_sizes(writing *to, const char *ending, size_t field) {
    uint32_t count = to->config->layer_count;
    uint32_t sizes[QN_MAX_LAYERS] = {0};
    bool agree = true;
    for (uint32_t index = 0; index < count; index++) {
        memcpy(&sizes[index], (const char *)&to->config->layers[index] + field, sizeof *sizes);
        agree = agree && sizes[index] == sizes[0];
    }

    if (agree) {
        put_u32(to, ending, sizes[0]);
    } else {
        qn_gguf_put_array(to->writer, key(to, ending), QN_METADATA_U32, count);
        qn_gguf_append(to->writer, sizes, count * sizeof *sizes);
    }
}

// Which layers do not see everything: as a period, where llama.cpp expects one and they have one, or else as flags.
static void put_pattern(writing *to, const char *period_ending, const char *flags_ending) {
    const qn_config *config = to->config;
    uint8_t marked[QN_MAX_LAYERS] = {0};
    for (uint32_t index = 0; index < config->layer_count; index++) {
        marked[index] = config->layers[index].window > 0 || config->layers[index].recurrent;
    }

    uint32_t period = (uint32_t)strnlen((const char *)marked, config->layer_count) + 1;
    bool is_periodic = config->family->period > 0 && !(config->traits & QN_TRAIT_WINDOW_HEADS);
    for (uint32_t index = 0; index < config->layer_count; index++) {
        is_periodic = is_periodic && marked[index] == ((index + 1) % period != 0);
    }

    if (is_periodic) {
        put_u32(to, period_ending, period);
    } else if (period <= config->layer_count || config->family->period > 0) {
        qn_gguf_put_array(to->writer, key(to, flags_ending), QN_METADATA_BOOL, config->layer_count);
        qn_gguf_append(to->writer, marked, config->layer_count);
    }
}

// A folder's layers that have a window all have the same one.
static void put_kinds(writing *to) {
    uint32_t window = qn_first_layer(to->config, true)->window;
    if (window > 0) {
        put_u32(to, "attention.sliding_window", window);
        put_pattern(to, "attention.sliding_window_pattern", "attention.sliding_window_pattern");
    } else if (to->config->traits & QN_TRAIT_HYBRID) {
        put_pattern(to, "full_attention_interval", "attention.recurrent_layers");
    }
}

static void put_head_sizes(writing *to) {
    if (!(to->config->traits & QN_TRAIT_WINDOW_HEADS)) {
        put_layer_sizes(to, "attention.key_length", offsetof(qn_layer, key_size));
        put_layer_sizes(to, "attention.value_length", offsetof(qn_layer, value_size));
        return;
    }
    put_u32(to, "attention.key_length", qn_first_layer(to->config, false)->key_size);
    put_u32(to, "attention.value_length", qn_first_layer(to->config, false)->value_size);
    put_u32(to, "attention.key_length_swa", qn_first_layer(to->config, true)->key_size);
    put_u32(to, "attention.value_length_swa", qn_first_layer(to->config, true)->value_size);
    put_u32(to, "rope.dimension_count_swa", to->config->window_rope.channels);
}

static void put_experts(writing *to) {
    const qn_experts_config *experts = &to->config->experts;
    put_u32(to, "expert_count", experts->count);
    put_u32(to, "expert_used_count", experts->choices);
    put_u32(to, "expert_feed_forward_length", experts->size > 0 ? experts->size : to->config->layers[0].feed_forward);
}

// Bands and LongRoPE's factors are tensors. Dynamic scaling changes nothing within the context that is written.
static void put_rope(writing *to) {
    const qn_rope_config *rope = &to->config->rope;
    bool is_yarn = rope->scaling == QN_SCALING_YARN;
    put_u32(to, "rope.dimension_count", rope->channels);
    put_float(to, "rope.freq_base", rope->base);
    if (to->config->traits & QN_TRAIT_WINDOW_ROPE) {
        put_float(to, "rope.freq_base_swa", to->config->window_rope.base);
    }

    if (is_yarn || rope->scaling == QN_SCALING_LINEAR) {
        qn_gguf_put_string(to->writer, key(to, "rope.scaling.type"), is_yarn ? "yarn" : "linear");
        put_float(to, "rope.scaling.factor", rope->factor);
    }
    if (is_yarn || rope->scaling == QN_SCALING_LONG_ROPE) {
        put_u32(to, "rope.scaling.original_context_length", rope->original_context);
    }
    if (is_yarn) {
        put_float(to, "rope.scaling.yarn_beta_fast", rope->fast_turns);
        put_float(to, "rope.scaling.yarn_beta_slow", rope->slow_turns);
    }

    // Readers multiply this by YaRN's usual gain.
    float gain = rope->gain / (is_yarn ? qn_yarn_gain(rope->factor, 1) : 1);
    if (gain != 1) {
        put_float(to, "rope.scaling.attn_factor", gain);
    }
}

bool qn_gguf_cannot_hold(const char *setting, quern_error *error) {
    return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "GGUF has no place for %s", setting);
}

static bool check_rope(const qn_config *config, quern_error *error) {
    if (config->rope.scaling == QN_SCALING_YARN && config->rope.whole_pairs == config->family->exact_yarn_ramp) {
        return qn_gguf_cannot_hold(config->rope.whole_pairs ? "YaRN's setting \"truncate\": true in this family"
                                                            : "YaRN's setting \"truncate\": false",
                                   error);
    }
    const qn_rope_config *window = &config->window_rope;
    bool is_plain =
        window->scaling == QN_SCALING_NONE && (window->channels < 2 || window->divisors[window->channels / 2 - 1] == 1);
    return is_plain || qn_gguf_cannot_hold("a scaling of RoPE in layers with a window", error);
}

bool qn_config_write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error) {
    if (!check_rope(config, error)) {
        return false;
    }

    writing to = {.config = config, .writer = writer};
    qn_gguf_put_string(writer, "general.architecture", config->family->name);
    qn_gguf_put_string(writer, "general.type", "model");
    put_u32(&to, "block_count", config->layer_count);
    put_u32(&to, "context_length", config->trained_context);
    put_u32(&to, "embedding_length", config->width);
    put_u32(&to, "vocab_size", config->vocabulary);
    put_layer_sizes(&to, "feed_forward_length", offsetof(qn_layer, feed_forward));
    put_layer_sizes(&to, "attention.head_count", offsetof(qn_layer, heads));
    put_float(&to, "attention.layer_norm_rms_epsilon", config->norm_epsilon);
    if (!(config->traits & QN_TRAIT_NO_ATTENTION)) {
        put_layer_sizes(&to, "attention.head_count_kv", offsetof(qn_layer, kv_heads));
        put_head_sizes(&to);
        put_kinds(&to);
        put_rope(&to);
    }
    if (config->experts.count > 0) {
        put_experts(&to);
    }
    if (config->logit_cap > 0) {
        put_float(&to, "final_logit_softcapping", config->logit_cap);
    }
    return !config->family->write_gguf || config->family->write_gguf(config, writer, error);
}
