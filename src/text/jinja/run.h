// One parse or one render: its memory, its limits and its first error.
//
// A run keeps its first error. A function that fails, or is called after a failure, returns a harmless value (one that
// reads as empty), so callers check `failed` only where they loop or follow a pointer.
#ifndef QN_TEXT_JINJA_RUN_H
#define QN_TEXT_JINJA_RUN_H

#include "base/arena.h"
#include "base/error.h"
#include "text/jinja/value.h"

enum {
    JINJA_MAX_SOURCE_BYTES = 1 << 20,
    JINJA_MAX_TEXT_BYTES = 64 << 20, // of any string, and so of the output
    JINJA_MAX_MEMORY_BYTES = 1 << 30,
    JINJA_MAX_DEPTH = 400,    // of statements, expressions and values; fits the 512 KiB stack of a thread on macOS
    JINJA_MAX_RANGE = 100000, // as in Jinja's sandbox
    JINJA_MAX_INTEGER_DIGITS = 300,

    // A step is one node evaluated, one item visited or a few bytes read. Some real templates scan the conversation
    // once for each message, so the allowance grows with the variables, and a runaway on a short one ends at once.
    JINJA_BASE_STEPS = 20 * 1000 * 1000,
    JINJA_STEPS_PER_INPUT_VALUE = 20 * 1000,
    JINJA_STEPS_PER_INPUT_BYTE = 20,
    JINJA_MAX_STEPS = 1000 * 1000 * 1000,
    JINJA_BYTES_PER_STEP = 4,
};

typedef struct jinja_run {
    qn_arena arena;
    quern_error *error;
    bool failed;
    uint32_t line; // that an error is about; 0 for none
    uint32_t depth;
    uint64_t steps;
    uint64_t step_limit;

    // Of a render.
    jinja_value output;
    int jump;                   // a jinja_flow: the break or continue on its way to its loop
    const jinja_value *globals; // by symbol
    struct jinja_scope *scope;
    struct jinja_scope *spare_scopes;
    struct jinja_binding *spare_bindings;
} jinja_run;

jinja_run qn_jinja_begin_run(quern_error *error);

// Frees every value made in the run.
void qn_jinja_end_run(jinja_run *run);

// These fail the run, and return undefined.
jinja_value qn_jinja_fail(jinja_run *run, const char *format, ...) QN_PRINTF(2, 3);
jinja_value qn_jinja_fail_with(jinja_run *run, quern_status status, const char *format, ...) QN_PRINTF(3, 4);

// "cannot ACTION a TYPE", or what is undefined if `value` is.
jinja_value qn_jinja_fail_type(jinja_run *run, const char *action, jinja_value value);

// Zeroed, or NULL.
void *qn_jinja_alloc(jinja_run *run, size_t count, size_t size);

void qn_jinja_allow_steps(jinja_run *run, uint64_t steps);
void qn_jinja_fail_steps(jinja_run *run);
void qn_jinja_fail_depth(jinja_run *run);

// These return whether the run goes on.
static inline bool qn_jinja_spend(jinja_run *run, uint64_t steps) {
    run->steps += steps;
    if (run->steps > run->step_limit) {
        qn_jinja_fail_steps(run);
    }
    return !run->failed;
}

static inline bool qn_jinja_spend_bytes(jinja_run *run, size_t bytes) {
    return qn_jinja_spend(run, 1 + bytes / JINJA_BYTES_PER_STEP);
}

// Guards a recursion. Each success is paired with qn_jinja_leave.
static inline bool qn_jinja_enter(jinja_run *run) {
    if (run->depth >= JINJA_MAX_DEPTH) {
        qn_jinja_fail_depth(run);
    }
    if (!qn_jinja_spend(run, 1)) {
        return false;
    }
    run->depth++;
    return true;
}

static inline void qn_jinja_leave(jinja_run *run) {
    run->depth--;
}

// How many bytes of a string to quote in a message, as the precision of "%.*s".
int qn_jinja_quoted_size(jinja_value string);

#endif
