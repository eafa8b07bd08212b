// What a schema says of values in tags, where strings have no quotes. A grammar and the reader of its replies both go
// by it, so that they agree on whether 1 is a string.
#ifndef QN_TEXT_GRAMMAR_TAG_KEYS_H
#define QN_TEXT_GRAMMAR_TAG_KEYS_H

#include "base/span.h"
#include "text/grammar/automaton.h"

// Whole numbers are a type of their own, so "number" is two.
enum {
    QN_JSON_NULL = 1,
    QN_JSON_BOOLEAN = 2,
    QN_JSON_INTEGER = 4,
    QN_JSON_FRACTION = 8,
    QN_JSON_STRING = 16,
    QN_JSON_ARRAY = 32,
    QN_JSON_OBJECT = 64,
    QN_JSON_ANY = 127,
};

typedef struct qn_tag_key {
    qn_span name;
    unsigned types; // that its value may have

    // If a rule allows it strings and other values, but not all: just the texts that are no string. Otherwise NULL.
    const qn_automaton *json;
} qn_tag_key;

typedef struct qn_tag_keys {
    const qn_tag_key *named; // in order
    size_t count;
    qn_tag_key others;
} qn_tag_keys;

// `keys` may be NULL. A key of which they say nothing may have any type.
const qn_tag_key *qn_tag_key_named(const qn_tag_keys *keys, qn_span name);

#endif
