// Filters, tests, methods and global functions. Each is one row of a table.
#ifndef QN_TEXT_JINJA_BUILTINS_H
#define QN_TEXT_JINJA_BUILTINS_H

#include "text/jinja/run.h"

enum {
    JINJA_MAX_PARAMETERS = 4
};

typedef struct jinja_arguments {
    jinja_value positional; // a list, valid only during the call
    jinja_value keywords;   // a dict, or absent
} jinja_arguments;

typedef struct jinja_call {
    const struct jinja_builtin *builtin;
    int variant;
    jinja_value self;                        // what is filtered or tested, or whose method it is
    jinja_value given[JINJA_MAX_PARAMETERS]; // by parameter; absent if not given
    jinja_arguments rest;                    // for the signature "*"
} jinja_call;

typedef struct jinja_builtin {
    const char *name;
    jinja_value (*function)(jinja_run *run, const jinja_call *call); // NULL for a method that would change its object
    int variant;                                                     // tells apart the rows that share a function

    // The parameters, between spaces, such as "old:s new:s count:i?". After the colon is what the function may count
    // on: s for a string, i for an integer, n for a number. A question mark makes one optional, and lets it be none.
    // "*" takes any arguments.
    const char *signature;
} jinja_builtin;

// Each table ends with a row of zeros.
extern const jinja_builtin qn_jinja_text_filters[];
extern const jinja_builtin qn_jinja_layout_filters[];
extern const jinja_builtin qn_jinja_number_filters[];
extern const jinja_builtin qn_jinja_collection_filters[];
extern const jinja_builtin qn_jinja_tests[];
extern const jinja_builtin qn_jinja_globals[];
extern const jinja_builtin qn_jinja_string_methods[];
extern const jinja_builtin qn_jinja_sequence_methods[];
extern const jinja_builtin qn_jinja_dict_methods[];
extern const jinja_builtin qn_jinja_cycler_methods[];
extern const jinja_builtin qn_jinja_loop_methods[];

// NULL if there is none by that name.
const jinja_builtin *qn_jinja_find_filter(jinja_value name);
const jinja_builtin *qn_jinja_find_test(jinja_value name);
const jinja_builtin *qn_jinja_find_method(jinja_value object, jinja_value name);

// A function, or absent.
jinja_value qn_jinja_find_global(jinja_value name);

jinja_value qn_jinja_fail_unknown(jinja_run *run, const char *what, jinja_value name);

// Matches the arguments to the signature, and calls. `self` may be NULL.
jinja_value qn_jinja_invoke(jinja_run *run, const jinja_builtin *builtin, const jinja_value *self,
                            const jinja_arguments *arguments);

// An optional argument of type i.
static inline int64_t qn_jinja_integer_or(jinja_value argument, int64_t fallback) {
    return qn_jinja_is_given(argument) ? argument.integer : fallback;
}

#endif
