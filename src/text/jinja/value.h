// The values of a template, which behave as Python's do. They are passed by value and, but for namespaces and
// cursors, never change. What they point to belongs to the run, the template or the caller's JSON.
#ifndef QN_TEXT_JINJA_VALUE_H
#define QN_TEXT_JINJA_VALUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "text/marked.h"

typedef enum jinja_kind {
    JINJA_ABSENT, // an argument that was not given; a template never sees one
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOLEAN,
    JINJA_INTEGER,
    JINJA_FLOAT,
    JINJA_BIG_INTEGER, // above INT64_MAX, kept as its digits: it prints and compares, but takes no arithmetic
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_RANGE,
    JINJA_VIEW, // a dict's keys, values or items
    JINJA_GENERATOR,
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_CYCLER,
    JINJA_JOINER,
    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_FUNCTION,
    JINJA_KIND_COUNT,
} jinja_kind;

typedef enum jinja_flavor {
    JINJA_PLAIN,
    JINJA_MARKUP, // a string marked safe, which escapes the HTML in what is added to it
    JINJA_KEYS,   // the three views
    JINJA_VALUES,
    JINJA_ITEMS,
    JINJA_GROUP,     // a tuple from groupby, whose items have names
    JINJA_NO_MEMBER, // undefined, for want of an attribute or item rather than a variable
    JINJA_FORBIDDEN, // undefined, because the method would change its object
} jinja_flavor;

typedef struct jinja_value jinja_value;

struct jinja_value {
    uint8_t kind;
    uint8_t flavor;
    uint8_t origin; // of the text that it prints as, except where a string or an item has its own
    union {
        int64_t integer; // a boolean too
        double number;
        struct { // a string (always well-formed UTF-8), a big integer, or the name that is undefined
            const char *text;
            size_t size;
            const uint8_t *origins; // for each byte, or NULL
            struct jinja_room *text_room;
        };
        struct { // a list, tuple, range or view
            const jinja_value *items;
            size_t count;
            int64_t stride; // slices share their items
            union {
                struct jinja_room *item_room;
                int64_t first; // of a range
            };
        };
        struct {
            const struct jinja_builtin *builtin;
            const jinja_value *self; // of a method, or NULL
        };
        struct jinja_dict *dict;     // a namespace too
        struct jinja_cursor *cursor; // a generator, cycler or joiner
        struct jinja_loop *loop;
        const struct jinja_macro *macro;
    };
};

// A buffer with space at both ends. A value that reaches the edge of the used part grows in place, which the other
// values in the buffer cannot see. This keeps `ns.text = ns.text + more` linear.
typedef struct jinja_room {
    char *bytes;
    size_t capacity;
    size_t used_from;
    size_t used_to;
} jinja_room;

typedef struct jinja_cursor {
    jinja_value source;
    size_t position;
} jinja_cursor;

static inline jinja_value qn_jinja_undefined(void) {
    return (jinja_value){.kind = JINJA_UNDEFINED, .text = ""};
}

static inline jinja_value qn_jinja_none(void) {
    return (jinja_value){.kind = JINJA_NONE};
}

static inline jinja_value qn_jinja_boolean(bool truth) {
    return (jinja_value){.kind = JINJA_BOOLEAN, .integer = truth};
}

static inline jinja_value qn_jinja_integer(int64_t integer) {
    return (jinja_value){.kind = JINJA_INTEGER, .integer = integer};
}

static inline jinja_value qn_jinja_float(double number) {
    return (jinja_value){.kind = JINJA_FLOAT, .number = number};
}

// These two do not copy the text, and count it as the template's.
static inline jinja_value qn_jinja_string(const char *text, size_t size) {
    return (jinja_value){.kind = JINJA_STRING, .text = text, .size = size};
}

static inline jinja_value qn_jinja_literal(const char *text) {
    return qn_jinja_string(text, strlen(text));
}

// Does not copy the items.
static inline jinja_value qn_jinja_list(const jinja_value *items, size_t count) {
    return (jinja_value){.kind = JINJA_LIST, .items = items, .count = count, .stride = 1};
}

static inline jinja_value qn_jinja_with_origin(jinja_value value, uint8_t origin) {
    value.origin = origin;
    return value;
}

static inline jinja_value qn_jinja_with_flavor(jinja_value value, uint8_t flavor) {
    value.flavor = flavor;
    return value;
}

static inline bool qn_jinja_is_integer(jinja_value value) {
    return value.kind == JINJA_INTEGER || value.kind == JINJA_BOOLEAN;
}

static inline bool qn_jinja_is_number(jinja_value value) {
    return value.kind >= JINJA_BOOLEAN && value.kind <= JINJA_BIG_INTEGER;
}

static inline bool qn_jinja_is_sequence(jinja_value value) {
    return value.kind >= JINJA_LIST && value.kind <= JINJA_RANGE;
}

// Whether an optional argument is there and is not none.
static inline bool qn_jinja_is_given(jinja_value value) {
    return value.kind != JINJA_ABSENT && value.kind != JINJA_NONE;
}

// The argument, unless it is absent.
static inline jinja_value qn_jinja_or(jinja_value argument, jinja_value fallback) {
    return argument.kind == JINJA_ABSENT ? fallback : argument;
}

// The same, where none also asks for the fallback.
static inline jinja_value qn_jinja_given_or(jinja_value argument, jinja_value fallback) {
    return qn_jinja_is_given(argument) ? argument : fallback;
}

// An item of a list, tuple, range or view.
static inline jinja_value qn_jinja_at(jinja_value sequence, size_t index) {
    if (sequence.kind == JINJA_RANGE) {
        return qn_jinja_integer((int64_t)((uint64_t)sequence.first + index * (uint64_t)sequence.stride));
    }
    return sequence.items[(int64_t)index * sequence.stride];
}

bool qn_jinja_is_true(jinja_value value);

// Python's name for its type.
const char *qn_jinja_type_name(jinja_value value);

// The nearest double to a number of any kind.
double qn_jinja_to_double(jinja_value number);

#endif
