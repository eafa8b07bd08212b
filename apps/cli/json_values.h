// Building and printing the JSON of results. A failed allocation gives NULL or false, which the next call passes on.
#ifndef CLI_JSON_VALUES_H
#define CLI_JSON_VALUES_H

#include "json/tree.h"

// Adds a member, and takes `value` over. False if either is NULL, as after a failed allocation.
bool cli_json_add(json_object *object, const char *key, json_object *value);
bool cli_json_add_count(json_object *object, const char *key, uint64_t count);
bool cli_json_push(json_object *array, json_object *value);

// Bytes that are not UTF-8, which a path may hold, become U+FFFD.
json_object *cli_json_string(const char *text);

// With `digits` after the point.
json_object *cli_json_real(double value, int digits);

// To standard output, with no line end after it.
bool cli_json_print(json_object *value, bool is_indented, quern_error *error);

#endif
