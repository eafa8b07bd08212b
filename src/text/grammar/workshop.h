// What the parts that build a grammar share: its memory, its first error, and a budget that bounds time and memory.
#ifndef QN_TEXT_GRAMMAR_WORKSHOP_H
#define QN_TEXT_GRAMMAR_WORKSHOP_H

#include <stdint.h>

#include "base/arena.h"

enum {
    QN_GRAMMAR_BUDGET = 200000000 // a unit is a byte of memory, or a few nanoseconds
};

typedef struct qn_memo_entry {
    const void *key;
    size_t key_size;
    uint64_t hash;
    bool is_known; // it and the rest are zero in a new entry, and are the caller's to set
    uint32_t number;
    const void *pointer;
} qn_memo_entry;

// What has been worked out so far, by a key of bytes. A zeroed one is empty and ready.
typedef struct qn_memo {
    qn_memo_entry **slots;
    size_t capacity;
    size_t count;
} qn_memo;

typedef struct qn_workshop {
    qn_arena arena;
    quern_error error; // its status is QUERN_OK until something fails
    uint64_t spent;
    qn_memo products; // of two automata
} qn_workshop;

static inline bool qn_has_failed(const qn_workshop *shop) {
    return shop->error.status != QUERN_OK;
}

// False once the budget is gone, or anything else has failed.
bool qn_spend(qn_workshop *shop, uint64_t units);

// Zeroed memory from the arena, or NULL.
void *qn_take(qn_workshop *shop, size_t count, size_t size);
void *qn_take_copy(qn_workshop *shop, const void *items, size_t count, size_t size);

// As qn_reserve, in the arena.
bool qn_grow(qn_workshop *shop, void *array, size_t *capacity, size_t needed, size_t item_size);

// As qsort, if the budget allows it.
bool qn_sort(qn_workshop *shop, void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

// The key's entry, which is made if need be and never moves. NULL on failure.
qn_memo_entry *qn_memo_find(qn_workshop *shop, qn_memo *memo, const void *key, size_t key_size);

#endif
