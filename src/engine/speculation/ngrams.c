// The n-gram table. It keeps no keys: a candidate is checked against the tokens, so a collision only loses a guess.
#include "engine/speculation/ngrams.h"

#include "base/alloc.h"
#include "base/checked.h"

enum {
    LONGEST_NGRAM = 8, // those of 1, 2, 4 and 8 tokens are indexed
    SLOTS_PER_TOKEN = 8,
    MOST_HASH_BITS = 20,
};

static uint32_t match_before(const int32_t *tokens, uint32_t source, uint32_t length) {
    uint32_t match = 0;
    while (match < qn_min(source, QN_LONGEST_MATCH) && tokens[source - 1 - match] == tokens[length - 1 - match]) {
        match++;
    }
    return match;
}

// Records the n-grams that end at `length`. With `search`, takes an earlier occurrence that beats the present match.
static void index_end(qn_ngrams *ngrams, const int32_t *tokens, uint32_t length, bool search) {
    uint64_t hash = 0;
    for (uint32_t size = 1; size <= qn_min(length, LONGEST_NGRAM); size++) {
        hash = (hash + (uint32_t)tokens[length - size] + 1) * UINT64_C(0x9E3779B97F4A7C15);
        if ((size & (size - 1)) != 0) {
            continue;
        }

        uint32_t *end = &ngrams->ends[hash >> (64 - ngrams->hash_bits)];
        uint32_t match = search && *end < length ? match_before(tokens, *end, length) : 0;
        if (match > ngrams->match) {
            ngrams->source = *end;
            ngrams->match = match;
        }
        *end = length;
    }
}

bool qn_ngrams_init(qn_ngrams *ngrams, const int32_t *tokens, uint32_t length, uint32_t max_length,
                    quern_error *error) {
    uint32_t bits = 1;
    while (bits < MOST_HASH_BITS && UINT64_C(1) << bits < (uint64_t)max_length * SLOTS_PER_TOKEN) {
        bits++;
    }
    *ngrams = (qn_ngrams){.ends = qn_alloc((size_t)1 << bits, sizeof *ngrams->ends, error), .hash_bits = bits};

    for (uint32_t end = 1; ngrams->ends && end <= length; end++) {
        index_end(ngrams, tokens, end, end == length);
    }
    return ngrams->ends != NULL;
}

void qn_ngrams_release(qn_ngrams *ngrams) {
    qn_free(ngrams->ends);
    *ngrams = (qn_ngrams){0};
}

void qn_ngrams_add(qn_ngrams *ngrams, const int32_t *tokens, uint32_t length) {
    if (!ngrams->ends) {
        return;
    }

    // A passage that is being copied stays the source, though a later one may match as well.
    bool continues = ngrams->match > 0 && tokens[ngrams->source] == tokens[length - 1];
    ngrams->source = continues ? ngrams->source + 1 : 0;
    ngrams->match = continues ? (uint32_t)qn_min(ngrams->match + 1, QN_LONGEST_MATCH) : 0;
    index_end(ngrams, tokens, length, ngrams->match < QN_LONGEST_MATCH);
}

// One at a time, so that a source close to the end repeats.
void qn_ngrams_guess(const qn_ngrams *ngrams, int32_t *tokens, uint32_t length, uint32_t count) {
    for (uint32_t index = 0; index < count; index++) {
        tokens[length + index] = tokens[ngrams->source + index];
    }
}
