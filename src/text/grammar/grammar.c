// Makes rules, and works out for each whether it can match at all. The matcher enters only those that can.
#include <string.h>

#include "base/alloc.h"
#include "text/grammar/regex.h"
#include "text/grammar/rules.h"

enum {
    MOST_MERGED_WORDS = 8 // of one branch. A long enum may be a branch of many choices
};

static const char space_pattern[] = "^( |\\n[ \\t]{0,40})?$";

// ---- What a rule needs ----------------------------------------------------------------------------------------------

static void measure_list(const qn_grammar *grammar, qn_rule_node *node) {
    const qn_list *list = node->list;
    uint64_t at_depth[QN_UNMATCHABLE + 1] = {0}; // how many items there can be that need just so much
    uint32_t required = 0;
    uint32_t depth = 0;
    for (uint32_t at = 0; at < list->count; at++) {
        uint32_t needed = grammar->nodes[list->items[at]].depth;
        at_depth[needed]++;
        required += list->is_required[at];
        depth = list->is_required[at] ? (uint32_t)qn_max(depth, needed) : depth;
    }
    at_depth[grammar->nodes[list->extra].depth] += list->order == QN_ORDER_ARRAY ? UINT32_MAX : 1;

    uint32_t enough = 0;
    for (uint64_t count = at_depth[0]; count < list->least && enough < QN_UNMATCHABLE;) {
        count += at_depth[++enough];
    }
    bool fits = qn_max(required, list->least) <= list->most;
    node->depth = (uint8_t)(fits ? qn_min(qn_max(depth, enough) + 1, QN_UNMATCHABLE) : QN_UNMATCHABLE);
    node->may_be_empty = required == 0 && list->least == 0 && grammar->nodes[list->close].may_be_empty;
}

// Sets `depth` and `may_be_empty` of a rule that is made of others.
static void measure(const qn_grammar *grammar, qn_rule_node *node) {
    if (node->kind == QN_KIND_LIST) {
        measure_list(grammar, node);
    } else if (node->kind == QN_KIND_REPEAT) {
        const qn_rule_node *child = &grammar->nodes[node->repeat.rule];
        node->depth = node->repeat.least == 0 ? 0 : child->depth;
        node->may_be_empty = node->repeat.least == 0 || child->may_be_empty;
    } else if (node->kind == QN_KIND_CHOICE || node->kind == QN_KIND_SEQUENCE) {
        bool needs_all = node->kind == QN_KIND_SEQUENCE;
        uint64_t depth = needs_all ? 0 : QN_UNMATCHABLE;
        uint32_t empty_count = 0;
        for (uint32_t at = 0; at < node->count; at++) {
            const qn_rule_node *child = &grammar->nodes[node->children[at]];
            depth = needs_all ? qn_max(depth, child->depth) : qn_min(depth, child->depth);
            empty_count += child->may_be_empty;
        }
        node->depth = (uint8_t)depth;
        node->may_be_empty = needs_all ? empty_count == node->count : empty_count > 0;
    }
}

// A declared rule starts as unmatchable, and each pass can only lower a depth.
void qn_grammar_settle(qn_grammar *grammar, qn_rule first) {
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t rule = first; rule < grammar->node_count; rule++) {
            qn_rule_node *node = &grammar->nodes[rule];
            qn_rule_node before = *node;
            uint64_t cost = node->kind == QN_KIND_LIST ? QN_UNMATCHABLE : 2;
            if (!qn_spend(&grammar->shop, cost + (node->kind == QN_KIND_WORDS ? 0 : node->count))) {
                return;
            }
            measure(grammar, node);
            has_changed = has_changed || node->depth != before.depth || node->may_be_empty != before.may_be_empty;
        }
    }
}

static qn_rule add_node(qn_grammar *grammar, qn_rule_node node) {
    qn_workshop *shop = &grammar->shop;
    if (!qn_spend(shop, 2 * sizeof node) ||
        !qn_reserve(&grammar->nodes, &grammar->node_capacity, grammar->node_count + 1, sizeof node, &shop->error)) {
        return QN_RULE_NEVER;
    }
    measure(grammar, &node);
    grammar->branches += node.kind == QN_KIND_CHOICE || node.kind == QN_KIND_LIST ? node.count : 0;
    grammar->nodes[grammar->node_count] = node;
    return (qn_rule)grammar->node_count++;
}

// ---- The builder ----------------------------------------------------------------------------------------------------

qn_grammar *qn_grammar_create(quern_error *error) {
    qn_grammar *grammar = qn_alloc(1, sizeof *grammar, error);
    if (!grammar) {
        return NULL;
    }
    add_node(grammar, (qn_rule_node){.kind = QN_KIND_CHOICE});
    add_node(grammar, (qn_rule_node){.kind = QN_KIND_SEQUENCE});
    if (qn_has_failed(&grammar->shop)) {
        qn_error_copy(error, &grammar->shop.error);
        qn_grammar_destroy(grammar);
        return NULL;
    }
    return grammar;
}

void qn_grammar_destroy(qn_grammar *grammar) {
    if (grammar) {
        qn_arena_release(&grammar->shop.arena);
        qn_arena_release(&grammar->kept.arena);
        qn_free(grammar->nodes);
        qn_free(grammar);
    }
}

quern_error *qn_grammar_error(qn_grammar *grammar) {
    return qn_has_failed(&grammar->shop) ? &grammar->shop.error : NULL;
}

qn_rule qn_grammar_words(qn_grammar *grammar, qn_span *words, size_t count) {
    for (size_t at = 0; words && at < count; at++) {
        qn_spend(&grammar->shop, words[at].size);
    }
    if (count == 0 || !words || !qn_sort(&grammar->shop, words, count, sizeof *words, qn_span_compare)) {
        return QN_RULE_NEVER;
    }

    qn_rule_node node = {.kind = QN_KIND_WORDS, .may_be_empty = words[0].size == 0, .words = words};
    for (size_t at = 0; at < count; at++) {
        if (words[at].size > 0 && (node.count == 0 || qn_span_compare(&words[node.count - 1], &words[at]) != 0)) {
            words[node.count++] = words[at];
        }
    }
    return node.count > 0 ? add_node(grammar, node) : QN_RULE_EMPTY;
}

qn_rule qn_grammar_text(qn_grammar *grammar, const char *text) {
    qn_span word = {qn_take_copy(&grammar->shop, text, strlen(text), 1), strlen(text)};
    return qn_grammar_words(grammar, qn_take_copy(&grammar->shop, &word, 1, sizeof word), 1);
}

static void name_token(qn_grammar *grammar, int32_t token) {
    if (token < 0 || qn_grammar_names_token(grammar, token)) {
        return;
    }
    if (qn_grow(&grammar->shop, &grammar->named_tokens, &grammar->named_capacity, grammar->named_count + 1,
                sizeof token)) {
        grammar->named_tokens[grammar->named_count++] = token;
    }
}

qn_rule qn_grammar_token(qn_grammar *grammar, int32_t token) {
    name_token(grammar, token);
    return token < 0 ? QN_RULE_NEVER : add_node(grammar, (qn_rule_node){.kind = QN_KIND_TOKEN, .token = token});
}

// A copy of `rules` without those that change nothing.
static qn_rule_node combine(qn_grammar *grammar, qn_rule_kind kind, const qn_rule *rules, size_t count) {
    qn_rule *children = qn_take(&grammar->shop, count, sizeof *children);
    qn_rule_node node = {.kind = kind, .children = children};
    for (size_t at = 0; children && at < count; at++) {
        children[node.count] = rules[at];
        node.count += rules[at] != (kind == QN_KIND_CHOICE ? QN_RULE_NEVER : QN_RULE_EMPTY);
    }
    return node;
}

qn_rule qn_grammar_sequence(qn_grammar *grammar, const qn_rule *rules, size_t count) {
    for (size_t at = 0; at < count; at++) {
        if (rules[at] == QN_RULE_NEVER) {
            return QN_RULE_NEVER;
        }
    }
    qn_rule_node node = combine(grammar, QN_KIND_SEQUENCE, rules, count);
    return node.count == 1 ? node.children[0] : add_node(grammar, node);
}

qn_rule qn_grammar_choice(qn_grammar *grammar, const qn_rule *rules, size_t count) {
    qn_rule_node node = combine(grammar, QN_KIND_CHOICE, rules, count);
    return node.count > 1 ? add_node(grammar, node) : node.count == 1 ? node.children[0] : QN_RULE_NEVER;
}

qn_rule qn_grammar_declare(qn_grammar *grammar) {
    return add_node(grammar, (qn_rule_node){.kind = QN_KIND_CHOICE});
}

void qn_grammar_define(qn_grammar *grammar, qn_rule declared, const qn_rule *choices, size_t count) {
    qn_rule_node node = combine(grammar, QN_KIND_CHOICE, choices, count);
    if (!qn_has_failed(&grammar->shop)) {
        measure(grammar, &node);
        grammar->nodes[declared] = node;
        grammar->branches += node.count;
    }
}

// NULL unless the rule is a few words, or a choice of just that.
static const qn_rule_node *as_few_words(const qn_grammar *grammar, qn_rule rule) {
    const qn_rule_node *node = &grammar->nodes[rule];
    if (node->kind == QN_KIND_CHOICE && node->count == 1) {
        node = &grammar->nodes[node->children[0]];
    }
    return node->kind == QN_KIND_WORDS && node->count <= MOST_MERGED_WORDS && !node->may_be_empty ? node : NULL;
}

static void merge_words(qn_grammar *grammar, qn_rule rule) {
    const qn_rule_node choice = grammar->nodes[rule];
    size_t branch_count = 0;
    size_t word_count = 0;
    for (uint32_t at = 0; at < choice.count; at++) {
        const qn_rule_node *few = as_few_words(grammar, choice.children[at]);
        branch_count += few != NULL;
        word_count += few ? few->count : 0;
    }
    qn_span *words = branch_count > 1 ? qn_take(&grammar->shop, word_count, sizeof *words) : NULL;
    qn_rule *children = words ? qn_take(&grammar->shop, choice.count - branch_count + 1, sizeof *children) : NULL;
    if (!children) {
        return;
    }

    uint32_t count = 0;
    qn_span *end = words;
    for (uint32_t at = 0; at < choice.count; at++) {
        const qn_rule_node *few = as_few_words(grammar, choice.children[at]);
        if (few) {
            memcpy(end, few->words, few->count * sizeof *end);
            end += few->count;
        } else {
            children[count++] = choice.children[at];
        }
    }
    children[count++] = qn_grammar_words(grammar, words, word_count);
    grammar->nodes[rule].children = children;
    grammar->nodes[rule].count = count;
}

void qn_grammar_merge_words(qn_grammar *grammar, qn_rule first) {
    for (qn_rule rule = first; rule < grammar->node_count && !qn_has_failed(&grammar->shop); rule++) {
        if (grammar->nodes[rule].kind == QN_KIND_CHOICE) {
            merge_words(grammar, rule);
        }
    }
}

qn_rule qn_grammar_repeat(qn_grammar *grammar, qn_rule rule, uint32_t least, uint32_t most) {
    if (least > most) {
        return QN_RULE_NEVER;
    }
    least = grammar->nodes[rule].may_be_empty ? 0 : least;
    return add_node(grammar, (qn_rule_node){.kind = QN_KIND_REPEAT, .repeat = {rule, least, most}});
}

qn_rule qn_grammar_optional(qn_grammar *grammar, qn_rule rule) {
    return QN_CHOICE(grammar, rule, QN_RULE_EMPTY);
}

qn_rule qn_grammar_list(qn_grammar *grammar, qn_list list) {
    const qn_list *kept = qn_take_copy(&grammar->shop, &list, 1, sizeof list);
    return kept ? add_node(grammar, (qn_rule_node){.kind = QN_KIND_LIST, .count = list.count, .list = kept})
                : QN_RULE_NEVER;
}

// ---- Characters -----------------------------------------------------------------------------------------------------

const qn_automaton *qn_grammar_pattern(qn_grammar *grammar, const char *pattern, size_t size) {
    qn_memo_entry *entry = qn_memo_find(&grammar->shop, &grammar->patterns, pattern, size);
    if (entry && !entry->pointer) {
        entry->pointer = qn_regex_compile(&grammar->shop, pattern, size);
    }
    return entry ? entry->pointer : NULL;
}

// Each row follows from the one before, so two that are equal end the table.
static bool find_live_states(qn_workshop *shop, qn_characters *characters) {
    const qn_automaton *automaton = characters->automaton;
    size_t states = automaton->state_count;
    bool *table = NULL;
    size_t capacity = 0;
    for (size_t row = 0; row <= characters->least; row++) {
        if (!qn_spend(shop, states * automaton->class_count) ||
            !qn_grow(shop, &table, &capacity, (row + 1) * states, sizeof *table)) {
            return false;
        }
        bool *live = table + row * states;
        for (uint32_t state = QN_FIRST_STATE; state < states; state++) {
            live[state] = row == 0 && qn_characters_are_live(characters, state, characters->least);
            for (uint32_t index = 0; row > 0 && !live[state] && index < automaton->class_count; index++) {
                live[state] = (live - states)[qn_automaton_next(automaton, state, index)];
            }
        }
        characters->is_live = table;
        characters->rows = (uint32_t)row + 1;
        if (row > 0 && memcmp(live, live - states, states * sizeof *live) == 0) {
            break;
        }
    }
    return true;
}

qn_rule qn_grammar_characters(qn_grammar *grammar, qn_characters characters) {
    const qn_automaton *automaton = characters.automaton;
    if (characters.least > characters.most ||
        (automaton && characters.least > 0 && !find_live_states(&grammar->shop, &characters)) ||
        !qn_characters_are_live(&characters, QN_FIRST_STATE, 0)) {
        return QN_RULE_NEVER;
    }
    qn_rule_node node = {
        .kind = QN_KIND_CHARACTERS,
        .may_be_empty = characters.least == 0 && (!automaton || automaton->distances[QN_FIRST_STATE] == 0),
        .characters = qn_take_copy(&grammar->shop, &characters, 1, sizeof characters),
    };
    return add_node(grammar, node);
}

qn_rule qn_grammar_space(qn_grammar *grammar) {
    const qn_automaton *automaton = qn_grammar_pattern(grammar, space_pattern, strlen(space_pattern));
    return qn_grammar_characters(grammar, (qn_characters){.automaton = automaton, .most = QN_UNBOUNDED});
}

qn_rule qn_grammar_free_text(qn_grammar *grammar, const char *const *texts, size_t text_count, const int32_t *tokens,
                             size_t token_count) {
    qn_workshop *shop = &grammar->shop;
    qn_regex_text pattern = {0};
    qn_regex_append(shop, &pattern, "[]");
    for (size_t at = 0; at < text_count; at++) {
        qn_regex_append(shop, &pattern, texts[at][0] ? "|" : "");
        qn_regex_append_literal(shop, &pattern, texts[at], strlen(texts[at]), true);
    }
    for (size_t at = 0; at < token_count; at++) {
        name_token(grammar, tokens[at]);
    }

    qn_rule_node node = {.kind = QN_KIND_FREE_TEXT, .may_be_empty = true, .count = (uint32_t)token_count};
    node.free_text.automaton = qn_automaton_except(shop, NULL, qn_grammar_pattern(grammar, pattern.text, pattern.size));
    node.free_text.tokens = qn_take_copy(shop, tokens, token_count, sizeof *tokens);
    return add_node(grammar, node);
}
