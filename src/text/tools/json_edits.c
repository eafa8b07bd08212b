// Shorthand for json-c.
#include "text/tools/json_edits.h"

#include <limits.h>

#include "text/jinja/json.h"

const char *qn_json_text_of(const json_object *object, const char *key) {
    json_object *member = qn_json_member(object, key);
    return json_object_is_type(member, json_type_string) ? json_object_get_string(member) : NULL;
}

static bool give_up(json_object *value, quern_error *error) {
    json_object_put(value);
    return qn_fail(error, QUERN_ERROR_MEMORY, "out of memory for the conversation");
}

bool qn_json_set(json_object *object, const char *key, json_object *value, quern_error *error) {
    return (value && qn_json_put_member(object, key, value)) || give_up(NULL, error);
}

bool qn_json_push(json_object *array, json_object *value, quern_error *error) {
    return (value && json_object_array_add(array, value) == 0) || give_up(value, error);
}

bool qn_json_set_text(json_object *object, const char *key, const char *text, quern_error *error) {
    return qn_json_set(object, key, json_object_new_string(text), error);
}

bool qn_json_set_bytes(json_object *object, const char *key, const qn_bytes *text, quern_error *error) {
    if (text->size >= INT_MAX) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "a message is %s, and the limit is 2 GiB",
                       qn_byte_size(text->size).text);
    }
    return qn_json_set(object, key, json_object_new_string_len(text->data ? text->data : "", (int)text->size), error);
}

void qn_json_remove_nulls(json_object *object) {
    struct json_object_iterator end = json_object_iter_end(object);
    for (struct json_object_iterator at = json_object_iter_begin(object); !json_object_iter_equal(&at, &end);) {
        const char *key = json_object_iter_peek_name(&at);
        bool is_null = !json_object_iter_peek_value(&at);
        json_object_iter_next(&at);
        if (is_null) {
            json_object_object_del(object, key);
        }
    }
}

bool qn_json_append(qn_bytes *text, json_object *value, quern_error *error) {
    const jinja_json_style style = {.item_separator = qn_jinja_literal(", "), .key_separator = qn_jinja_literal(": ")};
    jinja_run run = qn_jinja_begin_run(error);
    jinja_value json = qn_jinja_to_json(&run, qn_jinja_from_json(&run, value), &style);
    bool succeeded = !run.failed && qn_bytes_append(text, json.text, json.size, error);
    qn_jinja_end_run(&run);
    return succeeded;
}
