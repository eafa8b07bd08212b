// The start of some text from a file, made fit for an error message.
#ifndef QN_TEXT_TOKENIZER_EXCERPT_H
#define QN_TEXT_TOKENIZER_EXCERPT_H

#include <stddef.h>

// Returned by value, so that `qn_excerpt_of(...).text` can be an argument of a message.
typedef struct qn_excerpt {
    char text[100];
} qn_excerpt;

// Control characters and stray bytes are written as \xNN, and "..." marks a cut.
qn_excerpt qn_excerpt_of(const char *bytes, size_t size);
qn_excerpt qn_excerpt_of_name(const char *name);

#endif
