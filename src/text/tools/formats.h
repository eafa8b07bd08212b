// The ways in which models write tool calls.
#ifndef QN_TEXT_TOOLS_FORMATS_H
#define QN_TEXT_TOOLS_FORMATS_H

#include <stdbool.h>
#include <stddef.h>

enum {
    QN_MAX_CALL_MARKERS = 3,
    QN_LONGEST_TOOL_NAME = 128, // in bytes, and likewise a parameter's
    QN_SHORT_ID_SIZE = 9,
};

typedef enum qn_call_syntax {
    QN_SYNTAX_JSON,    // {"name": "f", "arguments": {"a": 1}}, or a list of those
    QN_SYNTAX_NAMED,   // f[ARGS]{"a": 1}
    QN_SYNTAX_GEMMA,   // call:f{a:1}
    QN_SYNTAX_TAGS,    // <function=f><parameter=a>1</parameter></function>
    QN_SYNTAX_MESSAGE, // {"a": 1}, in a message whose header names f
    QN_SYNTAX_COUNT,
} qn_call_syntax;

// The scanner reads a syntax loosely. The spelling is what templates write, and what a grammar holds a model to:
//     opener list_start CALL [separator CALL]... list_end
//     CALL = before_name NAME [before_id ID] after_name ARGUMENTS after_arguments
// Parts that a format lacks are NULL.
typedef struct qn_call_format {
    qn_call_syntax syntax;
    bool is_opener_optional; // a reply that starts with a call needs none
    const char *opener;
    const char *list_start;
    const char *before_name;
    const char *before_id;
    const char *after_name;
    const char *after_arguments;
    const char *separator;
    const char *list_end;

    const char *other_before_name;            // where the opener is optional: how else models begin a call
    const char *stray_opener;                 // what models also write, in place of the opener
    const char *closer;                       // the marker in after_arguments
    const char *markers[QN_MAX_CALL_MARKERS]; // the parts of the spelling that may be tokens
} qn_call_format;

#define QN_SHORT_ID_DIGITS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define QN_GEMMA_QUOTE "<|\"|>"
#define QN_TAG_FUNCTION "<function="
#define QN_TAG_FUNCTION_END "</function>"
#define QN_TAG_PARAMETER "<parameter="
#define QN_TAG_PARAMETER_END "</parameter>"
#define QN_TAG_VALUE_END "\n" QN_TAG_PARAMETER_END "\n"

// NULL past the last.
const qn_call_format *qn_call_format_at(size_t index);

// Hermes's, which is taught to a model whose template has no format that is known.
const qn_call_format *qn_default_call_format(void);

static inline const char *qn_or_empty(const char *text) {
    return text ? text : "";
}

#endif
