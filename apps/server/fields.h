// Reading a client's JSON. Each function that takes a call and returns false or NULL has failed it, and named the
// cause.
#ifndef SERVER_FIELDS_H
#define SERVER_FIELDS_H

#include "server/call.h"

enum {
    SERVER_JSON_DEPTH = 64,
    SERVER_JSON_VALUES = 1 << 21,
    SERVER_JSON_OBJECTS = 1 << 17, // json-c takes most of a kilobyte for each
};

// Takes only what RFC 8259 allows, after any byte order mark. Half of a surrogate pair becomes U+FFFD, and an integer
// beyond 64 bits a real number. The call owns `*value`, which is NULL for null. `what` names the text in messages.
bool server_parse_json(server_call *call, const char *what, const char *text, size_t size, json_object **value);

// Compact JSON, which belongs to the call.
const char *server_json_text(server_call *call, json_object *value);

// Appends it. NULL is null.
void server_write_json(server_text *out, json_object *value);

// Adds or replaces a member, and takes `value` over, which is NULL if making it failed.
bool server_set_member(server_call *call, json_object *object, const char *key, json_object *value);

// Adds or replaces all those of `from`, which then has them in common with `to`.
bool server_copy_members(server_call *call, json_object *from, json_object *to);

// NULL if it is absent or null, or if `object` is no object.
json_object *server_member(json_object *object, const char *key);

bool server_is_number(json_object *json);

// Whether the value is this string.
bool server_is_string(json_object *value, const char *string);

// Whether its member `type` is.
bool server_has_type(json_object *object, const char *type);

// 0 if it is no array.
size_t server_length(json_object *value);

// A member that is absent or null leaves `*value` as it is. One of the wrong type, or out of range, is refused.
bool server_get_bool(server_call *call, json_object *object, const char *key, bool *value);
bool server_get_string(server_call *call, json_object *object, const char *key, const char **value); // with no NUL
bool server_get_array(server_call *call, json_object *object, const char *key, json_object **value);
bool server_get_object(server_call *call, json_object *object, const char *key, json_object **value);
bool server_get_real(server_call *call, json_object *object, const char *key, double least, double most, float *value);
bool server_get_int32(server_call *call, json_object *object, const char *key, int32_t least, int32_t most,
                      int32_t *value);

// The same for a value at hand, which messages call `name`. Null is refused.
bool server_as_string(server_call *call, json_object *json, const char *name, const char **value);
bool server_as_integer(server_call *call, json_object *json, const char *name, int64_t least, int64_t most,
                       int64_t *value);

#endif
