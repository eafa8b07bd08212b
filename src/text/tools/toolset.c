// Reads a request's tools.
#include "text/tools/toolset.h"

#include <string.h>

#include "base/checked.h"
#include "text/tools/formats.h"
#include "text/tools/json_edits.h"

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
    return tool->name && (function == entry || complete_function(function, error));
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
            continue;
        }

        qn_tool *tool = &toolset->tools[toolset->count++];
        tool->index = i;
        if (!read_tool(tool, entry, arena, error)) {
            qn_error_prefix(error, "tools[%zu]", i);
            return false;
        }
    }
    return toolset->tools != NULL;
}

bool qn_toolset_check_names(const qn_toolset *toolset, quern_error *error) {
    for (size_t i = 0; i < toolset->count; i++) {
        if (!check_name(toolset->tools[i].name, error)) {
            qn_error_prefix(error, "tools[%zu]", toolset->tools[i].index);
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
