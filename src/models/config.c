// What both sources of settings share: the neutral values, and the checks that sizes agree with each other.
#include "models/config.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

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
    for (uint32_t index = 0; index < config->layer_count; index++) {
        const qn_layer *layer = &config->layers[index];
        if (layer->heads % layer->kv_heads != 0) {
            return qn_fail(error, QUERN_ERROR_FORMAT,
                           "layer %u has %u attention heads, which is no multiple of its %u key-value heads", index,
                           layer->heads, layer->kv_heads);
        }
        if (!qn_rope_config_check(&config->rope, layer->key_size, error)) {
            return false;
        }
    }
    return true;
}

static bool check_numbers(const qn_config *config, quern_error *error) {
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
    qn_rope_config_init(&config->rope);

    bool is_gguf = qn_model_file_format(file) == QN_FORMAT_GGUF;
    bool read = is_gguf ? qn_config_read_gguf(file, config, error) : qn_config_read_json(file, config, error);
    if (!read || !check_layers(config, error) || !check_numbers(config, error)) {
        qn_free(config);
        return NULL;
    }
    extend_context(config);
    return config;
}
