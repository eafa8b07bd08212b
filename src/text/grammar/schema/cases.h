// Multiplies out $ref, allOf, anyOf and oneOf. What is left is a list of cases, any of which a value may meet, and each
// a list of terms, all of which it must. Properties and items are expanded only when they are reached, so recursion
// ends.
#ifndef QN_TEXT_GRAMMAR_SCHEMA_CASES_H
#define QN_TEXT_GRAMMAR_SCHEMA_CASES_H

#include "text/grammar/schema/document.h"

// At most one is set, and with none the term is the value null. It has no padding, so it can be in a memo's key.
typedef struct qn_term {
    json_object *schema;   // an object, of which only the keywords that apply no other schema count
    json_object *required; // the name of a property that an object must have
    json_object *value;    // that the value must equal
} qn_term;

static inline bool qn_term_is_value(const qn_term *term) {
    return !term->schema && !term->required;
}

typedef struct qn_case {
    const qn_term *terms;
    size_t count;
} qn_case;

typedef struct qn_cases {
    const qn_case *items;
    size_t count;
} qn_cases;

// Pays for a pass over the terms that looks up a few keywords in each, and perhaps a name. False after any failure.
bool qn_spend_on_case(qn_document *document, qn_case c, size_t name_size);

// What any value meets.
qn_cases qn_cases_any(void);

// Those of `cases` that meet a term or a schema too. A NULL schema changes nothing, and a failure leaves no case.
qn_cases qn_cases_with_term(qn_document *document, qn_cases cases, qn_term term);
qn_cases qn_cases_with_schema(qn_document *document, qn_cases cases, json_object *schema);

#endif
