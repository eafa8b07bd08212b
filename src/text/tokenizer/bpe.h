// Byte-pair encoding of one word: from its characters, the best-ranked pair of neighbours merges until none can.
#ifndef QN_TEXT_TOKENIZER_BPE_H
#define QN_TEXT_TOKENIZER_BPE_H

#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/vocabulary.h"

// A loader fills the first group of fields, then calls qn_bpe_prepare.
typedef struct qn_bpe {
    qn_merges merges;
    uint32_t *token_ranks; // in place of `merges`: any two neighbours that spell a token merge, at that token's rank
    bool whole_words;      // a word that is a token needs no merges: tokenizer.json's ignore_merges
    bool fuse_unknown;     // a run of unknown characters is one token
    int32_t unknown;       // for a character with no token and no byte tokens; if QN_NO_TOKEN, the character is dropped

    int32_t character_tokens[QN_ALPHABET_END];
    int32_t byte_tokens[256];
    bool cuts_at_space_marks;
    bool joins_space_mark[256]; // whether any token has this byte before a space mark
} qn_bpe;

void qn_bpe_release(qn_bpe *bpe);

// Sets `token_ranks` from one score for each token. The highest score merges first.
bool qn_bpe_rank_by_scores(qn_bpe *bpe, const float *scores, uint32_t count, quern_error *error);

void qn_bpe_prepare(qn_bpe *bpe, const qn_vocabulary *vocabulary);

// Memory that one thread reuses from word to word. A zeroed one is ready.
typedef struct qn_bpe_workspace {
    struct qn_bpe_symbol *symbols;
    size_t symbol_count;
    size_t symbol_capacity;
    struct qn_bpe_candidate *heap;
    size_t heap_count;
    size_t heap_capacity;
} qn_bpe_workspace;

void qn_bpe_workspace_release(qn_bpe_workspace *workspace);

// Appends the tokens of a word of valid UTF-8, shorter than 2 GiB, in time O(size log size).
bool qn_bpe_encode(const qn_bpe *bpe, const qn_vocabulary *vocabulary, const char *word, size_t size,
                   qn_bpe_workspace *workspace, qn_tokens *tokens, quern_error *error);

#endif
