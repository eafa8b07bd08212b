// GGUF files, versions 2 and 3.
#ifndef QN_FORMAT_GGUF_H
#define QN_FORMAT_GGUF_H

#include "format/metadata.h"
#include "format/tensor_list.h"

enum {
    QN_GGUF_MAX_HEADER_BYTES = 256 << 20, // a vocabulary of 262,144 tokens takes about 15 MiB
    QN_GGUF_MAX_KEYS = 65536,
    QN_GGUF_MAX_NESTING = 16,
};

// The metadata of one file, and the memory that it points into. Zero it first, and release it after a failure too.
typedef struct qn_gguf {
    qn_metadata metadata;
    uint8_t *header;
    qn_arena texts;
} qn_gguf;

// Reads one file's header and adds its tensors to `list`, without checking that their data is there. `*needed` is as
// for qn_model_file_open_header.
bool qn_gguf_read_header(qn_gguf *gguf, const qn_file *file, qn_tensor_list *list, uint64_t *needed,
                         quern_error *error);

// Reads a whole model from its only or first file, and finishes `list`.
bool qn_gguf_read_model(qn_gguf *gguf, const char *path, qn_tensor_list *list, quern_error *error);

void qn_gguf_release(qn_gguf *gguf);

// The part's number, from 1, in a name like model-00002-of-00005.gguf. 0 for any other name.
uint32_t qn_gguf_part_in_name(const char *path);

#endif
