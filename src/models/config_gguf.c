// Settings from GGUF metadata, where each key starts with the family's name. Absent keys mean what they do in
// llama.cpp.
#include <string.h>

#include "base/checked.h"
#include "models/family.h"

typedef struct reader {
    const qn_model_file *file;
    const qn_metadata *metadata;
    qn_config *config;
    quern_error *error;
    qn_key key;
} reader;

// Keys that change the results, each with the one value that changes nothing, and the trait that implements it, if any
// does. Booleans count as 0 and 1.
static const struct {
    const char *key;
    float neutral;
    unsigned trait;
    const char *meaning;
} unsupported[] = {
    {"expert_count", 0, QN_TRAIT_EXPERTS, "a mixture of experts"},
    {"attention.causal", 1, 0, "attention to later tokens"},
    {"attention.max_alibi_bias", 0, 0, "ALiBi"},
    {"attention.clamp_kqv", 0, 0, "clamping of Q, K and V"},
    {"attention.temperature_scale", 0, 0, "attention scaled by position"},
    {"attn_logit_softcapping", 0, 0, "a cap on attention scores"},
    {"final_logit_softcapping", 0, QN_TRAIT_LOGIT_CAP, "a cap on logits"},
    {"rope.scaling.alpha", 0, 0, "NTK-alpha scaling of RoPE"},
    {"rope.scaling.yarn_ext_factor", 1, 0, "partial extrapolation in YaRN"},
    {"rope.scaling.yarn_log_multiplier", 0, 0, "this form of YaRN's gain"},
};

// The whole key, which lasts until the next call.
static const char *key(reader *from, const char *ending) {
    from->key = qn_key_of(from->config, ending);
    return from->key.text;
}

static bool has(reader *from, const char *ending) {
    return qn_metadata_find(from->metadata, key(from, ending)) != NULL;
}

static bool require(reader *from, const char *ending) {
    return qn_metadata_require(from->metadata, key(from, ending), from->error);
}

static bool get_u32(reader *from, const char *ending, uint32_t *value) {
    return qn_metadata_get_u32(from->metadata, key(from, ending), value, from->error);
}

static bool get_float(reader *from, const char *ending, float *value) {
    return qn_metadata_get_float(from->metadata, key(from, ending), value, from->error);
}

static bool get_size(reader *from, const char *ending, uint32_t limit, uint32_t *size) {
    return qn_gguf_size(from->metadata, from->config, ending, limit, size, from->error);
}

// A list has an item for each prediction layer too.
static bool get_for_layers(reader *from, const char *ending, uint32_t *values) {
    uint32_t count = from->config->layer_count + from->config->prediction_layers;
    return qn_metadata_get_u32s(from->metadata, key(from, ending), values, count, from->error);
}

// `sizes` holds each layer's default, and gets its size.
static bool get_layer_sizes(reader *from, const char *ending, size_t field, uint32_t limit, uint32_t *sizes) {
    return get_for_layers(from, ending, sizes) &&
           qn_set_layer_sizes(from->config, field, from->key.text, sizes, limit, from->error);
}

static bool refuse_unsupported(reader *from) {
    for (size_t index = 0; index < QN_COUNT(unsupported); index++) {
        float value = unsupported[index].neutral;
        if (!get_float(from, unsupported[index].key, &value)) {
            return false;
        }
        if (value != unsupported[index].neutral && !(from->config->traits & unsupported[index].trait)) {
            return qn_fail(from->error, QUERN_ERROR_UNSUPPORTED, "%s is %g: %s is not supported", from->key.text, value,
                           unsupported[index].meaning);
        }
    }
    return true;
}

// The embedding table decides, since it may be padded. It may be in another part of a split file, too.
static bool read_vocabulary(reader *from) {
    const qn_tensor *table = qn_model_file_find_tensor(from->file, "token_embd.weight");
    const qn_metadata_entry *tokens = qn_metadata_find(from->metadata, "tokenizer.ggml.tokens");
    if (!table && !tokens) {
        return get_size(from, "vocab_size", QN_MAX_VOCABULARY, &from->config->vocabulary);
    }
    uint64_t count = table ? table->shape[1] : tokens->count;
    from->config->vocabulary = (uint32_t)count;
    return qn_check_size("the size of the vocabulary", count, QN_MAX_VOCABULARY, from->error);
}

static bool read_head_size(reader *from, const char *ending, size_t field) {
    uint32_t sizes[QN_MAX_LAYERS];
    for (uint32_t index = 0; index < from->config->layer_count; index++) {
        sizes[index] = from->config->width / from->config->layers[0].heads;
    }
    return get_layer_sizes(from, ending, field, QN_MAX_HEAD_SIZE, sizes);
}

static bool read_sizes(reader *from) {
    uint32_t sizes[QN_MAX_LAYERS];
    for (uint32_t index = 0; index < from->config->layer_count; index++) {
        sizes[index] = from->config->experts.size;
    }
    return (from->config->experts.size > 0 || require(from, "feed_forward_length")) &&
           require(from, "attention.head_count") &&
           get_layer_sizes(from, "feed_forward_length", offsetof(qn_layer, feed_forward), QN_MAX_FEED_FORWARD, sizes) &&
           get_layer_sizes(from, "attention.head_count", offsetof(qn_layer, heads), QN_MAX_HEADS, sizes) &&
           get_layer_sizes(from, "attention.head_count_kv", offsetof(qn_layer, kv_heads), QN_MAX_HEADS, sizes) &&
           read_head_size(from, "attention.key_length", offsetof(qn_layer, key_size)) &&
           read_head_size(from, "attention.value_length", offsetof(qn_layer, value_size));
}

// Marks the layers that do not see everything. The key holds a flag for each layer, or a period whose last layer does
// see everything. A period of 0 marks them all.
static bool read_pattern(reader *from, const char *ending, bool *marked) {
    uint32_t pattern[QN_MAX_LAYERS];
    for (uint32_t index = 0; index < from->config->layer_count; index++) {
        pattern[index] = from->config->family->period;
    }
    if (!get_for_layers(from, ending, pattern)) {
        return false;
    }

    const qn_metadata_entry *entry = qn_metadata_find(from->metadata, from->key.text);
    for (uint32_t index = 0; index < from->config->layer_count; index++) {
        uint32_t period = pattern[index];
        marked[index] = entry && entry->is_array ? pattern[index] != 0 : period == 0 || (index + 1) % period != 0;
    }
    return true;
}

static bool read_kinds(reader *from) {
    const char *recurrent_key =
        has(from, "attention.recurrent_layers") ? "attention.recurrent_layers" : "full_attention_interval";
    uint32_t windows[QN_MAX_LAYERS] = {0};
    bool slides[QN_MAX_LAYERS] = {0};
    bool recurs[QN_MAX_LAYERS] = {0};
    if (!get_for_layers(from, "attention.sliding_window", windows) ||
        !read_pattern(from, "attention.sliding_window_pattern", slides) ||
        (from->config->traits & QN_TRAIT_HYBRID && !read_pattern(from, recurrent_key, recurs))) {
        return false;
    }
    for (uint32_t index = 0; index < from->config->layer_count; index++) {
        from->config->layers[index].window = slides[index] ? windows[index] : 0;
        from->config->layers[index].recurrent = recurs[index];
    }
    return true;
}

static bool read_window_heads(reader *from) {
    qn_config *config = from->config;
    config->keys_as_values = true;
    for (qn_layer *layer = config->layers; layer < config->layers + config->layer_count; layer++) {
        if (layer->window > 0 &&
            (!get_size(from, "attention.key_length_swa", QN_MAX_HEAD_SIZE, &layer->key_size) ||
             !get_size(from, "attention.value_length_swa", QN_MAX_HEAD_SIZE, &layer->value_size))) {
            return false;
        }
    }
    return true;
}

static bool read_layer_count(reader *from) {
    qn_config *config = from->config;
    if (!get_size(from, "block_count", QN_MAX_LAYERS, &config->layer_count) ||
        !get_u32(from, "nextn_predict_layers", &config->prediction_layers)) {
        return false;
    }
    if (config->prediction_layers >= config->layer_count) {
        return qn_fail(from->error, QUERN_ERROR_FORMAT, "%s is %u, but there are only %u blocks", from->key.text,
                       config->prediction_layers, config->layer_count);
    }
    config->layer_count -= config->prediction_layers;
    return true;
}

static bool read_experts(reader *from) {
    qn_experts_config *experts = &from->config->experts;
    if (!get_u32(from, "expert_count", &experts->count)) {
        return false;
    }
    return experts->count == 0 || (get_size(from, "expert_count", QN_MAX_EXPERTS, &experts->count) &&
                                   get_size(from, "expert_used_count", QN_MAX_CHOICES, &experts->choices) &&
                                   (!has(from, "expert_feed_forward_length") ||
                                    get_size(from, "expert_feed_forward_length", QN_MAX_FEED_FORWARD, &experts->size)));
}

static bool read_yarn(reader *from, qn_rope_config *rope) {
    float stated_gain = 0;
    if (!get_float(from, "rope.scaling.yarn_beta_fast", &rope->fast_turns) ||
        !get_float(from, "rope.scaling.yarn_beta_slow", &rope->slow_turns) ||
        !get_float(from, "rope.scaling.yarn_attn_factor", &stated_gain)) {
        return false;
    }

    // The converter fills that one key from `attention_factor`, which is the gain, or from `attn_factor`, which neither
    // transformers nor llama.cpp reads. The second is there to weaken the usual gain, so it is at most 1.
    rope->gain *= stated_gain > 1 ? stated_gain : qn_yarn_gain(rope->factor, 1);
    return true;
}

static bool read_rope_scaling(reader *from, qn_rope_config *rope) {
    const char *type = "linear";
    if (!qn_metadata_get_string(from->metadata, key(from, "rope.scaling.type"), &type, from->error)) {
        return false;
    }

    // LongRoPE often goes unnamed.
    if (strcmp(type, "longrope") == 0 || qn_model_file_find_tensor(from->file, "rope_factors_long.weight")) {
        rope->scaling = QN_SCALING_LONG_ROPE;
    } else if (strcmp(type, "linear") == 0) {
        rope->scaling = QN_SCALING_LINEAR;
    } else if (strcmp(type, "yarn") == 0) {
        rope->scaling = QN_SCALING_YARN;
        return read_yarn(from, rope);
    } else if (strcmp(type, "none") != 0) {
        return qn_fail(from->error, QUERN_ERROR_UNSUPPORTED, "%s is \"%.64s\": that RoPE scaling is not supported",
                       from->key.text, type);
    }
    return true;
}

static bool read_rope(reader *from) {
    qn_rope_config *rope = &from->config->rope;
    rope->pairing = from->config->family->gguf_pairing;
    rope->whole_pairs = !from->config->family->exact_yarn_ramp;
    rope->channels = qn_first_layer(from->config, false)->key_size;
    rope->original_context = from->config->trained_context;

    const char *factor_key = has(from, "rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
    if (!get_u32(from, "rope.dimension_count", &rope->channels) || !get_float(from, "rope.freq_base", &rope->base) ||
        !get_u32(from, "rope.scaling.original_context_length", &rope->original_context) ||
        !get_float(from, "rope.scaling.attn_factor", &rope->gain) || !get_float(from, factor_key, &rope->factor)) {
        return false;
    }
    if (rope->factor == 0) {
        rope->factor = 1;
    }
    return read_rope_scaling(from, rope);
}

// It is never scaled.
static bool read_window_rope(reader *from) {
    qn_rope_config *rope = &from->config->window_rope;
    rope->pairing = from->config->rope.pairing;
    rope->channels = qn_first_layer(from->config, true)->key_size;
    rope->original_context = from->config->trained_context;
    return get_u32(from, "rope.dimension_count_swa", &rope->channels) &&
           get_float(from, "rope.freq_base_swa", &rope->base);
}

static bool read_attention_layers(reader *from) {
    const qn_config *config = from->config;
    return read_sizes(from) && read_kinds(from) &&
           (!(config->traits & QN_TRAIT_WINDOW_HEADS) || read_window_heads(from)) && read_rope(from) &&
           (!(config->traits & QN_TRAIT_WINDOW_ROPE) || read_window_rope(from));
}

static bool read_family(reader *from) {
    const char *name = NULL;
    if (!qn_metadata_require(from->metadata, "general.architecture", from->error) ||
        !qn_metadata_get_string(from->metadata, "general.architecture", &name, from->error)) {
        return false;
    }

    const qn_metadata_entry *type = qn_metadata_find(from->metadata, "general.type");
    if (type && type->text && (strcmp(type->text, "adapter") == 0 || strcmp(type->text, "mmproj") == 0)) {
        return qn_fail(from->error, QUERN_ERROR_UNSUPPORTED,
                       "general.type is \"%s\": this file is an addition to a model. Name the model's own file",
                       type->text);
    }
    from->config->family = qn_family_named(name, from->error);
    for (size_t index = 0; from->config->family && index < QN_MAX_CONFIG_CLASSES; index++) {
        from->config->traits |= from->config->family->classes[index].traits;
    }
    from->config->traits &= ~(unsigned)(QN_TRAIT_NORMS_FROM_ONE | QN_TRAIT_INTERLEAVED_EXPERTS);
    return from->config->family != NULL;
}

bool qn_config_read_gguf(const qn_model_file *file, qn_config *config, quern_error *error) {
    reader from = {.file = file, .metadata = qn_model_file_metadata(file), .config = config, .error = error};
    config->tied = qn_model_file_find_tensor(file, "output.weight") == NULL;
    config->attention_bias = QN_BIAS_IF_PRESENT;
    config->feed_forward_bias = QN_BIAS_IF_PRESENT;

    return read_family(&from) && refuse_unsupported(&from) && read_layer_count(&from) &&
           get_size(&from, "embedding_length", QN_MAX_WIDTH, &config->width) &&
           get_size(&from, "context_length", UINT32_MAX, &config->trained_context) &&
           require(&from, "attention.layer_norm_rms_epsilon") &&
           get_float(&from, "attention.layer_norm_rms_epsilon", &config->norm_epsilon) && read_vocabulary(&from) &&
           get_float(&from, "final_logit_softcapping", &config->logit_cap) && read_experts(&from) &&
           (config->traits & QN_TRAIT_NO_ATTENTION || read_attention_layers(&from)) &&
           (!config->family->read_gguf || config->family->read_gguf(from.metadata, config, error));
}
