// The kind and the sizes of each layer, from config.json.
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "models/family.h"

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

static bool read_sizes(const json_object *json, qn_config *config, quern_error *error) {
    uint32_t sizes[QN_MAX_LAYERS];
    for (uint32_t index = 0; index < config->layer_count; index++) {
        sizes[index] = config->experts.size;
    }
    if ((config->experts.size == 0 && !qn_json_require(json, "intermediate_size", error)) ||
        !qn_json_require(json, "num_attention_heads", error) ||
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
        config->layers[index].recurrent = config->traits & QN_TRAIT_HYBRID && strcmp(type, "linear_attention") == 0;
        if (!slides && !config->layers[index].recurrent && strcmp(type, "full_attention") != 0) {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "layer_types has \"%.64s\", which is not supported", type);
        }
        if (slides && window == 0) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "layer_types has sliding_attention, but no window is in use");
        }
        config->layers[index].window = slides ? window : 0;
    }
    return true;
}

// Without `layer_types`, the last layer of each period sees everything.
static bool follow_period(const json_object *json, uint32_t window, qn_config *config, quern_error *error) {
    bool is_hybrid = config->traits & QN_TRAIT_HYBRID;
    const char *key = is_hybrid ? "full_attention_interval" : "sliding_window_pattern";
    uint32_t period = config->family->period;
    if (qn_json_member(json, key) && !qn_json_size(json, key, UINT32_MAX, &period, error)) {
        return false;
    }
    for (uint32_t index = 0; index < config->layer_count; index++) {
        bool is_last = (index + 1) % period == 0;
        config->layers[index].recurrent = is_hybrid && !is_last;
        config->layers[index].window = is_last ? 0 : window;
    }
    return true;
}

static bool read_kinds(const json_object *json, qn_window_rule rule, qn_config *config, quern_error *error) {
    bool in_use = rule == QN_WINDOW_EVERY_LAYER || rule == QN_WINDOW_PERIODIC;
    uint32_t first_layer = 0;
    if (rule == QN_WINDOW_SWITCHED &&
        (!qn_json_get_bool(json, "use_sliding_window", &in_use, error) ||
         (in_use && config->experts.count == 0 && !qn_json_get_u32(json, "max_window_layers", &first_layer, error)))) {
        return false;
    }

    uint32_t window = 0;
    json_object *types = NULL;
    in_use = in_use && qn_json_member(json, "sliding_window");
    if ((in_use && !qn_json_size(json, "sliding_window", UINT32_MAX, &window, error)) ||
        !qn_json_get_array(json, "layer_types", &types, error)) {
        return false;
    }
    if (types) {
        return read_layer_types(types, window, config, error);
    }
    if (config->family->period > 0) {
        return follow_period(json, window, config, error);
    }
    for (uint32_t index = first_layer; index < config->layer_count; index++) {
        config->layers[index].window = window;
    }
    return true;
}

// The settings that one entry of `per_layer_config` changes.
static bool read_own_sizes(const json_object *sizes, qn_layer *layer, quern_error *error) {
    if (!json_object_is_type(sizes, json_type_object)) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "it must be an object");
    }
    json_object_iter member;
    json_object_object_foreachC(sizes, member) {
        bool is_size = strcmp(member.key, "head_dim") == 0;
        if (!is_size && strcmp(member.key, "num_key_value_heads") != 0) {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "%.64s cannot be set for one layer", member.key);
        }
        if (is_size ? !qn_json_size(sizes, member.key, QN_MAX_HEAD_SIZE, &layer->key_size, error)
                    : !qn_json_size(sizes, member.key, QN_MAX_HEADS, &layer->kv_heads, error)) {
            return false;
        }
    }
    layer->value_size = layer->key_size;
    return true;
}

static bool read_layers_own_sizes(const json_object *layers, qn_config *config, quern_error *error) {
    json_object_iter member;
    json_object_object_foreachC(layers, member) {
        char *end = NULL;
        unsigned long index = strtoul(member.key, &end, 10);
        if (end == member.key || *end || index >= config->layer_count) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "per_layer_config has \"%.64s\", which is none of the %u layers",
                           member.key, config->layer_count);
        }
        if (!read_own_sizes(member.val, &config->layers[index], error)) {
            qn_error_prefix(error, "layer %lu of per_layer_config", index);
            return false;
        }
    }
    return true;
}

// Layers that see everything have heads of their own, in either spelling. The last layer is always one of them.
static bool read_global_heads(const json_object *json, qn_config *config, quern_error *error) {
    config->layers[config->layer_count - 1].window = 0;
    json_object *layers = NULL;
    if (!qn_json_get_bool(json, "attention_k_eq_v", &config->keys_as_values, error) ||
        !qn_json_get_object(json, "per_layer_config", &layers, error)) {
        return false;
    }
    if (layers) {
        return read_layers_own_sizes(layers, config, error);
    }

    const char *count = "num_global_key_value_heads";
    bool has_count = config->keys_as_values && qn_json_member(json, count);
    for (qn_layer *layer = config->layers; layer < config->layers + config->layer_count; layer++) {
        if (layer->window == 0 && (!qn_json_size(json, "global_head_dim", QN_MAX_HEAD_SIZE, &layer->key_size, error) ||
                                   (has_count && !qn_json_size(json, count, QN_MAX_HEADS, &layer->kv_heads, error)))) {
            return false;
        }
        layer->value_size = layer->key_size;
    }
    return true;
}

bool qn_config_read_json_layers(const json_object *json, const qn_config_class *config_class, qn_config *config,
                                quern_error *error) {
    return read_sizes(json, config, error) && read_kinds(json, config_class->window, config, error) &&
           (!(config->traits & QN_TRAIT_WINDOW_HEADS) || read_global_heads(json, config, error));
}
