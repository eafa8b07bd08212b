// The program's way to the library's JSON parser.
#include "json/tree.h"

#include "base/file.h"
#include "base/json.h"

enum {
    MAX_FILE_BYTES = 256 << 20
};

bool qn_tree_parse(const char *text, size_t size, const qn_tree_limits *limits, json_object **value,
                   quern_error *error) {
    static const qn_tree_limits usual = {QN_JSON_MAX_DEPTH, QN_JSON_MAX_VALUES, QN_JSON_MAX_OBJECTS, NULL, NULL};
    limits = limits ? limits : &usual;
    const qn_json_rules rules = {QN_JSON_STANDARD_ONLY | QN_JSON_HUGE_AS_FLOAT,
                                 limits->depth,
                                 limits->values,
                                 limits->objects,
                                 limits->admit,
                                 limits->context};
    return qn_json_parse_by(text, size, &rules, value, error);
}

bool qn_tree_read_file(const char *path, json_object **object, quern_error *error) {
    *object = NULL;
    if (qn_path_kind_of(path) == QN_PATH_MISSING) {
        return true;
    }

    qn_bytes text = {0};
    quern_error cause = {0};
    if (qn_file_read_whole(path, MAX_FILE_BYTES, &text, &cause)) {
        *object = qn_json_parse_object(text.data, text.size, QN_JSON_HUGE_AS_FLOAT | QN_JSON_NUL_IN_KEYS, &cause);
    }
    qn_bytes_release(&text);
    return (cause.status != QUERN_ERROR_MEMORY && cause.status != QUERN_ERROR_IO) || qn_fail_with(error, &cause);
}

bool qn_tree_set(json_object *object, const char *key, json_object *value) {
    return qn_json_put_member(object, key, value);
}
