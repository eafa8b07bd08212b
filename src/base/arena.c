// Many small allocations that end together.
#include "base/arena.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

enum {
    BLOCK_BYTES = 64 * 1024
};

struct qn_arena_block {
    struct qn_arena_block *older;
    size_t used;
    size_t capacity;
    max_align_t bytes[];
};

static struct qn_arena_block *add_block(qn_arena *arena, uint64_t needed, quern_error *error) {
    bool large = needed > BLOCK_BYTES / 4;
    uint64_t capacity = large ? needed : BLOCK_BYTES;
    struct qn_arena_block *block = qn_alloc(1, qn_saturating_add(sizeof *block, capacity), error);
    if (!block) {
        return NULL;
    }
    block->capacity = capacity;
    arena->bytes += capacity;

    // A large request has a block to itself, which goes behind the one being filled.
    struct qn_arena_block **link = large && arena->newest ? &arena->newest->older : &arena->newest;
    block->older = *link;
    *link = block;
    return block;
}

void *qn_arena_alloc(qn_arena *arena, size_t count, size_t size, quern_error *error) {
    uint64_t needed = qn_round_up(qn_saturating_multiply(count, size), _Alignof(max_align_t));

    struct qn_arena_block *block = arena->newest;
    if (!block || block->capacity - block->used < needed) {
        block = add_block(arena, needed, error);
        if (!block) {
            return NULL;
        }
    }

    void *memory = (char *)block->bytes + block->used;
    block->used += needed;
    return memory;
}

char *qn_arena_text(qn_arena *arena, const char *text, size_t length, quern_error *error) {
    char *copy = qn_arena_alloc(arena, qn_saturating_add(length, 1), 1, error);
    if (copy && length > 0) {
        memcpy(copy, text, length);
    }
    return copy;
}

void qn_arena_release(qn_arena *arena) {
    while (arena->newest) {
        struct qn_arena_block *older = arena->newest->older;
        qn_free(arena->newest);
        arena->newest = older;
    }
    arena->bytes = 0;
}
