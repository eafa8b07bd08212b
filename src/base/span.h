// A run of bytes that something else owns.
#ifndef QN_BASE_SPAN_H
#define QN_BASE_SPAN_H

#include <string.h>

#include "base/checked.h"

typedef struct qn_span {
    const char *bytes;
    size_t size;
} qn_span;

static inline qn_span qn_span_of(const char *text) {
    return (qn_span){text, strlen(text)};
}

static inline bool qn_span_is(qn_span span, const char *text) {
    return span.size == strlen(text) && (span.size == 0 || memcmp(span.bytes, text, span.size) == 0);
}

// By their bytes, for qsort and bsearch: of spans, or of structs that begin with one.
static inline int qn_span_compare(const void *a, const void *b) {
    const qn_span *left = a;
    const qn_span *right = b;
    int order = memcmp(left->bytes, right->bytes, qn_min(left->size, right->size));
    return order != 0 ? order : (left->size > right->size) - (left->size < right->size);
}

#endif
