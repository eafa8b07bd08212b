// Telling, from headers alone and in one message, all that keeps Quern from running a model's tensors.
#include "format/model_file.h"

#include <string.h>

#include "base/strings.h"
#include "format/folder.h"

typedef struct phrase {
    char text[512];
} phrase;

// The codes or the exponents of a matrix in MXFP4, which safetensors has no type for.
static bool is_half_of_mxfp4(const qn_tensor *tensor) {
    return tensor->type == QN_TYPE_U8 &&
           (qn_ends_with(tensor->name, "_blocks") || qn_ends_with(tensor->name, "_scales"));
}

// `*example` is the first tensor of such a type, or NULL.
static phrase unsupported_types(const qn_model_file *file, bool (*ignored)(const char *name), const char **example) {
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    (void)qn_model_file_tensors(file, &tensors, &count, NULL); // absent weights leave the list empty

    size_t counts[QN_TYPE_LIMIT] = {0};
    *example = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!qn_type_info_of(tensors[i].type)->decode && !is_half_of_mxfp4(&tensors[i]) &&
            !(ignored && ignored(tensors[i].name))) {
            counts[tensors[i].type]++;
            *example = *example ? *example : tensors[i].name;
        }
    }

    phrase list = {0};
    for (uint32_t type = 0; type < QN_TYPE_LIMIT; type++) {
        if (counts[type] > 0) {
            char item[64];
            qn_print(item, sizeof item, "%s (%s tensor%s)", qn_type_info_of(type)->name, qn_grouped(counts[type]).text,
                     counts[type] == 1 ? "" : "s");
            qn_list_name(list.text, sizeof list.text, item);
        }
    }
    return list;
}

// NULL if config.json declares no quantization, or one that Quern runs.
static const char *declared_scheme(const json_object *config) {
    const json_object *settings = qn_json_member(config, "quantization_config");
    if (!settings) {
        settings = qn_json_member(qn_json_member(config, "text_config"), "quantization_config");
    }

    const char *scheme = NULL;
    if (qn_json_get_string(settings, "quant_method", &scheme, NULL) && scheme) {
        return strcmp(scheme, "mxfp4") == 0 ? NULL : scheme;
    }
    return qn_json_member(qn_json_member(config, "quantization"), "bits") ? "MLX" : NULL;
}

static bool check_scheme(const qn_model_file *file, const phrase *types, quern_error *error) {
    json_object *config = qn_model_file_read_json(file, QN_CONFIG_NAME, error);
    const char *scheme = declared_scheme(config);
    if (scheme) {
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED,
                     "%s: the weights are quantized with %.40s, which Quern cannot run%s%s.\n"
                     "Use a GGUF file of this model, or its unquantized weights with --quant.",
                     qn_model_file_path(file), scheme, types->text[0] ? ": " : "", types->text);
    }
    bool succeeded = config && !scheme;
    json_object_put(config);
    return succeeded;
}

bool qn_model_file_check_types(const qn_model_file *file, bool (*ignored)(const char *name), quern_error *error) {
    const char *example = NULL;
    phrase types = unsupported_types(file, ignored, &example);
    if (qn_model_file_has(file, QN_CONFIG_NAME) && !check_scheme(file, &types, error)) {
        return false;
    }
    return !example || qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                               "%s: unsupported tensor types: %s; the first is in %s.\n"
                               "Choose another file of this model, such as Q4_K_M or Q8_0.",
                               qn_model_file_path(file), types.text, example);
}
