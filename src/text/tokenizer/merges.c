// The ranked list of merges.
#include "text/tokenizer/merges.h"

#include <string.h>

#include "base/alloc.h"
#include "base/os.h"
#include "text/tokenizer/excerpt.h"
#include "text/tokenizer/hash.h"

void qn_merges_release(qn_merges *merges) {
    qn_free(merges->list);
    qn_bytes_release(&merges->joined);
    qn_free(merges->slots);
    *merges = (qn_merges){0};
}

static bool find_part(const qn_merges *merges, const qn_vocabulary *vocabulary, qn_span part, int32_t *token,
                      quern_error *error) {
    *token = qn_vocabulary_find(vocabulary, part.bytes, part.size);
    if (*token == QN_NO_TOKEN) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "merge %s needs the token \"%s\", which the vocabulary lacks",
                       qn_grouped(merges->count + 1).text, qn_excerpt_of(part.bytes, part.size).text);
    }
    return true;
}

bool qn_merges_check_count(size_t count, quern_error *error) {
    return count <= QN_MAX_MERGES ||
           qn_fail(error, QUERN_ERROR_LIMIT, "there are more than %s merges", qn_grouped(QN_MAX_MERGES).text);
}

bool qn_merges_add(qn_merges *merges, const qn_vocabulary *vocabulary, qn_span left, qn_span right,
                   quern_error *error) {
    if (!qn_merges_check_count(merges->count + 1, error)) {
        return false;
    }

    qn_merge merge = {0};
    qn_bytes *joined = &merges->joined;
    joined->size = 0;
    if (!find_part(merges, vocabulary, left, &merge.left, error) ||
        !find_part(merges, vocabulary, right, &merge.right, error) ||
        !qn_bytes_append(joined, left.bytes, left.size, error) ||
        !qn_bytes_append(joined, right.bytes, right.size, error) ||
        !find_part(merges, vocabulary, (qn_span){joined->data, joined->size}, &merge.merged, error) ||
        !qn_reserve(&merges->list, &merges->capacity, merges->count + 1, sizeof merge, error)) {
        return false;
    }

    merges->list[merges->count++] = merge;
    return true;
}

bool qn_merges_add_line(qn_merges *merges, const qn_vocabulary *vocabulary, qn_span line, quern_error *error) {
    // The first part is never empty, and may itself be a space.
    const char *space = line.size > 1 ? memchr(line.bytes + 1, ' ', line.size - 1) : NULL;
    if (!space) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "merge %s, \"%s\", is not two tokens with a space between",
                       qn_grouped(merges->count + 1).text, qn_excerpt_of(line.bytes, line.size).text);
    }

    qn_span left = {line.bytes, (size_t)(space - line.bytes)};
    qn_span right = {space + 1, line.size - left.size - 1};
    return qn_merges_add(merges, vocabulary, left, right, error);
}

static uint64_t hash_pair(const qn_merges *merges, int32_t left, int32_t right) {
    return qn_hash_mix(merges->seed ^ ((uint64_t)left << 32 | (uint32_t)right));
}

// The slot that holds this pair, or the empty one where it belongs.
static uint32_t *slot_for(const qn_merges *merges, uint64_t hash, int32_t left, int32_t right) {
    for (size_t place = hash;; place++) {
        uint32_t *slot = &merges->slots[place & merges->slot_mask];
        if (*slot == 0) {
            return slot;
        }
        const qn_merge *merge = &merges->list[qn_slot_index(*slot)];
        if (qn_slot_has_tag(*slot, hash) && merge->left == left && merge->right == right) {
            return slot;
        }
    }
}

bool qn_merges_index(qn_merges *merges, quern_error *error) {
    qn_bytes_release(&merges->joined);

    size_t slot_count = qn_hash_slot_count(merges->count);
    merges->slots = qn_alloc(slot_count, sizeof(uint32_t), error);
    if (!merges->slots) {
        return false;
    }
    merges->slot_mask = slot_count - 1;
    merges->seed = qn_os_seed();

    // A pair listed twice has its later rank, as in the tokenizers library.
    for (uint32_t rank = 0; rank < merges->count; rank++) {
        const qn_merge *merge = &merges->list[rank];
        uint64_t hash = hash_pair(merges, merge->left, merge->right);
        *slot_for(merges, hash, merge->left, merge->right) = qn_slot_make(hash, rank);
    }
    return true;
}

const qn_merge *qn_merges_find(const qn_merges *merges, int32_t left, int32_t right) {
    int32_t rank = qn_slot_index(*slot_for(merges, hash_pair(merges, left, right), left, right));
    return rank >= 0 ? &merges->list[rank] : NULL;
}
