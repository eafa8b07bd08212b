// Regular expressions as JSON Schema has them: ECMA-262's, by code points, and matching anywhere unless anchored.
// PCRE2 can say whether a text matches, but not whether it can still be completed within a bound on its length.
#ifndef QN_TEXT_GRAMMAR_REGEX_H
#define QN_TEXT_GRAMMAR_REGEX_H

#include "text/grammar/automaton.h"
#include "text/grammar/grammar.h"

typedef struct qn_character_range {
    uint32_t first;
    uint32_t last;
} qn_character_range;

typedef enum qn_regex_kind {
    QN_REGEX_SET,
    QN_REGEX_SEQUENCE,
    QN_REGEX_CHOICE,
    QN_REGEX_REPEAT,
    QN_REGEX_START,
    QN_REGEX_END,
    QN_REGEX_AHEAD,
    QN_REGEX_NOT_AHEAD,
} qn_regex_kind;

typedef struct qn_regex {
    qn_regex_kind kind;
    struct qn_regex *last_child;
    struct qn_regex *previous;  // among its parent's children
    uint32_t least;             // of a repeat
    uint32_t most;              // or QN_UNBOUNDED
    qn_character_range *ranges; // of a set: apart, and in order
    size_t range_count;
    size_t range_capacity;
} qn_regex;

// A choice of sequences. What is malformed, or more than regular, is QUERN_ERROR_UNSUPPORTED.
qn_regex *qn_regex_parse(qn_workshop *shop, const char *pattern, size_t size);

// Accepts the texts in which the pattern finds a match.
const qn_automaton *qn_regex_compile(qn_workshop *shop, const char *pattern, size_t size);

// A pattern in the making. A zeroed one is empty and ready.
typedef struct qn_regex_text {
    char *text;
    size_t size;
    size_t capacity;
} qn_regex_text;

void qn_regex_append(qn_workshop *shop, qn_regex_text *pattern, const char *syntax);

// Appends what matches `text`. With `as_bytes`, each of its bytes stands for the character of that number.
void qn_regex_append_literal(qn_workshop *shop, qn_regex_text *pattern, const char *text, size_t size, bool as_bytes);

#endif
