// Reading JSON into a tree of json-c's, whose own functions walk and free (json_object_put) it.
#ifndef QN_BASE_JSON_H
#define QN_BASE_JSON_H

#include <json.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

// json-c spends about 100 bytes on a value and 800 on an object, so the counts keep a tree under a gigabyte. The
// largest tokenizer.json files hold about 2,000,000 values.
enum {
    QN_JSON_MAX_DEPTH = 128,
    QN_JSON_MAX_VALUES = 5000000,
    QN_JSON_MAX_OBJECTS = 250000,
};

// Parses one value, strictly, but for what real files hold: a byte order mark, UTF-16, and Python's NaN, Infinity and
// -Infinity. Errors give the line and column. The value `null` is a NULL `*value`.
//
// What the tree cannot hold is an error: an integer outside [-2^63, 2^64), and a key that holds U+0000.
// Of equal keys the last counts, as in Python. An escape for half a surrogate pair is read as U+FFFD.
bool qn_json_parse(const char *text, size_t size, json_object **value, quern_error *error);

enum {
    QN_JSON_UNIQUE_KEYS = 1,   // equal keys in one object are an error
    QN_JSON_HUGE_AS_FLOAT = 2, // a huge integer, such as transformers' "no limit" of 10^30, is read as a float
    QN_JSON_NUL_IN_KEYS = 4,   // U+0000 in a key, as in some vocabularies, is read as the bytes C0 80
    QN_JSON_STANDARD_ONLY = 8, // UTF-16 and Python's words are errors
};

typedef struct qn_json_rules {
    unsigned flags;
    size_t depth; // the limits
    size_t values;
    size_t objects;

    // If set, it hears roughly what the tree will take, before that is built. False is QUERN_ERROR_CANCELLED.
    bool (*admit)(void *context, uint64_t bytes);
    void *context;
} qn_json_rules;

bool qn_json_parse_by(const char *text, size_t size, const qn_json_rules *rules, json_object **value,
                      quern_error *error);

// As qn_json_parse for a value that must be an object, with any of the flags above.
json_object *qn_json_parse_object(const char *text, size_t size, unsigned flags, quern_error *error);

// Adds or replaces a member, and is false if memory ran out. It takes `value` over even then, and NULL is null.
bool qn_json_put_member(json_object *object, const char *key, json_object *value);

// NULL if the member is absent or null, or if `object` is NULL or no object.
json_object *qn_json_member(const json_object *object, const char *key);

// 0 unless it is an array.
size_t qn_json_length(const json_object *array);

// Fails if qn_json_member gives NULL.
bool qn_json_require(const json_object *object, const char *key, quern_error *error);

// Each getter leaves `*value` alone where qn_json_member gives NULL, so put the default there first. A member of the
// wrong type or range is an error that names the key. Results live as long as the tree.
bool qn_json_get_bool(const json_object *object, const char *key, bool *value, quern_error *error);
bool qn_json_get_u32(const json_object *object, const char *key, uint32_t *value, quern_error *error);
bool qn_json_get_float(const json_object *object, const char *key, float *value, quern_error *error);        // finite
bool qn_json_get_double(const json_object *object, const char *key, double *value, quern_error *error);      // finite
bool qn_json_get_string(const json_object *object, const char *key, const char **value, quern_error *error); // no NUL
bool qn_json_get_array(const json_object *object, const char *key, json_object **value, quern_error *error);
bool qn_json_get_object(const json_object *object, const char *key, json_object **value, quern_error *error);

// The same checks for a value at hand, such as an item of an array. Here null is an error, which calls it `name`.
// An integer may be written as 4096.0.
bool qn_json_as_integer(const json_object *json, const char *name, int64_t lowest, int64_t highest, int64_t *value,
                        quern_error *error);
bool qn_json_as_double(const json_object *json, const char *name, double *value, quern_error *error);
bool qn_json_as_string(const json_object *json, const char *name, const char **value, quern_error *error);

enum {
    QN_JSON_GROWTH = 6 // the most bytes that one becomes
};

// Writes the inside of a JSON string, with only the escapes that it needs and no NUL. Returns the size.
size_t qn_json_escape(char *out, const char *bytes, size_t size);

#endif
