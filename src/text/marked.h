// Text that remembers where each byte came from, so that only a template's own markers become control tokens.
#ifndef QN_TEXT_MARKED_H
#define QN_TEXT_MARKED_H

#include <stddef.h>
#include <stdint.h>

typedef enum qn_origin {
    QN_ORIGIN_TEMPLATE = 0, // the template's own text, and the model's special tokens handed to it
    QN_ORIGIN_INPUT = 1,    // a message, a tool or any other variable of the caller's
} qn_origin;

// A view: it owns nothing.
typedef struct qn_marked_text {
    const char *text;
    const uint8_t *origins; // a qn_origin for each byte; NULL if all are QN_ORIGIN_TEMPLATE
    size_t size;
} qn_marked_text;

#endif
