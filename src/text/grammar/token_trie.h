// A vocabulary's tokens by their bytes, so that a mask rules out all that share a prefix at once.
#ifndef QN_TEXT_GRAMMAR_TOKEN_TRIE_H
#define QN_TEXT_GRAMMAR_TOKEN_TRIE_H

#include "text/tokenizer/tokenizer.h"

typedef struct qn_trie_node {
    uint32_t after;       // the first node that is not below it
    uint32_t first_token; // its tokens are those of `tokens` from here to the next node's first
    uint32_t depth;       // the bytes before its own
    uint8_t byte;
} qn_trie_node;

// It never changes, so any number of threads may use it at once.
typedef struct qn_token_trie {
    const qn_tokenizer *tokenizer;
    uint32_t vocabulary;
    qn_trie_node *nodes; // [node_count + 1], each before those below it
    uint32_t node_count;
    int32_t *tokens;     // [vocabulary]: those of text, by their bytes, then the marks
    uint32_t text_count; // a mark is a control token, one that ends a reply, or one with no bytes
    bool *is_mark;       // [vocabulary]
    uint16_t *starts;    // [vocabulary], the first two bytes as one number; 0 for a mark or a single byte
} qn_token_trie;

// The tokenizer must outlive it.
qn_token_trie *qn_token_trie_create(const qn_tokenizer *tokenizer, uint32_t vocabulary, quern_error *error);
void qn_token_trie_destroy(qn_token_trie *trie);

#endif
