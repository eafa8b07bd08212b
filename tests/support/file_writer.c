// Small model files built field by field.
#include "support/file_writer.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/checked.h"

enum {
    ALIGNMENT = 32,
    MOST_DATA_BYTES = 1 << 20, // a tensor that claims more gets none
};

static void append(qn_bytes *bytes, const void *data, size_t size) {
    assert_true(qn_bytes_append(bytes, data, size, NULL));
}

void append_integer(qn_bytes *bytes, uint64_t value, size_t size) {
    append(bytes, &value, size);
}

void append_string(qn_bytes *bytes, const char *text) {
    append_integer(bytes, strlen(text), 8);
    append(bytes, text, strlen(text));
}

void gguf_add_key(gguf_writer *writer, const char *key, uint32_t kind) {
    writer->key_count++;
    append_string(&writer->keys, key);
    append_integer(&writer->keys, kind, 4);
}

void gguf_add_u32(gguf_writer *writer, const char *key, uint32_t value) {
    gguf_add_key(writer, key, QN_METADATA_U32);
    append_integer(&writer->keys, value, 4);
}

void gguf_add_string(gguf_writer *writer, const char *key, const char *value) {
    gguf_add_key(writer, key, QN_METADATA_STRING);
    append_string(&writer->keys, value);
}

static qn_metadata_kind kind_of(const json_object *value) {
    switch (json_object_get_type(value)) {
    case json_type_int:
        return QN_METADATA_I32;
    case json_type_double:
        return QN_METADATA_F32;
    case json_type_boolean:
        return QN_METADATA_BOOL;
    case json_type_array:
        return QN_METADATA_ARRAY;
    default:
        return QN_METADATA_STRING;
    }
}

static void append_value(qn_bytes *bytes, json_object *value) {
    qn_metadata_kind kind = kind_of(value);
    if (kind == QN_METADATA_ARRAY) {
        append_integer(bytes, kind_of(json_object_array_get_idx(value, 0)), 4);
        append_integer(bytes, json_object_array_length(value), 8);
        for (size_t i = 0; i < json_object_array_length(value); i++) {
            append_value(bytes, json_object_array_get_idx(value, i));
        }
    } else if (kind == QN_METADATA_STRING) {
        append_string(bytes, value ? json_object_get_string(value) : "");
    } else if (kind == QN_METADATA_F32) {
        float number = (float)json_object_get_double(value);
        uint32_t bits = 0;
        memcpy(&bits, &number, sizeof bits);
        append_integer(bytes, bits, 4);
    } else {
        append_integer(bytes, (uint32_t)json_object_get_int(value), kind == QN_METADATA_BOOL ? 1 : 4);
    }
}

void gguf_add_json(gguf_writer *writer, const json_object *metadata) {
    json_object_iter entry;
    json_object_object_foreachC(metadata, entry) {
        if (entry.val) {
            gguf_add_key(writer, entry.key, kind_of(entry.val));
            append_value(&writer->keys, entry.val);
        }
    }
}

void gguf_add_tensor(gguf_writer *writer, const char *name, uint32_t type, uint64_t columns, uint64_t rows) {
    writer->tensor_count++;
    append_string(&writer->tensors, name);
    append_integer(&writer->tensors, 2, 4);
    append_integer(&writer->tensors, columns, 8);
    append_integer(&writer->tensors, rows, 8);
    append_integer(&writer->tensors, type, 4);
    append_integer(&writer->tensors, writer->data_bytes, 8);

    uint64_t bytes = qn_type_info_of(type) ? qn_saturating_multiply(qn_row_bytes((qn_type)type, columns), rows) : 0;
    writer->data_bytes += bytes <= MOST_DATA_BYTES ? qn_round_up(bytes, ALIGNMENT) : 0;
}

static void write_with_data(const char *path, qn_bytes *file, size_t data_bytes) {
    for (size_t i = 0; i < data_bytes; i++) {
        append_integer(file, i, 1);
    }
    test_write_file(path, file->data, file->size);
    qn_bytes_release(file);
}

size_t gguf_write(gguf_writer *writer, const char *path) {
    qn_bytes file = {0};
    append(&file, "GGUF", 4);
    append_integer(&file, 3, 4);
    append_integer(&file, writer->tensor_count, 8);
    append_integer(&file, writer->key_count, 8);
    append(&file, writer->keys.data, writer->keys.size);
    append(&file, writer->tensors.data, writer->tensors.size);

    size_t header_bytes = file.size;
    while (writer->tensor_count > 0 && file.size % ALIGNMENT != 0) {
        append_integer(&file, 0, 1);
    }
    write_with_data(path, &file, writer->data_bytes);

    qn_bytes_release(&writer->keys);
    qn_bytes_release(&writer->tensors);
    *writer = (gguf_writer){0};
    return header_bytes;
}

void safetensors_write(const char *path, const char *header, size_t data_bytes) {
    qn_bytes file = {0};
    append_integer(&file, strlen(header), 8);
    for (; *header; header++) {
        append(&file, *header == '\'' ? "\"" : header, 1);
    }
    write_with_data(path, &file, data_bytes);
}

void test_new_folder(char path[TEST_PATH_SIZE]) {
    static unsigned count;
    char name[32];
    qn_print(name, sizeof name, "folder%u", count++);
    test_scratch_path(path, name);
    assert_int_equal(mkdir(path, 0700), 0);
}

const char *test_path_in(const char *folder, const char *name) {
    static char path[TEST_PATH_SIZE];
    assert_true(qn_print(path, sizeof path, "%s/%s", folder, name) < sizeof path);
    for (char *slash = strchr(path + strlen(folder) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        assert_true(mkdir(path, 0700) == 0 || errno == EEXIST);
        *slash = '/';
    }
    return path;
}

void test_write_text(const char *folder, const char *name, const char *text) {
    test_write_file(test_path_in(folder, name), text, strlen(text));
}

static bool open_and_list(const char *path, qn_model_file **file, quern_error *error) {
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    *file = qn_model_file_open(path, error);
    return *file && qn_model_file_tensors(*file, &tensors, &count, error);
}

qn_model_file *open_model_file(const char *path) {
    quern_error error = {0};
    qn_model_file *file = NULL;
    assert_succeeded(open_and_list(path, &file, &error), &error);
    return file;
}

void assert_model_refused(const char *path, const char *words) {
    quern_error error = {0};
    qn_model_file *file = NULL;
    bool succeeded = open_and_list(path, &file, &error);
    qn_model_file_close(file);
    assert_refused(succeeded, &error, words);
}
