// A run of bytes that grows.
#include "base/bytes.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

bool qn_bytes_reserve(qn_bytes *bytes, size_t extra, quern_error *error) {
    if (!qn_reserve(&bytes->data, &bytes->capacity, qn_saturating_add(bytes->size + 1, extra), 1, error)) {
        return false;
    }
    bytes->data[bytes->size] = '\0';
    return true;
}

bool qn_bytes_append(qn_bytes *bytes, const void *data, size_t size, quern_error *error) {
    if (!qn_bytes_reserve(bytes, size, error)) {
        return false;
    }
    if (size > 0) {
        memcpy(bytes->data + bytes->size, data, size);
    }
    bytes->size += size;
    bytes->data[bytes->size] = '\0';
    return true;
}

bool qn_bytes_print(qn_bytes *bytes, quern_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = qn_vprint(NULL, 0, format, arguments);
    va_end(arguments);

    if (!qn_bytes_reserve(bytes, length, error)) {
        return false;
    }

    va_start(arguments, format);
    bytes->size += qn_vprint(bytes->data + bytes->size, length + 1, format, arguments);
    va_end(arguments);
    return true;
}

void qn_bytes_release(qn_bytes *bytes) {
    qn_free(bytes->data);
    *bytes = (qn_bytes){0};
}
