// Follows a text through a grammar, one symbol at a time. A reading is one way in which the text so far may go on: a
// stack of the rules that it is inside. Every reading can be completed, so the text can be for as long as one is left.
#ifndef QN_TEXT_GRAMMAR_READINGS_H
#define QN_TEXT_GRAMMAR_READINGS_H

#include "text/grammar/rules.h"

// A symbol is a byte, or a whole token plus QN_FIRST_TOKEN_SYMBOL.
enum {
    QN_FIRST_TOKEN_SYMBOL = 256,
    QN_UNNAMED_TOKEN_SYMBOL = INT32_MAX, // stands for all that the grammar does not name

    QN_FEWEST_READINGS = 256,
    QN_MOST_READINGS = 8192,
    QN_READING_SLOTS = 4096,
    QN_MOST_WORK = 30000000, // about a second
};

// A place in a rule. It never changes once made, so stacks share their lower frames, and going back costs nothing.
typedef struct qn_frame {
    uint64_t bits; // the items that a list has had, in any order; a character so far; the end of a range of words
    qn_rule rule;
    uint32_t at;    // the next child or item; an automaton's state; the start of a range of words
    uint32_t count; // of repeats, items, characters, or a word's bytes
    uint16_t phase;
    uint16_t depth;  // the lists of the stack, up to here
    uint32_t parent; // an earlier frame. Frame 0 is the end of the text
    uint32_t hash;   // of the stack, up to here
} qn_frame;

// The readings of one text. Those of a longer text lie after it, in both arrays.
typedef struct qn_reading_set {
    uint32_t first;
    uint32_t end;
    uint32_t frame_end;
} qn_reading_set;

typedef struct qn_readings {
    const qn_rule_node *nodes;
    uint32_t limit; // on one set. Later readings are dropped, which narrows what may follow but keeps it valid
    uint32_t frame_capacity;
    uint32_t top_capacity;
    qn_frame *frames;
    uint32_t *tops;       // each reading's frame
    uint32_t *new_places; // [frame_capacity], for qn_readings_keep

    uint64_t work; // rules and items looked at, less what the owner forgives. Past QN_MOST_WORK, no step succeeds

    qn_reading_set made;              // so far, by the step that is running
    uint16_t slots[QN_READING_SLOTS]; // by hash, the place in `made` at which an equal reading would be
} qn_readings;

// Gives the readings of no text. The grammar is finished, and must outlive them.
bool qn_readings_init(qn_readings *readings, const qn_grammar *grammar, qn_reading_set *set, quern_error *error);
void qn_readings_release(qn_readings *readings);

// The readings after one more symbol, which replace all that came after `set`. Returns whether there are any.
bool qn_readings_step(qn_readings *readings, qn_reading_set set, uint32_t symbol, qn_reading_set *next);

bool qn_readings_may_end(const qn_readings *readings, qn_reading_set set);

// Frees the room of all other sets, and returns where this one now is.
qn_reading_set qn_readings_keep(qn_readings *readings, qn_reading_set set);

// In characters.c. Moves a frame of QN_KIND_CHARACTERS past a byte, if the text can then still be completed.
bool qn_characters_step(const qn_characters *characters, qn_frame *frame, uint8_t byte);
bool qn_characters_may_end(const qn_characters *characters, const qn_frame *frame);

#endif
