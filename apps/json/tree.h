// Reading, changing and writing trees of json-c's. Its own functions for that crash, leak or drop text when memory runs
// out.
#ifndef QN_JSON_TREE_H
#define QN_JSON_TREE_H

#include <json.h>

#include "quern.h"

typedef struct qn_tree_limits {
    size_t depth;
    size_t values;
    size_t objects;

    // If set, it hears roughly what the tree will take, before that is built. False is QUERN_ERROR_CANCELLED.
    bool (*admit)(void *context, uint64_t bytes);
    void *context;
} qn_tree_limits;

// Takes only what RFC 8259 allows, after any byte order mark. Half of a surrogate pair becomes U+FFFD, and an integer
// beyond 64 bits a real number. `*value` is NULL for null. With no `limits`, the library's hold.
bool qn_tree_parse(const char *text, size_t size, const qn_tree_limits *limits, json_object **value,
                   quern_error *error);

// As the library reads the JSON files of a model. A file that is missing or holds no JSON object gives NULL, which is
// no failure.
bool qn_tree_read_file(const char *path, json_object **object, quern_error *error);

// Adds or replaces a member. It takes `value` over, even if it fails, and NULL is null.
bool qn_tree_set(json_object *object, const char *key, json_object *value);

// For quern_free, or NULL if memory ran out. A string's line ends are all escaped, U+0085, U+2028 and U+2029 too.
char *qn_tree_text(json_object *value, bool is_indented);

#endif
