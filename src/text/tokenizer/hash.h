// Hashing for the tables of tokens and merges. Each table draws a seed, so that no file can make its keys collide.
#ifndef QN_TEXT_TOKENIZER_HASH_H
#define QN_TEXT_TOKENIZER_HASH_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t qn_hash_mix(uint64_t value) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
    value = (value ^ (value >> 32)) * golden_ratio;
    value = (value ^ (value >> 29)) * golden_ratio;
    return value ^ (value >> 32);
}

static inline uint64_t qn_hash_bytes(uint64_t seed, const char *bytes, size_t size) {
    uint64_t hash = seed + size;
    for (size_t start = 0; start < size; start += 8) {
        uint64_t word = 0;
        for (size_t i = start; i < size && i < start + 8; i++) {
            word = word << 8 | (uint8_t)bytes[i];
        }
        hash = qn_hash_mix(qn_hash_mix(hash) ^ word);
    }
    return hash;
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
