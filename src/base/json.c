// Typed access to a JSON tree. Parsing is in json_parse.c.
#include "base/json.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"

static bool check_type(const json_object *json, const char *name, json_type type, quern_error *error) {
    static const char *const descriptions[] = {
        [json_type_null] = "null",       [json_type_boolean] = "true or false", [json_type_double] = "a number",
        [json_type_int] = "a number",    [json_type_object] = "an object",      [json_type_array] = "an array",
        [json_type_string] = "a string",
    };
    json_type found = json_object_get_type(json);
    return found == type || (found == json_type_int && type == json_type_double) ||
           qn_fail(error, QUERN_ERROR_FORMAT, "%s must be %s, not %s", name, descriptions[type], descriptions[found]);
}

// json_object_object_add leaks its copy of the key if the table cannot grow. So the table borrows ours, and is then
// told that it owns it.
static bool add_member(json_object *object, const char *key, json_object *value) {
    const unsigned how = JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT;
    char *copy = qn_copy_text(key, strlen(key), NULL);
    if (!copy || json_object_object_add_ex(object, copy, value, how) != 0) {
        qn_free(copy);
        return false;
    }
    json_object_get_object(object)->tail->k_is_constant = 0;
    return true;
}

bool qn_json_put_member(json_object *object, const char *key, json_object *value) {
    bool is_put = json_object_object_get_ex(object, key, NULL) ? json_object_object_add(object, key, value) == 0
                                                               : add_member(object, key, value);
    if (!is_put) {
        json_object_put(value);
    }
    return is_put;
}

json_object *qn_json_member(const json_object *object, const char *key) {
    json_object *member = NULL;
    return json_object_object_get_ex(object, key, &member) ? member : NULL;
}

size_t qn_json_length(const json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

bool qn_json_require(const json_object *object, const char *key, quern_error *error) {
    return qn_json_member(object, key) || qn_fail(error, QUERN_ERROR_FORMAT, "%s is missing", key);
}

bool qn_json_as_double(const json_object *json, const char *name, double *value, quern_error *error) {
    if (!check_type(json, name, json_type_double, error)) {
        return false;
    }
    if (!isfinite(json_object_get_double(json))) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s must be a finite number", name);
    }
    *value = json_object_get_double(json);
    return true;
}

bool qn_json_as_integer(const json_object *json, const char *name, int64_t lowest, int64_t highest, int64_t *value,
                        quern_error *error) {
    double number = 0;
    if (!qn_json_as_double(json, name, &number, error)) {
        return false;
    }

    bool exact = json_object_is_type(json, json_type_int) ? json_object_get_uint64(json) <= INT64_MAX
                                                          : fabs(number) <= 0x1p53 && number == trunc(number);
    int64_t integer = exact ? json_object_get_int64(json) : 0;
    if (!exact || integer < lowest || integer > highest) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s must be an integer from %" PRId64 " to %" PRId64 ", not %.15g",
                       name, lowest, highest, number);
    }
    *value = integer;
    return true;
}

bool qn_json_as_string(const json_object *json, const char *name, const char **value, quern_error *error) {
    if (!check_type(json, name, json_type_string, error)) {
        return false;
    }
    const char *text = json_object_get_string((json_object *)json); // which changes nothing in a string
    if (strlen(text) != (size_t)json_object_get_string_len(json)) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s must not hold U+0000", name);
    }
    *value = text;
    return true;
}

static bool get_typed(const json_object *object, const char *key, json_type type, json_object **value,
                      quern_error *error) {
    json_object *member = qn_json_member(object, key);
    if (member && !check_type(member, key, type, error)) {
        return false;
    }
    *value = member ? member : *value;
    return true;
}

bool qn_json_get_array(const json_object *object, const char *key, json_object **value, quern_error *error) {
    return get_typed(object, key, json_type_array, value, error);
}

bool qn_json_get_object(const json_object *object, const char *key, json_object **value, quern_error *error) {
    return get_typed(object, key, json_type_object, value, error);
}

bool qn_json_get_bool(const json_object *object, const char *key, bool *value, quern_error *error) {
    json_object *member = NULL;
    bool succeeded = get_typed(object, key, json_type_boolean, &member, error);
    if (member) {
        *value = json_object_get_boolean(member);
    }
    return succeeded;
}

bool qn_json_get_u32(const json_object *object, const char *key, uint32_t *value, quern_error *error) {
    const json_object *member = qn_json_member(object, key);
    int64_t wide = 0;
    if (!member) {
        return true;
    }
    if (!qn_json_as_integer(member, key, 0, UINT32_MAX, &wide, error)) {
        return false;
    }
    *value = (uint32_t)wide;
    return true;
}

bool qn_json_get_double(const json_object *object, const char *key, double *value, quern_error *error) {
    const json_object *member = qn_json_member(object, key);
    return !member || qn_json_as_double(member, key, value, error);
}

bool qn_json_get_float(const json_object *object, const char *key, float *value, quern_error *error) {
    const json_object *member = qn_json_member(object, key);
    double wide = 0;
    if (!member) {
        return true;
    }
    if (!qn_json_as_double(member, key, &wide, error)) {
        return false;
    }
    if (fabs(wide) > FLT_MAX) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "%s is %g, which is too large for a 32-bit float", key, wide);
    }
    *value = (float)wide;
    return true;
}

bool qn_json_get_string(const json_object *object, const char *key, const char **value, quern_error *error) {
    const json_object *member = qn_json_member(object, key);
    return !member || qn_json_as_string(member, key, value, error);
}

size_t qn_json_escape(char *out, const char *bytes, size_t size) {
    static const char special[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    static const char digits[] = "0123456789abcdef";
    size_t written = 0;
    for (size_t at = 0; at < size; at++) {
        unsigned char byte = (unsigned char)bytes[at];
        const char *found = memchr(special, byte, sizeof special - 1);
        if (found) {
            out[written++] = '\\';
            out[written++] = letters[found - special];
        } else if (byte < ' ') {
            const char escape[QN_JSON_GROWTH] = {'\\', 'u', '0', '0', digits[byte >> 4], digits[byte & 15]};
            memcpy(out + written, escape, sizeof escape);
            written += sizeof escape;
        } else {
            out[written++] = bytes[at];
        }
    }
    return written;
}
