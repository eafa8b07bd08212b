// Telling, from headers alone and in one message, which of a model's tensor types Quern cannot run.
#include "format/model_file.h"

#include "base/strings.h"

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

bool qn_model_file_check_types(const qn_model_file *file, bool (*ignored)(const char *name), quern_error *error) {
    const char *example = NULL;
    phrase types = unsupported_types(file, ignored, &example);
    return !example || qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                               "%s: unsupported tensor types: %s; the first is in %s.\n"
                               "Choose another file of this model, such as Q4_K_M or Q8_0.",
                               qn_model_file_path(file), types.text, example);
}
