// Looking ahead in text that is still arriving. A look keeps its first verdict other than QN_YES, so a caller checks
// once, after all that it expects. No look goes far, so it can start again when more has come.
#ifndef QN_TEXT_TOOLS_LOOK_H
#define QN_TEXT_TOOLS_LOOK_H

#include "base/span.h"

typedef enum qn_verdict {
    QN_YES,
    QN_MAYBE, // the text ends too soon to tell
    QN_NO,
} qn_verdict;

typedef struct qn_look {
    const char *text;
    size_t size;
    size_t at;
    qn_verdict verdict;
} qn_look;

static inline bool qn_is_space(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

// NULL is never there.
void qn_look_for(qn_look *look, const char *expected);

// Takes `expected` and returns true if it is there. Its absence is no failure.
bool qn_look_maybe(qn_look *look, const char *expected);

// White space, if there is any.
void qn_look_past_space(qn_look *look);

// From 1 to QN_LONGEST_TOOL_NAME bytes that are not control characters, up to one of `ends`, which is not taken.
qn_span qn_look_name(qn_look *look, const char *ends);

#endif
