// Memory, the budget and memos for building a grammar.
#include "text/grammar/workshop.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/hash.h"

bool qn_spend(qn_workshop *shop, uint64_t units) {
    shop->spent = qn_saturating_add(shop->spent, units);
    if (shop->spent > QN_GRAMMAR_BUDGET && !qn_has_failed(shop)) {
        qn_error_set(&shop->error, QUERN_ERROR_LIMIT,
                     "it is too complex to compile in the limit of %s units. Use fewer combinations of anyOf and "
                     "allOf, or simpler patterns.",
                     qn_grouped(QN_GRAMMAR_BUDGET).text);
    }
    return !qn_has_failed(shop);
}

void *qn_take(qn_workshop *shop, size_t count, size_t size) {
    if (!qn_spend(shop, qn_saturating_add(qn_saturating_multiply(count, size), sizeof(max_align_t)))) {
        return NULL;
    }
    return qn_arena_alloc(&shop->arena, count, size, &shop->error);
}

void *qn_take_copy(qn_workshop *shop, const void *items, size_t count, size_t size) {
    void *copy = qn_take(shop, count, size);
    return copy && count > 0 ? memcpy(copy, items, count * size) : copy;
}

bool qn_grow(qn_workshop *shop, void *array, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity) {
        return !qn_has_failed(shop);
    }

    size_t larger = qn_max(needed, 2 * *capacity + 4);
    void *old = NULL;
    void *grown = qn_take(shop, larger, item_size);
    if (!grown) {
        return false;
    }
    memcpy(&old, array, sizeof old);
    if (old) {
        memcpy(grown, old, *capacity * item_size);
    }
    memcpy(array, &grown, sizeof grown);
    *capacity = larger;
    return true;
}

bool qn_sort(qn_workshop *shop, void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    uint64_t comparisons = 0;
    for (size_t left = count; left > 1; left /= 2) {
        comparisons += count;
    }
    if (!qn_spend(shop, 2 * comparisons)) {
        return false;
    }
    if (count > 1) {
        qsort(items, count, size, compare);
    }
    return true;
}

static qn_memo_entry **find_slot(const qn_memo *memo, const void *key, size_t key_size, uint64_t hash) {
    for (size_t at = hash;; at++) {
        qn_memo_entry **slot = &memo->slots[at & (memo->capacity - 1)];
        const qn_memo_entry *entry = *slot;
        if (!entry || (entry->hash == hash && entry->key_size == key_size && memcmp(entry->key, key, key_size) == 0)) {
            return slot;
        }
    }
}

// Each entry has paid its share of the slots, so that no schema pays for the growth of a memo that others have filled.
static bool enlarge(qn_workshop *shop, qn_memo *memo) {
    qn_memo larger = {.capacity = memo->capacity ? 2 * memo->capacity : 8, .count = memo->count};
    larger.slots = qn_arena_alloc(&shop->arena, larger.capacity, sizeof(qn_memo_entry *), &shop->error);
    if (!larger.slots) {
        return false;
    }
    for (size_t at = 0; at < memo->capacity; at++) {
        qn_memo_entry *entry = memo->slots[at];
        if (entry) {
            *find_slot(&larger, entry->key, entry->key_size, entry->hash) = entry;
        }
    }
    *memo = larger;
    return true;
}

qn_memo_entry *qn_memo_find(qn_workshop *shop, qn_memo *memo, const void *key, size_t key_size) {
    if (!qn_spend(shop, 8 + key_size / 8) || (2 * memo->count >= memo->capacity && !enlarge(shop, memo))) {
        return NULL;
    }

    uint64_t hash = qn_hash(key, key_size, 0);
    qn_memo_entry **slot = find_slot(memo, key, key_size, hash);
    if (!*slot && qn_spend(shop, 8 * sizeof(qn_memo_entry *))) {
        qn_memo_entry entry = {.key = qn_take_copy(shop, key, key_size, 1), .key_size = key_size, .hash = hash};
        *slot = qn_take_copy(shop, &entry, 1, sizeof entry);
        memo->count += *slot != NULL;
    }
    return *slot;
}
