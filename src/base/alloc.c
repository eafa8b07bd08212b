// The library's one allocator.
#include "base/alloc.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/os.h"

static atomic_uint_fast64_t allocations;

static void *counted(void *memory, uint64_t bytes, quern_error *error) {
    atomic_fetch_add_explicit(&allocations, 1, memory_order_relaxed);
    if (!memory) {
        qn_error_set(error, QUERN_ERROR_MEMORY, "out of memory: could not allocate %s", qn_byte_size(bytes).text);
    }
    return memory;
}

void *qn_alloc(size_t count, size_t size, quern_error *error) {
    uint64_t bytes = qn_max(qn_saturating_multiply(count, size), 1);
    return counted(bytes <= PTRDIFF_MAX ? calloc(1, bytes) : NULL, bytes, error);
}

char *qn_copy_text(const char *text, size_t length, quern_error *error) {
    char *copy = qn_alloc(qn_saturating_add(length, 1), 1, error);
    if (copy && length > 0) {
        memcpy(copy, text, length);
    }
    return copy;
}

bool qn_reserve(void *array, size_t *capacity, size_t needed, size_t item_size, quern_error *error) {
    if (needed <= *capacity) {
        return true;
    }

    void *items = NULL;
    memcpy(&items, array, sizeof items);

    uint64_t grown = qn_max(qn_max(needed, 8), qn_saturating_add(*capacity, *capacity / 2));
    uint64_t bytes = qn_max(qn_saturating_multiply(grown, item_size), 1);
    items = counted(bytes <= PTRDIFF_MAX ? realloc(items, bytes) : NULL, bytes, error);
    if (!items) {
        return false;
    }

    memcpy(array, &items, sizeof items);
    *capacity = grown;
    return true;
}

void qn_free(void *memory) {
    free(memory);
}

void *qn_alloc_pages(uint64_t size, bool dense, quern_error *error) {
    return counted(size <= PTRDIFF_MAX ? qn_os_map(qn_max(size, 1), dense) : NULL, size, error);
}

void qn_free_pages(void *pages, uint64_t size) {
    if (pages) {
        qn_os_unmap(pages, qn_max(size, 1));
    }
}

uint64_t qn_allocation_count(void) {
    return atomic_load_explicit(&allocations, memory_order_relaxed);
}
