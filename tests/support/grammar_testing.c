// Texts and random walks through a grammar.
#include "support/grammar_testing.h"

#include <string.h>

#include "base/alloc.h"
#include "support/engine_testing.h"
#include "support/tokenizer_files.h"

enum {
    SPOT_CHECKS = 64,
    WANDERING_TOKENS = 40, // after which a walk mostly closes what it can
};

static qn_token_matcher *create_matcher(const qn_grammar *grammar, const qn_token_trie *trie) {
    quern_error error;
    qn_token_matcher *matcher = qn_token_matcher_create(grammar, trie, &error);
    assert_succeeded(matcher != NULL, &error);
    return matcher;
}

bool grammar_accepts(const qn_grammar *grammar, const qn_token_trie *trie, const char *text) {
    qn_token_matcher *matcher = create_matcher(grammar, trie);
    qn_tokens tokens = tokens_of(trie->tokenizer, unmarked_text(text), (qn_encode_options){.parse_special = true});
    bool is_taken = true;
    for (size_t at = 0; is_taken && at < tokens.count; at++) {
        is_taken = qn_token_matcher_take(matcher, tokens.ids[at]);
    }
    is_taken = is_taken && qn_token_matcher_may_end(matcher);
    qn_tokens_release(&tokens);
    qn_token_matcher_destroy(matcher);
    return is_taken;
}

// A random one of the allowed tokens that end the reply or start with one of `starts`, which may be NULL for any.
static int32_t pick(const qn_token_trie *trie, const bool *allowed, const char *starts, uint64_t *seed) {
    int32_t picked = QN_NO_TOKEN;
    uint32_t count = 0;
    for (int32_t token = 0; (uint32_t)token < trie->vocabulary; token++) {
        if (!allowed[token]) {
            continue;
        }
        qn_span text = qn_tokenizer_text(trie->tokenizer, token);
        bool fits = !starts || trie->is_mark[token] || (text.bytes[0] && strchr(starts, text.bytes[0]));
        picked = fits && next_random(seed, ++count) == 0 ? token : picked;
    }
    return picked;
}

// Evenly drawn tokens would seldom be an escape or the end of a string.
static int32_t choose_token(const qn_token_trie *trie, const bool *allowed, uint32_t length, uint64_t *seed) {
    static const char *const moods[] = {"\"]}", "\\u,:.@-", "0123456789dD", "[{\"", NULL, NULL};
    uint32_t mood = length > WANDERING_TOKENS && next_random(seed, 4) > 0 ? 0 : next_random(seed, QN_COUNT(moods));
    int32_t token = pick(trie, allowed, moods[mood], seed);
    return token != QN_NO_TOKEN ? token : pick(trie, allowed, NULL, seed);
}

// False if the matcher has given up.
static bool make_mask(qn_token_matcher *matcher, uint32_t vocabulary, uint64_t *seed, bool *allowed) {
    assert_true(qn_token_matcher_mask(matcher, allowed, UINT64_MAX));
    for (int check = 0; check < SPOT_CHECKS; check++) {
        int32_t other = (int32_t)next_random(seed, vocabulary);
        assert_true(allowed[other] == qn_token_matcher_allows(matcher, other) ||
                    qn_token_matcher_is_exhausted(matcher));
    }
    return !qn_token_matcher_is_exhausted(matcher);
}

bool grammar_walk_tokens(const qn_grammar *grammar, const qn_token_trie *trie, uint64_t *seed, uint32_t most_tokens,
                         qn_tokens *tokens) {
    qn_token_matcher *matcher = create_matcher(grammar, trie);
    bool *allowed = qn_alloc(trie->vocabulary, sizeof *allowed, NULL);
    assert_true(allowed && qn_reserve(&tokens->ids, &tokens->capacity, most_tokens, sizeof *tokens->ids, NULL));

    bool has_ended = false;
    for (uint32_t length = 0; allowed && !has_ended && length < most_tokens; length++) {
        if (!make_mask(matcher, trie->vocabulary, seed, allowed)) {
            break;
        }
        int32_t token = choose_token(trie, allowed, length, seed);
        if (token == QN_NO_TOKEN) {
            for (size_t at = 0; at < tokens->count; at++) {
                print_error("%s", qn_tokenizer_text(trie->tokenizer, tokens->ids[at]).bytes);
            }
            fail_msg("that is a dead end");
            break;
        }
        if (!qn_token_matcher_take(matcher, token)) {
            assert_true(qn_token_matcher_is_exhausted(matcher));
            break;
        }

        bool is_end = qn_tokenizer_is_end(trie->tokenizer, token);
        tokens->ids[tokens->count] = token;
        tokens->count += !is_end;
        has_ended = is_end || qn_token_matcher_must_end(matcher);
    }
    qn_free(allowed);
    qn_token_matcher_destroy(matcher);
    return has_ended;
}

bool grammar_walk(const qn_grammar *grammar, const qn_token_trie *trie, uint64_t *seed, uint32_t most_tokens,
                  qn_bytes *text) {
    qn_tokens tokens = {0};
    bool has_ended = grammar_walk_tokens(grammar, trie, seed, most_tokens, &tokens);
    assert_true(qn_bytes_reserve(text, 0, NULL));
    for (size_t at = 0; at < tokens.count; at++) {
        qn_span piece = qn_tokenizer_text(trie->tokenizer, tokens.ids[at]);
        assert_true(qn_bytes_append(text, piece.bytes, piece.size, NULL));
    }
    qn_tokens_release(&tokens);
    return has_ended;
}
