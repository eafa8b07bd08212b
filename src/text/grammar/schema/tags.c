// Values in tags. Where a key may have a string or something else, a text is the other thing if the schema allows it as
// that, and the rules then allow it as nothing else. An array or an object is known by its first byte.
#include <stdlib.h>

#include "text/grammar/regex.h"
#include "text/grammar/schema/compiler.h"

// Of a key's value, in each case of the object.
typedef struct qn_tag_cases {
    qn_cases cases;
    struct qn_tag_cases *next;
} qn_tag_cases;

// It is made if need be, which moves the others. NULL on failure.
static qn_tag *find_tag(qn_compiler *compiler, const char *name) {
    if (!name) {
        return &compiler->other_tags;
    }
    qn_workshop *shop = compiler->shop;
    qn_memo_entry *entry = qn_memo_find(shop, &compiler->tag_numbers, name, strlen(name));
    if (entry && !entry->is_known) {
        if (!qn_grow(shop, &compiler->tags, &compiler->tag_capacity, compiler->tag_count + 1, sizeof(qn_tag))) {
            return NULL;
        }
        entry->is_known = true;
        entry->number = (uint32_t)compiler->tag_count++;
        compiler->tags[entry->number].key.name = qn_span_of(name);
    }
    return entry ? &compiler->tags[entry->number] : NULL;
}

void qn_note_tag(qn_compiler *compiler, const char *name, qn_cases cases) {
    qn_tag *tag = find_tag(compiler, name);
    if (!tag) {
        return;
    }
    tag->cases = qn_take_copy(compiler->shop, &(qn_tag_cases){cases, tag->cases}, 1, sizeof(qn_tag_cases));
    for (size_t at = 0; at < cases.count && tag->key.types != QN_JSON_ANY && !qn_has_failed(compiler->shop); at++) {
        tag->key.types |= qn_case_possible_types(&compiler->document, cases.items[at]);
    }
}

void qn_gather_tags(qn_compiler *compiler, qn_cases cases) {
    qn_document *document = &compiler->document;
    for (size_t at = 0; at < cases.count && qn_spend_on_case(document, cases.items[at], 0); at++) {
        qn_case c = cases.items[at];
        qn_values values = {0};
        if (!qn_case_values(document, c, &values) && (qn_case_types(c) & QN_JSON_OBJECT)) {
            qn_note_members(compiler, c);
        }
        for (size_t index = 0; index < values.count; index++) {
            qn_cases exact = qn_cases_with_term(document, (qn_cases){&c, 1}, (qn_term){.value = values.items[index]});
            if (exact.count > 0 && qn_type_of_value(values.items[index]) == QN_JSON_OBJECT) {
                qn_note_members(compiler, exact.items[0]);
            }
        }
    }
}

// ---- JSON or a string -----------------------------------------------------------------------------------------------

typedef struct language {
    qn_regex_text words;
    const qn_automaton *numbers; // NULL while there are none
} language;

// Adds what a rule for null, booleans and numbers takes.
static void add_rule(qn_compiler *compiler, language *json, qn_rule rule) {
    const qn_rule_node *node = &compiler->grammar->nodes[rule];
    if (node->kind == QN_KIND_CHARACTERS) {
        const qn_automaton *own = node->characters->automaton;
        json->numbers = json->numbers ? qn_automaton_either(compiler->shop, json->numbers, own) : own;
    }
    for (uint32_t at = 0; node->kind == QN_KIND_WORDS && at < node->count; at++) {
        qn_regex_append(compiler->shop, &json->words, "|");
        qn_regex_append_literal(compiler->shop, &json->words, node->words[at].bytes, node->words[at].size, false);
    }
    for (uint32_t at = 0; node->kind == QN_KIND_CHOICE && at < node->count; at++) {
        add_rule(compiler, json, node->children[at]);
    }
}

// Whether any reading of any text would be valid.
static bool is_free(qn_workshop *shop, const qn_tag *tag) {
    for (const qn_tag_cases *own = tag->cases; own; own = own->next) {
        bool has_free_case = false;
        for (size_t at = 0; !has_free_case && at < own->cases.count && qn_spend(shop, 1); at++) {
            has_free_case = own->cases.items[at].count == 0;
        }
        if (!has_free_case && own->cases.count > 0) {
            return false;
        }
    }
    return true;
}

static void tell_apart(qn_compiler *compiler, qn_tag *tag) {
    const unsigned scalars = QN_JSON_NULL | QN_JSON_BOOLEAN | QN_JSON_INTEGER | QN_JSON_FRACTION;
    qn_workshop *shop = compiler->shop;
    unsigned types = tag->key.types;
    if (!(types & QN_JSON_STRING) || types == QN_JSON_STRING || is_free(shop, tag)) {
        return;
    }

    language json = {0};
    qn_regex_append(shop, &json.words, "^([]");
    for (const qn_tag_cases *own = tag->cases; own; own = own->next) {
        for (size_t at = 0; at < own->cases.count && !qn_has_failed(shop); at++) {
            add_rule(compiler, &json, qn_compile_case(compiler, own->cases.items[at], scalars, QN_PLACE_IN_TAGS));
        }
    }
    qn_regex_append(shop, &json.words, ")$");
    qn_regex_append(shop, &json.words, types & QN_JSON_ARRAY ? "|^\\[" : "");
    qn_regex_append(shop, &json.words, types & QN_JSON_OBJECT ? "|^\\{" : "");

    const qn_automaton *words = qn_grammar_pattern(compiler->grammar, json.words.text, json.words.size);
    tag->key.json = json.numbers ? qn_automaton_either(shop, words, json.numbers) : words;
    tag->strings = qn_automaton_except(shop, compiler->raw_text, tag->key.json);
}

void qn_tell_json_from_strings(qn_compiler *compiler) {
    tell_apart(compiler, &compiler->other_tags);
    for (size_t at = 0; at < compiler->tag_count; at++) {
        tell_apart(compiler, &compiler->tags[at]);
    }
}

qn_rule qn_compile_tagged(qn_compiler *compiler, const char *name, qn_cases cases) {
    const qn_tag *tag = find_tag(compiler, name);
    if (!tag || !tag->strings) {
        return qn_compile_cases(compiler, cases, QN_PLACE_IN_TAGS);
    }

    const qn_automaton *raw_text = compiler->raw_text;
    compiler->raw_text = tag->strings;
    qn_rule *rules = qn_take(compiler->shop, cases.count, sizeof *rules);
    for (size_t at = 0; rules && at < cases.count; at++) {
        rules[at] = qn_compile_case(compiler, cases.items[at], QN_JSON_ANY, QN_PLACE_IN_TAGS);
    }
    compiler->raw_text = raw_text;
    return rules ? qn_grammar_choice(compiler->grammar, rules, cases.count) : QN_RULE_NEVER;
}

// ---- For the reader -------------------------------------------------------------------------------------------------

static qn_tag_key keep_key(qn_compiler *compiler, qn_tag_key key) {
    qn_workshop *kept = &compiler->grammar->kept;
    key.name.bytes = qn_take_copy(kept, key.name.bytes, key.name.size, 1);
    key.json = qn_grammar_keep_automaton(compiler->grammar, key.json);
    return key;
}

const qn_tag_keys *qn_keep_tag_keys(qn_compiler *compiler) {
    qn_workshop *kept = &compiler->grammar->kept;
    size_t count = compiler->tag_count;
    if (!qn_sort(compiler->shop, compiler->tags, count, sizeof(qn_tag), qn_span_compare)) {
        return NULL;
    }
    qn_tag_key *named = qn_take(kept, count, sizeof *named);
    for (size_t at = 0; named && at < count; at++) {
        named[at] = keep_key(compiler, compiler->tags[at].key);
    }
    qn_tag_keys keys = {named, count, keep_key(compiler, compiler->other_tags.key)};
    return qn_take_copy(kept, &keys, 1, sizeof keys);
}

const qn_tag_key *qn_tag_key_named(const qn_tag_keys *keys, qn_span name) {
    static const qn_tag_key unknown = {.types = QN_JSON_ANY};
    if (!keys) {
        return &unknown;
    }
    const qn_tag_key *key = bsearch(&name, keys->named, keys->count, sizeof *keys->named, qn_span_compare);
    key = key ? key : &keys->others;
    return key->types != 0 ? key : &unknown;
}
