// A grammar as this folder sees it. Bounds are counters in the matcher, so no rule grows with them.
#ifndef QN_TEXT_GRAMMAR_RULES_H
#define QN_TEXT_GRAMMAR_RULES_H

#include "text/grammar/automaton.h"
#include "text/grammar/grammar.h"

enum {
    QN_MOST_NESTED_LISTS = 64, // arrays and objects, in a reply
    QN_UNMATCHABLE = QN_MOST_NESTED_LISTS + 1,
    QN_MOST_UNORDERED = 64,
};

typedef enum qn_rule_kind {
    QN_KIND_CHOICE,
    QN_KIND_SEQUENCE,
    QN_KIND_REPEAT,
    QN_KIND_TOKEN,
    QN_KIND_WORDS,
    QN_KIND_CHARACTERS,
    QN_KIND_FREE_TEXT,
    QN_KIND_LIST,
} qn_rule_kind;

typedef enum qn_escapes {
    QN_ESCAPES_NONE,   // characters are themselves
    QN_ESCAPES_NEEDED, // JSON's, for the characters that must have one
    QN_ESCAPES_ANY,    // JSON's, for any character. Only where there is no automaton
} qn_escapes;

// From `least` to `most` characters that the automaton accepts.
typedef struct qn_characters {
    const qn_automaton *automaton; // NULL accepts any
    qn_escapes escapes;
    uint32_t least;
    uint32_t most;

    // [rows, states]: whether a text can be completed from a state, when it is `row` characters short of `least`. The
    // last row stands for all later ones.
    const bool *is_live;
    uint32_t rows;
} qn_characters;

typedef enum qn_list_order {
    QN_ORDER_ARRAY,    // no item is skipped
    QN_ORDER_DECLARED, // those that are not required may be
    QN_ORDER_ANY,
} qn_list_order;

// The items of an array or the members of an object, and what closes it.
typedef struct qn_list {
    qn_list_order order;
    const qn_rule *items;
    const bool *is_required;
    uint32_t count;
    qn_rule extra; // any number of these follow the items. In an object they may be equal, so one counts toward `least`
    uint32_t least;
    uint32_t most;
    qn_rule lead; // before the first item
    qn_rule separator;
    qn_rule close;
} qn_list;

typedef struct qn_rule_node {
    qn_rule_kind kind;
    uint8_t depth; // the fewest nested lists that a match needs, or QN_UNMATCHABLE
    bool may_be_empty;
    uint32_t count; // of children, words or tokens
    union {
        const qn_rule *children;
        const qn_span *words; // in order, distinct, and not empty
        int32_t token;
        struct {
            qn_rule rule;
            uint32_t least;
            uint32_t most;
        } repeat;
        struct {
            const qn_automaton *automaton; // over bytes
            const int32_t *tokens;
        } free_text;
        const qn_characters *characters;
        const qn_list *list;
    };
} qn_rule_node;

struct qn_grammar {
    qn_workshop shop;    // its memory goes once the grammar is finished...
    qn_workshop kept;    // ...and this has what the rules then need
    qn_rule_node *nodes; // by rule
    size_t node_count;
    size_t node_capacity;
    qn_rule root;
    size_t branches; // of all choices and lists, from which the matcher takes its size

    int32_t *named_tokens;
    size_t named_count;
    size_t named_capacity;

    qn_memo patterns; // to automata, for all of its schemas
    qn_memo ranges;
    qn_memo copies; // of automata in `kept`, by their addresses in `shop`
};

// The automaton of a pattern, which is compiled once.
const qn_automaton *qn_grammar_pattern(qn_grammar *grammar, const char *pattern, size_t size);

// A copy that outlives qn_grammar_finish, which reports a failure. It is made once. NULL stays NULL.
const qn_automaton *qn_grammar_keep_automaton(qn_grammar *grammar, const qn_automaton *automaton);

// One of these texts. It sorts them, and keeps them without a copy.
qn_rule qn_grammar_words(qn_grammar *grammar, qn_span *words, size_t count);

// Makes one rule of the few words that each branch has, in the choices from `first` on. They cost a step together.
void qn_grammar_merge_words(qn_grammar *grammar, qn_rule first);

// It fills in `is_live` and `rows`.
qn_rule qn_grammar_characters(qn_grammar *grammar, qn_characters characters);

// It keeps the arrays without a copy.
qn_rule qn_grammar_list(qn_grammar *grammar, qn_list list);

// For recursion: a rule that can be used before it is defined. qn_grammar_settle must follow the last definition, with
// the first rule that was declared.
qn_rule qn_grammar_declare(qn_grammar *grammar);
void qn_grammar_define(qn_grammar *grammar, qn_rule declared, const qn_rule *choices, size_t count);
void qn_grammar_settle(qn_grammar *grammar, qn_rule first);

static inline bool qn_grammar_names_token(const qn_grammar *grammar, int32_t token) {
    for (size_t at = 0; at < grammar->named_count; at++) {
        if (grammar->named_tokens[at] == token) {
            return true;
        }
    }
    return false;
}

static inline bool qn_characters_are_live(const qn_characters *characters, uint32_t state, uint32_t count) {
    const qn_automaton *automaton = characters->automaton;
    if (!automaton) {
        return count <= characters->most;
    }
    if (count >= characters->least) {
        uint32_t distance = automaton->distances[state];
        return distance != QN_NO_DISTANCE && (uint64_t)count + distance <= characters->most;
    }
    return characters
        ->is_live[qn_min(characters->least - count, characters->rows - 1) * automaton->state_count + state];
}

#endif
