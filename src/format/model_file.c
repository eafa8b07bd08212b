// One handle over a model's files: finding out what a path is, and listing its tensors.
#include "format/model_file.h"

#include <string.h>

#include "base/alloc.h"
#include "format/folder.h"
#include "format/gguf.h"
#include "format/identify.h"
#include "format/safetensors.h"
#include "format/whisper_bin.h"

enum {
    SMALL_JSON_BYTES = 256 << 10 // cheap enough to parse just to see what it is
};

struct qn_model_file {
    qn_model_format format;
    char *path;
    qn_gguf gguf;
    qn_whisper_bin bin;
    qn_tensor_list list;
    quern_error weights_error; // why the list could not be filled, or QUERN_OK
};

static bool set_path(qn_model_file *file, qn_model_format format, const char *path, quern_error *error) {
    file->format = format;
    file->path = qn_copy_text(path, strlen(path), error);
    return file->path != NULL;
}

static bool open_gguf(qn_model_file *file, const char *path, quern_error *error) {
    return set_path(file, QN_FORMAT_GGUF, path, error) && qn_gguf_read_model(&file->gguf, path, &file->list, error);
}

// A shard that the index names stands for all of them. Any other safetensors file stands alone.
static bool read_weights(qn_model_file *file, const char *name, bool use_index, quern_error *error) {
    json_object *index = use_index ? qn_model_file_read_json(file, QN_INDEX_NAME, error) : NULL;
    if (use_index && !index) {
        return false;
    }
    bool sharded = index && (strcmp(name, QN_INDEX_NAME) == 0 || qn_safetensors_index_names(index, name));
    bool succeeded = sharded ? qn_safetensors_read_shards(file->path, index, &file->list, error)
                             : qn_safetensors_read_file(file->path, name, &file->list, error);
    json_object_put(index);
    return succeeded;
}

// `chosen` is the safetensors file that the user named, or NULL.
static bool open_folder(qn_model_file *file, const char *path, const char *chosen, quern_error *error) {
    qn_folder_survey survey;
    if (!qn_folder_survey_of(path, &survey, error)) {
        return false;
    }

    bool usable = survey.has_config && survey.safetensors.count > 0;
    if (!chosen && !usable && survey.gguf.count == 1) {
        char *gguf_path = qn_path_join(path, survey.gguf.first, error);
        bool succeeded = gguf_path && open_gguf(file, gguf_path, error);
        qn_free(gguf_path);
        return succeeded;
    }
    if (!set_path(file, QN_FORMAT_FOLDER, path, error)) {
        return false;
    }

    const char *weights = chosen ? chosen : survey.weights;
    if (!weights[0]) {
        qn_folder_explain(path, &survey, &file->weights_error);
        return survey.has_config || survey.has_tokenizer || qn_fail_with(error, &file->weights_error);
    }
    bool use_index = chosen ? survey.has_index : strcmp(weights, QN_INDEX_NAME) == 0;
    if (!read_weights(file, weights, use_index, &file->weights_error)) {
        qn_tensor_list_release(&file->list);
    }
    return file->weights_error.status != QUERN_ERROR_MEMORY ||
           qn_fail(error, QUERN_ERROR_MEMORY, "%s", file->weights_error.message);
}

static bool open_folder_of(qn_model_file *file, const char *path, const char *chosen, quern_error *error) {
    char *folder = qn_path_folder(path, error);
    bool succeeded = folder && open_folder(file, folder, chosen, error);
    qn_free(folder);
    return succeeded;
}

// A large file is taken on trust, so that its tree is built only once.
static bool open_tokenizer(qn_model_file *file, const char *path, uint64_t size, quern_error *error) {
    if (!set_path(file, QN_FORMAT_TOKENIZER, path, error)) {
        return false;
    }
    qn_error_set(&file->weights_error, QUERN_ERROR_ARGUMENT,
                 "%s: this is a tokenizer, with no weights.\nGive the model's folder or its GGUF file.", path);
    if (size > SMALL_JSON_BYTES) {
        return true;
    }

    json_object *json = qn_model_file_read_json(file, QN_TOKENIZER_NAME, error);
    bool is_tokenizer = json_object_is_type(qn_json_member(json, "model"), json_type_object);
    const char *complaint = NULL;
    if (qn_json_get_string(json, "error", &complaint, NULL) && complaint && !is_tokenizer) {
        qn_error_set(error, QUERN_ERROR_FORMAT,
                     "%s: this is a server's error message, not a model file: \"%.300s\".\nDownload the file again.",
                     path, complaint);
    } else if (json && !is_tokenizer) {
        qn_error_set(error, QUERN_ERROR_FORMAT,
                     "%s: this JSON file is neither a tokenizer.json nor a folder's config.json.\n"
                     "Give the model's folder or its GGUF file.",
                     path);
    }
    json_object_put(json);
    return is_tokenizer;
}

static bool open_path(qn_model_file *file, const char *path, quern_error *error) {
    if (qn_path_kind_of(path) == QN_PATH_FOLDER) {
        return open_folder(file, path, NULL, error);
    }
    qn_content content = QN_CONTENT_UNKNOWN;
    uint64_t size = 0;
    if (!qn_identify_path(path, &content, &size, error)) {
        return false;
    }

    const char *name = qn_path_name(path);
    switch (content) {
    case QN_CONTENT_GGUF:
        return open_gguf(file, path, error);
    case QN_CONTENT_SAFETENSORS:
        return open_folder_of(file, path, name, error);
    case QN_CONTENT_WHISPER_BIN:
        return set_path(file, QN_FORMAT_WHISPER_BIN, path, error) &&
               qn_whisper_bin_read(&file->bin, path, &file->list, error);
    case QN_CONTENT_JSON:
        return strcmp(name, QN_CONFIG_NAME) == 0 || strcmp(name, QN_INDEX_NAME) == 0
                   ? open_folder_of(file, path, NULL, error)
                   : open_tokenizer(file, path, size, error);
    default:
        return qn_fail(error, QUERN_ERROR_FORMAT,
                       "%s: this is not a model file, or its first bytes are damaged.\n"
                       "Quern reads GGUF files, Hugging Face folders with safetensors files, and whisper.cpp's files.",
                       path);
    }
}

qn_model_file *qn_model_file_open(const char *path, quern_error *error) {
    qn_model_file *file = qn_alloc(1, sizeof *file, error);
    if (file && !open_path(file, path, error)) {
        qn_model_file_close(file);
        return NULL;
    }
    return file;
}

qn_model_file *qn_model_file_open_header(const char *path, uint64_t *needed, quern_error *error) {
    *needed = 0;
    qn_model_file *file = qn_alloc(1, sizeof *file, error);
    const qn_file *opened = file ? qn_tensor_list_open(&file->list, path, error) : NULL;
    if (!opened || !set_path(file, QN_FORMAT_GGUF, path, error) ||
        !qn_gguf_read_header(&file->gguf, opened, &file->list, needed, error) ||
        !qn_tensor_list_finish(&file->list, error)) {
        qn_model_file_close(file);
        return NULL;
    }

    for (size_t i = 0; i < file->list.count; i++) {
        file->list.tensors[i].file = NULL;
    }
    return file;
}

void qn_model_file_close(qn_model_file *file) {
    if (file) {
        qn_tensor_list_release(&file->list);
        qn_gguf_release(&file->gguf);
        qn_whisper_bin_release(&file->bin);
        qn_free(file->path);
        qn_free(file);
    }
}

qn_model_format qn_model_file_format(const qn_model_file *file) {
    return file->format;
}

const char *qn_model_file_path(const qn_model_file *file) {
    return file->path;
}

bool qn_model_file_tensors(const qn_model_file *file, const qn_tensor **tensors, size_t *count, quern_error *error) {
    *tensors = file->list.tensors;
    *count = file->list.count;
    return file->weights_error.status == QUERN_OK || qn_fail_with(error, &file->weights_error);
}

const qn_tensor *qn_model_file_find_tensor(const qn_model_file *file, const char *name) {
    return qn_tensor_list_find(&file->list, name);
}

const qn_metadata *qn_model_file_metadata(const qn_model_file *file) {
    return file->format == QN_FORMAT_GGUF ? &file->gguf.metadata : NULL;
}

const qn_whisper_bin *qn_model_file_whisper_bin(const qn_model_file *file) {
    return file->format == QN_FORMAT_WHISPER_BIN ? &file->bin : NULL;
}
