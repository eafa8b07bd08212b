// From tokens to the symbols of a grammar. A mark, or a token that the grammar names, is one symbol; any other token is
// its bytes.
#include "text/grammar/matcher.h"

#include <string.h>

#include "base/alloc.h"
#include "text/grammar/readings.h"

// What each token gives back of QN_MOST_WORK: enough for a whole mask inside a string, which is the most that an
// ordinary schema asks for, token after token.
enum {
    LEAST_ALLOWANCE = 20000,
    ALLOWANCE_PER_PREFIX = 4,
};

struct qn_token_matcher {
    const qn_grammar *grammar;
    const qn_token_trie *trie;
    qn_readings readings;
    qn_reading_set now;
    qn_reading_set *path; // [the longest token + 1], for a mask: the readings before each byte of a prefix

    // A bit for each of the trie's starts with which a token has been found to fail, since the last one was taken.
    uint64_t failed_starts[(UINT16_MAX + 1) / 64];
};

qn_token_matcher *qn_token_matcher_create(const qn_grammar *grammar, const qn_token_trie *trie, quern_error *error) {
    qn_token_matcher *matcher = qn_alloc(1, sizeof *matcher, error);
    if (!matcher) {
        return NULL;
    }
    matcher->grammar = grammar;
    matcher->trie = trie;
    matcher->path = qn_alloc(qn_tokenizer_longest_text(trie->tokenizer) + 1, sizeof *matcher->path, error);
    if (!matcher->path || !qn_readings_init(&matcher->readings, grammar, &matcher->now, error)) {
        qn_token_matcher_destroy(matcher);
        return NULL;
    }
    return matcher;
}

void qn_token_matcher_destroy(qn_token_matcher *matcher) {
    if (matcher) {
        qn_readings_release(&matcher->readings);
        qn_free(matcher->path);
        qn_free(matcher);
    }
}

static bool read_token(qn_token_matcher *matcher, int32_t token, qn_reading_set *set) {
    qn_readings *readings = &matcher->readings;
    const qn_tokenizer *tokenizer = matcher->trie->tokenizer;
    *set = matcher->now;
    if (!matcher->trie->is_mark[token] && !qn_grammar_names_token(matcher->grammar, token)) {
        qn_span text = qn_tokenizer_text(tokenizer, token);
        size_t at = 0;
        while (at < text.size && qn_readings_step(readings, *set, (uint8_t)text.bytes[at], set)) {
            at++;
        }
        uint16_t start = matcher->trie->starts[token];
        matcher->failed_starts[start / 64] |= (uint64_t)(start != 0 && at < 2) << start % 64;
        return at == text.size;
    }

    bool is_end = qn_tokenizer_is_end(tokenizer, token);
    if (is_end && qn_readings_may_end(readings, *set)) {
        return true;
    }
    return qn_readings_step(readings, *set, (uint32_t)token + QN_FIRST_TOKEN_SYMBOL, set) &&
           (!is_end || qn_readings_may_end(readings, *set));
}

bool qn_token_matcher_allows(qn_token_matcher *matcher, int32_t token) {
    uint16_t start = matcher->trie->starts[token];
    if ((matcher->failed_starts[start / 64] >> start % 64 & 1) && !qn_grammar_names_token(matcher->grammar, token)) {
        return false;
    }
    qn_reading_set set;
    return read_token(matcher, token, &set);
}

bool qn_token_matcher_take(qn_token_matcher *matcher, int32_t token) {
    qn_reading_set set;
    if (!read_token(matcher, token, &set)) {
        return false;
    }
    matcher->now = qn_readings_keep(&matcher->readings, set);
    uint64_t allowance = LEAST_ALLOWANCE + (uint64_t)ALLOWANCE_PER_PREFIX * matcher->trie->node_count;
    matcher->readings.work -= qn_min(matcher->readings.work, allowance);
    memset(matcher->failed_starts, 0, sizeof matcher->failed_starts);
    return true;
}

size_t qn_token_matcher_take_text(qn_token_matcher *matcher, qn_span text) {
    size_t taken = 0;
    qn_reading_set set;
    while (taken < text.size && qn_readings_step(&matcher->readings, matcher->now, (uint8_t)text.bytes[taken], &set)) {
        matcher->now = qn_readings_keep(&matcher->readings, set);
        taken++;
    }
    memset(matcher->failed_starts, 0, sizeof matcher->failed_starts);
    return taken;
}

static bool takes_symbol(qn_token_matcher *matcher, uint32_t symbol) {
    qn_reading_set set;
    return qn_readings_step(&matcher->readings, matcher->now, symbol, &set);
}

static void ask_about(qn_token_matcher *matcher, const int32_t *tokens, size_t count, bool *allowed) {
    for (size_t at = 0; at < count; at++) {
        if ((uint32_t)tokens[at] < matcher->trie->vocabulary) {
            allowed[tokens[at]] = qn_token_matcher_allows(matcher, tokens[at]);
        }
    }
}

bool qn_token_matcher_mask(qn_token_matcher *matcher, bool *allowed, uint64_t most_steps) {
    const qn_token_trie *trie = matcher->trie;
    memset(allowed, 0, trie->vocabulary * sizeof *allowed);
    matcher->path[0] = matcher->now;
    for (uint32_t at = 0; at < trie->node_count;) {
        const qn_trie_node *node = &trie->nodes[at];
        if (most_steps-- == 0) {
            return false;
        }
        qn_reading_set *set = &matcher->path[node->depth];
        if (!qn_readings_step(&matcher->readings, *set, node->byte, set + 1)) {
            at = node->after;
            continue;
        }
        for (uint32_t index = node->first_token; index < node[1].first_token; index++) {
            allowed[trie->tokens[index]] = true;
        }
        at++;
    }

    if (takes_symbol(matcher, QN_UNNAMED_TOKEN_SYMBOL)) {
        for (uint32_t index = trie->text_count; index < trie->vocabulary; index++) {
            allowed[trie->tokens[index]] = true;
        }
    }
    size_t end_count = 0;
    const int32_t *ends = qn_tokenizer_end_tokens(trie->tokenizer, &end_count);
    ask_about(matcher, ends, end_count, allowed);
    ask_about(matcher, matcher->grammar->named_tokens, matcher->grammar->named_count, allowed);
    return true;
}

uint64_t qn_token_matcher_work(const qn_token_matcher *matcher) {
    return matcher->readings.work;
}

bool qn_token_matcher_is_exhausted(const qn_token_matcher *matcher) {
    return matcher->readings.work > QN_MOST_WORK;
}

bool qn_token_matcher_may_end(const qn_token_matcher *matcher) {
    return qn_readings_may_end(&matcher->readings, matcher->now);
}

bool qn_token_matcher_must_end(qn_token_matcher *matcher) {
    bool must_end = qn_token_matcher_may_end(matcher);
    for (uint32_t byte = 0; must_end && byte < QN_FIRST_TOKEN_SYMBOL; byte++) {
        must_end = !takes_symbol(matcher, byte);
    }
    for (size_t at = 0; must_end && at < matcher->grammar->named_count; at++) {
        must_end = !takes_symbol(matcher, (uint32_t)matcher->grammar->named_tokens[at] + QN_FIRST_TOKEN_SYMBOL);
    }
    return must_end;
}
