// Byte-pair encoding of one word. Symbols form a linked list, and a heap holds the pairs that could merge.
#include "text/tokenizer/bpe.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

enum {
    NO_SYMBOL = -1
};

typedef struct qn_bpe_symbol {
    int32_t token;
    uint32_t start; // in the word
    uint32_t size;  // 0 once merged into its left neighbour
    int32_t previous;
    int32_t next;
} symbol;

typedef struct qn_bpe_candidate {
    uint64_t order; // the rank above the left symbol's index, so that the leftmost of equal ranks comes first
    uint32_t size;  // of both symbols; if they no longer add up to it, one has merged since
    int32_t merged;
} candidate;

typedef struct word_state {
    const qn_bpe *bpe;
    const qn_vocabulary *vocabulary;
    const char *text;
    qn_bpe_workspace *work;
    bool after_unknown;
} word_state;

void qn_bpe_release(qn_bpe *bpe) {
    qn_merges_release(&bpe->merges);
    qn_free(bpe->token_ranks);
    bpe->token_ranks = NULL;
}

void qn_bpe_workspace_release(qn_bpe_workspace *workspace) {
    qn_free(workspace->symbols);
    qn_free(workspace->heap);
    *workspace = (qn_bpe_workspace){0};
}

bool qn_bpe_rank_by_scores(qn_bpe *bpe, const float *scores, uint32_t count, quern_error *error) {
    bpe->token_ranks = qn_alloc(count, sizeof(uint32_t), error);
    if (!bpe->token_ranks) {
        return false;
    }

    for (uint32_t id = 0; id < count; id++) {
        if (isnan(scores[id])) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "the score of token %s is not a number", qn_grouped(id).text);
        }
        // The bits of negative floats already rise as they fall. Those of the others are turned round to come first.
        float score = scores[id] == 0 ? 0 : scores[id];
        uint32_t bits = 0;
        memcpy(&bits, &score, sizeof bits);
        bpe->token_ranks[id] = score < 0 ? bits : INT32_MAX - bits;
    }
    return true;
}

// Ordinary text may spell a control token or a byte token, but never becomes one.
static int32_t find_text_token(const qn_vocabulary *vocabulary, const char *spelling, size_t size) {
    int32_t token = qn_vocabulary_find(vocabulary, spelling, size);
    if (token == QN_NO_TOKEN) {
        return QN_NO_TOKEN;
    }
    qn_token_kind kind = vocabulary->entries[token].kind;
    return kind == QN_KIND_NORMAL || kind == QN_KIND_ADDED ? token : QN_NO_TOKEN;
}

// SentencePiece takes a whole text as one word. Where no token can span a space mark, cutting there gives the same
// tokens from a far smaller heap.
static void find_safe_cuts(qn_bpe *bpe, const qn_vocabulary *vocabulary) {
    bpe->cuts_at_space_marks =
        !bpe->whole_words && find_text_token(vocabulary, QN_SPACE_MARK, QN_SPACE_MARK_SIZE) != QN_NO_TOKEN;

    for (uint32_t id = 0; bpe->cuts_at_space_marks && id < vocabulary->count; id++) {
        qn_span spelling = qn_vocabulary_spelling(vocabulary, (int32_t)id);
        for (size_t at = 1; at < spelling.size; at++) {
            if (qn_is_space_mark(spelling.bytes, spelling.size, at)) {
                bpe->joins_space_mark[(uint8_t)spelling.bytes[at - 1]] = true;
            }
        }
    }
}

void qn_bpe_prepare(qn_bpe *bpe, const qn_vocabulary *vocabulary) {
    for (uint32_t character = 0; character < QN_ALPHABET_END; character++) {
        char spelling[4];
        bpe->character_tokens[character] = find_text_token(vocabulary, spelling, qn_utf8_encode(character, spelling));
    }

    for (size_t byte = 0; byte < 256; byte++) {
        bpe->byte_tokens[byte] = QN_NO_TOKEN;
    }
    for (int32_t id = 0; id < (int32_t)vocabulary->count; id++) {
        if (vocabulary->entries[id].kind == QN_KIND_BYTE) {
            bpe->byte_tokens[qn_spelled_byte(qn_vocabulary_spelling(vocabulary, id))] = id;
        }
    }

    find_safe_cuts(bpe, vocabulary);
}

// Writes what stands for a character that has no token, and returns how many tokens that is: at most `size`.
static size_t substitute(word_state *word, size_t start, size_t size, int32_t *tokens) {
    const qn_bpe *bpe = word->bpe;
    bool has_bytes = true;
    for (size_t i = 0; i < size; i++) {
        tokens[i] = bpe->byte_tokens[(uint8_t)word->text[start + i]];
        has_bytes = has_bytes && tokens[i] != QN_NO_TOKEN;
    }

    bool fused = word->after_unknown && bpe->fuse_unknown;
    word->after_unknown = !has_bytes;
    if (has_bytes) {
        return size;
    }
    tokens[0] = bpe->unknown;
    return bpe->unknown == QN_NO_TOKEN || fused ? 0 : 1;
}

static void add_symbol(qn_bpe_workspace *work, int32_t token, size_t start, size_t size) {
    int32_t index = (int32_t)work->symbol_count++;
    work->symbols[index] = (symbol){token, (uint32_t)start, (uint32_t)size, index - 1, NO_SYMBOL};
    if (index > 0) {
        work->symbols[index - 1].next = index;
    }
}

// With a list of merges, a character that has no token is replaced now. With ranks it stays, as in SentencePiece,
// since it may yet be part of a longer token.
static void split_into_characters(word_state *word, size_t size) {
    const qn_bpe *bpe = word->bpe;
    for (size_t at = 0; at < size;) {
        uint32_t character = (uint8_t)word->text[at];
        size_t length = character < 0x80 ? 1 : qn_utf8_decode(word->text + at, size - at, &character);
        int32_t token = character < QN_ALPHABET_END ? bpe->character_tokens[character]
                                                    : find_text_token(word->vocabulary, word->text + at, length);

        if (token != QN_NO_TOKEN || bpe->token_ranks) {
            add_symbol(word->work, token, at, length);
            word->after_unknown = false;
        } else {
            int32_t substitutes[4];
            size_t count = substitute(word, at, length, substitutes);
            for (size_t i = 0; i < count; i++) {
                add_symbol(word->work, substitutes[i], at + i, 1);
            }
        }
        at += length;
    }
}

static void heap_push(qn_bpe_workspace *work, candidate item) {
    size_t place = work->heap_count++;
    while (place > 0 && work->heap[(place - 1) / 2].order > item.order) {
        work->heap[place] = work->heap[(place - 1) / 2];
        place = (place - 1) / 2;
    }
    work->heap[place] = item;
}

static candidate heap_pop(qn_bpe_workspace *work) {
    candidate best = work->heap[0];
    candidate last = work->heap[--work->heap_count];
    size_t place = 0;
    for (size_t child = 1; child < work->heap_count; child = 2 * place + 1) {
        child += child + 1 < work->heap_count && work->heap[child + 1].order < work->heap[child].order;
        if (last.order <= work->heap[child].order) {
            break;
        }
        work->heap[place] = work->heap[child];
        place = child;
    }
    work->heap[place] = last;
    return best;
}

// Puts a symbol and its right neighbour on the heap, if they can merge.
static void offer_pair(word_state *word, int32_t index) {
    const qn_bpe *bpe = word->bpe;
    if (index == NO_SYMBOL || word->work->symbols[index].next == NO_SYMBOL) {
        return;
    }
    const symbol *left = &word->work->symbols[index];
    const symbol *right = &word->work->symbols[left->next];
    uint32_t size = left->size + right->size;

    if (bpe->token_ranks) {
        int32_t merged = find_text_token(word->vocabulary, word->text + left->start, size);
        if (merged != QN_NO_TOKEN) {
            heap_push(word->work, (candidate){(uint64_t)bpe->token_ranks[merged] << 32 | index, size, merged});
        }
        return;
    }

    const qn_merge *merge = qn_merges_find(&bpe->merges, left->token, right->token);
    if (merge && word->vocabulary->entries[merge->merged].kind != QN_KIND_CONTROL) {
        heap_push(word->work, (candidate){(uint64_t)(merge - bpe->merges.list) << 32 | index, size, merge->merged});
    }
}

static void merge_symbols(word_state *word) {
    qn_bpe_workspace *work = word->work;
    for (int32_t index = 0; index < (int32_t)work->symbol_count; index++) {
        offer_pair(word, index);
    }

    while (work->heap_count > 0) {
        candidate best = heap_pop(work);
        int32_t index = (int32_t)(best.order & INT32_MAX);
        symbol *left = &work->symbols[index];
        if (left->size == 0 || left->next == NO_SYMBOL || left->size + work->symbols[left->next].size != best.size) {
            continue;
        }

        symbol *right = &work->symbols[left->next];
        left->token = best.merged;
        left->size = best.size;
        left->next = right->next;
        right->size = 0;
        if (left->next != NO_SYMBOL) {
            work->symbols[left->next].previous = index;
        }

        offer_pair(word, left->previous);
        offer_pair(word, index);
    }
}

static void write_tokens(word_state *word, qn_tokens *tokens) {
    const qn_bpe_workspace *work = word->work;
    for (int32_t index = work->symbol_count > 0 ? 0 : NO_SYMBOL; index != NO_SYMBOL;) {
        const symbol *current = &work->symbols[index];
        if (current->token != QN_NO_TOKEN) {
            tokens->ids[tokens->count++] = current->token;
            word->after_unknown = false;
        } else {
            tokens->count += substitute(word, current->start, current->size, tokens->ids + tokens->count);
        }
        index = current->next;
    }
}

static bool encode_part(word_state word, size_t size, qn_tokens *tokens, quern_error *error) {
    // The heap starts with fewer pairs than bytes. Each of fewer than `size` merges takes one out and puts two in.
    qn_bpe_workspace *work = word.work;
    if (!qn_reserve(&work->symbols, &work->symbol_capacity, size, sizeof(symbol), error) ||
        !qn_reserve(&work->heap, &work->heap_capacity, 2 * size, sizeof(candidate), error)) {
        return false;
    }

    work->symbol_count = 0;
    split_into_characters(&word, size);
    merge_symbols(&word);
    write_tokens(&word, tokens);
    return true;
}

// Where the part of a word that begins at `start` may end.
static size_t next_cut(const qn_bpe *bpe, const char *word, size_t size, size_t start) {
    for (size_t at = start + 1; bpe->cuts_at_space_marks && at < size; at++) {
        if (qn_is_space_mark(word, size, at) && !bpe->joins_space_mark[(uint8_t)word[at - 1]]) {
            return at;
        }
    }
    return size;
}

bool qn_bpe_encode(const qn_bpe *bpe, const qn_vocabulary *vocabulary, const char *word, size_t size,
                   qn_bpe_workspace *workspace, qn_tokens *tokens, quern_error *error) {
    if (!qn_reserve(&tokens->ids, &tokens->capacity, tokens->count + size, sizeof(int32_t), error)) {
        return false;
    }

    int32_t whole = bpe->whole_words ? find_text_token(vocabulary, word, size) : QN_NO_TOKEN;
    if (whole != QN_NO_TOKEN) {
        tokens->ids[tokens->count++] = whole;
        return true;
    }

    for (size_t start = 0; start < size;) {
        size_t end = next_cut(bpe, word, size, start);
        word_state part = {.bpe = bpe, .vocabulary = vocabulary, .text = word + start, .work = workspace};
        if (!encode_part(part, end - start, tokens, error)) {
            return false;
        }
        start = end;
    }
    return true;
}
