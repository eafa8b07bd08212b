// Finding added tokens. A sorted list serves as a trie: each byte of the text narrows the range that can still match.
#include "text/tokenizer/added_tokens.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/utf8.h"

typedef struct qn_added_token {
    qn_span text;
    int32_t token;
    uint8_t flags;
    bool is_control;
} added_token;

typedef struct gathering {
    qn_added_tokens *added;
    added_token next;
} gathering;

void qn_added_tokens_release(qn_added_tokens *added) {
    qn_free(added->list);
    qn_arena_release(&added->texts);
    *added = (qn_added_tokens){0};
}

static bool keep_token(void *context, qn_piece piece, quern_error *error) {
    gathering *state = context;
    qn_added_tokens *added = state->added;
    if (piece.text.size > QN_MAX_ADDED_TOKEN_SIZE) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "added token %s has %s bytes, and the limit is %s",
                       qn_grouped(state->next.token).text, qn_grouped(piece.text.size).text,
                       qn_grouped(QN_MAX_ADDED_TOKEN_SIZE).text);
    }

    state->next.text =
        (qn_span){qn_arena_text(&added->texts, piece.text.text, piece.text.size, error), piece.text.size};
    if (!state->next.text.bytes ||
        !qn_reserve(&added->list, &added->capacity, added->count + 1, sizeof(added_token), error)) {
        return false;
    }
    added->list[added->count++] = state->next;
    added->first_bytes[(uint8_t)piece.text.text[0]] = true;
    return true;
}

static int compare_tokens(const void *a, const void *b) {
    const added_token *first = a;
    const added_token *second = b;
    int order = qn_span_compare(&first->text, &second->text);
    return order != 0 ? order : first->token - second->token;
}

bool qn_added_tokens_gather(qn_added_tokens *added, const qn_vocabulary *vocabulary, const qn_pipeline *normalizer,
                            quern_error *error) {
    qn_pipeline_workspace workspace = {0};
    bool ok = true;
    for (int32_t id = 0; ok && id < (int32_t)vocabulary->count; id++) {
        const qn_token_entry *entry = &vocabulary->entries[id];
        if (!qn_token_is_added(entry) || ((entry->flags & QN_FLAG_NORMALIZED) != 0) != (normalizer != NULL)) {
            continue;
        }

        // A token that is not whole characters could only match by cutting one apart.
        qn_span spelling = qn_vocabulary_spelling(vocabulary, id);
        if (qn_utf8_valid_length(spelling.bytes, spelling.size) == spelling.size) {
            gathering state = {added,
                               {.token = id, .flags = entry->flags, .is_control = entry->kind == QN_KIND_CONTROL}};
            qn_piece piece = {.text = {spelling.bytes, NULL, spelling.size}};
            ok = normalizer ? qn_pipeline_run(normalizer, &workspace, piece, keep_token, &state, error)
                            : keep_token(&state, piece, error);
        }
    }
    qn_pipeline_workspace_release(&workspace);

    if (added->count > 0) {
        qsort(added->list, added->count, sizeof(added_token), compare_tokens);
    }
    return ok;
}

int32_t qn_added_tokens_spelled(const qn_added_tokens *added, const qn_vocabulary *vocabulary, const char *spelling) {
    for (size_t i = 0; i < added->count; i++) {
        if (qn_vocabulary_is_spelled(vocabulary, added->list[i].token, spelling)) {
            return added->list[i].token;
        }
    }
    return QN_NO_TOKEN;
}

// Of tokens that agree before `depth`, the first that has a byte there of at least `byte`.
static size_t first_from(const added_token *list, size_t low, size_t high, size_t depth, unsigned byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list[middle].text.size > depth && (uint8_t)list[middle].text.bytes[depth] >= byte) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

static const added_token *longest_at(const qn_added_tokens *added, qn_marked_text text, size_t at, bool controls) {
    const added_token *longest = NULL;
    size_t low = 0;
    size_t high = added->count;
    for (size_t depth = 0; low < high && at + depth < text.size; depth++) {
        uint8_t byte = (uint8_t)text.text[at + depth];
        low = first_from(added->list, low, high, depth, byte);
        high = first_from(added->list, low, high, depth, byte + 1U);
        controls = controls && (!text.origins || text.origins[at + depth] == QN_ORIGIN_TEMPLATE);

        if (low < high && added->list[low].text.size == depth + 1 && (controls || !added->list[low].is_control)) {
            longest = &added->list[low];
        }
    }
    return longest;
}

// The size of the character that starts at `at` if it passes `test`, or else 0.
static size_t passes_after(qn_marked_text text, size_t at, bool (*test)(uint32_t)) {
    uint32_t character = 0;
    size_t length = at < text.size ? qn_utf8_decode(text.text + at, text.size - at, &character) : 0;
    return length > 0 && test(character) ? length : 0;
}

// The same for the character that ends at `at`.
static size_t passes_before(qn_marked_text text, size_t at, bool (*test)(uint32_t)) {
    while (at > 0) {
        at--;
        if (!qn_utf8_is_continuation(text.text[at])) {
            return passes_after(text, at, test);
        }
    }
    return 0;
}

static qn_added_match with_stripped_space(qn_marked_text text, size_t from, size_t at, const added_token *token) {
    qn_added_match match = {token->token, at, at + token->text.size};
    for (bool strips = token->flags & QN_FLAG_STRIP_LEFT; strips && match.start > from;) {
        size_t length = passes_before(text, match.start, qn_unicode_is_space);
        match.start -= length;
        strips = length > 0;
    }
    for (bool strips = token->flags & QN_FLAG_STRIP_RIGHT; strips;) {
        size_t length = passes_after(text, match.end, qn_unicode_is_space);
        match.end += length;
        strips = length > 0;
    }
    return match;
}

qn_added_match qn_added_tokens_find(const qn_added_tokens *added, qn_marked_text text, size_t from, bool controls) {
    for (size_t at = from; added->count > 0 && at < text.size;) {
        const added_token *token =
            added->first_bytes[(uint8_t)text.text[at]] ? longest_at(added, text, at, controls) : NULL;
        if (!token) {
            at++;
            continue;
        }

        size_t end = at + token->text.size;
        if (!(token->flags & QN_FLAG_SINGLE_WORD) ||
            (!passes_before(text, at, qn_unicode_is_word) && !passes_after(text, end, qn_unicode_is_word))) {
            return with_stripped_space(text, from, at, token);
        }
        at = end;
    }
    return (qn_added_match){QN_NO_TOKEN, text.size, text.size};
}
