// Writes the files of a model that an input describes.
#include <stdio.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "support/file_writer.h"

enum {
    MOST_WEIGHT_BYTES = 2 << 20,
    GGUF_ALIGNMENT = 32,
};

static const char *const file_names[] = {
    "config.json",       "generation_config.json",  "tokenizer.json",      "tokenizer_config.json",
    "added_tokens.json", "special_tokens_map.json", "chat_template.jinja", "model.safetensors.index.json",
};

void fuzz_append_weights(const char *path, uint64_t size) {
    // Small and positive as F32, F16 and BF16, and as the scales of blocks.
    static uint16_t weights[MOST_WEIGHT_BYTES / 2];
    uint64_t seed = 1;
    for (size_t at = weights[0] == 0 ? 0 : QN_COUNT(weights); at < QN_COUNT(weights); at++) {
        weights[at] = (uint16_t)(0x3c3c | (next_random(&seed, 1 << 16) & 0x0181));
    }

    FILE *file = fopen(path, "ab");
    assert_non_null(file);
    uint64_t had = (uint64_t)ftell(file);
    if (size > had && size - had <= sizeof weights) {
        assert_int_equal(fwrite(weights, size - had, 1, file), 1);
    }
    assert_int_equal(fclose(file), 0);
}

json_object *fuzz_list_tensors(const char *path) {
    qn_model_file *file = open_model_file(path);
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    assert_true(qn_model_file_tensors(file, &tensors, &count, NULL));

    json_object *list = json_object_new_object();
    for (const qn_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        json_object *entry = json_object_new_object();
        json_object *shape = json_object_new_array();
        for (uint32_t dimension = tensor->dimension_count; dimension-- > 0;) {
            json_object_array_add(shape, json_object_new_int64((int64_t)tensor->shape[dimension]));
        }
        json_object_object_add(entry, "dtype", json_object_new_string(qn_type_info_of(tensor->type)->name));
        json_object_object_add(entry, "shape", shape);
        json_object_object_add(list, tensor->name, entry);
    }
    qn_model_file_close(file);
    return list;
}

static json_object *object_member(const json_object *object, const char *key) {
    json_object *member = qn_json_member(object, key);
    return json_object_is_type(member, json_type_object) ? member : NULL;
}

static qn_type type_of(const json_object *entry) {
    return qn_type_named(fuzz_text_of(entry, "dtype") ? fuzz_text_of(entry, "dtype") : "");
}

static size_t count_dimensions(const json_object *entry) {
    const json_object *shape = qn_json_member(entry, "shape");
    return json_object_is_type(shape, json_type_array) ? json_object_array_length(shape) : 0;
}

static uint64_t dimension_of(const json_object *entry, size_t index) {
    return json_object_get_uint64(json_object_array_get_idx(qn_json_member(entry, "shape"), index));
}

static uint64_t bytes_of(const json_object *entry) {
    uint64_t values = 1;
    for (size_t index = 0; index < count_dimensions(entry); index++) {
        values = qn_saturating_multiply(values, dimension_of(entry, index));
    }
    return qn_type_info_of(type_of(entry)) ? qn_row_bytes(type_of(entry), qn_min(values, 1ULL << 50)) : 0;
}

// The tiny models' "metadata" or "files".
static const json_object *tiny_tokenizer(const char *key) {
    static json_object *common;
    common = common ? common : tiny_model_recipe("common");
    return qn_json_member(common, key);
}

static void add_gguf_tensors(gguf_writer *writer, const json_object *tensors) {
    json_object_iter entry;
    json_object_object_foreachC(tensors, entry) {
        writer->tensor_count++;
        append_string(&writer->tensors, entry.key);
        append_integer(&writer->tensors, count_dimensions(entry.val), 4);
        for (size_t index = count_dimensions(entry.val); index-- > 0;) {
            append_integer(&writer->tensors, dimension_of(entry.val, index), 8);
        }
        append_integer(&writer->tensors, type_of(entry.val), 4);
        append_integer(&writer->tensors, writer->data_bytes, 8);
        writer->data_bytes += qn_round_up(bytes_of(entry.val), GGUF_ALIGNMENT);
    }
}

static void write_gguf(const json_object *document, bool has_tokenizer, const char *path) {
    gguf_writer writer = {0};
    const json_object *keys = object_member(document, "gguf");
    gguf_add_json(&writer, keys);
    if (has_tokenizer && !qn_json_member(keys, "tokenizer.ggml.model")) {
        gguf_add_json(&writer, tiny_tokenizer("metadata"));
    }
    if (object_member(document, "tensors")) {
        add_gguf_tensors(&writer, object_member(document, "tensors"));
    }

    uint64_t data_bytes = writer.data_bytes;
    writer.data_bytes = 0;
    fuzz_append_weights(path, qn_round_up(gguf_write(&writer, path), GGUF_ALIGNMENT) + data_bytes);
}

static void write_safetensors(json_object *tensors, const char *path) {
    uint64_t offset = 0;
    json_object_iter entry;
    json_object_object_foreachC(tensors, entry) {
        if (json_object_is_type(entry.val, json_type_object) && !qn_json_member(entry.val, "data_offsets")) {
            json_object *range = json_object_new_array();
            json_object_array_add(range, json_object_new_uint64(offset));
            json_object_array_add(range, json_object_new_uint64(offset + bytes_of(entry.val)));
            json_object_object_add(entry.val, "data_offsets", range);
        }
        offset += bytes_of(entry.val);
    }

    const char *header = json_object_get_string(tensors);
    safetensors_write(path, header, 0);
    fuzz_append_weights(path, sizeof(uint64_t) + strlen(header) + offset);
}

static void write_folder(const json_object *document, bool has_tokenizer, const char *folder) {
    for (size_t index = 0; index < QN_COUNT(file_names); index++) {
        const char *name = file_names[index];
        const char *text = fuzz_text_of(document, name);
        text = !text && has_tokenizer ? fuzz_text_of(tiny_tokenizer("files"), name) : text;
        (void)remove(test_path_in(folder, name));
        if (text) {
            test_write_text(folder, name, text);
        }
    }

    (void)remove(test_path_in(folder, "model.safetensors"));
    if (object_member(document, "tensors")) {
        write_safetensors(object_member(document, "tensors"), test_path_in(folder, "model.safetensors"));
    }
}

const char *fuzz_write_document(const json_object *document, bool has_tokenizer) {
    static char file[TEST_PATH_SIZE];
    static char folder[TEST_PATH_SIZE];
    if (!file[0]) {
        test_scratch_path(file, "document.gguf");
        test_new_folder(folder);
    }

    if (object_member(document, "gguf")) {
        write_gguf(document, has_tokenizer, file);
        return file;
    }
    write_folder(document, has_tokenizer, folder);
    return folder;
}
