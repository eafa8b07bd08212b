// safetensors: a 64-bit length, a JSON object of that length with each tensor's type, shape and place, and the data.
#include "format/safetensors.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "format/identify.h"

static bool read_size(const json_object *array, size_t index, const char *name, uint64_t *size, quern_error *error) {
    int64_t value = 0;
    bool succeeded = qn_json_as_integer(json_object_array_get_idx(array, index), name, 0, INT64_MAX, &value, error);
    *size = (uint64_t)value;
    return succeeded;
}

static bool read_type(const json_object *entry, qn_tensor *tensor, quern_error *error) {
    const char *name = "";
    if (!qn_json_require(entry, "dtype", error) || !qn_json_get_string(entry, "dtype", &name, error)) {
        return false;
    }
    tensor->type = qn_type_named(name);
    const qn_type_info *type = qn_type_info_of(tensor->type);
    bool is_quantized = type && type->block_size >= 32;
    return (type && !is_quantized) || qn_fail(error, QUERN_ERROR_UNSUPPORTED, "the type %s is unknown", name);
}

// The file lists the outermost dimension first.
static bool read_shape(const json_object *entry, qn_tensor *tensor, quern_error *error) {
    json_object *shape = NULL;
    if (!qn_json_require(entry, "shape", error) || !qn_json_get_array(entry, "shape", &shape, error)) {
        return false;
    }

    size_t count = json_object_array_length(shape);
    tensor->dimension_count = (uint32_t)qn_min(count, QN_MAX_DIMENSIONS);
    for (size_t i = 0; i < count; i++) {
        uint64_t length = 0;
        if (!read_size(shape, count - 1 - i, "a dimension", &length, error)) {
            return false;
        }
        uint64_t *dimension = &tensor->shape[qn_min(i, QN_MAX_DIMENSIONS - 1)];
        *dimension = qn_saturating_multiply(*dimension, length);
    }
    return true;
}

static bool read_range(const json_object *entry, uint64_t *start, uint64_t *end, quern_error *error) {
    json_object *range = NULL;
    if (!qn_json_get_array(entry, "data_offsets", &range, error)) {
        return false;
    }
    if (!range || json_object_array_length(range) != 2) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "data_offsets must be a start and an end");
    }
    return read_size(range, 0, "an offset", start, error) && read_size(range, 1, "an offset", end, error);
}

static bool add_tensor(const qn_file *file, const char *name, const json_object *entry, qn_tensor_list *list,
                       quern_error *error) {
    if (!qn_is_sound_name(name, strlen(name))) {
        return qn_fail(error, QUERN_ERROR_FORMAT,
                       "the header is damaged: a tensor's name is empty, is not text, or passes the limit of %s bytes",
                       qn_grouped(QN_MAX_NAME_BYTES).text);
    }

    qn_tensor tensor = {.name = name, .shape = {1, 1, 1, 1}, .file = file};
    uint64_t end = 0;
    if (!read_type(entry, &tensor, error) || !read_shape(entry, &tensor, error) ||
        !read_range(entry, &tensor.offset, &end, error)) {
        qn_error_prefix(error, "tensor %s", name);
        return false;
    }
    if (!qn_tensor_list_add(list, &tensor, error)) {
        return false;
    }

    uint64_t bytes = list->tensors[list->count - 1].bytes;
    return tensor.offset + bytes == end ||
           qn_fail(error, QUERN_ERROR_FORMAT,
                   "the header is damaged: tensor %s needs %s bytes for its shape and type, but runs from %s to %s",
                   name, qn_grouped(bytes).text, qn_grouped(tensor.offset).text, qn_grouped(end).text);
}

static bool add_tensors(const qn_file *file, const json_object *header, uint64_t data_start, qn_tensor_list *list,
                        quern_error *error) {
    size_t first = list->count;
    json_object_iter member;
    json_object_object_foreachC(header, member) {
        if (strcmp(member.key, "__metadata__") != 0 && !add_tensor(file, member.key, member.val, list, error)) {
            return false;
        }
    }
    if (!qn_tensor_list_place(list, first, data_start, 1, error) || !qn_tensor_list_check_present(list, first, error)) {
        return false;
    }

    const qn_tensor *last = list->count > first ? &list->tensors[list->count - 1] : NULL;
    uint64_t end = last ? last->offset + last->bytes : data_start;
    return end == qn_file_size(file) ||
           qn_fail(error, QUERN_ERROR_FORMAT,
                   "the tensors end at byte %s, but the file has %s.\nIt is damaged: download it again.",
                   qn_grouped(end).text, qn_grouped(qn_file_size(file)).text);
}

static bool check_header_size(const qn_file *file, uint64_t size, quern_error *error) {
    if (size > QN_SAFETENSORS_MAX_HEADER_BYTES) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s: the header is damaged: it claims %s bytes, and the limit is %s",
                       qn_file_path(file), qn_grouped(size).text, qn_grouped(QN_SAFETENSORS_MAX_HEADER_BYTES).text);
    }
    if (sizeof size + size > qn_file_size(file)) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s: the header ends at byte %s, but the file has %s.\n%s",
                       qn_file_path(file), qn_grouped(sizeof size + size).text, qn_grouped(qn_file_size(file)).text,
                       QN_INCOMPLETE_ADVICE);
    }
    return true;
}

static bool read_header(const qn_file *file, qn_tensor_list *list, quern_error *error) {
    uint64_t size = 0;
    if (!qn_expect_content(file, QN_CONTENT_SAFETENSORS, error) || !qn_file_read(file, 0, sizeof size, &size, error) ||
        !check_header_size(file, size, error)) {
        return false;
    }
    char *text = qn_alloc(size, 1, error);
    if (!text || !qn_file_read(file, sizeof size, size, text, error)) {
        qn_free(text);
        return false;
    }

    json_object *header = qn_json_parse_object(text, size, QN_JSON_UNIQUE_KEYS, error);
    bool succeeded = header && add_tensors(file, header, sizeof size + size, list, error);
    if (!succeeded) {
        bool is_damaged = !header && error && error->status != QUERN_ERROR_MEMORY;
        qn_error_prefix(error, "%s%s", qn_file_path(file), is_damaged ? ": the header is damaged" : "");
    }
    json_object_put(header);
    qn_free(text);
    return succeeded;
}

static const qn_file *add_file(const char *folder, const char *name, qn_tensor_list *list, quern_error *error) {
    char *path = qn_path_join(folder, name, error);
    const qn_file *file = path ? qn_tensor_list_open(list, path, error) : NULL;
    if (path && !file && qn_path_kind_of(path) == QN_PATH_MISSING) {
        qn_error_set(error, QUERN_ERROR_IO, "%s: this file of the model is missing.\n%s", path, QN_INCOMPLETE_ADVICE);
    }
    qn_free(path);
    return file && read_header(file, list, error) ? file : NULL;
}

bool qn_safetensors_read_file(const char *folder, const char *name, qn_tensor_list *list, quern_error *error) {
    return add_file(folder, name, list, error) && qn_tensor_list_finish(list, error);
}

// Only the name is judged. Links are followed, since the hub's cache is made of them.
static bool stays_in_folder(const char *name) {
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && memcmp(part, "..", length) == 0) { // "", "." or ".."
            return false;
        }
        part += length;
        if (*part == '\0') {
            return true;
        }
    }
}

// `shards` maps the name of each shard read so far to its number among the list's files.
static bool add_shards(const char *folder, const json_object *weight_map, json_object *shards, qn_tensor_list *list,
                       quern_error *error) {
    json_object_iter member;
    json_object_object_foreachC(weight_map, member) {
        const char *shard = NULL;
        if (!qn_json_as_string(member.val, member.key, &shard, NULL) || !stays_in_folder(shard)) {
            const char *given = json_object_to_json_string_ext(member.val, JSON_C_TO_STRING_NOSLASHESCAPE);
            return qn_fail(error, QUERN_ERROR_FORMAT,
                           "%s: the index must name a file inside the folder for tensor %s, not %s", folder, member.key,
                           given ? given : "this");
        }
        if (qn_json_member(shards, shard)) {
            continue;
        }

        json_object *number = json_object_new_uint64(list->file_count);
        if (!number || !qn_json_put_member(shards, shard, number)) {
            return qn_fail(error, QUERN_ERROR_MEMORY, "out of memory while reading the index");
        }
        if (!add_file(folder, shard, list, error)) {
            return false;
        }
    }
    return true;
}

static bool check_shards(const json_object *weight_map, const json_object *shards, const qn_tensor_list *list,
                         quern_error *error) {
    json_object_iter member;
    json_object_object_foreachC(weight_map, member) {
        const json_object *number = qn_json_member(shards, json_object_get_string(member.val));
        const qn_file *file = list->files[json_object_get_uint64(number)];
        const qn_tensor *tensor = qn_tensor_list_find(list, member.key);
        if (!tensor || tensor->file != file) {
            return qn_fail(error, QUERN_ERROR_FORMAT,
                           "%s: the index places tensor %s in this file, which does not hold it.\n"
                           "Download all the model's files from the same revision.",
                           qn_file_path(file), member.key);
        }
    }
    return true;
}

bool qn_safetensors_read_shards(const char *folder, const json_object *index, qn_tensor_list *list,
                                quern_error *error) {
    const json_object *weight_map = qn_json_member(index, "weight_map");
    if (!json_object_is_type(weight_map, json_type_object) || json_object_object_length(weight_map) == 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s: the index has no weight_map that lists tensors", folder);
    }
    json_object *shards = json_object_new_object();
    if (!shards) {
        return qn_fail(error, QUERN_ERROR_MEMORY, "out of memory while reading the index");
    }

    bool succeeded = add_shards(folder, weight_map, shards, list, error) && qn_tensor_list_finish(list, error) &&
                     check_shards(weight_map, shards, list, error);
    json_object_put(shards);
    return succeeded;
}

bool qn_safetensors_index_names(const json_object *index, const char *shard) {
    const json_object *weight_map = qn_json_member(index, "weight_map");
    if (!json_object_is_type(weight_map, json_type_object)) {
        return false;
    }
    json_object_iter member;
    json_object_object_foreachC(weight_map, member) {
        const char *name = NULL;
        if (qn_json_as_string(member.val, member.key, &name, NULL) && strcmp(name, shard) == 0) {
            return true;
        }
    }
    return false;
}
