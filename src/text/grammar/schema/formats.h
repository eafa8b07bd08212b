// The values of `format` that can be enforced.
#ifndef QN_TEXT_GRAMMAR_SCHEMA_FORMATS_H
#define QN_TEXT_GRAMMAR_SCHEMA_FORMATS_H

#include "base/span.h"

typedef struct qn_schema_format {
    const char *name;
    const char *pattern; // that only strings of the format match, though not all of them

    // Of a number, if the format is one of theirs.
    const char *bounds[2];
    bool is_whole;
} qn_schema_format;

// NULL if there is none.
const qn_schema_format *qn_schema_format_named(qn_span name);

#endif
