// A run of bytes that grows.
#ifndef QN_BASE_BYTES_H
#define QN_BASE_BYTES_H

#include <stddef.h>

#include "base/error.h"

// A zeroed one is empty and ready. After any call below succeeds, data[size] is a NUL.
typedef struct qn_bytes {
    char *data;
    size_t size;
    size_t capacity;
} qn_bytes;

// Makes room for `extra` more bytes, so that appending them allocates nothing.
bool qn_bytes_reserve(qn_bytes *bytes, size_t extra, quern_error *error);

bool qn_bytes_append(qn_bytes *bytes, const void *data, size_t size, quern_error *error);
bool qn_bytes_print(qn_bytes *bytes, quern_error *error, const char *format, ...) QN_PRINTF(3, 4);

// Frees the data and leaves `bytes` empty.
void qn_bytes_release(qn_bytes *bytes);

#endif
