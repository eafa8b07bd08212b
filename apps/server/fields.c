// The members of a client's JSON, each checked for its type and range.
#include "server/fields.h"

#include <math.h>
#include <string.h>

#include "json/tree.h"

const char *server_json_text(server_call *call, json_object *value) {
    char *text = qn_tree_text(value, false);
    bool is_kept = text ? server_defer(call, quern_free, text) : server_out_of_memory(call);
    return is_kept ? text : NULL;
}

void server_write_json(server_text *out, json_object *value) {
    char *text = qn_tree_text(value, false);
    out->has_failed |= !text;
    server_append_string(out, text ? text : "");
    quern_free(text);
}

bool server_set_member(server_call *call, json_object *object, const char *key, json_object *value) {
    return (value && qn_tree_set(object, key, value)) || server_out_of_memory(call);
}

bool server_copy_members(server_call *call, json_object *from, json_object *to) {
    struct json_object_iterator end = json_object_iter_end(from);
    for (struct json_object_iterator at = json_object_iter_begin(from); !json_object_iter_equal(&at, &end);
         json_object_iter_next(&at)) {
        json_object *value = json_object_get(json_object_iter_peek_value(&at));
        if (!qn_tree_set(to, json_object_iter_peek_name(&at), value)) {
            return server_out_of_memory(call);
        }
    }
    return true;
}

json_object *server_member(json_object *object, const char *key) {
    json_object *member = NULL;
    json_object_object_get_ex(object, key, &member);
    return member;
}

bool server_is_string(json_object *value, const char *string) {
    return json_object_is_type(value, json_type_string) &&
           (size_t)json_object_get_string_len(value) == strlen(string) &&
           strcmp(json_object_get_string(value), string) == 0;
}

bool server_has_type(json_object *object, const char *type) {
    return server_is_string(server_member(object, "type"), type);
}

size_t server_length(json_object *value) {
    return json_object_is_type(value, json_type_array) ? json_object_array_length(value) : 0;
}

static bool check_type(server_call *call, json_object *json, const char *name, json_type type, const char *wanted) {
    return json_object_is_type(json, type) || server_refuse(call, name, "`%s` must be %s", name, wanted);
}

bool server_is_number(json_object *json) {
    return json_object_is_type(json, json_type_int) || json_object_is_type(json, json_type_double);
}

bool server_as_string(server_call *call, json_object *json, const char *name, const char **value) {
    if (!check_type(call, json, name, json_type_string, "a string")) {
        return false;
    }
    *value = json_object_get_string(json);
    return strlen(*value) == (size_t)json_object_get_string_len(json) ||
           server_refuse(call, name, "`%s` may not hold the character U+0000", name);
}

// Some clients write every number with a point. json-c gives INT64_MAX for all that is larger.
bool server_as_integer(server_call *call, json_object *json, const char *name, int64_t least, int64_t most,
                       int64_t *value) {
    double real = server_is_number(json) ? json_object_get_double(json) : NAN;
    bool is_whole = json_object_is_type(json, json_type_int) ? json_object_get_uint64(json) <= INT64_MAX
                                                             : real == floor(real) && fabs(real) < 0x1p63;
    *value = is_whole ? json_object_get_int64(json) : 0;
    return (is_whole && *value >= least && *value <= most) ||
           server_refuse(call, name, "`%s` must be a whole number from %lld to %lld", name, (long long)least,
                         (long long)most);
}

bool server_get_bool(server_call *call, json_object *object, const char *key, bool *value) {
    json_object *member = server_member(object, key);
    *value = member ? json_object_get_boolean(member) : *value;
    return !member || check_type(call, member, key, json_type_boolean, "true or false");
}

bool server_get_string(server_call *call, json_object *object, const char *key, const char **value) {
    json_object *member = server_member(object, key);
    return !member || server_as_string(call, member, key, value);
}

bool server_get_array(server_call *call, json_object *object, const char *key, json_object **value) {
    json_object *member = server_member(object, key);
    *value = member ? member : *value;
    return !member || check_type(call, member, key, json_type_array, "an array");
}

bool server_get_object(server_call *call, json_object *object, const char *key, json_object **value) {
    json_object *member = server_member(object, key);
    *value = member ? member : *value;
    return !member || check_type(call, member, key, json_type_object, "an object");
}

bool server_get_real(server_call *call, json_object *object, const char *key, double least, double most, float *value) {
    json_object *member = server_member(object, key);
    if (!member) {
        return true;
    }
    double real = server_is_number(member) ? json_object_get_double(member) : NAN;
    if (!(real >= least && real <= most)) {
        return server_refuse(call, key, "`%s` must be a number from %g to %g", key, least, most);
    }
    *value = (float)real;
    return true;
}

bool server_get_int32(server_call *call, json_object *object, const char *key, int32_t least, int32_t most,
                      int32_t *value) {
    json_object *member = server_member(object, key);
    int64_t wide = *value;
    bool is_valid = !member || server_as_integer(call, member, key, least, most, &wide);
    *value = is_valid ? (int32_t)wide : *value;
    return is_valid;
}
