// Settings from config.json, read as transformers' config classes read them. RoPE's are in config_json_rope.c.
#include <string.h>

#include "base/checked.h"
#include "models/family.h"

// Keys that change the results and that no family implements, each with the one value, besides null, that changes
// nothing. Booleans count as 0 and 1.
static const struct {
    const char *key;
    double neutral;
    const char *meaning;
} unsupported[] = {
    {"num_local_experts", 0, "a mixture of experts"},
    {"num_experts", 0, "a mixture of experts"},
    {"n_routed_experts", 0, "a mixture of experts"},
    {"is_causal", 1, "attention to later tokens"},
    {"use_bidirectional_attention", 0, "attention to later tokens"},
    {"alibi", 0, "ALiBi"},
    {"clip_qkv", 0, "clamping of Q, K and V"},
    {"attn_logit_softcapping", 0, "a cap on attention scores"},
    {"final_logit_softcapping", 0, "a cap on logits"},
    {"rope_interleaved", 0, "RoPE on adjacent channels of safetensors weights"},
    {"per_layer_config", 0, "this form of per-layer settings"},
};

static bool is_neutral(json_object *value, double neutral) {
    switch (json_object_get_type(value)) {
    case json_type_null:
        return true;
    case json_type_object:
        return json_object_object_length(value) == 0;
    case json_type_array:
    case json_type_string:
        return false;
    default:
        return json_object_get_double(value) == neutral;
    }
}

// "quantization" is MLX's key.
static bool refuse_quantization(const json_object *json, quern_error *error) {
    static const char *const keys[] = {"quantization_config", "quantization"};
    for (size_t index = 0; index < QN_COUNT(keys); index++) {
        const json_object *scheme = qn_json_member(json, keys[index]);
        if (scheme) {
            const char *method = "an unnamed method";
            (void)qn_json_get_string(scheme, "quant_method", &method, NULL);
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                           "%s says that the weights are quantized with %.64s, which is not supported. Use the "
                           "original model or a GGUF file of it",
                           keys[index], method);
        }
    }
    return true;
}

static bool refuse_unsupported(const json_object *json, quern_error *error) {
    for (size_t index = 0; index < QN_COUNT(unsupported); index++) {
        if (!is_neutral(qn_json_member(json, unsupported[index].key), unsupported[index].neutral)) {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "%s asks for %s, which is not supported",
                           unsupported[index].key, unsupported[index].meaning);
        }
    }

    const char *activation = "silu";
    if (!qn_json_get_string(json, "hidden_act", &activation, error)) {
        return false;
    }
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "hidden_act is \"%.64s\", but only silu is supported",
                       activation);
    }
    return refuse_quantization(json, error);
}

static bool add_defaults(json_object *json, const qn_default *defaults, quern_error *error) {
    for (const qn_default *entry = defaults; entry->key; entry++) {
        if (json_object_object_get_ex(json, entry->key, NULL)) {
            continue;
        }
        json_object *value = json_object_new_double(entry->value);
        if (!value || json_object_object_add(json, entry->key, value) != 0) {
            json_object_put(value);
            return qn_fail(error, QUERN_ERROR_MEMORY, "out of memory");
        }
    }
    return true;
}

static bool get_size(const json_object *json, const char *key, uint32_t limit, uint32_t *size, quern_error *error) {
    return qn_json_require(json, key, error) && qn_json_get_u32(json, key, size, error) &&
           qn_check_size(key, *size, limit, error);
}

static bool check_layer_list(const json_object *list, const char *key, const qn_config *config, quern_error *error) {
    if (json_object_array_length(list) != config->layer_count) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s lists %zu values, but there are %u layers", key,
                       json_object_array_length(list), config->layer_count);
    }
    return true;
}

// From one number or a list with one for each layer. `sizes` holds each layer's default, and gets its size.
static bool get_layer_sizes(const json_object *json, const char *key, size_t field, uint32_t limit, uint32_t *sizes,
                            qn_config *config, quern_error *error) {
    const json_object *value = qn_json_member(json, key);
    bool is_list = json_object_is_type(value, json_type_array);
    if (is_list && !check_layer_list(value, key, config, error)) {
        return false;
    }
    for (uint32_t index = 0; value && index < config->layer_count; index++) {
        const json_object *item = is_list ? json_object_array_get_idx(value, index) : value;
        int64_t size = 0;
        if (!qn_json_as_integer(item, key, 0, UINT32_MAX, &size, error)) {
            return false;
        }
        sizes[index] = (uint32_t)size;
    }
    return qn_set_layer_sizes(config, field, key, sizes, limit, error);
}

static bool read_layers(const json_object *json, qn_config *config, quern_error *error) {
    uint32_t sizes[QN_MAX_LAYERS];
    if (!qn_json_require(json, "intermediate_size", error) || !qn_json_require(json, "num_attention_heads", error) ||
        !get_layer_sizes(json, "intermediate_size", offsetof(qn_layer, feed_forward), QN_MAX_FEED_FORWARD, sizes,
                         config, error) ||
        !get_layer_sizes(json, "num_attention_heads", offsetof(qn_layer, heads), QN_MAX_HEADS, sizes, config, error) ||
        !get_layer_sizes(json, "num_key_value_heads", offsetof(qn_layer, kv_heads), QN_MAX_HEADS, sizes, config,
                         error)) {
        return false;
    }

    uint32_t head_size = config->width / config->layers[0].heads;
    if (!qn_json_get_u32(json, "head_dim", &head_size, error) ||
        !qn_check_size("head_dim", head_size, QN_MAX_HEAD_SIZE, error)) {
        return false;
    }
    for (uint32_t index = 0; index < config->layer_count; index++) {
        config->layers[index].key_size = head_size;
        config->layers[index].value_size = head_size;
    }
    return true;
}

static bool read_layer_types(const json_object *types, uint32_t window, qn_config *config, quern_error *error) {
    if (!check_layer_list(types, "layer_types", config, error)) {
        return false;
    }
    for (uint32_t index = 0; index < config->layer_count; index++) {
        const char *type = NULL;
        if (!qn_json_as_string(json_object_array_get_idx(types, index), "an item of layer_types", &type, error)) {
            return false;
        }
        bool slides = strcmp(type, "sliding_attention") == 0;
        if (!slides && strcmp(type, "full_attention") != 0) {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "layer_types has \"%.64s\", which is not supported", type);
        }
        if (slides && window == 0) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "layer_types has sliding_attention, but no window is in use");
        }
        config->layers[index].window = slides ? window : 0;
    }
    return true;
}

static bool read_windows(const json_object *json, qn_window_rule rule, qn_config *config, quern_error *error) {
    bool in_use = rule == QN_WINDOW_EVERY_LAYER;
    uint32_t first_layer = 0;
    if (rule == QN_WINDOW_SWITCHED && (!qn_json_get_bool(json, "use_sliding_window", &in_use, error) ||
                                       (in_use && !qn_json_get_u32(json, "max_window_layers", &first_layer, error)))) {
        return false;
    }

    uint32_t window = 0;
    json_object *types = NULL;
    in_use = in_use && qn_json_member(json, "sliding_window");
    if ((in_use && !get_size(json, "sliding_window", UINT32_MAX, &window, error)) ||
        !qn_json_get_array(json, "layer_types", &types, error)) {
        return false;
    }
    if (types) {
        return read_layer_types(types, window, config, error);
    }
    for (uint32_t index = first_layer; index < config->layer_count; index++) {
        config->layers[index].window = window;
    }
    return true;
}

static bool get_bias(const json_object *json, const char *key, qn_bias *bias, quern_error *error) {
    bool present = false;
    bool read = qn_json_get_bool(json, key, &present, error);
    *bias = present ? QN_BIAS_REQUIRED : QN_BIAS_NONE;
    return read;
}

static bool read_text_model(json_object *json, qn_config *config, quern_error *error) {
    const char *model_type = NULL;
    if (!qn_json_require(json, "model_type", error) || !qn_json_get_string(json, "model_type", &model_type, error)) {
        return false;
    }
    const qn_config_class *config_class = NULL;
    config->family = qn_family_of_model_type(model_type, &config_class, error);

    return config->family && refuse_unsupported(json, error) && add_defaults(json, config_class->defaults, error) &&
           get_size(json, "num_hidden_layers", QN_MAX_LAYERS, &config->layer_count, error) &&
           get_size(json, "hidden_size", QN_MAX_WIDTH, &config->width, error) &&
           get_size(json, "vocab_size", QN_MAX_VOCABULARY, &config->vocabulary, error) &&
           get_size(json, "max_position_embeddings", UINT32_MAX, &config->trained_context, error) &&
           qn_json_require(json, "rms_norm_eps", error) &&
           qn_json_get_float(json, "rms_norm_eps", &config->norm_epsilon, error) &&
           qn_json_get_bool(json, "tie_word_embeddings", &config->tied, error) &&
           get_bias(json, "attention_bias", &config->attention_bias, error) &&
           get_bias(json, "mlp_bias", &config->feed_forward_bias, error) && read_layers(json, config, error) &&
           read_windows(json, config_class->window, config, error) && qn_config_read_json_rope(json, config, error) &&
           (!config->family->read_json || config->family->read_json(json, config, error));
}

static bool read_checkpoint(json_object *json, qn_config *config, quern_error *error) {
    json_object *text = NULL;
    if (!qn_json_get_object(json, "text_config", &text, error)) {
        return false;
    }
    if (!qn_json_member(text, "model_type")) {
        return read_text_model(json, config, error);
    }

    // Either level may tie the embeddings.
    bool tied = false;
    if (!refuse_quantization(json, error) || !qn_json_get_bool(json, "tie_word_embeddings", &tied, error) ||
        !read_text_model(text, config, error)) {
        return false;
    }
    config->multimodal = true;
    config->tied = config->tied || tied;
    return true;
}

bool qn_config_read_json(const qn_model_file *file, qn_config *config, quern_error *error) {
    json_object *json = qn_model_file_read_json(file, "config.json", error);
    if (!json) {
        return false;
    }
    bool read = read_checkpoint(json, config, error);
    if (!read) {
        qn_error_prefix(error, "config.json");
    }
    json_object_put(json);
    return read;
}
