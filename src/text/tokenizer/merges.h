// The ranked list of token pairs that merge, with an index by pair.
#ifndef QN_TEXT_TOKENIZER_MERGES_H
#define QN_TEXT_TOKENIZER_MERGES_H

#include "text/tokenizer/vocabulary.h"

enum {
    QN_MAX_MERGES = 1 << 24
};

typedef struct qn_merge {
    int32_t left;
    int32_t right;
    int32_t merged;
} qn_merge;

// A zeroed one is empty and ready. Fill it by add, then index.
typedef struct qn_merges {
    qn_merge *list; // best first
    size_t count;
    size_t capacity;
    qn_bytes joined; // scratch, until indexed
    uint32_t *slots; // see hash.h
    size_t slot_mask;
    uint64_t seed;
} qn_merges;

void qn_merges_release(qn_merges *merges);

bool qn_merges_check_count(size_t count, quern_error *error);

// Adds the next merge. Both parts, and what they spell together, must be in the vocabulary's index.
bool qn_merges_add(qn_merges *merges, const qn_vocabulary *vocabulary, qn_span left, qn_span right, quern_error *error);

// The same for a merge written as its two parts with a space between.
bool qn_merges_add_line(qn_merges *merges, const qn_vocabulary *vocabulary, qn_span line, quern_error *error);

bool qn_merges_index(qn_merges *merges, quern_error *error);

// A pointer into `list`, or NULL.
const qn_merge *qn_merges_find(const qn_merges *merges, int32_t left, int32_t right);

#endif
