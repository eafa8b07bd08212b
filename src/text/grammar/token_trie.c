// Sorts the tokens by their bytes. Each then adds a node for every byte past those that it shares with the one before.
#include "text/grammar/token_trie.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/span.h"

typedef struct entry {
    qn_span text;
    int32_t token;
} entry;

static size_t shared_size(const entry *entries, size_t index) {
    size_t size = 0;
    size_t most = index > 0 ? qn_min(entries[index - 1].text.size, entries[index].text.size) : 0;
    while (size < most && entries[index - 1].text.bytes[size] == entries[index].text.bytes[size]) {
        size++;
    }
    return size;
}

static void sort_tokens(qn_token_trie *trie, entry *entries) {
    uint32_t first_mark = trie->vocabulary;
    for (int32_t token = 0; (uint32_t)token < trie->vocabulary; token++) {
        qn_span text = qn_tokenizer_text(trie->tokenizer, token);
        trie->is_mark[token] = text.size == 0 || qn_tokenizer_is_control(trie->tokenizer, token) ||
                               qn_tokenizer_is_end(trie->tokenizer, token);
        if (trie->is_mark[token]) {
            trie->tokens[--first_mark] = token;
        } else {
            entries[trie->text_count++] = (entry){text, token};
            trie->starts[token] = (uint16_t)(text.size > 1 ? (uint8_t)text.bytes[0] << 8 | (uint8_t)text.bytes[1] : 0);
        }
    }
    qsort(entries, trie->text_count, sizeof *entries, qn_span_compare);
}

static bool make_nodes(qn_token_trie *trie, const entry *entries, quern_error *error) {
    uint64_t count = 0;
    for (size_t index = 0; index < trie->text_count; index++) {
        count += entries[index].text.size - shared_size(entries, index);
    }
    if (count >= UINT32_MAX) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "the vocabulary has too much text to be constrained");
    }
    qn_trie_node *nodes = trie->nodes = qn_alloc(count + 1, sizeof *nodes, error);
    if (!nodes) {
        return false;
    }

    for (uint32_t index = 0; index < trie->text_count; index++) {
        const qn_span *text = &entries[index].text;
        trie->tokens[index] = entries[index].token;
        for (size_t depth = shared_size(entries, index); depth < text->size; depth++) {
            nodes[trie->node_count++] = (qn_trie_node){0, index, (uint32_t)depth, (uint8_t)text->bytes[depth]};
        }
    }
    nodes[trie->node_count].first_token = trie->text_count;

    for (uint32_t at = trie->node_count; at-- > 0;) {
        uint32_t after = at + 1;
        while (nodes[after].depth > nodes[at].depth) {
            after = nodes[after].after;
        }
        nodes[at].after = after;
    }
    return true;
}

qn_token_trie *qn_token_trie_create(const qn_tokenizer *tokenizer, uint32_t vocabulary, quern_error *error) {
    qn_token_trie *trie = qn_alloc(1, sizeof *trie, error);
    if (!trie) {
        return NULL;
    }
    trie->tokenizer = tokenizer;
    trie->vocabulary = vocabulary;
    trie->tokens = qn_alloc(vocabulary, sizeof *trie->tokens, error);
    trie->is_mark = qn_alloc(vocabulary, sizeof *trie->is_mark, error);
    trie->starts = qn_alloc(vocabulary, sizeof *trie->starts, error);
    entry *entries = qn_alloc(vocabulary, sizeof *entries, error);

    bool is_made = trie->tokens && trie->is_mark && trie->starts && entries;
    if (is_made) {
        sort_tokens(trie, entries);
        is_made = make_nodes(trie, entries, error);
    }
    qn_free(entries);
    if (!is_made) {
        qn_token_trie_destroy(trie);
    }
    return is_made ? trie : NULL;
}

void qn_token_trie_destroy(qn_token_trie *trie) {
    if (trie) {
        qn_free(trie->nodes);
        qn_free(trie->tokens);
        qn_free(trie->is_mark);
        qn_free(trie->starts);
        qn_free(trie);
    }
}
