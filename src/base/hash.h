// A hash that files may hold, as docs/model-cache.md defines it. It tells accidents, not forgeries: a change within one
// aligned 8 bytes always changes it.
#ifndef QN_BASE_HASH_H
#define QN_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

// To hash several things, give each the hash so far as its seed.
uint64_t qn_hash(const void *data, size_t size, uint64_t seed);

static inline uint64_t qn_hash_text(const char *text, uint64_t seed) {
    return qn_hash(text, strlen(text), seed);
}

#endif
