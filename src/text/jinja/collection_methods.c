// The methods of lists, dicts and cyclers.
#include "text/jinja/builtins.h"

#include "text/jinja/collections.h"
#include "text/jinja/compare.h"

static jinja_value method_copy(jinja_run *run, const jinja_call *call) {
    (void)run;
    return call->self;
}

static jinja_value method_count(jinja_run *run, const jinja_call *call) {
    int64_t count = 0;
    for (size_t i = 0; i < call->self.count && qn_jinja_spend(run, 1); i++) {
        count += qn_jinja_equal(run, qn_jinja_at(call->self, i), call->given[0]);
    }
    return qn_jinja_integer(count);
}

static jinja_value method_index(jinja_run *run, const jinja_call *call) {
    int64_t count = (int64_t)call->self.count;
    int64_t start = qn_jinja_integer_or(call->given[1], 0);
    int64_t stop = qn_jinja_integer_or(call->given[2], count);
    start += start < 0 ? count : 0;
    stop += stop < 0 ? count : 0;
    for (int64_t i = start < 0 ? 0 : start; i < stop && i < count && qn_jinja_spend(run, 1); i++) {
        if (qn_jinja_equal(run, qn_jinja_at(call->self, (size_t)i), call->given[0])) {
            return qn_jinja_integer(i);
        }
    }
    return qn_jinja_fail(run, "index did not find the item");
}

const jinja_builtin qn_jinja_sequence_methods[] = {
    {"count", method_count, 0, "value"},
    {"index", method_index, 0, "value start:i? stop:i?"},
    {"copy", method_copy, 0, ""},
    {.name = "append"},
    {.name = "clear"},
    {.name = "extend"},
    {.name = "insert"},
    {.name = "pop"},
    {.name = "remove"},
    {.name = "reverse"},
    {.name = "sort"},
    {0},
};

static jinja_value method_get(jinja_run *run, const jinja_call *call) {
    return qn_jinja_or(qn_jinja_dict_get(run, call->self, call->given[0]),
                       qn_jinja_or(call->given[1], qn_jinja_none()));
}

static jinja_value method_view(jinja_run *run, const jinja_call *call) {
    jinja_value view = call->variant == JINJA_KEYS ? call->self.dict->keys : call->self.dict->values;
    if (call->variant == JINJA_ITEMS) {
        view = qn_jinja_dict_items(run, call->self);
    }
    view.kind = JINJA_VIEW;
    view.flavor = (uint8_t)call->variant;
    return view;
}

const jinja_builtin qn_jinja_dict_methods[] = {
    {"get", method_get, 0, "key default?"},
    {"items", method_view, JINJA_ITEMS, ""},
    {"keys", method_view, JINJA_KEYS, ""},
    {"values", method_view, JINJA_VALUES, ""},
    {"copy", method_copy, 0, ""},
    {.name = "clear"},
    {.name = "pop"},
    {.name = "popitem"},
    {.name = "setdefault"},
    {.name = "update"},
    {0},
};

static jinja_value method_next(jinja_run *run, const jinja_call *call) {
    (void)run;
    jinja_cursor *cursor = call->self.cursor;
    jinja_value item = qn_jinja_at(cursor->source, cursor->position);
    cursor->position = (cursor->position + 1) % cursor->source.count;
    return item;
}

static jinja_value method_reset(jinja_run *run, const jinja_call *call) {
    (void)run;
    call->self.cursor->position = 0;
    return qn_jinja_none();
}

const jinja_builtin qn_jinja_cycler_methods[] = {
    {"next", method_next, 0, ""},
    {"reset", method_reset, 0, ""},
    {0},
};
