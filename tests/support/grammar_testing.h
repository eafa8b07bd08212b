// Shorthand for tests of grammars. Any failure fails the test.
#ifndef QN_TESTS_GRAMMAR_TESTING_H
#define QN_TESTS_GRAMMAR_TESTING_H

#include "base/bytes.h"
#include "support/testing.h"
#include "text/grammar/matcher.h"

// Whether the finished grammar takes `text`, as the tokenizer encodes it with its markers, and may then end.
bool grammar_accepts(const qn_grammar *grammar, const qn_token_trie *trie, const char *text);

// Appends a reply of random tokens from the grammar's masks, which must never be empty, and must agree with what the
// matcher says of single tokens. Returns false if it had not ended after `most_tokens`, or the matcher gave up.
bool grammar_walk(const qn_grammar *grammar, const qn_token_trie *trie, uint64_t *seed, uint32_t most_tokens,
                  qn_bytes *text);

// The same, into an empty list of tokens. One that ends the reply is left out.
bool grammar_walk_tokens(const qn_grammar *grammar, const qn_token_trie *trie, uint64_t *seed, uint32_t most_tokens,
                         qn_tokens *tokens);

#endif
