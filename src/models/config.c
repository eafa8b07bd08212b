// What both sources of settings share: the neutral values, and the checks that sizes agree with each other.
#include "models/config.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "models/family.h"

bool qn_check_size(const char *key, uint64_t size, uint32_t limit, quern_error *error) {
    if (size == 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s is 0, but must be at least 1", key);
    }
    if (size > limit) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "%s is %s, but the limit is %s", key, qn_grouped(size).text,
                       qn_grouped(limit).text);
    }
    return true;
}

bool qn_json_size(const json_object *json, const char *key, uint32_t limit, uint32_t *size, quern_error *error) {
    return qn_json_require(json, key, error) && qn_json_get_u32(json, key, size, error) &&
           qn_check_size(key, *size, limit, error);
}

qn_key qn_key_of(const qn_config *config, const char *ending) {
    qn_key key;
    qn_print(key.text, sizeof key.text, "%s.%s", config->family->name, ending);
    return key;
}

bool qn_gguf_size(const qn_metadata *metadata, const qn_config *config, const char *ending, uint32_t limit,
                  uint32_t *size, quern_error *error) {
    qn_key key = qn_key_of(config, ending);
    return qn_metadata_require(metadata, key.text, error) && qn_metadata_get_u32(metadata, key.text, size, error) &&
           qn_check_size(key.text, *size, limit, error);
}

const qn_rope_config *qn_rope_of(const qn_config *config, const qn_layer *layer) {
    return layer->window > 0 && config->traits & QN_TRAIT_WINDOW_ROPE ? &config->window_rope : &config->rope;
}

const qn_layer *qn_first_layer(const qn_config *config, bool has_window) {
    for (uint32_t index = 0; index < config->layer_count; index++) {
        if ((config->layers[index].window > 0) == has_window) {
            return &config->layers[index];
        }
    }
    return config->layers;
}

bool qn_set_layer_sizes(qn_config *config, size_t field, const char *key, const uint32_t *sizes, uint32_t limit,
                        quern_error *error) {
    for (uint32_t index = 0; index < config->layer_count; index++) {
        if (!qn_check_size(key, sizes[index], limit, error)) {
            return false;
        }
        memcpy((char *)&config->layers[index] + field, &sizes[index], sizeof sizes[index]);
    }
    return true;
}

static bool check_layers(const qn_config *config, quern_error *error) {
    // Even where no layer uses it, the file's factors for it are read.
    if (config->rope.channels > QN_MAX_HEAD_SIZE || config->window_rope.channels > QN_MAX_HEAD_SIZE) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "RoPE turns %u channels, but no head has more than %u",
                       (uint32_t)qn_max(config->rope.channels, config->window_rope.channels), QN_MAX_HEAD_SIZE);
    }
    for (uint32_t index = 0; index < config->layer_count; index++) {
        const qn_layer *layer = &config->layers[index];
        if (layer->recurrent || config->traits & QN_TRAIT_SPEECH) {
            continue;
        }
        if (layer->heads % layer->kv_heads != 0) {
            return qn_fail(error, QUERN_ERROR_FORMAT,
                           "layer %u has %u attention heads, which is no multiple of its %u key-value heads", index,
                           layer->heads, layer->kv_heads);
        }
        if (!qn_rope_config_check(qn_rope_of(config, layer), layer->key_size, error)) {
            return false;
        }
    }
    return true;
}

static bool check_experts(const qn_experts_config *experts, quern_error *error) {
    return experts->choices <= experts->count || experts->count == 0 ||
           qn_fail(error, QUERN_ERROR_FORMAT, "each token is to use %u experts, but there are %u", experts->choices,
                   experts->count);
}

static bool check_numbers(const qn_config *config, quern_error *error) {
    if (config->logit_cap < 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "the cap on logits is %g, but must be above 0", config->logit_cap);
    }
    if (config->norm_epsilon < 0 || config->norm_epsilon >= 1) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "the norms' epsilon is %g, but must be from 0 to below 1",
                       config->norm_epsilon);
    }

    const struct {
        const char *name;
        float value;
    } scales[] = {
        {"attention", config->attention_scale},
        {"embedding", config->embedding_scale},
        {"residual", config->residual_scale},
        {"logit", config->logit_divisor},
    };
    for (size_t index = 0; index < QN_COUNT(scales); index++) {
        if (scales[index].value < FLT_MIN) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "the %s scale is %g, but must be above 0", scales[index].name,
                           scales[index].value);
        }
    }
    return true;
}

// Users turn YaRN on by adding its settings, and leave the stated context as it was.
static void extend_context(qn_config *config) {
    if (config->rope.scaling == QN_SCALING_YARN) {
        double extended = (double)config->rope.factor * config->rope.original_context;
        config->trained_context = qn_max(config->trained_context, extended < UINT32_MAX ? (uint32_t)extended : 0);
    }
}

qn_config *qn_config_read(const qn_model_file *file, quern_error *error) {
    qn_config *config = qn_alloc(1, sizeof *config, error);
    if (!config) {
        return NULL;
    }
    config->attention_scale = NAN;
    config->embedding_scale = 1;
    config->residual_scale = 1;
    config->logit_divisor = 1;
    config->experts.renormalized = true;
    qn_rope_config_init(&config->rope);
    qn_rope_config_init(&config->window_rope);

    bool is_gguf = qn_model_file_format(file) == QN_FORMAT_GGUF;
    bool read = is_gguf ? qn_config_read_gguf(file, config, error) : qn_config_read_json(file, config, error);
    for (uint32_t index = 0; read && config->traits & QN_TRAIT_NO_ATTENTION && index < config->layer_count; index++) {
        config->layers[index].recurrent = true;
    }
    if (!read || !check_layers(config, error) || !check_experts(&config->experts, error) ||
        !check_numbers(config, error)) {
        qn_free(config);
        return NULL;
    }
    config->activation = config->traits & QN_TRAIT_GELU ? QN_ACTIVATION_GELU : QN_ACTIVATION_SILU;
    extend_context(config);
    return config;
}
