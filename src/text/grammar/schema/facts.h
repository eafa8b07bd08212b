// What all the terms of a case say together, of a value's type and of values that have no parts.
#ifndef QN_TEXT_GRAMMAR_SCHEMA_FACTS_H
#define QN_TEXT_GRAMMAR_SCHEMA_FACTS_H

#include "text/grammar/schema/cases.h"
#include "text/grammar/schema/numbers.h"

// 0 for a number that is not finite.
unsigned qn_type_of_value(const json_object *value);

// By `type` alone.
unsigned qn_case_types(qn_case c);

// No fewer than those of the values that meet the case.
unsigned qn_case_possible_types(qn_document *document, qn_case c);

// Unlike for json_object_equal, 1 is 1.0.
bool qn_values_are_equal(qn_workshop *shop, json_object *a, json_object *b);

typedef struct qn_values {
    json_object **items;
    size_t count;
} qn_values;

// False if the case has no enum or const. Otherwise gives the values that are in all of them, and of its types.
bool qn_case_values(qn_document *document, qn_case c, qn_values *values);

typedef struct qn_bounds {
    uint32_t least;
    uint32_t most; // or QN_UNBOUNDED
} qn_bounds;

// By a pair of keywords such as minItems and maxItems.
qn_bounds qn_case_bounds(qn_case c, const char *least_name, const char *most_name);

void qn_case_range(qn_document *document, qn_case c, qn_number_range *range);

// Its escapes are the caller's to set.
qn_characters qn_case_characters(qn_document *document, qn_case c);
bool qn_characters_accept(const qn_characters *characters, qn_span text);

// The first schema of the case that has this keyword, or NULL.
json_object *qn_case_schema_with(qn_case c, const char *name);

#endif
