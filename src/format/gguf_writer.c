// Writes the header of a GGUF file of version 3, with the default alignment.
#include "format/gguf_writer.h"

#include <string.h>

#include "base/checked.h"

enum {
    VERSION = 3,
    ALIGNMENT = 32,
    COUNTS_OFFSET = 8,
    PREAMBLE_BYTES = 24, // the signature, the version and the two counts
};

void qn_gguf_append(qn_gguf_writer *writer, const void *bytes, size_t size) {
    if (writer->error.status == QUERN_OK && size > 0) {
        (void)qn_bytes_append(&writer->header, bytes, size, &writer->error);
    }
}

static void append_u32(qn_gguf_writer *writer, uint32_t value) {
    qn_gguf_append(writer, &value, sizeof value);
}

static void append_u64(qn_gguf_writer *writer, uint64_t value) {
    qn_gguf_append(writer, &value, sizeof value);
}

void qn_gguf_append_string(qn_gguf_writer *writer, const char *text, size_t size) {
    append_u64(writer, size);
    qn_gguf_append(writer, text, size);
}

static void start_once(qn_gguf_writer *writer) {
    static const char preamble[PREAMBLE_BYTES] = {'G', 'G', 'U', 'F', VERSION};
    if (writer->header.size == 0) {
        qn_gguf_append(writer, preamble, sizeof preamble);
    }
}

static void put(qn_gguf_writer *writer, const char *key, qn_metadata_kind kind, const void *value, size_t size) {
    start_once(writer);
    writer->key_count++;
    qn_gguf_append_string(writer, key, strlen(key));
    append_u32(writer, kind);
    qn_gguf_append(writer, value, size);
}

void qn_gguf_put_bool(qn_gguf_writer *writer, const char *key, bool value) {
    uint8_t byte = value;
    put(writer, key, QN_METADATA_BOOL, &byte, sizeof byte);
}

void qn_gguf_put_u32(qn_gguf_writer *writer, const char *key, uint32_t value) {
    put(writer, key, QN_METADATA_U32, &value, sizeof value);
}

void qn_gguf_put_i32(qn_gguf_writer *writer, const char *key, int32_t value) {
    put(writer, key, QN_METADATA_I32, &value, sizeof value);
}

void qn_gguf_put_float(qn_gguf_writer *writer, const char *key, float value) {
    put(writer, key, QN_METADATA_F32, &value, sizeof value);
}

void qn_gguf_put_string(qn_gguf_writer *writer, const char *key, const char *value) {
    put(writer, key, QN_METADATA_STRING, NULL, 0);
    qn_gguf_append_string(writer, value, strlen(value));
}

void qn_gguf_put_array(qn_gguf_writer *writer, const char *key, qn_metadata_kind kind, uint64_t count) {
    put(writer, key, QN_METADATA_ARRAY, NULL, 0);
    append_u32(writer, kind);
    append_u64(writer, count);
}

void qn_gguf_put_entry(qn_gguf_writer *writer, const qn_metadata_entry *entry) {
    if (entry->is_array) {
        qn_gguf_put_array(writer, entry->key, entry->kind, entry->count);
    } else {
        put(writer, entry->key, entry->kind, NULL, 0);
    }
    qn_gguf_append(writer, entry->data, entry->data_bytes);
}

uint64_t qn_gguf_put_tensor(qn_gguf_writer *writer, const char *name, qn_type type, const uint64_t *shape,
                            uint32_t dimension_count) {
    start_once(writer);
    qn_gguf_append_string(writer, name, strlen(name));
    append_u32(writer, dimension_count);
    uint64_t values = 1;
    for (uint32_t dimension = 0; dimension < dimension_count; dimension++) {
        append_u64(writer, shape[dimension]);
        values *= shape[dimension];
    }

    uint64_t offset = writer->data_bytes;
    writer->data_bytes += qn_round_up(qn_row_bytes(type, values), ALIGNMENT);
    writer->tensor_count++;
    append_u32(writer, type);
    append_u64(writer, offset);
    return offset;
}

bool qn_gguf_finish(qn_gguf_writer *writer, quern_error *error) {
    static const char padding[ALIGNMENT] = {0};
    start_once(writer);
    qn_gguf_append(writer, padding, (ALIGNMENT - writer->header.size % ALIGNMENT) % ALIGNMENT);
    if (writer->error.status != QUERN_OK) {
        return qn_fail_with(error, &writer->error);
    }

    const uint64_t counts[] = {writer->tensor_count, writer->key_count};
    memcpy(writer->header.data + COUNTS_OFFSET, counts, sizeof counts);
    return true;
}
