// Values to and from JSON, as Python's json module has it.
#ifndef QN_TEXT_JINJA_JSON_H
#define QN_TEXT_JINJA_JSON_H

#include "text/jinja/run.h"

struct json_object;

// The value of the caller's JSON, all of it QN_ORIGIN_INPUT. Its strings are borrowed from `json`. Raises the run's
// allowance of steps to suit. A string that the library made may have a qn_origin for each byte as its user data.
jinja_value qn_jinja_from_json(jinja_run *run, struct json_object *json);

// The options of json.dumps.
typedef struct jinja_json_style {
    bool ensure_ascii;
    bool sort_keys;
    jinja_value indent; // a string, or absent for a single line
    jinja_value item_separator;
    jinja_value key_separator;
} jinja_json_style;

jinja_value qn_jinja_to_json(jinja_run *run, jinja_value value, const jinja_json_style *style);

#endif
