// Guesses how a sequence goes on from where its last tokens occurred before, in constant time for each token.
#ifndef QN_ENGINE_SPECULATION_NGRAMS_H
#define QN_ENGINE_SPECULATION_NGRAMS_H

#include "base/error.h"

enum {
    QN_LONGEST_MATCH = 32
};

// A zeroed one has no table, and never finds a match.
typedef struct qn_ngrams {
    uint32_t *ends; // by the hash of an n-gram: the position after its last occurrence, or 0
    uint32_t hash_bits;

    // The last `match` tokens also come just before position `source`, so the token there is the guess.
    uint32_t source;
    uint32_t match;
} qn_ngrams;

// Indexes the first `length` tokens, of a sequence that may grow to `max_length`.
bool qn_ngrams_init(qn_ngrams *ngrams, const int32_t *tokens, uint32_t length, uint32_t max_length, quern_error *error);
void qn_ngrams_release(qn_ngrams *ngrams);

// Takes in the last of `length` tokens.
void qn_ngrams_add(qn_ngrams *ngrams, const int32_t *tokens, uint32_t length);

// Writes `count` guesses after the first `length` tokens. There must be a match.
void qn_ngrams_guess(const qn_ngrams *ngrams, int32_t *tokens, uint32_t length, uint32_t count);

#endif
