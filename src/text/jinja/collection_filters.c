// Filters over lists, dicts and whatever else can be iterated.
#include "text/jinja/builtins.h"

#include "base/checked.h"
#include "base/os.h"
#include "text/jinja/access.h"
#include "text/jinja/arithmetic.h"
#include "text/jinja/collections.h"
#include "text/jinja/compare.h"
#include "text/jinja/letters.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

static jinja_value filter_length(jinja_run *run, const jinja_call *call) {
    return qn_jinja_integer((int64_t)qn_jinja_length(run, call->self));
}

static jinja_value filter_list(jinja_run *run, const jinja_call *call) {
    return qn_jinja_to_list(run, call->self);
}

static jinja_value filter_first(jinja_run *run, const jinja_call *call) {
    if (call->self.kind == JINJA_STRING) {
        return qn_jinja_get_item(run, call->self, qn_jinja_integer(0));
    }
    jinja_value items = qn_jinja_iterate(run, call->self);
    if (items.count == 0) {
        return qn_jinja_undefined();
    }
    if (call->self.kind == JINJA_GENERATOR) {
        call->self.cursor->position -= items.count - 1;
    }
    return qn_jinja_at(items, 0);
}

static jinja_value filter_last(jinja_run *run, const jinja_call *call) {
    if (call->self.kind == JINJA_STRING) {
        return qn_jinja_get_item(run, call->self, qn_jinja_integer(-1));
    }
    if (call->self.kind == JINJA_GENERATOR) {
        return qn_jinja_fail_type(run, "take the last item of", call->self);
    }
    jinja_value items = qn_jinja_iterate(run, call->self);
    return items.count > 0 ? qn_jinja_at(items, items.count - 1) : qn_jinja_undefined();
}

static jinja_value filter_random(jinja_run *run, const jinja_call *call) {
    size_t count = qn_jinja_length(run, call->self);
    return count > 0 ? qn_jinja_get_item(run, call->self, qn_jinja_integer((int64_t)(qn_os_seed() % count)))
                     : qn_jinja_undefined();
}

static jinja_value filter_reverse(jinja_run *run, const jinja_call *call) {
    if (call->self.kind == JINJA_STRING) {
        return qn_jinja_slice(run, call->self, qn_jinja_none(), qn_jinja_none(), qn_jinja_integer(-1));
    }
    jinja_value reversed = qn_jinja_reverse(qn_jinja_to_list(run, call->self));
    return call->self.kind == JINJA_GENERATOR ? reversed : qn_jinja_generator(run, reversed);
}

static jinja_value filter_items(jinja_run *run, const jinja_call *call) {
    if (call->self.kind == JINJA_UNDEFINED) {
        return qn_jinja_generator(run, qn_jinja_list(NULL, 0));
    }
    if (call->self.kind != JINJA_DICT) {
        return qn_jinja_fail_type(run, "take the items of", call->self);
    }
    return qn_jinja_generator(run, qn_jinja_dict_items(run, call->self));
}

// A list of each item's attribute.
static jinja_value pick(jinja_run *run, jinja_value items, jinja_value path, jinja_value fallback) {
    if (!qn_jinja_is_given(path)) {
        return items;
    }
    jinja_value picked = qn_jinja_list(NULL, 0);
    for (size_t i = 0; i < items.count && !run->failed; i++) {
        qn_jinja_push(run, &picked, qn_jinja_get_path(run, qn_jinja_at(items, i), path, fallback));
    }
    return picked;
}

// What the items are compared by: unless case matters, strings are lowered.
static jinja_value comparable(jinja_run *run, jinja_value items, jinja_value case_sensitive) {
    if (qn_jinja_is_true(case_sensitive)) {
        return items;
    }
    jinja_value keys = qn_jinja_list(NULL, 0);
    for (size_t i = 0; i < items.count && !run->failed; i++) {
        jinja_value item = qn_jinja_at(items, i);
        qn_jinja_push(run, &keys, item.kind == JINJA_STRING ? qn_jinja_change_case(run, item, JINJA_LOWER) : item);
    }
    return keys;
}

static jinja_value filter_join(jinja_run *run, const jinja_call *call) {
    jinja_value separator =
        qn_jinja_with_flavor(qn_jinja_to_string(run, qn_jinja_or(call->given[0], qn_jinja_literal(""))), JINJA_PLAIN);
    return qn_jinja_join(run, pick(run, qn_jinja_iterate(run, call->self), call->given[1], qn_jinja_none()), separator);
}

static jinja_value filter_sum(jinja_run *run, const jinja_call *call) {
    jinja_value terms = pick(run, qn_jinja_iterate(run, call->self), call->given[0], qn_jinja_none());
    jinja_value sum = qn_jinja_or(call->given[1], qn_jinja_integer(0));
    if (sum.kind == JINJA_STRING) {
        return qn_jinja_fail(run, "sum cannot add strings: use join");
    }
    for (size_t i = 0; i < terms.count && qn_jinja_spend(run, 1); i++) {
        sum = qn_jinja_operate(run, JINJA_ADD, sum, qn_jinja_at(terms, i));
    }
    return sum;
}

// `variant` is the comparison that a better item wins.
static jinja_value filter_extreme(jinja_run *run, const jinja_call *call) {
    jinja_value items = qn_jinja_iterate(run, call->self);
    jinja_value keys = comparable(run, pick(run, items, call->given[1], qn_jinja_none()), call->given[0]);
    size_t best = 0;
    for (size_t i = 1; i < keys.count && qn_jinja_spend(run, 1); i++) {
        best = qn_jinja_compare(run, (jinja_comparison)call->variant, qn_jinja_at(keys, i), qn_jinja_at(keys, best))
                   ? i
                   : best;
    }
    return items.count > 0 ? qn_jinja_at(items, best) : qn_jinja_undefined();
}

static jinja_value filter_unique(jinja_run *run, const jinja_call *call) {
    jinja_value items = qn_jinja_iterate(run, call->self);
    jinja_value keys = comparable(run, pick(run, items, call->given[1], qn_jinja_none()), call->given[0]);
    jinja_value seen = qn_jinja_new_dict(run);
    for (size_t i = 0; i < keys.count && qn_jinja_spend(run, 1); i++) {
        if (qn_jinja_dict_get(run, seen, qn_jinja_at(keys, i)).kind == JINJA_ABSENT) {
            qn_jinja_dict_set(run, seen, qn_jinja_at(keys, i), qn_jinja_at(items, i));
        }
    }
    return run->failed ? qn_jinja_undefined() : qn_jinja_generator(run, seen.dict->values);
}

// A list of the item's attributes, whose paths have commas between them.
static jinja_value sort_key(jinja_run *run, jinja_value item, jinja_value paths) {
    jinja_value key = qn_jinja_list(NULL, 0);
    for (size_t comma = 0; paths.kind == JINJA_STRING &&
                           (comma = qn_jinja_find(run, paths, qn_jinja_literal(","), 0)) != JINJA_NOT_FOUND;) {
        qn_jinja_push(run, &key, qn_jinja_get_path(run, item, qn_jinja_substring(paths, 0, comma), qn_jinja_none()));
        paths = qn_jinja_substring(paths, comma + 1, paths.size);
    }
    qn_jinja_push(run, &key, qn_jinja_get_path(run, item, paths, qn_jinja_none()));
    return key;
}

static jinja_value filter_sort(jinja_run *run, const jinja_call *call) {
    jinja_value items = qn_jinja_iterate(run, call->self);
    jinja_value keys = qn_jinja_list(NULL, 0);
    for (size_t i = 0; i < items.count && !run->failed; i++) {
        qn_jinja_push(run, &keys,
                      comparable(run, sort_key(run, qn_jinja_at(items, i), call->given[2]), call->given[1]));
    }
    return qn_jinja_sort(run, items, keys, qn_jinja_is_true(call->given[0]));
}

static jinja_value filter_dict_sort(jinja_run *run, const jinja_call *call) {
    jinja_value by = qn_jinja_given_or(call->given[1], qn_jinja_literal("key"));
    if (call->self.kind != JINJA_DICT) {
        return qn_jinja_fail_type(run, "take the items of", call->self);
    }
    if (!qn_jinja_text_is(by, "key") && !qn_jinja_text_is(by, "value")) {
        return qn_jinja_fail(run, "dictsort sorts by 'key' or by 'value'");
    }
    jinja_value keys =
        comparable(run, qn_jinja_text_is(by, "key") ? call->self.dict->keys : call->self.dict->values, call->given[0]);
    return qn_jinja_sort(run, qn_jinja_dict_items(run, call->self), keys, qn_jinja_is_true(call->given[2]));
}

static jinja_value filter_group_by(jinja_run *run, const jinja_call *call) {
    jinja_value items = qn_jinja_iterate(run, call->self);
    jinja_value keys = comparable(run, pick(run, items, call->given[0], call->given[1]), call->given[2]);
    items = qn_jinja_sort(run, items, keys, false);
    keys = qn_jinja_sort(run, keys, keys, false);

    jinja_value groups = qn_jinja_list(NULL, 0);
    for (size_t start = 0, end = 1; start < items.count && qn_jinja_spend(run, 1); end++) {
        if (end == items.count || !qn_jinja_equal(run, qn_jinja_at(keys, start), qn_jinja_at(keys, end))) {
            jinja_value grouper = qn_jinja_get_path(run, qn_jinja_at(items, start), call->given[0], call->given[1]);
            qn_jinja_push(
                run, &groups,
                qn_jinja_with_flavor(qn_jinja_pair(run, grouper, qn_jinja_subsequence(items, start, end - start, 1)),
                                     JINJA_GROUP));
            start = end;
        }
    }
    return groups;
}

static void push_filled(jinja_run *run, jinja_value *parts, jinja_value part, size_t count, jinja_value fill) {
    while (qn_jinja_is_given(fill) && part.count < count && !run->failed) {
        qn_jinja_push(run, &part, fill);
    }
    qn_jinja_push(run, parts, part);
}

static jinja_value filter_batch(jinja_run *run, const jinja_call *call) {
    if (call->given[0].integer < 1) {
        return qn_jinja_fail(run, "a batch needs at least 1 item");
    }
    size_t size = (size_t)call->given[0].integer;
    jinja_value items = qn_jinja_to_list(run, call->self);
    jinja_value batches = qn_jinja_list(NULL, 0);
    for (size_t start = 0; start < items.count && !run->failed; start += size) {
        push_filled(run, &batches, qn_jinja_subsequence(items, start, qn_min(size, items.count - start), 1), size,
                    call->given[1]);
    }
    return qn_jinja_generator(run, batches);
}

static jinja_value filter_slice(jinja_run *run, const jinja_call *call) {
    if (call->given[0].integer < 1) {
        return qn_jinja_fail(run, "there must be at least 1 slice");
    }
    size_t count = (size_t)call->given[0].integer;
    jinja_value items = qn_jinja_to_list(run, call->self);
    jinja_value slices = qn_jinja_list(NULL, 0);
    for (size_t i = 0, start = 0; i < count && !run->failed; i++) {
        size_t size = items.count / count + (i < items.count % count);
        push_filled(run, &slices, qn_jinja_subsequence(items, start, size, 1), items.count / count + 1, call->given[1]);
        start += size;
    }
    return qn_jinja_generator(run, slices);
}

// Applies the filter or test that the positional argument at `index` names, with the arguments after it.
static jinja_value apply_named(jinja_run *run, const jinja_call *call, size_t index, bool is_test,
                               jinja_value subject) {
    jinja_value positional = call->rest.positional;
    jinja_value name = qn_jinja_at(positional, index);
    const jinja_builtin *builtin = is_test ? qn_jinja_find_test(name) : qn_jinja_find_filter(name);
    if (!builtin) {
        return qn_jinja_fail_unknown(run, is_test ? "test" : "filter", name);
    }
    jinja_arguments arguments = {qn_jinja_subsequence(positional, index + 1, positional.count - index - 1, 1),
                                 call->rest.keywords};
    return qn_jinja_invoke(run, builtin, &subject, &arguments);
}

// Jinja's map and select take anything false, such as none, for an empty list.
static jinja_value items_unless_false(jinja_run *run, jinja_value value) {
    return qn_jinja_is_true(value) ? qn_jinja_iterate(run, value) : qn_jinja_list(NULL, 0);
}

static jinja_value filter_map(jinja_run *run, const jinja_call *call) {
    jinja_value items = items_unless_false(run, call->self);
    if (call->rest.positional.count == 0) {
        jinja_value path = qn_jinja_dict_get(run, call->rest.keywords, qn_jinja_literal("attribute"));
        if (path.kind == JINJA_ABSENT && items.count > 0) {
            return qn_jinja_fail(run, "map needs a filter or an attribute");
        }
        return qn_jinja_generator(
            run, pick(run, items, path, qn_jinja_dict_get(run, call->rest.keywords, qn_jinja_literal("default"))));
    }

    jinja_value mapped = qn_jinja_list(NULL, 0);
    for (size_t i = 0; i < items.count && !run->failed; i++) {
        qn_jinja_push(run, &mapped, apply_named(run, call, 0, false, qn_jinja_at(items, i)));
    }
    return qn_jinja_generator(run, mapped);
}

enum {
    REJECTS = 1,
    BY_ATTRIBUTE = 2,
};

static jinja_value filter_select(jinja_run *run, const jinja_call *call) {
    jinja_value items = items_unless_false(run, call->self);
    jinja_value positional = call->rest.positional;
    size_t test_index = call->variant & BY_ATTRIBUTE ? 1 : 0;
    if (positional.count < test_index && items.count > 0) {
        return qn_jinja_fail(run, "%s needs the name of an attribute", call->builtin->name);
    }

    jinja_value selected = qn_jinja_list(NULL, 0);
    for (size_t i = 0; i < items.count && qn_jinja_spend(run, 1); i++) {
        jinja_value item = qn_jinja_at(items, i);
        jinja_value verdict =
            test_index > 0 ? qn_jinja_get_path(run, item, qn_jinja_at(positional, 0), qn_jinja_none()) : item;
        if (positional.count > test_index) {
            verdict = apply_named(run, call, test_index, true, verdict);
        }
        if (qn_jinja_is_true(verdict) != (bool)(call->variant & REJECTS)) {
            qn_jinja_push(run, &selected, item);
        }
    }
    return qn_jinja_generator(run, selected);
}

const jinja_builtin qn_jinja_collection_filters[] = {
    {"length", filter_length, 0, ""},
    {"count", filter_length, 0, ""},
    {"list", filter_list, 0, ""},
    {"first", filter_first, 0, ""},
    {"last", filter_last, 0, ""},
    {"random", filter_random, 0, ""},
    {"reverse", filter_reverse, 0, ""},
    {"items", filter_items, 0, ""},
    {"join", filter_join, 0, "d? attribute?"},
    {"sum", filter_sum, 0, "attribute? start?"},
    {"min", filter_extreme, JINJA_LESS, "case_sensitive? attribute?"},
    {"max", filter_extreme, JINJA_GREATER, "case_sensitive? attribute?"},
    {"unique", filter_unique, 0, "case_sensitive? attribute?"},
    {"sort", filter_sort, 0, "reverse? case_sensitive? attribute?"},
    {"dictsort", filter_dict_sort, 0, "case_sensitive? by:s? reverse?"},
    {"groupby", filter_group_by, 0, "attribute default? case_sensitive?"},
    {"batch", filter_batch, 0, "linecount:i fill_with?"},
    {"slice", filter_slice, 0, "slices:i fill_with?"},
    {"map", filter_map, 0, "*"},
    {"select", filter_select, 0, "*"},
    {"reject", filter_select, REJECTS, "*"},
    {"selectattr", filter_select, BY_ATTRIBUTE, "*"},
    {"rejectattr", filter_select, BY_ATTRIBUTE | REJECTS, "*"},
    {0},
};
