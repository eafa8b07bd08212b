// The families that have a format for tool calls, each as a real template and a tiny model with its markers.
#ifndef QN_TESTS_TOOL_TESTING_H
#define QN_TESTS_TOOL_TESTING_H

#include "support/marker_models.h"

#define QUESTION "{\"role\": \"user\", \"content\": \"Go\"}"

typedef struct tool_family {
    const char *name;
    const char *source; // as read_template takes it
    const vocabulary *added;
    bool writes_calls; // its template does
    bool has_one_call; // in each reply
} tool_family;

// NULL past the last.
const tool_family *family_at(size_t index);
const tool_family *family_named(const char *name);

typedef struct tool_bench {
    quern_model *model;
    quern_engine *engine;
} tool_bench;

tool_bench open_bench(const tool_family *family);
void close_bench(tool_bench *bench);

// Asks QUESTION, and parses calls of `tools`.
quern_request_options tool_request(const char *tools);

// What the family's template writes for a call of "write", and for one of "clock.now-1" if it takes two. The JSON is as
// the next function takes it. Give the text to quern_free.
char *write_reply(const tool_bench *bench, const tool_family *family, const char *tools, const char *arguments);

// JSON with ' in place of ", which is easier to read in C. It lasts for the next 15 calls.
const char *json(const char *text);

// Whether two texts are the same JSON value.
void assert_same_json(const char *text, const char *expected);

#endif
