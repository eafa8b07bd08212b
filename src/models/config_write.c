// Settings as GGUF metadata, under the keys that llama.cpp's converter gives them. config_gguf.c reads them back.
#include <string.h>

#include "models/family.h"

typedef struct writing {
    const qn_config *config;
    qn_gguf_writer *writer;
    char key[128];
} writing;

// The whole key, which lasts until the next call.
static const char *key(writing *to, const char *ending) {
    qn_print(to->key, sizeof to->key, "%s.%s", to->config->family->name, ending);
    return to->key;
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

// A folder's layers that have a window all have the same one.
static void put_windows(writing *to) {
    uint32_t count = to->config->layer_count;
    uint32_t window = 0;
    uint8_t slides[QN_MAX_LAYERS] = {0};
    for (uint32_t index = 0; index < count; index++) {
        slides[index] = to->config->layers[index].window > 0;
        window = slides[index] ? to->config->layers[index].window : window;
    }

    if (window > 0) {
        put_u32(to, "attention.sliding_window", window);
    }
    if (window > 0 && memchr(slides, 0, count)) {
        qn_gguf_put_array(to->writer, key(to, "attention.sliding_window_pattern"), QN_METADATA_BOOL, count);
        qn_gguf_append(to->writer, slides, count);
    }
}

// Bands and LongRoPE's factors are tensors. Dynamic scaling changes nothing within the context that is written.
static void put_rope(writing *to) {
    const qn_rope_config *rope = &to->config->rope;
    bool is_yarn = rope->scaling == QN_SCALING_YARN;
    put_u32(to, "rope.dimension_count", rope->channels);
    put_float(to, "rope.freq_base", rope->base);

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

bool qn_config_write_gguf(const qn_config *config, qn_gguf_writer *writer, quern_error *error) {
    if (config->rope.scaling == QN_SCALING_YARN && !config->rope.whole_pairs) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "GGUF has no place for YaRN's setting \"truncate\": false");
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
    put_layer_sizes(&to, "attention.head_count_kv", offsetof(qn_layer, kv_heads));
    put_layer_sizes(&to, "attention.key_length", offsetof(qn_layer, key_size));
    put_layer_sizes(&to, "attention.value_length", offsetof(qn_layer, value_size));
    put_float(&to, "attention.layer_norm_rms_epsilon", config->norm_epsilon);
    put_windows(&to);
    put_rope(&to);
    if (config->family->write_gguf) {
        config->family->write_gguf(config, writer);
    }
    return true;
}
