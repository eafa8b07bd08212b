// Knows which keywords exist, and what their values look like. One that is not in the table is refused.
#include "text/grammar/schema/document.h"

#include <math.h>
#include <stdlib.h>

#include "base/strings.h"

enum {
    PLACE_SIZE = 400,
    MOST_TYPE_NAMES = 16,
    MEMBER_COST = 50, // of finding it in the tables, in the workshop's units
};

static bool is_string(const json_object *value) {
    return json_object_is_type(value, json_type_string);
}

static bool is_boolean(const json_object *value) {
    return json_object_is_type(value, json_type_boolean);
}

static bool is_array(const json_object *value) {
    return json_object_is_type(value, json_type_array);
}

static bool is_object(const json_object *value) {
    return json_object_is_type(value, json_type_object);
}

static bool is_number(const json_object *value) {
    return (json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double)) &&
           isfinite(json_object_get_double(value));
}

// Draft 4 has a flag here.
static bool is_exclusive_bound(const json_object *value) {
    return is_number(value) || is_boolean(value);
}

static bool is_positive(const json_object *value) {
    return is_number(value) && json_object_get_double(value) > 0;
}

static bool is_count(const json_object *value) {
    double number = is_number(value) ? json_object_get_double(value) : -1;
    return number >= 0 && number == floor(number);
}

static bool is_schema(const json_object *value) {
    return is_object(value) || is_boolean(value);
}

// Of an array's items, an object's values, or the value itself if it is neither.
static bool has_only(const json_object *value, bool (*is_part)(const json_object *)) {
    bool is_sound = is_array(value) || is_object(value) || is_part(value);
    for (size_t at = 0; is_sound && at < qn_json_length(value); at++) {
        is_sound = is_part(json_object_array_get_idx(value, at));
    }
    QN_EACH_MEMBER(member, value) {
        is_sound = is_sound && is_part(qn_member_value(member));
    }
    return is_sound;
}

static bool is_name(const json_object *value) {
    const char *name = NULL;
    return qn_json_as_string(value, "", &name, NULL);
}

// Draft 7 has a tuple's schemas here.
static bool is_items(const json_object *value) {
    return is_schema(value) || is_array(value);
}

static unsigned types_named(const json_object *name) {
    static const struct {
        const char *name;
        unsigned types;
    } table[] = {
        {"null", QN_JSON_NULL},       {"boolean", QN_JSON_BOOLEAN}, {"number", QN_JSON_INTEGER | QN_JSON_FRACTION},
        {"integer", QN_JSON_INTEGER}, {"string", QN_JSON_STRING},   {"array", QN_JSON_ARRAY},
        {"object", QN_JSON_OBJECT},
    };
    qn_span text = qn_string_of(name);
    for (size_t at = 0; at < QN_COUNT(table); at++) {
        if (text.bytes && qn_span_is(text, table[at].name)) {
            return table[at].types;
        }
    }
    return 0;
}

static bool is_type_name(const json_object *value) {
    return types_named(value) != 0;
}

static bool is_types(const json_object *value) {
    return !is_object(value) && qn_json_length(value) <= MOST_TYPE_NAMES && has_only(value, is_type_name);
}

typedef struct keyword {
    const char *name;
    bool (*is_sound)(const json_object *value); // in constant time. NULL if any value is
    bool (*is_part)(const json_object *part);   // checked once, with has_only; or NULL
    const char *expected;
    bool applies_others; // it only brings in other schemas
} keyword;

static const char a_count[] = "a whole number that is not negative";
static const char a_schema[] = "a schema: an object, true or false";
static const char schemas[] = "an array of schemas";

static const keyword keywords[] = {
    {"type", is_types, NULL, "one or more of the strings null, boolean, integer, number, string, array and object",
     false},
    {"nullable", is_boolean, NULL, "true or false", false},
    {"enum", is_array, NULL, "an array", false},
    {"const", NULL, NULL, NULL, false},
    {"properties", is_object, is_schema, "an object of schemas", false},
    {"patternProperties", is_object, is_schema, "an object of schemas", false},
    {"required", is_array, is_name, "an array of names", false},
    {"additionalProperties", is_schema, NULL, a_schema, false},
    {"propertyNames", is_schema, NULL, a_schema, false},
    {"minProperties", is_count, NULL, a_count, false},
    {"maxProperties", is_count, NULL, a_count, false},
    {"items", is_items, NULL, a_schema, false},
    {"prefixItems", is_array, is_schema, schemas, false},
    {"additionalItems", is_schema, NULL, a_schema, false},
    {"minItems", is_count, NULL, a_count, false},
    {"maxItems", is_count, NULL, a_count, false},
    {"uniqueItems", is_boolean, NULL, "true or false", false},
    {"minLength", is_count, NULL, a_count, false},
    {"maxLength", is_count, NULL, a_count, false},
    {"pattern", is_string, NULL, "a string", false},
    {"format", is_string, is_name, "a string", false},
    {"minimum", is_number, NULL, "a finite number", false},
    {"maximum", is_number, NULL, "a finite number", false},
    {"exclusiveMinimum", is_exclusive_bound, NULL, "a finite number", false},
    {"exclusiveMaximum", is_exclusive_bound, NULL, "a finite number", false},
    {"multipleOf", is_positive, NULL, "a number above 0", false},
    {"$ref", is_string, is_name, "a string", true},
    {"allOf", is_array, is_schema, schemas, true},
    {"anyOf", is_array, is_schema, schemas, true},
    {"oneOf", is_array, is_schema, schemas, true},
    {"not", is_schema, NULL, a_schema, true},
};

// These constrain no value.
static const char *const annotations[] = {
    "$schema",    "$id",           "id",          "$anchor",         "$dynamicAnchor",   "$comment",
    "$defs",      "title",         "definitions", "description",     "default",          "examples",
    "example",    "readOnly",      "writeOnly",   "contentEncoding", "contentMediaType", "contentSchema",
    "deprecated", "discriminator",
};

static const keyword *find_keyword(const char *name) {
    for (size_t at = 0; at < QN_COUNT(keywords); at++) {
        if (strcmp(keywords[at].name, name) == 0) {
            return &keywords[at];
        }
    }
    return NULL;
}

static bool is_annotation(const char *name) {
    for (size_t at = 0; at < QN_COUNT(annotations); at++) {
        if (strcmp(annotations[at], name) == 0) {
            return true;
        }
    }
    return qn_starts_with(name, "x-");
}

json_object *qn_keyword(const json_object *schema, const char *name) {
    json_object *value = qn_json_member(schema, name);
    return value && find_keyword(name)->is_sound(value) ? value : NULL;
}

unsigned qn_declared_types(const json_object *schema) {
    const json_object *type = qn_keyword(schema, "type");
    unsigned types = type ? types_named(type) : QN_JSON_ANY;
    for (size_t at = 0; at < qn_json_length(type); at++) {
        types |= types_named(json_object_array_get_idx(type, at));
    }
    return types | (json_object_get_boolean(qn_keyword(schema, "nullable")) ? QN_JSON_NULL : 0);
}

// ---- Refusals -------------------------------------------------------------------------------------------------------

// Writes the way from `json` to `target` at place[size].
static bool find_place(const json_object *json, const json_object *target, char place[PLACE_SIZE], size_t size) {
    size = qn_min(size, PLACE_SIZE - 1);
    place[size] = '\0';
    QN_EACH_MEMBER(member, json == target ? NULL : json) {
        size_t added = qn_print(place + size, PLACE_SIZE - size, "/%s", (const char *)member->k);
        if (find_place(qn_member_value(member), target, place, size + added)) {
            return true;
        }
    }
    for (size_t at = 0; at < qn_json_length(json); at++) {
        size_t added = qn_print(place + size, PLACE_SIZE - size, "/%zu", at);
        if (find_place(json_object_array_get_idx(json, at), target, place, size + added)) {
            return true;
        }
    }
    return json == target;
}

static void fail_at(qn_document *document, quern_status status, json_object *schema, const char *name,
                    const char *verdict, const char *reason) {
    if (document->is_lenient || qn_has_failed(document->shop)) {
        return;
    }
    char place[PLACE_SIZE] = "#";
    find_place(document->root, schema, place, 1);
    qn_error_set(&document->shop->error, status, "the keyword \"%.200s\" at %s %s%s", name, place, verdict, reason);
}

void qn_refuse_keyword(qn_document *document, json_object *schema, const char *name, const char *reason) {
    fail_at(document, QUERN_ERROR_UNSUPPORTED, schema, name, "cannot be enforced: ", reason);
}

void qn_blame_keyword(qn_document *document, json_object *schema, const char *name) {
    quern_error cause = document->shop->error;
    if (cause.status == QUERN_ERROR_UNSUPPORTED || (cause.status == QUERN_ERROR_LIMIT && !document->is_lenient)) {
        document->shop->error.status = QUERN_OK;
        fail_at(document, cause.status, schema, name, "cannot be enforced: ", cause.message);
    }
}

// ---- Checking a schema ----------------------------------------------------------------------------------------------

static bool holds_reference(qn_document *document, const json_object *json) {
    if (!qn_spend(document->shop, 8) || is_string(qn_json_member(json, "$ref"))) {
        return true;
    }
    QN_EACH_MEMBER(member, json) {
        if (holds_reference(document, qn_member_value(member))) {
            return true;
        }
    }
    for (size_t at = 0; at < qn_json_length(json); at++) {
        if (holds_reference(document, json_object_array_get_idx(json, at))) {
            return true;
        }
    }
    return false;
}

// An $id makes a schema a document of its own, to which the references inside it are relative.
static void check_identifier(qn_document *document, json_object *schema) {
    static const char *const names[] = {"$id", "id"};
    for (size_t at = 0; schema != document->root && at < QN_COUNT(names); at++) {
        json_object *identifier = qn_json_member(schema, names[at]);
        if (is_string(identifier) && json_object_get_string(identifier)[0] != '#' &&
            holds_reference(document, schema)) {
            qn_refuse_keyword(document, schema, names[at], "it moves the root of a $ref below it");
        }
    }
}

static bool is_well_formed(const keyword *known, const json_object *value) {
    if (known->is_sound == is_items && is_array(value)) {
        return has_only(value, is_schema);
    }
    return !known->is_sound || (known->is_sound(value) && (!known->is_part || has_only(value, known->is_part)));
}

// Each schema comes here at most twice, so the lists that it looks through add up to the size of the document.
bool qn_check_keywords(qn_document *document, json_object *schema) {
    bool constrains = false;
    check_identifier(document, schema);
    QN_EACH_MEMBER(member, schema) {
        if (!qn_spend(document->shop, MEMBER_COST)) {
            break;
        }
        const keyword *known = find_keyword(member->k);
        const json_object *value = qn_member_value(member);

        // Some clients write null for what they leave out, but a type of null was meant as "null".
        bool is_given = value || strcmp(member->k, "type") == 0;
        if (!known && !is_annotation(member->k)) {
            qn_refuse_keyword(document, schema, member->k, "Quern does not support it. Leave it out.");
        } else if (known && is_given && !is_well_formed(known, value)) {
            fail_at(document, QUERN_ERROR_ARGUMENT, schema, known->name, "must be ", known->expected);
        }
        constrains = constrains || (known && !known->applies_others);
    }
    return constrains;
}

// ---- References -----------------------------------------------------------------------------------------------------

static void decode_percents(char *text) {
    char *out = text;
    for (const char *at = text; *at; out++) {
        char digits[3] = {0};
        char *end = digits;
        long byte = *at == '%' && at[1] ? strtol(memcpy(digits, at + 1, 2), &end, 16) : 0;
        bool is_escape = byte > 0 && end == digits + 2;
        *out = (char)(is_escape ? byte : *at);
        at += is_escape ? 3 : 1;
    }
    *out = '\0';
}

// Follows the first part of a JSON pointer, which it overwrites, and moves the pointer past it.
static json_object *descend(json_object *json, char **pointer) {
    char *name = *pointer;
    char *out = name;
    char *at = name + 1;
    for (; *at && *at != '/'; out++) {
        bool is_escape = *at == '~' && (at[1] == '0' || at[1] == '1');
        *out = (char)(is_escape && at[1] == '1' ? '/' : *at);
        at += is_escape ? 2 : 1;
    }
    *out = '\0';
    *pointer = at;

    bool is_index = is_array(json) && *name && name[strspn(name, "0123456789")] == '\0';
    return is_index ? json_object_array_get_idx(json, strtoul(name, NULL, 10)) : qn_json_member(json, name);
}

json_object *qn_follow_reference(qn_document *document, json_object *schema) {
    json_object *keyword_value = qn_keyword(schema, "$ref");
    if (!keyword_value) {
        return NULL;
    }
    const char *reference = json_object_get_string(keyword_value);
    json_object *identifier = qn_json_member(document->root, "$id");
    const char *own_name = is_string(identifier) ? json_object_get_string(identifier) : "";
    size_t name_size = strcspn(reference, "#");
    const char *fragment = reference + name_size + (reference[name_size] == '#');
    bool is_own = name_size == 0 || (!strncmp(reference, own_name, name_size) && strchr("#", own_name[name_size]));
    if (!is_own || (*fragment && *fragment != '/')) {
        qn_refuse_keyword(document, schema, "$ref", "it must be a pointer into this schema, such as #/$defs/name");
        return NULL;
    }

    char *pointer = qn_take_copy(document->shop, fragment, strlen(fragment) + 1, 1);
    if (!pointer) {
        return NULL;
    }
    decode_percents(pointer);
    json_object *target = document->root;
    while (target && *pointer && qn_spend(document->shop, MEMBER_COST)) {
        check_identifier(document, target);
        target = descend(target, &pointer);
    }
    if (!is_schema(target)) {
        fail_at(document, QUERN_ERROR_ARGUMENT, schema, "$ref", "points to no schema: ", reference);
        return NULL;
    }
    return target;
}
