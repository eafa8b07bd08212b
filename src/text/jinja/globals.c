// The functions that every template can call: Jinja's, and the two that transformers adds.
#include "text/jinja/builtins.h"

#include "text/jinja/clock.h"
#include "text/jinja/collections.h"
#include "text/jinja/print.h"

static jinja_value global_range(jinja_run *run, const jinja_call *call) {
    bool has_start = qn_jinja_is_given(call->given[1]);
    int64_t start = has_start ? call->given[0].integer : 0;
    int64_t stop = call->given[has_start].integer;
    int64_t step = qn_jinja_integer_or(call->given[2], 1);
    if (step == 0) {
        return qn_jinja_fail(run, "the step of a range cannot be zero");
    }

    uint64_t count = 0;
    if (step > 0 && start < stop) {
        count = ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1;
    } else if (step < 0 && start > stop) {
        count = ((uint64_t)start - (uint64_t)stop - 1) / -(uint64_t)step + 1;
    }
    if (count > JINJA_MAX_RANGE) {
        return qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "a range passes the limit of %s items",
                                  qn_grouped(JINJA_MAX_RANGE).text);
    }
    return (jinja_value){.kind = JINJA_RANGE, .count = (size_t)count, .stride = step, .first = start};
}

// `source` is a dict, or pairs.
static void add_entries(jinja_run *run, jinja_value target, jinja_value source) {
    jinja_value pairs = source.kind == JINJA_DICT ? qn_jinja_dict_items(run, source) : qn_jinja_iterate(run, source);
    for (size_t i = 0; i < pairs.count && qn_jinja_spend(run, 1); i++) {
        jinja_value pair = qn_jinja_iterate(run, qn_jinja_at(pairs, i));
        if (pair.count != 2) {
            qn_jinja_fail(run, "an entry of a dict needs 2 values, not %zu", pair.count);
        } else if (target.kind == JINJA_NAMESPACE) {
            qn_jinja_set_in_namespace(run, target, qn_jinja_at(pair, 0), qn_jinja_at(pair, 1));
        } else {
            qn_jinja_dict_set(run, target, qn_jinja_at(pair, 0), qn_jinja_at(pair, 1));
        }
    }
}

// `variant` is the kind: a dict or a namespace.
static jinja_value global_dict(jinja_run *run, const jinja_call *call) {
    if (call->rest.positional.count > 1) {
        return qn_jinja_fail(run, "%s takes at most 1 positional argument", call->builtin->name);
    }
    jinja_value dict = qn_jinja_new_dict(run);
    dict.kind = run->failed ? JINJA_UNDEFINED : (uint8_t)call->variant;
    if (call->rest.positional.count == 1) {
        add_entries(run, dict, qn_jinja_at(call->rest.positional, 0));
    }
    if (call->rest.keywords.kind == JINJA_DICT) {
        add_entries(run, dict, call->rest.keywords);
    }
    return dict;
}

static jinja_value global_cycler(jinja_run *run, const jinja_call *call) {
    if (call->rest.positional.count == 0) {
        return qn_jinja_fail(run, "cycler needs something to cycle through");
    }
    return qn_jinja_new_cursor(run, JINJA_CYCLER, qn_jinja_copy_as_tuple(run, call->rest.positional));
}

static jinja_value global_joiner(jinja_run *run, const jinja_call *call) {
    return qn_jinja_new_cursor(run, JINJA_JOINER, qn_jinja_or(call->given[0], qn_jinja_literal(", ")));
}

static jinja_value global_raise_exception(jinja_run *run, const jinja_call *call) {
    jinja_value message = qn_jinja_to_string(run, call->given[0]);
    return qn_jinja_fail(run, "%.*s", qn_jinja_quoted_size(message), message.text);
}

static jinja_value global_strftime_now(jinja_run *run, const jinja_call *call) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    return qn_jinja_format_time(run, call->given[0], now);
}

const jinja_builtin qn_jinja_globals[] = {
    {"range", global_range, 0, "start:i stop:i? step:i?"},
    {"dict", global_dict, JINJA_DICT, "*"},
    {"namespace", global_dict, JINJA_NAMESPACE, "*"},
    {"cycler", global_cycler, 0, "*"},
    {"joiner", global_joiner, 0, "sep?"},
    {"raise_exception", global_raise_exception, 0, "message"},
    {"strftime_now", global_strftime_now, 0, "format:s"},
    {0},
};
