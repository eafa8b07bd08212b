// Builds the header of a GGUF file in memory: first the keys, then the tensors' places.
//
// The first error is kept, and calls after it do nothing, so a caller checks once, at the end.
#ifndef QN_FORMAT_GGUF_WRITER_H
#define QN_FORMAT_GGUF_WRITER_H

#include "format/metadata.h"
#include "quant/types.h"

// A zeroed one is empty and ready. Release `header` when done.
typedef struct qn_gguf_writer {
    qn_bytes header;
    uint64_t key_count;
    uint64_t tensor_count;
    uint64_t data_bytes; // that follow the header
    quern_error error;
} qn_gguf_writer;

void qn_gguf_put_bool(qn_gguf_writer *writer, const char *key, bool value);
void qn_gguf_put_u32(qn_gguf_writer *writer, const char *key, uint32_t value);
void qn_gguf_put_i32(qn_gguf_writer *writer, const char *key, int32_t value);
void qn_gguf_put_float(qn_gguf_writer *writer, const char *key, float value);
void qn_gguf_put_string(qn_gguf_writer *writer, const char *key, const char *value);

// An entry of another file, unchanged.
void qn_gguf_put_entry(qn_gguf_writer *writer, const qn_metadata_entry *entry);

// Starts an array. Exactly `count` items must follow, from the two calls below.
void qn_gguf_put_array(qn_gguf_writer *writer, const char *key, qn_metadata_kind kind, uint64_t count);
void qn_gguf_append(qn_gguf_writer *writer, const void *bytes, size_t size);
void qn_gguf_append_string(qn_gguf_writer *writer, const char *text, size_t size);

// Returns where its data goes, counted from the end of the finished header. `shape` is innermost first.
uint64_t qn_gguf_put_tensor(qn_gguf_writer *writer, const char *name, qn_type type, const uint64_t *shape,
                            uint32_t dimension_count);

bool qn_gguf_finish(qn_gguf_writer *writer, quern_error *error);

#endif
