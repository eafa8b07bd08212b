// Many small allocations that end together.
#ifndef QN_BASE_ARENA_H
#define QN_BASE_ARENA_H

#include <stddef.h>

#include "base/error.h"

// A zeroed arena is empty and ready.
typedef struct qn_arena {
    struct qn_arena_block *newest;
    size_t bytes; // taken from the allocator so far
} qn_arena;

// Zeroed, aligned for any type, and valid until the arena is released.
void *qn_arena_alloc(qn_arena *arena, size_t count, size_t size, quern_error *error);

// A copy of `length` bytes, with a NUL after them.
char *qn_arena_text(qn_arena *arena, const char *text, size_t length, quern_error *error);

// Frees everything and leaves the arena empty.
void qn_arena_release(qn_arena *arena);

#endif
