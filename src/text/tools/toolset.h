// A request's tools: as templates want them, and what reading a call needs to know of them.
#ifndef QN_TEXT_TOOLS_TOOLSET_H
#define QN_TEXT_TOOLS_TOOLSET_H

#include "base/arena.h"
#include "base/json.h"
#include "text/tools/look.h"

enum {
    QN_MAX_TOOLS = 4096
};

typedef struct qn_tool {
    const char *name;
    size_t index; // in the request's list, which may have had other kinds of tool
    bool is_strict;
    json_object *schema;            // of its arguments, or NULL. It belongs to the JSON, which a request does not keep
    const struct qn_tag_keys *keys; // for calls in tags, from the request's grammar; or NULL
} qn_tool;

// A zeroed one has no tools.
typedef struct qn_toolset {
    qn_tool *tools;
    size_t count;
} qn_toolset;

// Reads an array in OpenAI's shape, or of bare functions, into `arena`. It changes the array for templates: other kinds
// of tool, nulls and `strict` go, and a missing description or `parameters` becomes an empty one.
bool qn_toolset_read(qn_toolset *toolset, json_object *array, qn_arena *arena, quern_error *error);

// Fails on a name that could not be read back from a call.
bool qn_toolset_check_names(const qn_toolset *toolset, quern_error *error);

// NULL if there is none.
const qn_tool *qn_toolset_find(const qn_toolset *toolset, qn_span name);

#endif
