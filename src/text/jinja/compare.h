// Equality, order, membership and hashing, as in Python.
#ifndef QN_TEXT_JINJA_COMPARE_H
#define QN_TEXT_JINJA_COMPARE_H

#include "text/jinja/run.h"

typedef enum jinja_comparison {
    JINJA_EQUAL,
    JINJA_NOT_EQUAL,
    JINJA_LESS,
    JINJA_LESS_OR_EQUAL,
    JINJA_GREATER,
    JINJA_GREATER_OR_EQUAL,
    JINJA_IN,
    JINJA_NOT_IN,
} jinja_comparison;

bool qn_jinja_equal(jinja_run *run, jinja_value left, jinja_value right);
bool qn_jinja_compare(jinja_run *run, jinja_comparison comparison, jinja_value left, jinja_value right);

// Python's `is`.
bool qn_jinja_identical(jinja_run *run, jinja_value left, jinja_value right);

// Fails for what cannot be a key.
uint64_t qn_jinja_hash(jinja_run *run, jinja_value value);

#endif
