// Python's two ways to format a string: the % operator and str.format.
#ifndef QN_TEXT_JINJA_FORMAT_H
#define QN_TEXT_JINJA_FORMAT_H

#include "text/jinja/builtins.h"

// `values` is a tuple, a dict for fields such as %(name)s, or a single value.
jinja_value qn_jinja_format_percent(jinja_run *run, jinja_value format, jinja_value values);

jinja_value qn_jinja_format_braces(jinja_run *run, jinja_value format, const jinja_arguments *arguments);

// How to lay out one value. A char of 0 means that the format does not say.
typedef struct jinja_field {
    jinja_value fill;
    char align; // one of < > ^ =
    char sign;  // one of + - and the space
    char grouping;
    char type;
    bool alternate;
    int64_t width;
    int64_t precision;    // negative if not given
    int64_t least_digits; // of an integer
} jinja_field;

jinja_field qn_jinja_default_field(void);

// Lays out a string or a number.
jinja_value qn_jinja_format_field(jinja_run *run, jinja_value value, const jinja_field *field);

#endif
