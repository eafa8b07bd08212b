// Turns the caller's JSON into values.
#include "text/jinja/json.h"

#include <inttypes.h>

#include "base/json.h"
#include "base/utf8.h"
#include "text/jinja/collections.h"

static jinja_value import_string(jinja_run *run, const char *text, size_t size) {
    if (qn_utf8_valid_length(text, size) != size) {
        return qn_jinja_fail_with(run, QUERN_ERROR_ARGUMENT, "a variable holds text that is not valid UTF-8");
    }
    qn_jinja_allow_steps(run, (uint64_t)size * JINJA_STEPS_PER_INPUT_BYTE);
    return qn_jinja_with_origin(qn_jinja_string(text, size), QN_ORIGIN_INPUT);
}

static jinja_value import_text(jinja_run *run, json_object *json) {
    jinja_value text = import_string(run, json_object_get_string(json), (size_t)json_object_get_string_len(json));
    if (text.kind == JINJA_STRING) {
        text.origins = json_object_get_userdata(json);
    }
    return text;
}

static jinja_value import_integer(jinja_run *run, const json_object *json) {
    uint64_t magnitude = json_object_get_uint64(json);
    if (magnitude <= INT64_MAX) {
        return qn_jinja_integer(json_object_get_int64(json));
    }
    size_t capacity = sizeof "18446744073709551615";
    char *digits = qn_jinja_alloc(run, capacity, 1);
    if (!digits) {
        return qn_jinja_undefined();
    }
    return (jinja_value){
        .kind = JINJA_BIG_INTEGER, .text = digits, .size = qn_print(digits, capacity, "%" PRIu64, magnitude)};
}

static jinja_value import_array(jinja_run *run, const json_object *json) {
    size_t count = json_object_array_length(json);
    jinja_value *items = qn_jinja_alloc(run, count, sizeof *items);
    if (!items) {
        return qn_jinja_undefined();
    }
    for (size_t i = 0; i < count; i++) {
        items[i] = qn_jinja_from_json(run, json_object_array_get_idx(json, i));
    }
    return qn_jinja_list(items, count);
}

static jinja_value import_object(jinja_run *run, json_object *json) {
    jinja_value dict = qn_jinja_new_dict(run);
    struct json_object_iterator end = json_object_iter_end(json);
    for (struct json_object_iterator member = json_object_iter_begin(json); !json_object_iter_equal(&member, &end);
         json_object_iter_next(&member)) {
        const char *name = json_object_iter_peek_name(&member);
        jinja_value key = import_string(run, name, strlen(name));
        qn_jinja_dict_set(run, dict, key, qn_jinja_from_json(run, json_object_iter_peek_value(&member)));
    }
    return dict;
}

static jinja_value import(jinja_run *run, json_object *json) {
    switch (json_object_get_type(json)) {
    case json_type_boolean:
        return qn_jinja_boolean(json_object_get_boolean(json));
    case json_type_int:
        return import_integer(run, json);
    case json_type_double:
        return qn_jinja_float(json_object_get_double(json));
    case json_type_string:
        return import_text(run, json);
    case json_type_array:
        return import_array(run, json);
    case json_type_object:
        return import_object(run, json);
    default:
        return qn_jinja_none();
    }
}

jinja_value qn_jinja_from_json(jinja_run *run, json_object *json) {
    qn_jinja_allow_steps(run, JINJA_STEPS_PER_INPUT_VALUE);
    if (!qn_jinja_enter(run)) {
        return qn_jinja_undefined();
    }
    jinja_value value = import(run, json);
    qn_jinja_leave(run);
    return qn_jinja_with_origin(value, QN_ORIGIN_INPUT);
}
