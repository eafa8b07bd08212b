// A hash that files may hold: XXH3's 64 bits, which are the same on every machine. It tells accidents, not forgeries.
#ifndef QN_BASE_HASH_H
#define QN_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

// To hash several things, give each the hash so far as its seed.
static inline uint64_t qn_hash(const void *data, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(data, size, seed);
}

static inline uint64_t qn_hash_text(const char *text, uint64_t seed) {
    return qn_hash(text, strlen(text), seed);
}

#endif
