// The rule of an array.
#include "text/grammar/schema/compiler.h"

// Those of `cases` that meet what a term says of an array's item.
static qn_cases with_item(qn_document *document, qn_cases cases, const qn_term *term, size_t index) {
    if (qn_term_is_value(term)) {
        qn_term item = {.value = json_object_array_get_idx(term->value, index)};
        return index < qn_json_length(term->value) ? qn_cases_with_term(document, cases, item) : (qn_cases){0};
    }

    const json_object *prefix = qn_keyword(term->schema, "prefixItems");
    json_object *items = qn_keyword(term->schema, "items");
    if (index < qn_json_length(prefix)) {
        cases = qn_cases_with_schema(document, cases, json_object_array_get_idx(prefix, index));
    }
    if (json_object_is_type(items, json_type_array)) {
        json_object *own = json_object_array_get_idx(items, index);
        return qn_cases_with_schema(document, cases, own ? own : qn_keyword(term->schema, "additionalItems"));
    }
    return index < qn_json_length(prefix) ? cases : qn_cases_with_schema(document, cases, items);
}

static qn_cases item_cases(qn_document *document, qn_case c, size_t index) {
    qn_cases cases = qn_spend_on_case(document, c, 0) ? qn_cases_any() : (qn_cases){0};
    for (size_t at = 0; at < c.count && !qn_has_failed(document->shop); at++) {
        cases = with_item(document, cases, &c.terms[at], index);
    }
    return cases;
}

// The distinct values that an item may have.
typedef struct value_set {
    json_object *values[QN_MOST_UNORDERED];
    qn_rule rules[QN_MOST_UNORDERED];
    uint32_t count;
} value_set;

static bool add_value(qn_compiler *compiler, value_set *set, qn_case c, json_object *value) {
    uint32_t at = 0;
    while (at < set->count && !qn_values_are_equal(compiler->shop, set->values[at], value)) {
        at++;
    }
    if (at == QN_MOST_UNORDERED) {
        return false;
    }

    qn_cases exact = qn_cases_with_term(&compiler->document, (qn_cases){&c, 1}, (qn_term){.value = value});
    set->values[at] = value;
    set->rules[at] = QN_CHOICE(compiler->grammar, set->rules[at], qn_compile_cases(compiler, exact, QN_PLACE_ANY));
    set->count += at == set->count;
    return true;
}

// Items that may not repeat are like properties in any order, if they are from a short list. Returns whether they are.
static bool list_unique_items(qn_compiler *compiler, qn_cases cases, qn_list *list) {
    static const bool none_required[QN_MOST_UNORDERED];
    value_set set = {0};
    for (size_t at = 0; at < cases.count; at++) {
        qn_values values;
        if (!qn_case_values(&compiler->document, cases.items[at], &values)) {
            return false;
        }
        for (size_t index = 0; index < values.count; index++) {
            if (!add_value(compiler, &set, cases.items[at], values.items[index])) {
                return false;
            }
        }
    }
    list->order = QN_ORDER_ANY;
    list->items = qn_take_copy(compiler->shop, set.rules, set.count, sizeof *set.rules);
    list->is_required = none_required;
    list->count = set.count;
    return true;
}

qn_rule qn_compile_array(qn_compiler *compiler, qn_case c) {
    qn_document *document = &compiler->document;
    if (!qn_spend_on_case(document, c, 0)) {
        return QN_RULE_NEVER;
    }

    qn_bounds bounds = qn_case_bounds(c, "minItems", "maxItems");
    size_t count = 0;
    json_object *unique = NULL;
    for (size_t at = 0; at < c.count; at++) {
        json_object *schema = c.terms[at].schema;
        bounds.least = (uint32_t)qn_max(bounds.least, qn_json_length(c.terms[at].value));
        count = qn_max(count, qn_json_length(c.terms[at].value));
        count = qn_max(count, qn_json_length(qn_keyword(schema, "prefixItems")));
        count = qn_max(count, qn_json_length(qn_keyword(schema, "items")));
        unique = bounds.most > 1 && json_object_get_boolean(qn_keyword(schema, "uniqueItems")) ? schema : unique;
    }

    qn_list list = {.order = QN_ORDER_ARRAY, .count = (uint32_t)count, .least = bounds.least, .most = bounds.most};
    qn_cases others = item_cases(document, c, count);
    if (unique && count == 0 && list_unique_items(compiler, others, &list)) {
        return qn_compile_list(compiler, list, &compiler->brackets);
    }
    if (unique) {
        qn_refuse_keyword(document, unique, "uniqueItems", "it needs items that are all from an enum of up to 64");
    }

    qn_rule *items = qn_take(compiler->shop, count, sizeof *items);
    bool *is_required = qn_take(compiler->shop, count, sizeof *is_required);
    for (size_t at = 0; items && is_required && at < count; at++) {
        items[at] = qn_compile_cases(compiler, item_cases(document, c, at), QN_PLACE_ANY);
        is_required[at] = at < bounds.least;
    }
    list.items = items;
    list.is_required = is_required;
    list.extra = qn_compile_cases(compiler, others, QN_PLACE_ANY);
    return qn_compile_list(compiler, list, &compiler->brackets);
}
