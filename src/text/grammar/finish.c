// Moves what a grammar's rules point to out of the workshop, most of whose memory only building needed.
#include "text/grammar/rules.h"

const qn_automaton *qn_grammar_keep_automaton(qn_grammar *grammar, const qn_automaton *automaton) {
    uintptr_t key = (uintptr_t)automaton;
    qn_memo_entry *entry = automaton ? qn_memo_find(&grammar->kept, &grammar->copies, &key, sizeof key) : NULL;
    if (entry && !entry->pointer) {
        entry->pointer = qn_automaton_copy(&grammar->kept, automaton);
    }
    return entry ? entry->pointer : NULL;
}

static const qn_span *move_words(qn_grammar *g, const qn_span *words, size_t count) {
    qn_span *copy = qn_take(&g->kept, count, sizeof *copy);
    for (size_t at = 0; copy && at < count; at++) {
        copy[at] = (qn_span){qn_take_copy(&g->kept, words[at].bytes, words[at].size, 1), words[at].size};
    }
    return copy;
}

static const qn_characters *move_characters(qn_grammar *g, qn_characters copy) {
    if (copy.is_live) {
        copy.is_live =
            qn_take_copy(&g->kept, copy.is_live, (size_t)copy.rows * copy.automaton->state_count, sizeof(bool));
    }
    copy.automaton = qn_grammar_keep_automaton(g, copy.automaton);
    return qn_take_copy(&g->kept, &copy, 1, sizeof copy);
}

static const qn_list *move_list(qn_grammar *g, qn_list copy) {
    copy.items = qn_take_copy(&g->kept, copy.items, copy.count, sizeof *copy.items);
    copy.is_required = qn_take_copy(&g->kept, copy.is_required, copy.count, sizeof *copy.is_required);
    return qn_take_copy(&g->kept, &copy, 1, sizeof copy);
}

static void move_node(qn_grammar *g, qn_rule_node *node) {
    switch (node->kind) {
    case QN_KIND_CHOICE:
    case QN_KIND_SEQUENCE:
        node->children = qn_take_copy(&g->kept, node->children, node->count, sizeof *node->children);
        break;
    case QN_KIND_WORDS:
        node->words = move_words(g, node->words, node->count);
        break;
    case QN_KIND_CHARACTERS:
        node->characters = move_characters(g, *node->characters);
        break;
    case QN_KIND_FREE_TEXT:
        node->free_text.automaton = qn_grammar_keep_automaton(g, node->free_text.automaton);
        node->free_text.tokens = qn_take_copy(&g->kept, node->free_text.tokens, node->count, sizeof(int32_t));
        break;
    case QN_KIND_LIST:
        node->list = move_list(g, *node->list);
        break;
    case QN_KIND_REPEAT:
    case QN_KIND_TOKEN:
        break;
    }
}

static bool check(const qn_workshop *shop, quern_error *error) {
    return !qn_has_failed(shop) || qn_fail_with(error, &shop->error);
}

bool qn_grammar_finish(qn_grammar *grammar, qn_rule root, quern_error *error) {
    if (!check(&grammar->shop, error)) {
        return false;
    }
    if (grammar->nodes[root].depth == QN_UNMATCHABLE) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "no reply can meet all of the request's constraints");
    }
    grammar->root = root;

    for (size_t rule = 0; rule < grammar->node_count; rule++) {
        move_node(grammar, &grammar->nodes[rule]);
    }
    grammar->named_tokens = qn_take_copy(&grammar->kept, grammar->named_tokens, grammar->named_count, sizeof(int32_t));
    qn_arena_release(&grammar->shop.arena);
    return check(&grammar->kept, error);
}

size_t qn_grammar_size(const qn_grammar *grammar) {
    return grammar->shop.arena.bytes + grammar->kept.arena.bytes + grammar->node_capacity * sizeof *grammar->nodes;
}
