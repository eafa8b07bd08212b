// The rule of an object: the members that its schemas name, then any others, whose keys are none of those names.
#include "text/grammar/regex.h"
#include "text/grammar/schema/compiler.h"

enum {
    MOST_KEY_PATTERNS = 4 // every combination of them is a kind of member
};

// What a key may be where it has no quotes.
static const char bare_key[] = "^[A-Za-z_][A-Za-z0-9_.-]*$";

typedef struct property {
    const char *name;
    bool is_required;
} property;

typedef struct key_pattern {
    const json_object *owner;
    const qn_automaton *automaton;
    json_object *schema; // of the values
} key_pattern;

typedef struct shape {
    qn_compiler *compiler;
    qn_case c;
    qn_place place;

    qn_memo numbers; // of the properties, by name
    property *properties;
    size_t count;
    size_t capacity;

    key_pattern patterns[MOST_KEY_PATTERNS];
    size_t pattern_count;

    // What propertyNames allows: some names, which are among the properties, and some kinds of text.
    qn_memo listed_keys;
    qn_characters *key_kinds;
    size_t key_kind_count;
} shape;

static void add_property(shape *s, const char *name, bool is_required) {
    qn_workshop *shop = s->compiler->shop;
    qn_memo_entry *entry = name ? qn_memo_find(shop, &s->numbers, name, strlen(name)) : NULL;
    if (!entry || !qn_grow(shop, &s->properties, &s->capacity, s->count + 1, sizeof *s->properties)) {
        return;
    }
    if (!entry->is_known) {
        entry->is_known = true;
        entry->number = (uint32_t)s->count++;
        s->properties[entry->number].name = name;
    }
    s->properties[entry->number].is_required |= is_required;
}

static void gather_properties(shape *s) {
    for (const qn_term *term = s->c.terms; term != s->c.terms + s->c.count; term++) {
        QN_EACH_MEMBER(member, term->value ? term->value : qn_keyword(term->schema, "properties")) {
            add_property(s, member->k, term->value != NULL);
        }
    }
    for (const qn_term *term = s->c.terms; term != s->c.terms + s->c.count; term++) {
        const json_object *names = qn_keyword(term->schema, "required");
        for (size_t at = 0; at < qn_json_length(names); at++) {
            add_property(s, qn_string_of(json_object_array_get_idx(names, at)).bytes, true);
        }
        if (term->required) {
            add_property(s, json_object_get_string(term->required), true);
        }
    }
}

static void gather_patterns(shape *s, json_object *schema) {
    qn_document *document = &s->compiler->document;
    QN_EACH_MEMBER(member, qn_keyword(schema, "patternProperties")) {
        if (s->pattern_count == MOST_KEY_PATTERNS || qn_has_failed(document->shop)) {
            qn_refuse_keyword(document, schema, "patternProperties", "an object may have at most 4 patterns");
            return;
        }
        const qn_automaton *automaton = qn_grammar_pattern(document->grammar, member->k, strlen(member->k));
        s->patterns[s->pattern_count] = (key_pattern){schema, automaton, qn_member_value(member)};
        s->pattern_count += automaton != NULL;
        qn_blame_keyword(document, schema, "patternProperties");
    }
}

static void list_key(shape *s, const qn_characters *characters, json_object *value) {
    const char *name = NULL;
    if (qn_spend(s->compiler->shop, qn_string_of(value).size) && qn_json_as_string(value, "", &name, NULL) &&
        qn_characters_accept(characters, qn_string_of(value))) {
        qn_memo_entry *entry = qn_memo_find(s->compiler->shop, &s->listed_keys, name, strlen(name));
        if (entry) {
            entry->is_known = true;
            add_property(s, name, false);
        }
    }
}

static void gather_keys(shape *s) {
    qn_document *document = &s->compiler->document;
    qn_cases cases = qn_cases_any();
    for (size_t at = 0; at < s->c.count; at++) {
        cases = qn_cases_with_schema(document, cases, qn_keyword(s->c.terms[at].schema, "propertyNames"));
    }

    s->key_kinds = qn_take(document->shop, cases.count, sizeof *s->key_kinds);
    for (size_t at = 0; s->key_kinds && at < cases.count && !qn_has_failed(document->shop); at++) {
        if ((qn_case_types(cases.items[at]) & QN_JSON_STRING) == 0) {
            continue;
        }
        qn_characters characters = qn_case_characters(document, cases.items[at]);
        qn_values values = {0};
        if (!qn_case_values(document, cases.items[at], &values)) {
            s->key_kinds[s->key_kind_count++] = characters;
        }
        for (size_t index = 0; index < values.count; index++) {
            list_key(s, &characters, values.items[index]);
        }
    }
}

static shape shape_of(qn_compiler *compiler, qn_case c, qn_place place) {
    static const qn_term no_terms[1];
    shape s = {.compiler = compiler, .c = {c.count > 0 ? c.terms : no_terms, c.count}, .place = place};
    if (qn_spend_on_case(&compiler->document, c, 0)) {
        gather_properties(&s);
        gather_keys(&s);
        for (size_t at = 0; at < c.count; at++) {
            gather_patterns(&s, c.terms[at].schema);
        }
    }
    return s;
}

// ---- Members --------------------------------------------------------------------------------------------------------

static unsigned patterns_matched(const shape *s, const char *name) {
    unsigned matched = 0;
    for (size_t at = 0; at < s->pattern_count; at++) {
        matched |= (unsigned)qn_automaton_accepts(s->patterns[at].automaton, name, strlen(name)) << at;
    }
    return matched;
}

// Of the value under a key that matches the patterns in `matched`. `name` is NULL unless it is a property's.
static qn_cases value_cases(shape *s, const char *name, unsigned matched) {
    qn_document *document = &s->compiler->document;
    if (!qn_spend_on_case(document, s->c, name ? strlen(name) : 0)) {
        return (qn_cases){0};
    }

    qn_cases cases = qn_cases_any();
    for (const qn_term *term = s->c.terms; term != s->c.terms + s->c.count; term++) {
        json_object *own = NULL;
        if (qn_term_is_value(term)) {
            bool has_it = name && json_object_object_get_ex(term->value, name, &own);
            cases = has_it ? qn_cases_with_term(document, cases, (qn_term){.value = own}) : (qn_cases){0};
            continue;
        }

        own = name ? qn_json_member(qn_json_member(term->schema, "properties"), name) : NULL;
        cases = qn_cases_with_schema(document, cases, own);
        bool is_additional = !own;
        for (size_t at = 0; at < s->pattern_count; at++) {
            if (s->patterns[at].owner == term->schema && (matched >> at & 1)) {
                cases = qn_cases_with_schema(document, cases, s->patterns[at].schema);
                is_additional = false;
            }
        }
        if (is_additional) {
            cases = qn_cases_with_schema(document, cases, qn_keyword(term->schema, "additionalProperties"));
        }
    }
    return cases;
}

static bool has_tags(const shape *s) {
    return s->place == QN_PLACE_OUTERMOST && s->compiler->style.before_key;
}

static bool has_bare_keys(const shape *s) {
    return has_tags(s) || s->compiler->style.quote != QN_RULE_NEVER;
}

// Why a reader would not take all of the name for the key, or NULL.
static const char *fault_as_bare_key(const shape *s, const char *name) {
    const char *end = has_tags(s) ? s->compiler->style.after_key : ":";
    const char *at = name;
    while ((uint8_t)*at >= ' ' && *at != *end) {
        at++;
    }
    if (at == name || *at != '\0') {
        return "this model writes keys without quotes, and one is empty or has a character that ends a key";
    }
    _Static_assert(QN_LONGEST_BARE_KEY == 128, "the message states it");
    return at - name > QN_LONGEST_BARE_KEY ? "this model writes keys without quotes, and one has more than 128 bytes"
                                           : NULL;
}

static qn_rule compile_member(shape *s, const char *name, qn_rule key, qn_cases cases) {
    qn_grammar *grammar = s->compiler->grammar;
    const qn_json_style *style = &s->compiler->style;
    if (!has_tags(s)) {
        return QN_SEQUENCE(grammar, key, s->compiler->colon, qn_compile_cases(s->compiler, cases, QN_PLACE_ANY));
    }
    qn_rule value = qn_compile_tagged(s->compiler, name, cases);
    return QN_SEQUENCE(grammar, qn_grammar_text(grammar, style->before_key), key,
                       qn_grammar_text(grammar, style->after_key), value, qn_grammar_text(grammar, style->after_value));
}

static qn_rule compile_property(shape *s, const char *name) {
    qn_workshop *shop = s->compiler->shop;
    qn_span text = {name, strlen(name)};
    bool is_allowed = false;
    for (size_t at = 0; !is_allowed && at < s->key_kind_count && qn_spend(shop, text.size + 1); at++) {
        is_allowed = qn_characters_accept(&s->key_kinds[at], text);
    }
    const qn_memo_entry *listed = is_allowed ? NULL : qn_memo_find(shop, &s->listed_keys, name, text.size);
    if (!is_allowed && !(listed && listed->is_known)) {
        return QN_RULE_NEVER;
    }

    const char *fault = has_bare_keys(s) ? fault_as_bare_key(s, name) : NULL;
    if (fault) {
        json_object *owner = qn_case_schema_with(s->c, "properties");
        qn_refuse_keyword(&s->compiler->document, owner ? owner : s->compiler->document.root, "properties", fault);
    }
    qn_rule key = qn_grammar_text(s->compiler->grammar, has_bare_keys(s) ? name : qn_spell_string(shop, text).bytes);
    return compile_member(s, name, key, value_cases(s, name, patterns_matched(s, name)));
}

// Keys that are no property's name, and match just the patterns in `matched`. NULL is any.
static const qn_automaton *other_keys(shape *s, unsigned matched) {
    qn_grammar *grammar = s->compiler->grammar;
    qn_workshop *shop = s->compiler->shop;
    const qn_automaton *keys = has_bare_keys(s) ? qn_grammar_pattern(grammar, bare_key, strlen(bare_key)) : NULL;
    for (size_t at = 0; at < s->pattern_count; at++) {
        keys = matched >> at & 1 ? qn_automaton_both(shop, keys, s->patterns[at].automaton)
                                 : qn_automaton_except(shop, keys, s->patterns[at].automaton);
    }

    // A reader of tags knows a key by its name alone, so there the other cases' properties count too.
    size_t count = has_tags(s) ? s->compiler->tag_count : s->count;
    if (count == 0 || s->compiler->document.is_rough) {
        return keys;
    }

    qn_regex_text names = {0};
    for (size_t at = 0; at < count && !qn_has_failed(shop); at++) {
        qn_span name = has_tags(s) ? s->compiler->tags[at].key.name : qn_span_of(s->properties[at].name);
        qn_regex_append(shop, &names, at == 0 ? "^(" : "|");
        qn_regex_append_literal(shop, &names, name.bytes, name.size, false);
    }
    qn_regex_append(shop, &names, ")$");
    return qn_automaton_except(shop, keys, qn_grammar_pattern(grammar, names.text, names.size));
}

static qn_rule compile_others(shape *s, unsigned matched) {
    qn_compiler *compiler = s->compiler;
    qn_cases cases = value_cases(s, NULL, matched);
    qn_rule *kinds = qn_take(compiler->shop, s->key_kind_count, sizeof *kinds);
    if (!kinds || cases.count == 0 || s->key_kind_count == 0) {
        return QN_RULE_NEVER;
    }

    const qn_automaton *keys = other_keys(s, matched);
    for (size_t at = 0; at < s->key_kind_count; at++) {
        qn_characters key = s->key_kinds[at];
        key.automaton = qn_automaton_both(compiler->shop, key.automaton, keys);
        kinds[at] = has_bare_keys(s) ? qn_grammar_characters(compiler->grammar, key) : qn_compile_quoted(compiler, key);
    }
    json_object *owner = qn_case_schema_with(s->c, "additionalProperties");
    if (!owner) {
        owner = s->c.count > 0 ? s->c.terms[0].schema : compiler->document.root;
    }
    qn_blame_keyword(&compiler->document, owner, "additionalProperties");
    return compile_member(s, NULL, qn_grammar_choice(compiler->grammar, kinds, s->key_kind_count), cases);
}

// A schema that names its properties and is silent on others allows them, but its author does not want a model to make
// any up. A tool with no parameters is such a schema.
static bool invites_others(const shape *s, uint32_t least) {
    const json_object *properties = qn_keyword(qn_case_schema_with(s->c, "properties"), "properties");
    bool names_them = s->pattern_count > 0 || (properties && (s->count > 0 || s->place == QN_PLACE_OUTERMOST));
    return !names_them || least > s->count || qn_case_schema_with(s->c, "additionalProperties");
}

static qn_rule compile_extra(shape *s, uint32_t least) {
    qn_rule kinds[1 << MOST_KEY_PATTERNS] = {QN_RULE_NEVER};
    for (unsigned matched = !invites_others(s, least); matched < 1U << s->pattern_count; matched++) {
        kinds[matched] = qn_has_failed(s->compiler->shop) ? QN_RULE_NEVER : compile_others(s, matched);
    }
    return qn_grammar_choice(s->compiler->grammar, kinds, QN_COUNT(kinds));
}

void qn_note_members(qn_compiler *compiler, qn_case c) {
    shape s = shape_of(compiler, c, QN_PLACE_OUTERMOST);
    for (size_t at = 0; at < s.count; at++) {
        const char *name = s.properties[at].name;
        qn_note_tag(compiler, name, value_cases(&s, name, patterns_matched(&s, name)));
    }
    uint32_t least = qn_case_bounds(c, "minProperties", "maxProperties").least;
    for (unsigned matched = !invites_others(&s, least); matched < 1U << s.pattern_count; matched++) {
        qn_note_tag(compiler, NULL, value_cases(&s, NULL, matched));
    }
}

qn_rule qn_compile_object(qn_compiler *compiler, qn_case c, qn_place place) {
    static const qn_punctuation none = {QN_RULE_EMPTY, QN_RULE_EMPTY, QN_RULE_EMPTY, QN_RULE_EMPTY};
    shape s = shape_of(compiler, c, place);

    qn_rule *items = qn_take(compiler->shop, s.count, sizeof *items);
    bool *is_required = qn_take(compiler->shop, s.count, sizeof *is_required);
    for (size_t at = 0; items && is_required && at < s.count; at++) {
        items[at] = compile_property(&s, s.properties[at].name);
        is_required[at] = s.properties[at].is_required;
    }

    qn_bounds bounds = qn_case_bounds(c, "minProperties", "maxProperties");
    qn_rule extra = compile_extra(&s, bounds.least);
    if (extra != QN_RULE_NEVER && bounds.least > s.count + 1) {
        qn_refuse_keyword(&compiler->document, qn_case_schema_with(c, "minProperties"), "minProperties",
                          "it needs two or more keys that the schema does not name, and those could be equal");
        bounds.least = (uint32_t)s.count + 1;
    }
    qn_list list = {
        .order = compiler->style.has_any_order && s.count <= QN_MOST_UNORDERED ? QN_ORDER_ANY : QN_ORDER_DECLARED,
        .items = items,
        .is_required = is_required,
        .count = (uint32_t)s.count,
        .extra = extra,
        .least = bounds.least,
        .most = bounds.most,
    };
    return qn_compile_list(compiler, list, has_tags(&s) ? &none : &compiler->braces);
}
