// Telling what a file is from its first bytes.
#ifndef QN_FORMAT_IDENTIFY_H
#define QN_FORMAT_IDENTIFY_H

#include "base/file.h"

typedef enum qn_content {
    QN_CONTENT_UNKNOWN,
    QN_CONTENT_GGUF,
    QN_CONTENT_SAFETENSORS,
    QN_CONTENT_JSON,
    QN_CONTENT_WHISPER_BIN,
} qn_content;

// Fails, saying what to do, for the things that turn up in a model file's place: a Git LFS pointer, a web page, an
// empty file, a format that Quern does not read.
bool qn_identify_path(const char *path, qn_content *content, uint64_t *size, quern_error *error);

// Fails as above, and for any content but `expected`.
bool qn_expect_content(const qn_file *file, qn_content expected, quern_error *error);

#endif
