// Hashing for the tables of tokens and merges. Each table draws a seed, so that no file can make its keys collide.
#ifndef QN_TEXT_TOKENIZER_HASH_H
#define QN_TEXT_TOKENIZER_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline uint64_t qn_hash_mix(uint64_t value) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
    value = (value ^ (value >> 32)) * golden_ratio;
    value = (value ^ (value >> 29)) * golden_ratio;
    return value ^ (value >> 32);
}

static inline uint64_t qn_hash_bytes(uint64_t seed, const char *bytes, size_t size) {
    uint64_t hash = seed * (2 * size + 1);
    for (size_t start = 0; start < size; start += 8) {
        uint64_t word = 0;
        for (size_t i = start; i < size && i < start + 8; i++) {
            word = word << 8 | (uint8_t)bytes[i];
        }
        hash = qn_hash_mix(hash ^ word);
    }
    return hash;
}

// A slot of a table is 0 if empty. Otherwise it holds an item's index + 1, under a tag of a few bits of the item's
// hash, which saves nearly every look at a wrong item, and the cache misses that would go with it.
enum {
    QN_SLOT_INDEX_MASK = (1 << 25) - 1
};

static inline uint32_t qn_slot_make(uint64_t hash, uint32_t index) {
    return ((uint32_t)(hash >> 32) & ~(uint32_t)QN_SLOT_INDEX_MASK) | (index + 1);
}

static inline bool qn_slot_has_tag(uint32_t slot, uint64_t hash) {
    return (slot ^ (uint32_t)(hash >> 32)) <= QN_SLOT_INDEX_MASK;
}

// -1 if the slot is empty.
static inline int32_t qn_slot_index(uint32_t slot) {
    return (int32_t)(slot & QN_SLOT_INDEX_MASK) - 1;
}

// A power of two that leaves at least a third of the slots empty.
static inline size_t qn_hash_slot_count(size_t items) {
    size_t slots = 8;
    while (slots < items + items / 2) {
        slots *= 2;
    }
    return slots;
}

#endif
