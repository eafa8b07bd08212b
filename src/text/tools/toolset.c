// Reads a request's tools.
#include "text/tools/toolset.h"

#include <string.h>

#include "base/checked.h"
#include "text/tools/formats.h"
#include "text/tools/json_edits.h"

enum {
    MOST_SCHEMAS_OF_PARAMETER = 256 // $refs may form circles, or fan out
};

typedef struct kind_search {
    json_object *root;
    unsigned budget;
} kind_search;

// ---- Kinds of parameters --------------------------------------------------------------------------------------------

static unsigned kind_of_name(json_object *name) {
    static const struct {
        const char *name;
        unsigned kind;
    } types[] = {
        {"string", QN_KIND_OF_STRING},   {"integer", QN_KIND_OF_NUMBER}, {"number", QN_KIND_OF_NUMBER},
        {"boolean", QN_KIND_OF_BOOLEAN}, {"null", QN_KIND_OF_NULL},      {"array", QN_KIND_OF_ARRAY},
        {"object", QN_KIND_OF_OBJECT},
    };
    for (size_t i = 0; json_object_is_type(name, json_type_string) && i < QN_COUNT(types); i++) {
        if (strcmp(json_object_get_string(name), types[i].name) == 0) {
            return types[i].kind;
        }
    }
    return QN_KIND_OF_ANY;
}

static unsigned kind_of_value(json_object *value) {
    static const unsigned kinds[] = {
        [json_type_null] = QN_KIND_OF_NULL,     [json_type_boolean] = QN_KIND_OF_BOOLEAN,
        [json_type_double] = QN_KIND_OF_NUMBER, [json_type_int] = QN_KIND_OF_NUMBER,
        [json_type_object] = QN_KIND_OF_OBJECT, [json_type_array] = QN_KIND_OF_ARRAY,
        [json_type_string] = QN_KIND_OF_STRING,
    };
    return kinds[json_object_get_type(value)];
}

// Of any item, or of `items` itself if it is no array.
static unsigned kinds_of_items(json_object *items, unsigned (*kind_of)(json_object *)) {
    unsigned kinds = json_object_is_type(items, json_type_array) ? 0 : kind_of(items);
    for (size_t i = 0; i < qn_json_length(items); i++) {
        kinds |= kind_of(json_object_array_get_idx(items, i));
    }
    return kinds;
}

// NULL unless the schema has a $ref into its own root.
static json_object *follow_reference(json_object *root, json_object *schema) {
    const char *reference = qn_json_text_of(schema, "$ref");
    json_object *target = NULL;
    bool is_found = reference && reference[0] == '#' && json_pointer_get(root, reference + 1, &target) == 0;
    return is_found ? target : NULL;
}

static unsigned kinds_of_schema(kind_search *search, json_object *schema) {
    if (!json_object_is_type(schema, json_type_object) || search->budget == 0) {
        return QN_KIND_OF_ANY;
    }
    search->budget--;

    json_object *values = qn_json_member(schema, "enum");
    json_object *constant = qn_json_member(schema, "const");
    unsigned kinds = kinds_of_items(qn_json_member(schema, "type"), kind_of_name) &
                     (values ? kinds_of_items(values, kind_of_value) : QN_KIND_OF_ANY) &
                     (constant ? kind_of_value(constant) : QN_KIND_OF_ANY) &
                     kinds_of_schema(search, follow_reference(search->root, schema));

    static const char *const combiners[] = {"allOf", "anyOf", "oneOf"};
    for (size_t combiner = 0; combiner < QN_COUNT(combiners); combiner++) {
        json_object *parts = qn_json_member(schema, combiners[combiner]);
        unsigned all = QN_KIND_OF_ANY;
        unsigned any = 0;
        for (size_t i = 0; i < qn_json_length(parts); i++) {
            unsigned part = kinds_of_schema(search, json_object_array_get_idx(parts, i));
            all &= part;
            any |= part;
        }
        kinds &= combiner == 0 || any == 0 ? all : any;
    }
    return kinds;
}

static bool read_parameters(qn_tool *tool, qn_arena *arena, quern_error *error) {
    json_object *properties = qn_json_member(tool->schema, "properties");
    properties = properties ? properties : qn_json_member(follow_reference(tool->schema, tool->schema), "properties");
    if (!json_object_is_type(properties, json_type_object)) {
        return true;
    }

    tool->parameters =
        qn_arena_alloc(arena, (size_t)json_object_object_length(properties), sizeof(qn_parameter), error);
    if (!tool->parameters) {
        return false;
    }
    struct json_object_iterator end = json_object_iter_end(properties);
    for (struct json_object_iterator at = json_object_iter_begin(properties); !json_object_iter_equal(&at, &end);
         json_object_iter_next(&at)) {
        const char *name = json_object_iter_peek_name(&at);
        kind_search search = {tool->schema, MOST_SCHEMAS_OF_PARAMETER};
        qn_parameter *parameter = &tool->parameters[tool->parameter_count++];
        parameter->kinds = kinds_of_schema(&search, json_object_iter_peek_value(&at));
        parameter->name = qn_arena_text(arena, name, strlen(name), error);
        if (!parameter->name) {
            return false;
        }
    }
    return true;
}

// ---- Tools ----------------------------------------------------------------------------------------------------------

// The characters that it may not have are those at which some format's names end.
static bool check_name(const char *name, quern_error *error) {
    size_t size = strlen(name);
    bool is_plain = size > 0 && !strpbrk(name, "\"\\<>[]{}");
    for (size_t i = 0; i < size; i++) {
        is_plain = is_plain && (unsigned char)name[i] > ' ';
    }
    if (size > QN_LONGEST_TOOL_NAME) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "its name has %zu bytes, and the limit is %d", size,
                       QN_LONGEST_TOOL_NAME);
    }
    return is_plain || qn_fail(error, QUERN_ERROR_ARGUMENT,
                               "its name is empty, or has a space, a bracket, a quote or a backslash: \"%s\"", name);
}

// Several templates fail without these.
static bool complete_function(json_object *function, quern_error *error) {
    if (!qn_json_member(function, "description") && !qn_json_set_text(function, "description", "", error)) {
        return false;
    }
    if (qn_json_member(function, "parameters")) {
        return true;
    }
    json_object *schema = json_object_new_object();
    return qn_json_set(function, "parameters", schema, error) && qn_json_set_text(schema, "type", "object", error) &&
           qn_json_set(schema, "properties", json_object_new_object(), error);
}

static bool read_tool(qn_tool *tool, json_object *entry, qn_arena *arena, quern_error *error) {
    json_object *function = entry;
    const char *name = NULL;
    if (!qn_json_get_object(entry, "function", &function, error) || !qn_json_require(function, "name", error) ||
        !qn_json_get_string(function, "name", &name, error) ||
        !qn_json_get_bool(function, "strict", &tool->is_strict, error) ||
        !qn_json_get_object(function, "parameters", &tool->schema, error)) {
        return false;
    }

    qn_json_remove_nulls(entry);
    qn_json_remove_nulls(function);
    json_object_object_del(function, "strict");
    tool->name = qn_arena_text(arena, name, strlen(name), error);
    return tool->name && read_parameters(tool, arena, error) &&
           (function == entry || complete_function(function, error));
}

bool qn_toolset_read(qn_toolset *toolset, json_object *array, qn_arena *arena, quern_error *error) {
    size_t count = json_object_array_length(array);
    if (count > QN_MAX_TOOLS) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "there are %zu tools, and the limit is %d", count, QN_MAX_TOOLS);
    }
    *toolset = (qn_toolset){.tools = qn_arena_alloc(arena, count, sizeof(qn_tool), error)};

    for (size_t i = 0; toolset->tools && i < count; i++) {
        json_object *entry = json_object_array_get_idx(array, toolset->count);
        const char *type = qn_json_text_of(entry, "type");
        if (type && strcmp(type, "function") != 0) {
            json_object_array_del_idx(array, toolset->count, 1);
        } else if (!read_tool(&toolset->tools[toolset->count++], entry, arena, error)) {
            qn_error_prefix(error, "tools[%zu]", i);
            return false;
        }
    }
    return toolset->tools != NULL;
}

bool qn_toolset_check_names(const qn_toolset *toolset, quern_error *error) {
    for (size_t i = 0; i < toolset->count; i++) {
        if (!check_name(toolset->tools[i].name, error)) {
            qn_error_prefix(error, "tools[%zu]", i);
            return false;
        }
    }
    return true;
}

const qn_tool *qn_toolset_find(const qn_toolset *toolset, qn_span name) {
    for (size_t i = 0; i < toolset->count; i++) {
        if (qn_span_is(name, toolset->tools[i].name)) {
            return &toolset->tools[i];
        }
    }
    return NULL;
}

unsigned qn_tool_kinds(const qn_tool *tool, qn_span parameter) {
    for (size_t i = 0; tool && i < tool->parameter_count; i++) {
        if (qn_span_is(parameter, tool->parameters[i].name)) {
            return tool->parameters[i].kinds;
        }
    }
    return QN_KIND_OF_ANY;
}
