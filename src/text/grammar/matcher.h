// Says which tokens may come next in a reply that follows a grammar. Its answers depend on the tokens that it has
// taken and on nothing else, and once it is made it allocates nothing.
#ifndef QN_TEXT_GRAMMAR_MATCHER_H
#define QN_TEXT_GRAMMAR_MATCHER_H

#include "text/grammar/grammar.h"
#include "text/grammar/token_trie.h"

typedef struct qn_token_matcher qn_token_matcher;

// The grammar is finished. It and the trie must outlive the matcher.
qn_token_matcher *qn_token_matcher_create(const qn_grammar *grammar, const qn_token_trie *trie, quern_error *error);
void qn_token_matcher_destroy(qn_token_matcher *matcher);

// Whether the reply can be completed after this token. One that ends a reply is allowed if the reply is then whole.
bool qn_token_matcher_allows(qn_token_matcher *matcher, int32_t token);

// Sets `allowed`, [vocabulary], to what qn_token_matcher_allows says of each token. That takes a step for each prefix
// of a token that the grammar is asked about, and it gives up with false after `most_steps`.
bool qn_token_matcher_mask(qn_token_matcher *matcher, bool *allowed, uint64_t most_steps);

// False, with no change, if the token is not allowed.
bool qn_token_matcher_take(qn_token_matcher *matcher, int32_t token);

// Takes as much of the text as is allowed, and returns the size of that.
size_t qn_token_matcher_take_text(qn_token_matcher *matcher, qn_span text);

// The steps that it has taken beyond an allowance for each token, and whether those are so many that it has given up
// and now allows no more text.
uint64_t qn_token_matcher_work(const qn_token_matcher *matcher);
bool qn_token_matcher_is_exhausted(const qn_token_matcher *matcher);

// Whether the reply is whole, and whether moreover nothing can follow.
bool qn_token_matcher_may_end(const qn_token_matcher *matcher);
bool qn_token_matcher_must_end(qn_token_matcher *matcher);

#endif
