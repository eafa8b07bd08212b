// RoPE's settings in config.json, in both spellings: `rope_theta` beside `rope_scaling`, or all in `rope_parameters`.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "models/family.h"

typedef struct reader {
    const json_object *model;
    const json_object *parameters; // may be NULL
    const qn_config *config;
    qn_rope_config *rope;
    quern_error *error;
} reader;

// Keys among the parameters that change the results. A trait allows the first. The last two hold a set of parameters
// for each kind of layer.
static const char *const unsupported[] = {
    "mrope_section", "llama_4_scaling_beta", "short_mscale", "long_mscale", "full_attention", "sliding_attention",
};

static bool get(const reader *from, const char *key, float *value) {
    return qn_json_get_float(from->parameters, key, value, from->error);
}

static bool require(const reader *from, const char *key, float *value) {
    return qn_json_require(from->parameters, key, from->error) && get(from, key, value);
}

// Here, unlike the base, the model's own key wins over the parameters'.
static bool read_original_context(const reader *from) {
    const char *key = "original_max_position_embeddings";
    return qn_json_get_u32(from->parameters, key, &from->rope->original_context, from->error) &&
           qn_json_get_u32(from->model, key, &from->rope->original_context, from->error) &&
           qn_check_size(key, from->rope->original_context, UINT32_MAX, from->error);
}

// With no factor, the two contexts imply it.
static bool read_extension(const reader *from) {
    if (!read_original_context(from)) {
        return false;
    }
    from->rope->factor = (float)from->config->trained_context / (float)from->rope->original_context;
    return get(from, "factor", &from->rope->factor);
}

static bool read_factor(const reader *from) {
    return require(from, "factor", &from->rope->factor);
}

static bool read_bands(const reader *from) {
    return read_factor(from) && read_original_context(from) &&
           require(from, "low_freq_factor", &from->rope->slow_turns) &&
           require(from, "high_freq_factor", &from->rope->fast_turns);
}

static bool read_yarn(const reader *from) {
    qn_rope_config *rope = from->rope;
    float strength = 0;
    float cancelled = 0;
    if (!read_extension(from) || !get(from, "mscale", &strength) || !get(from, "mscale_all_dim", &cancelled)) {
        return false;
    }

    rope->gain = qn_yarn_gain(rope->factor, 1);
    if (strength != 0 && cancelled != 0) {
        rope->gain = qn_yarn_gain(rope->factor, strength) / qn_yarn_gain(rope->factor, cancelled);
    }
    return get(from, "attention_factor", &rope->gain) && get(from, "beta_fast", &rope->fast_turns) &&
           get(from, "beta_slow", &rope->slow_turns) &&
           qn_json_get_bool(from->parameters, "truncate", &rope->whole_pairs, from->error);
}

static bool read_divisors(const reader *from, const char *key, float *divisors) {
    json_object *list = NULL;
    if (!qn_json_require(from->parameters, key, from->error) ||
        !qn_json_get_array(from->parameters, key, &list, from->error)) {
        return false;
    }
    uint32_t pairs = from->rope->channels / 2;
    if (json_object_array_length(list) != pairs) {
        return qn_fail(from->error, QUERN_ERROR_FORMAT, "%s lists %zu values, but RoPE turns %u pairs of channels", key,
                       json_object_array_length(list), pairs);
    }

    for (uint32_t pair = 0; pair < pairs; pair++) {
        double divisor = 0;
        if (!qn_json_as_double(json_object_array_get_idx(list, pair), key, &divisor, from->error)) {
            return false;
        }
        divisors[pair] = (float)divisor;
    }
    return true;
}

static bool read_long_rope(const reader *from) {
    qn_rope_config *rope = from->rope;
    if (!read_extension(from)) {
        return false;
    }
    if (rope->factor > 1) {
        rope->gain = sqrtf(1 + logf(rope->factor) / logf((float)rope->original_context));
    }
    return get(from, "attention_factor", &rope->gain) && read_divisors(from, "short_factor", rope->divisors) &&
           read_divisors(from, "long_factor", rope->long_divisors);
}

static const struct {
    const char *type;
    qn_rope_scaling scaling;
    bool (*read)(const reader *from);
} scalings[] = {
    {"default", QN_SCALING_NONE, NULL},           {"linear", QN_SCALING_LINEAR, read_factor},
    {"dynamic", QN_SCALING_DYNAMIC, NULL},        {"llama3", QN_SCALING_BANDS, read_bands},
    {"yarn", QN_SCALING_YARN, read_yarn},         {"longrope", QN_SCALING_LONG_ROPE, read_long_rope},
    {"su", QN_SCALING_LONG_ROPE, read_long_rope},
};

static bool read_scaling(const reader *from) {
    const char *type = "default";
    if (!qn_json_get_string(from->parameters, "type", &type, from->error) ||
        !qn_json_get_string(from->parameters, "rope_type", &type, from->error)) {
        return false;
    }
    if (strcmp(type, "yarn") == 0 && qn_json_member(from->parameters, "long_factor")) {
        type = "longrope"; // an early name for it, like "su"
    }

    for (size_t index = 0; index < QN_COUNT(scalings); index++) {
        if (strcmp(type, scalings[index].type) == 0) {
            from->rope->scaling = scalings[index].scaling;
            return !scalings[index].read || scalings[index].read(from);
        }
    }
    return qn_fail(from->error, QUERN_ERROR_UNSUPPORTED, "the RoPE type \"%.64s\" is not supported", type);
}

// "proportional" spreads the frequencies over the whole head, and stops all but the first pairs.
static bool read_proportional(const reader *from, double share) {
    qn_rope_config *rope = from->rope;
    for (uint32_t pair = (uint32_t)(rope->channels * share / 2); pair < rope->channels / 2; pair++) {
        rope->divisors[pair] = QN_STOPPED_PAIR;
    }
    rope->scaling = qn_json_member(from->parameters, "factor") ? QN_SCALING_LINEAR : QN_SCALING_NONE;
    return get(from, "factor", &rope->factor);
}

static bool read_frequencies(const reader *from, uint32_t head_size) {
    const char *key = "partial_rotary_factor";
    const char *type = "";
    double share = 1;
    if (!qn_json_get_double(from->model, key, &share, from->error) ||
        !qn_json_get_double(from->parameters, key, &share, from->error) ||
        !qn_json_get_string(from->parameters, "rope_type", &type, from->error)) {
        return false;
    }
    if (share <= 0 || share > 1) {
        return qn_fail(from->error, QUERN_ERROR_FORMAT, "%s is %g, but must be above 0 and at most 1", key, share);
    }

    from->rope->channels = head_size;
    if (from->config->traits & QN_TRAIT_WINDOW_HEADS && strcmp(type, "proportional") == 0) {
        return read_proportional(from, share);
    }
    if (share != 1 && !(from->config->traits & QN_TRAIT_PARTIAL_ROPE)) {
        return qn_fail(from->error, QUERN_ERROR_UNSUPPORTED, "%s is %g, which is not supported for %s", key, share,
                       from->config->family->name);
    }
    from->rope->channels = (uint32_t)(head_size * share);
    return read_scaling(from);
}

// `scaling` may be NULL. Otherwise it takes the place of the parameters, but for a base that only they state.
static bool read_rope(reader from, const char *base_key, const json_object *scaling, uint32_t head_size) {
    if (!qn_json_get_float(from.model, base_key, &from.rope->base, from.error)) {
        return false;
    }
    if (scaling && json_object_object_length(scaling) > 0) {
        if (from.config->traits & QN_TRAIT_WINDOW_ROPE && !get(&from, "rope_theta", &from.rope->base)) {
            return false;
        }
        from.parameters = scaling;
    }

    for (size_t index = from.config->traits & QN_TRAIT_SECTIONED_ROPE ? 1 : 0; index < QN_COUNT(unsupported); index++) {
        if (qn_json_member(from.parameters, unsupported[index])) {
            return qn_fail(from.error, QUERN_ERROR_UNSUPPORTED, "the RoPE setting %s is not supported",
                           unsupported[index]);
        }
    }
    from.rope->original_context = from.config->trained_context;
    return get(&from, "rope_theta", &from.rope->base) && read_frequencies(&from, head_size);
}

bool qn_config_read_json_rope(const json_object *json, qn_config *config, quern_error *error) {
    json_object *parameters = NULL;
    json_object *scaling = NULL;
    if (!qn_json_get_object(json, "rope_parameters", &parameters, error) ||
        !qn_json_get_object(json, "rope_scaling", &scaling, error)) {
        return false;
    }
    uint32_t head_size = qn_first_layer(config, false)->key_size;
    if (!(config->traits & QN_TRAIT_WINDOW_ROPE)) {
        return read_rope((reader){json, parameters, config, &config->rope, error}, "rope_theta", scaling, head_size);
    }

    json_object *global = NULL;
    json_object *window = NULL;
    if (qn_json_member(parameters, "rope_type") || qn_json_member(parameters, "rope_theta")) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "rope_parameters must hold full_attention and sliding_attention");
    }
    return qn_json_get_object(parameters, "full_attention", &global, error) &&
           qn_json_get_object(parameters, "sliding_attention", &window, error) &&
           read_rope((reader){json, global, config, &config->rope, error}, "rope_theta", scaling, head_size) &&
           read_rope((reader){json, window, config, &config->window_rope, error}, "rope_local_base_freq", NULL,
                     qn_first_layer(config, true)->key_size);
}
