// Sampling settings: their defaults, their ranges, and those that come with a model.
#include "engine/sampling/sampling.h"

#include <float.h>
#include <math.h>

#include "base/checked.h"
#include "engine/boundary.h"

static const char generation_config[] = "generation_config.json";
static const char suppressed_key[] = "tokenizer.ggml.suppress_tokens";

typedef struct setting {
    const char *name;
    const char *json_key; // NULL where a format has none
    const char *gguf_key;
    size_t offset;
    bool is_integer;
    double lowest;
    double highest;
    const char *range; // in words
} setting;

#define FIELD(name) offsetof(quern_sampling, name)

static const setting settings[] = {
    {"the temperature", "temperature", "general.sampling.temp", FIELD(temperature), false, -FLT_MAX, FLT_MAX, "finite"},
    {"top-k", "top_k", "general.sampling.top_k", FIELD(top_k), true, INT32_MIN, INT32_MAX, "a 32-bit integer"},
    {"top-p", "top_p", "general.sampling.top_p", FIELD(top_p), false, 0, 1, "from 0 to 1"},
    {"min-p", "min_p", "general.sampling.min_p", FIELD(min_p), false, 0, 1, "from 0 to 1"},
    {"the repeat penalty", "repetition_penalty", "general.sampling.penalty_repeat", FIELD(repeat_penalty), false,
     FLT_MIN, FLT_MAX, "above 0"},
    {"the presence penalty", "presence_penalty", NULL, FIELD(presence_penalty), false, -FLT_MAX, FLT_MAX, "finite"},
    {"the frequency penalty", "frequency_penalty", NULL, FIELD(frequency_penalty), false, -FLT_MAX, FLT_MAX, "finite"},
    {"repeat-last-n", NULL, "general.sampling.penalty_last_n", FIELD(repeat_last_n), true, -1, INT32_MAX, "-1 or more"},
};

void quern_sampling_init(quern_sampling *sampling, size_t size) {
    const quern_sampling defaults = {
        .size = size,
        .seed = -1,
        .temperature = 0.8F,
        .top_k = 40,
        .top_p = 0.95F,
        .min_p = 0.05F,
        .repeat_penalty = 1,
        .repeat_last_n = 64,
    };
    qn_export_struct(sampling, size, &defaults, sizeof defaults);
}

static double get_value(const quern_sampling *sampling, const setting *which) {
    const void *field = (const char *)sampling + which->offset;
    return which->is_integer ? (double)*(const int32_t *)field : *(const float *)field;
}

static bool check_value(const setting *which, double value, quern_error *error) {
    if (value >= which->lowest && value <= which->highest && (!which->is_integer || value == floor(value))) {
        return true;
    }
    return qn_fail(error, QUERN_ERROR_ARGUMENT, "%s is %g, but must be %s", which->name, value, which->range);
}

static bool set_value(quern_sampling *sampling, const setting *which, double value, quern_error *error) {
    if (!check_value(which, value, error)) {
        return false;
    }

    void *field = (char *)sampling + which->offset;
    if (which->is_integer) {
        *(int32_t *)field = (int32_t)value;
    } else {
        *(float *)field = (float)value;
    }
    return true;
}

bool qn_sampling_check(const quern_sampling *sampling, quern_error *error) {
    for (const setting *which = settings; which < settings + QN_COUNT(settings); which++) {
        if (!check_value(which, get_value(sampling, which), error)) {
            return false;
        }
    }
    return true;
}

static bool read_metadata(const qn_metadata *metadata, quern_sampling *sampling, quern_error *error) {
    for (const setting *which = settings; which < settings + QN_COUNT(settings); which++) {
        float value = (float)get_value(sampling, which);
        if (which->gguf_key && (!qn_metadata_get_float(metadata, which->gguf_key, &value, error) ||
                                !set_value(sampling, which, value, error))) {
            return false;
        }
    }
    return true;
}

static bool read_config(const json_object *config, quern_sampling *sampling, quern_error *error) {
    for (const setting *which = settings; which < settings + QN_COUNT(settings); which++) {
        double value = get_value(sampling, which);
        if (which->json_key && (!qn_json_get_double(config, which->json_key, &value, error) ||
                                !set_value(sampling, which, value, error))) {
            return false;
        }
    }

    // Most files do not mention it, and mean nothing by that. Only an outright "false" asks for the likeliest token.
    bool samples = true;
    if (!qn_json_get_bool(config, "do_sample", &samples, error)) {
        return false;
    }
    if (!samples) {
        sampling->temperature = 0;
    }
    return true;
}

static bool set_suppressed_count(qn_suppressed *suppressed, size_t count, quern_error *error) {
    if (count > QN_MOST_SUPPRESSED) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "suppress_tokens lists %s tokens, but the limit is %s",
                       qn_grouped(count).text, qn_grouped(QN_MOST_SUPPRESSED).text);
    }
    suppressed->count = (uint32_t)count;
    return true;
}

static bool read_suppressed_metadata(const qn_metadata *metadata, qn_suppressed *suppressed, quern_error *error) {
    const qn_metadata_entry *list = qn_metadata_find(metadata, suppressed_key);
    return !list || (set_suppressed_count(suppressed, list->count, error) &&
                     qn_metadata_get_u32s(metadata, suppressed_key, suppressed->tokens, suppressed->count, error));
}

static bool read_suppressed_config(const json_object *config, qn_suppressed *suppressed, quern_error *error) {
    json_object *list = NULL;
    if (!qn_json_get_array(config, "suppress_tokens", &list, error) ||
        !set_suppressed_count(suppressed, list ? json_object_array_length(list) : 0, error)) {
        return false;
    }
    for (uint32_t index = 0; index < suppressed->count; index++) {
        int64_t token = 0;
        if (!qn_json_as_integer(json_object_array_get_idx(list, index), "an item of suppress_tokens", 0, INT32_MAX,
                                &token, error)) {
            return false;
        }
        suppressed->tokens[index] = (uint32_t)token;
    }
    return true;
}

bool qn_sampling_read(const qn_model_file *file, quern_sampling *sampling, qn_suppressed *suppressed,
                      quern_error *error) {
    quern_sampling_init(sampling, sizeof *sampling);
    quern_sampling chosen = *sampling;
    bool read = true;

    if (qn_model_file_metadata(file)) {
        read = read_metadata(qn_model_file_metadata(file), &chosen, error) &&
               read_suppressed_metadata(qn_model_file_metadata(file), suppressed, error);
    } else if (qn_model_file_has(file, generation_config)) {
        json_object *config = qn_model_file_read_json(file, generation_config, error);
        read = config && read_config(config, &chosen, error) && read_suppressed_config(config, suppressed, error);
        json_object_put(config);
    }

    if (read) {
        *sampling = chosen;
    } else {
        suppressed->count = 0;
    }
    return read;
}

void qn_sampling_write_gguf(const quern_sampling *sampling, const qn_suppressed *suppressed, qn_gguf_writer *writer) {
    if (suppressed->count > 0) {
        qn_gguf_put_array(writer, suppressed_key, QN_METADATA_I32, suppressed->count);
        qn_gguf_append(writer, suppressed->tokens, suppressed->count * sizeof *suppressed->tokens);
    }

    quern_sampling defaults;
    quern_sampling_init(&defaults, sizeof defaults);
    for (const setting *which = settings; which < settings + QN_COUNT(settings); which++) {
        double value = get_value(sampling, which);
        if (!which->gguf_key || value == get_value(&defaults, which)) {
            continue;
        }
        if (which->is_integer) {
            qn_gguf_put_i32(writer, which->gguf_key, (int32_t)value);
        } else {
            qn_gguf_put_float(writer, which->gguf_key, (float)value);
        }
    }
}
