// Finding added and control tokens in text: the leftmost, and of those the longest.
#ifndef QN_TEXT_TOKENIZER_ADDED_TOKENS_H
#define QN_TEXT_TOKENIZER_ADDED_TOKENS_H

#include "base/arena.h"
#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/vocabulary.h"

enum {
    QN_MAX_ADDED_TOKEN_SIZE = 1024 // bounds the work at each byte of a text
};

// A zeroed one is empty and ready.
typedef struct qn_added_tokens {
    struct qn_added_token *list; // sorted by text
    size_t count;
    size_t capacity;
    qn_arena texts;
    bool first_bytes[256];
} qn_added_tokens;

void qn_added_tokens_release(qn_added_tokens *added);

// Gathers the tokens that are looked for in the output of `normalizer` or, if that is NULL, in the text as it came.
bool qn_added_tokens_gather(qn_added_tokens *added, const qn_vocabulary *vocabulary, const qn_pipeline *normalizer,
                            quern_error *error);

// By its spelling in the vocabulary, which a normalizer has not changed. QN_NO_TOKEN if it is not among them.
int32_t qn_added_tokens_spelled(const qn_added_tokens *added, const qn_vocabulary *vocabulary, const char *spelling);

typedef struct qn_added_match {
    int32_t token; // if QN_NO_TOKEN, `start` and `end` are the text's size
    size_t start;  // both take in any white space that the token strips
    size_t end;
} qn_added_match;

// The first token at or after `from`. A control token counts only with `controls`, and where a template wrote it.
qn_added_match qn_added_tokens_find(const qn_added_tokens *added, qn_marked_text text, size_t from, bool controls);

#endif
