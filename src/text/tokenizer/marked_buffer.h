// Marked text that is being rewritten, so that each new byte has the origin of the bytes that it came from.
#ifndef QN_TEXT_TOKENIZER_MARKED_BUFFER_H
#define QN_TEXT_TOKENIZER_MARKED_BUFFER_H

#include <string.h>

#include "base/bytes.h"
#include "text/marked.h"

// A zeroed one is empty and ready.
typedef struct qn_marked_buffer {
    qn_bytes text;
    qn_bytes origins; // empty unless `has_origins`
    bool has_origins;
} qn_marked_buffer;

static inline qn_marked_text qn_marked_slice(qn_marked_text text, size_t start, size_t end) {
    return (qn_marked_text){text.text + start, text.origins ? text.origins + start : NULL, end - start};
}

// QN_ORIGIN_TEMPLATE only if every byte has that origin.
static inline qn_origin qn_marked_origin(qn_marked_text text) {
    for (size_t i = 0; text.origins && i < text.size; i++) {
        if (text.origins[i] != QN_ORIGIN_TEMPLATE) {
            return QN_ORIGIN_INPUT;
        }
    }
    return QN_ORIGIN_TEMPLATE;
}

// Empties a buffer, ready for a new version of `source`.
static inline void qn_marked_buffer_reset(qn_marked_buffer *buffer, qn_marked_text source) {
    buffer->text.size = 0;
    buffer->origins.size = 0;
    buffer->has_origins = source.origins != NULL;
}

static inline qn_marked_text qn_marked_buffer_view(const qn_marked_buffer *buffer) {
    const uint8_t *origins = buffer->has_origins ? (const uint8_t *)buffer->origins.data : NULL;
    return (qn_marked_text){buffer->text.data, origins, buffer->text.size};
}

// Appends a part of the source as it is.
static inline bool qn_marked_buffer_copy(qn_marked_buffer *buffer, qn_marked_text part, quern_error *error) {
    return qn_bytes_append(&buffer->text, part.text, part.size, error) &&
           (!buffer->has_origins || qn_bytes_append(&buffer->origins, part.origins, part.size, error));
}

// Appends new bytes of one origin.
static inline bool qn_marked_buffer_add(qn_marked_buffer *buffer, const char *bytes, size_t size, qn_origin origin,
                                        quern_error *error) {
    if (buffer->has_origins) {
        if (!qn_bytes_reserve(&buffer->origins, size, error)) {
            return false;
        }
        memset(buffer->origins.data + buffer->origins.size, (int)origin, size);
        buffer->origins.size += size;
    }
    return qn_bytes_append(&buffer->text, bytes, size, error);
}

static inline void qn_marked_buffer_release(qn_marked_buffer *buffer) {
    qn_bytes_release(&buffer->text);
    qn_bytes_release(&buffer->origins);
}

#endif
