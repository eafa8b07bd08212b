// A value of a oneOf must meet just one branch. That is enforced by proving that none can meet two.
#include "text/grammar/schema/cases.h"

#include "text/grammar/schema/facts.h"

enum {
    MOST_EXPANSION_DEPTH = 64,
    MOST_PROOF_DEPTH = 3, // of required properties
    MOST_ROUGH_CASES = 256,
    TERM_COST = 60, // of looking up a few of its keywords, in the workshop's units
};

// What is generated may be less than what a schema accepts, but a proof needs all of that, and may have more.
typedef enum purpose {
    TO_GENERATE,
    TO_PROVE,
} purpose;

static qn_cases expand(qn_document *document, json_object *schema, purpose goal);

qn_cases qn_cases_any(void) {
    static const qn_case no_terms = {0};
    return (qn_cases){&no_terms, 1};
}

bool qn_spend_on_case(qn_document *document, qn_case c, size_t name_size) {
    return qn_spend(document->shop, (c.count + 1) * ((uint64_t)TERM_COST + name_size));
}

static qn_case join(qn_workshop *shop, qn_case a, qn_case b) {
    if (a.count == 0 || b.count == 0) {
        return a.count > 0 ? a : b;
    }
    qn_term *terms = qn_spend(shop, a.count * b.count) ? qn_take(shop, a.count + b.count, sizeof *terms) : NULL;
    if (!terms) {
        return a;
    }

    qn_case both = {memcpy(terms, a.terms, a.count * sizeof *terms), a.count};
    for (size_t at = 0; at < b.count; at++) {
        size_t equal = 0;
        while (equal < a.count && memcmp(&terms[equal], &b.terms[at], sizeof *terms) != 0) {
            equal++;
        }
        terms[both.count] = b.terms[at];
        both.count += equal == a.count;
    }
    return both;
}

static qn_cases multiply(qn_workshop *shop, qn_cases a, qn_cases b) {
    if (a.count == 0 || b.count == 0) {
        return (qn_cases){0};
    }
    size_t count = qn_saturating_multiply(a.count, b.count);
    qn_case *items = qn_take(shop, count, sizeof *items);
    for (size_t at = 0; items && at < count; at++) {
        items[at] = join(shop, a.items[at / b.count], b.items[at % b.count]);
    }
    return (qn_cases){items, items && !qn_has_failed(shop) ? count : 0};
}

qn_cases qn_cases_with_term(qn_document *document, qn_cases cases, qn_term term) {
    qn_case alone = {qn_take_copy(document->shop, &term, 1, sizeof term), 1};
    return multiply(document->shop, cases, (qn_cases){&alone, 1});
}

static qn_cases with_schema(qn_document *document, qn_cases cases, json_object *schema, purpose goal) {
    if (!schema) {
        return cases;
    }
    qn_cases own = qn_spend(document->shop, 8) ? expand(document, schema, goal) : (qn_cases){0};
    bool is_left_out = document->is_rough && qn_saturating_multiply(cases.count, own.count) > MOST_ROUGH_CASES;
    return is_left_out ? cases : multiply(document->shop, cases, own);
}

qn_cases qn_cases_with_schema(qn_document *document, qn_cases cases, json_object *schema) {
    return with_schema(document, cases, schema, TO_GENERATE);
}

// ---- Proofs ---------------------------------------------------------------------------------------------------------

static bool are_void(qn_document *document, qn_cases cases, uint32_t depth);

static bool is_property_void(qn_document *document, qn_case c, json_object *name, uint32_t depth) {
    if (!qn_spend_on_case(document, c, qn_string_of(name).size)) {
        return true;
    }
    qn_cases cases = qn_cases_any();
    for (size_t at = 0; at < c.count; at++) {
        const json_object *schema = c.terms[at].schema;
        json_object *own = qn_json_member(qn_json_member(schema, "properties"), json_object_get_string(name));
        if (!own && !qn_json_member(schema, "patternProperties")) {
            own = qn_keyword(schema, "additionalProperties");
        }
        cases = with_schema(document, cases, own, TO_PROVE);
    }
    return are_void(document, cases, depth);
}

static bool lacks_a_required_property(qn_document *document, qn_case c, uint32_t depth) {
    for (size_t at = 0; at < c.count; at++) {
        if (c.terms[at].required && is_property_void(document, c, c.terms[at].required, depth)) {
            return true;
        }
        const json_object *names = qn_keyword(c.terms[at].schema, "required");
        for (size_t index = 0; index < qn_json_length(names); index++) {
            if (is_property_void(document, c, json_object_array_get_idx(names, index), depth)) {
                return true;
            }
        }
    }
    return false;
}

// True only if no value meets any of them.
static bool are_void(qn_document *document, qn_cases cases, uint32_t depth) {
    for (size_t at = 0; at < cases.count && qn_spend_on_case(document, cases.items[at], 0); at++) {
        unsigned types = qn_case_possible_types(document, cases.items[at]);
        bool is_void = types == 0 || (types == QN_JSON_OBJECT && depth > 0 &&
                                      lacks_a_required_property(document, cases.items[at], depth - 1));
        if (!is_void) {
            return false;
        }
    }
    return true;
}

static bool are_apart(qn_document *document, qn_cases cases, json_object *schema) {
    qn_cases both = with_schema(document, cases, schema, TO_PROVE);
    for (uint32_t depth = 1; depth <= MOST_PROOF_DEPTH; depth++) {
        if (are_void(document, both, depth)) {
            return true;
        }
    }
    return false;
}

// Refuses the oneOf unless `cases`, which are those of its branch `index`, meet no other branch.
static void check_branch(qn_document *document, json_object *schema, size_t index, qn_cases cases) {
    const json_object *branches = qn_json_member(schema, "oneOf");
    for (size_t other = 0; other < qn_json_length(branches) && !qn_has_failed(document->shop); other++) {
        if (other != index && !are_apart(document, cases, json_object_array_get_idx(branches, other))) {
            char reason[256];
            qn_print(reason, sizeof reason,
                     "a value might meet both its branches %zu and %zu. Use anyOf, or give them different types, or a "
                     "required property with different constants.",
                     index, other);
            qn_refuse_keyword(document, schema, "oneOf", reason);
        }
    }
}

// ---- Expansion ------------------------------------------------------------------------------------------------------

static qn_cases with_branches(qn_document *document, qn_cases cases, json_object *schema, const char *name,
                              purpose goal) {
    const json_object *branches = qn_keyword(schema, name);
    if (!branches) {
        return cases;
    }

    // OpenAPI requires a discriminator's property, which pydantic does not say when that has a default.
    bool is_exclusive = strcmp(name, "oneOf") == 0 && goal == TO_GENERATE;
    json_object *tag = qn_json_member(qn_json_member(schema, "discriminator"), "propertyName");
    if (is_exclusive && json_object_is_type(tag, json_type_string)) {
        cases = qn_cases_with_term(document, cases, (qn_term){.required = tag});
    }

    qn_case *items = NULL;
    size_t count = 0;
    size_t capacity = 0;
    for (size_t at = 0; at < qn_json_length(branches); at++) {
        qn_cases branch = with_schema(document, cases, json_object_array_get_idx(branches, at), goal);
        if (document->is_rough && count + branch.count > MOST_ROUGH_CASES) {
            return cases;
        }
        if (is_exclusive && !document->is_lenient) {
            check_branch(document, schema, at, branch);
        }
        if (!qn_grow(document->shop, &items, &capacity, count + branch.count + 1, sizeof *items)) {
            return (qn_cases){0};
        }
        for (size_t index = 0; index < branch.count; index++) {
            items[count++] = branch.items[index];
        }
    }
    return (qn_cases){items, count};
}

static qn_cases expand_object(qn_document *document, json_object *schema, purpose goal) {
    bool constrains = qn_check_keywords(document, schema);
    if (qn_has_failed(document->shop)) {
        return (qn_cases){0};
    }
    qn_cases cases = with_schema(document, qn_cases_any(), qn_follow_reference(document, schema), goal);
    const json_object *all = qn_keyword(schema, "allOf");
    for (size_t at = 0; at < qn_json_length(all); at++) {
        cases = with_schema(document, cases, json_object_array_get_idx(all, at), goal);
    }
    if (constrains) {
        cases = qn_cases_with_term(document, cases, (qn_term){.schema = schema});
    }

    // zod writes {"not": {}} for a value that cannot be there.
    const json_object *negated = qn_keyword(schema, "not");
    if (qn_first_member(negated)) {
        qn_refuse_keyword(document, schema, "not", "it is supported only with {}, true or false");
    } else if (negated && (json_object_is_type(negated, json_type_object) || json_object_get_boolean(negated))) {
        cases.count = 0;
    }
    return with_branches(document, with_branches(document, cases, schema, "anyOf", goal), schema, "oneOf", goal);
}

static qn_cases expand(qn_document *document, json_object *schema, purpose goal) {
    if (json_object_is_type(schema, json_type_boolean) && !json_object_get_boolean(schema)) {
        return (qn_cases){0};
    }
    if (!json_object_is_type(schema, json_type_object)) {
        return qn_cases_any();
    }

    const uintptr_t key[] = {(uintptr_t)schema, goal};
    qn_memo_entry *entry = qn_memo_find(document->shop, &document->cases, key, sizeof key);
    if (!entry) {
        return (qn_cases){0};
    }
    if (entry->is_known) {
        return (qn_cases){entry->pointer, entry->number};
    }
    if (entry->number > 0 || document->depth == MOST_EXPANSION_DEPTH) {
        qn_refuse_keyword(document, schema, "$ref",
                          "it leads back to itself, or through more than 64 schemas, with no property or item between");
        return qn_cases_any();
    }

    entry->number = 1; // it is being expanded
    document->depth++;
    qn_cases cases = expand_object(document, schema, goal);
    document->depth--;
    entry->is_known = true;
    entry->pointer = cases.items;
    entry->number = (uint32_t)cases.count;
    return cases;
}
