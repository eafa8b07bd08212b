// A pre-tokenizer's regular expression, written for Oniguruma as in tokenizer.json and run by PCRE2.
#ifndef QN_TEXT_TOKENIZER_PATTERN_H
#define QN_TEXT_TOKENIZER_PATTERN_H

#include <stddef.h>

#include "base/error.h"

enum {
    QN_MAX_PATTERN_SIZE = 16384
};

typedef struct qn_pattern qn_pattern;

// Syntax that means something else to PCRE2 is translated or refused. A `literal` source has no syntax.
qn_pattern *qn_pattern_create(const char *source, bool literal, quern_error *error);
void qn_pattern_destroy(qn_pattern *pattern);

// What one thread needs to search with any pattern.
typedef struct qn_pattern_matcher qn_pattern_matcher;

qn_pattern_matcher *qn_pattern_matcher_create(quern_error *error);
void qn_pattern_matcher_destroy(qn_pattern_matcher *matcher);

typedef struct qn_match {
    bool found;
    size_t start;
    size_t end;
} qn_match;

// Finds the first match at or after the character at `from`, in text that is valid UTF-8.
bool qn_pattern_find(const qn_pattern *pattern, qn_pattern_matcher *matcher, const char *text, size_t size, size_t from,
                     qn_match *match, quern_error *error);

#endif
