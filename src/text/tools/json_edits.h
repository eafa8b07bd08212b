// Shorthand for reading loose JSON, and for building the variables of a template.
#ifndef QN_TEXT_TOOLS_JSON_EDITS_H
#define QN_TEXT_TOOLS_JSON_EDITS_H

#include "base/bytes.h"
#include "base/json.h"

// NULL unless the member is a string.
const char *qn_json_text_of(const json_object *object, const char *key);

// These two take over `value`, which is NULL if making it failed.
bool qn_json_set(json_object *object, const char *key, json_object *value, quern_error *error);
bool qn_json_push(json_object *array, json_object *value, quern_error *error);

bool qn_json_set_text(json_object *object, const char *key, const char *text, quern_error *error);
bool qn_json_set_bytes(json_object *object, const char *key, const qn_bytes *text, quern_error *error);

// Of the object's own members.
void qn_json_remove_nulls(json_object *object);

// Appends what a template's `tojson` would write, since that is what models have learnt.
bool qn_json_append(qn_bytes *text, json_object *value, quern_error *error);

#endif
