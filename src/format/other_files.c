// A model's files other than its weights, such as config.json. They are read at each call.
#include "format/model_file.h"

#include <string.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "format/folder.h"
#include "format/identify.h"
#include "format/whisper_bin.h"

enum {
    MAX_TEXT_BYTES = 256 << 20 // the largest tokenizer.json files have about 35 MB
};

// If memory runs out the answer is yes, so that the read that follows reports it and no default takes the file's place.
bool qn_model_file_has(const qn_model_file *file, const char *name) {
    qn_model_format format = qn_model_file_format(file);
    if (format == QN_FORMAT_WHISPER_BIN) {
        return strcmp(name, QN_CONFIG_NAME) == 0 || strcmp(name, QN_GENERATION_CONFIG_NAME) == 0;
    }
    if (format != QN_FORMAT_FOLDER) {
        return format == QN_FORMAT_TOKENIZER && strcmp(name, QN_TOKENIZER_NAME) == 0;
    }
    char *path = qn_path_join(qn_model_file_path(file), name, NULL);
    bool present = !path || qn_path_kind_of(path) != QN_PATH_MISSING;
    qn_free(path);
    return present;
}

// For qn_free.
static char *path_of(const qn_model_file *file, const char *name, quern_error *error) {
    const char *own = qn_model_file_path(file);
    bool is_folder = qn_model_file_format(file) == QN_FORMAT_FOLDER;
    if (!qn_model_file_has(file, name)) {
        qn_error_set(error, QUERN_ERROR_IO, "%s: %s is missing%s", own, name,
                     is_folder ? ".\nCopy or download it from the model's repository." : "");
        return NULL;
    }
    return is_folder ? qn_path_join(own, name, error) : qn_copy_text(own, strlen(own), error);
}

static bool read_text(const char *path, bool is_json, qn_bytes *text, quern_error *error) {
    qn_content content = QN_CONTENT_UNKNOWN;
    uint64_t size = 0;
    if ((is_json && !qn_identify_path(path, &content, &size, error)) ||
        !qn_file_read_whole(path, MAX_TEXT_BYTES, text, error)) {
        return false;
    }
    if (!qn_convert_to_utf8(text, error)) {
        qn_error_prefix(error, "%s", path);
        qn_bytes_release(text);
        return false;
    }
    return true;
}

// `path` is that of `name`, which the model has.
static bool read_part(const qn_model_file *file, const char *name, const char *path, qn_bytes *text,
                      quern_error *error) {
    const qn_whisper_bin *bin = qn_model_file_whisper_bin(file);
    if (!bin) {
        return read_text(path, strstr(name, ".json") != NULL, text, error);
    }
    bool printed = strcmp(name, QN_CONFIG_NAME) == 0 ? qn_whisper_bin_print_config(bin, text, error)
                                                     : qn_whisper_bin_print_generation(bin, text, error);
    if (!printed) {
        qn_bytes_release(text);
    }
    return printed;
}

bool qn_model_file_read_text(const qn_model_file *file, const char *name, qn_bytes *text, quern_error *error) {
    char *path = path_of(file, name, error);
    bool succeeded = path && read_part(file, name, path, text, error);
    qn_free(path);
    return succeeded;
}

json_object *qn_model_file_read_json(const qn_model_file *file, const char *name, quern_error *error) {
    json_object *json = NULL;
    qn_bytes text = {0};
    char *path = path_of(file, name, error);
    if (path && read_part(file, name, path, &text, error)) {
        json = qn_json_parse_object(text.data, text.size, QN_JSON_HUGE_AS_FLOAT | QN_JSON_NUL_IN_KEYS, error);
        if (!json) {
            qn_error_prefix(error, "%s", path);
        }
    }
    qn_bytes_release(&text);
    qn_free(path);
    return json;
}
