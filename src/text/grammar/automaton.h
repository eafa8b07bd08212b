// Deterministic automata over characters, which stand for patterns, formats and ranges of numbers. From every state
// but the dead one some text leads to acceptance, so a matcher that follows one never meets a dead end.
#ifndef QN_TEXT_GRAMMAR_AUTOMATON_H
#define QN_TEXT_GRAMMAR_AUTOMATON_H

#include "text/grammar/workshop.h"

enum {
    QN_DEAD_STATE = 0,
    QN_FIRST_STATE = 1,
    QN_MOST_STATES = 65535,

    QN_FIRST_SURROGATE = 0xD800,
    QN_FIRST_LOW_SURROGATE = 0xDC00,
    QN_LAST_SURROGATE = 0xDFFF,
    QN_LAST_CHARACTER = 0x10FFFF,
};

#define QN_NO_DISTANCE UINT32_MAX

// A class is a run of characters that every state treats alike.
typedef struct qn_automaton {
    uint32_t state_count;
    uint32_t class_count;
    const uint32_t *class_starts; // [class_count], rising from 0
    const uint16_t *next;         // [state_count, class_count]
    const uint32_t *distances;    // [state_count], the fewest characters to acceptance
    uint8_t ascii_classes[128];
} qn_automaton;

// Describes an automaton by its moves. A state is a list of at least one number.
typedef struct qn_machine {
    void *context;
    const uint32_t *cuts; // the characters that may move unlike the one before them, in any order
    size_t cut_count;
    const uint32_t *first;
    size_t first_size;
    size_t largest_size;
    // Returns the size of the next state, or 0 if there is none.
    size_t (*move)(void *context, const uint32_t *state, size_t size, uint32_t character, uint32_t *next);
    bool (*accepts)(void *context, const uint32_t *state, size_t size);
} qn_machine;

// These return NULL on failure, and an automaton that accepts nothing is no failure. As an argument, NULL is any text,
// but `left_out` is NULL only after a failure.
const qn_automaton *qn_automaton_explore(qn_workshop *shop, const qn_machine *machine);
const qn_automaton *qn_automaton_both(qn_workshop *shop, const qn_automaton *a, const qn_automaton *b);
const qn_automaton *qn_automaton_except(qn_workshop *shop, const qn_automaton *kept, const qn_automaton *left_out);
const qn_automaton *qn_automaton_either(qn_workshop *shop, const qn_automaton *a, const qn_automaton *b);

// In the memory of `shop`. NULL on failure.
const qn_automaton *qn_automaton_copy(qn_workshop *shop, const qn_automaton *automaton);

// `text` is UTF-8.
bool qn_automaton_accepts(const qn_automaton *automaton, const char *text, size_t size);

uint32_t qn_automaton_search_class(const qn_automaton *automaton, uint32_t character);

static inline uint32_t qn_automaton_class(const qn_automaton *automaton, uint32_t character) {
    return character < 128 ? automaton->ascii_classes[character] : qn_automaton_search_class(automaton, character);
}

static inline uint32_t qn_automaton_next(const qn_automaton *automaton, uint32_t state, uint32_t class_index) {
    return automaton->next[(size_t)state * automaton->class_count + class_index];
}

static inline uint32_t qn_automaton_move(const qn_automaton *automaton, uint32_t state, uint32_t character) {
    return qn_automaton_next(automaton, state, qn_automaton_class(automaton, character));
}

#endif
