// One parse or one render: its memory, its limits and its first error.
#include "text/jinja/run.h"

#include <inttypes.h>

#include "base/checked.h"
#include "base/utf8.h"

enum {
    QUOTED_BYTES = 800
};

jinja_run qn_jinja_begin_run(quern_error *error) {
    return (jinja_run){.error = error, .step_limit = JINJA_BASE_STEPS};
}

void qn_jinja_end_run(jinja_run *run) {
    qn_arena_release(&run->arena);
}

static void record(jinja_run *run, quern_status status, const char *format, va_list arguments) {
    if (run->failed) {
        return;
    }
    run->failed = true;

    char message[sizeof run->error->message];
    qn_vprint(message, sizeof message, format, arguments);
    if (run->line > 0) {
        qn_error_set(run->error, status, "line %" PRIu32 ": %s", run->line, message);
    } else {
        qn_error_set(run->error, status, "%s", message);
    }
}

jinja_value qn_jinja_fail(jinja_run *run, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(run, QUERN_ERROR_TEMPLATE, format, arguments);
    va_end(arguments);
    return qn_jinja_undefined();
}

jinja_value qn_jinja_fail_with(jinja_run *run, quern_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(run, status, format, arguments);
    va_end(arguments);
    return qn_jinja_undefined();
}

jinja_value qn_jinja_fail_type(jinja_run *run, const char *action, jinja_value value) {
    if (value.kind != JINJA_UNDEFINED) {
        return qn_jinja_fail(run, "cannot %s a value of type %s", action, qn_jinja_type_name(value));
    }
    if (value.size == 0) {
        return qn_jinja_fail(run, "cannot %s an undefined value", action);
    }

    const char *format = "'%.*s' is undefined";
    if (value.flavor == JINJA_NO_MEMBER) {
        format = "the attribute or item '%.*s' is undefined";
    } else if (value.flavor == JINJA_FORBIDDEN) {
        format = "the method '%.*s' is not allowed: a template cannot change a list or a dict";
    }
    return qn_jinja_fail(run, format, qn_jinja_quoted_size(value), value.text);
}

void *qn_jinja_alloc(jinja_run *run, size_t count, size_t size) {
    if (qn_saturating_add(run->arena.bytes, qn_saturating_multiply(count, size)) > JINJA_MAX_MEMORY_BYTES) {
        qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "rendering needs more than the limit of %s of memory",
                           qn_byte_size(JINJA_MAX_MEMORY_BYTES).text);
    }
    if (run->failed) {
        return NULL;
    }
    void *memory = qn_arena_alloc(&run->arena, count, size, run->error);
    run->failed = !memory;
    return memory;
}

void qn_jinja_allow_steps(jinja_run *run, uint64_t steps) {
    run->step_limit = qn_min(qn_saturating_add(run->step_limit, steps), JINJA_MAX_STEPS);
}

void qn_jinja_fail_steps(jinja_run *run) {
    qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "rendering takes more than the limit of %s steps",
                       qn_grouped(run->step_limit).text);
}

void qn_jinja_fail_depth(jinja_run *run) {
    qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "nesting or recursion passes the limit of %d levels", JINJA_MAX_DEPTH);
}

int qn_jinja_quoted_size(jinja_value string) {
    return (int)qn_utf8_valid_length(string.text, qn_min(string.size, QUOTED_BYTES));
}
