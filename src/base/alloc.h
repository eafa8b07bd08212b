// The library's one allocator. Every function checks count x size, and fills `error` when it fails.
#ifndef QN_BASE_ALLOC_H
#define QN_BASE_ALLOC_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

// Zeroed. A count of 0 gives a pointer too.
void *qn_alloc(size_t count, size_t size, quern_error *error);

// A copy of `length` bytes, with a NUL after them.
char *qn_copy_text(const char *text, size_t length, quern_error *error);

// Makes an array hold at least `needed` items. `array` is the address of its pointer. New items are not zeroed, and
// a failure leaves the array as it was.
bool qn_reserve(void *array, size_t *capacity, size_t needed, size_t item_size, quern_error *error);

void qn_free(void *memory);

// Zeroed whole pages, which take up memory only once touched. `dense` says that all will be, so huge pages are welcome
// from the start. Otherwise they begin after 2 MiB.
void *qn_alloc_pages(uint64_t size, bool dense, quern_error *error);
void qn_free_pages(void *pages, uint64_t size);

// How often the functions above have asked the system for memory, in this process.
uint64_t qn_allocation_count(void);

#endif
