// The stored hash. Its lanes are independent, so it runs at about the speed of memory.
#include "base/hash.h"

enum {
    LANES = 8,
    STRIPE_BYTES = LANES * sizeof(uint64_t),
};

// One to one in either argument.
static inline uint64_t mix(uint64_t state, uint64_t word) {
    uint64_t product = (state ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return product ^ product >> 32;
}

static inline void mix_stripe(uint64_t *lanes, const uint8_t *stripe) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < LANES; lane++) {
        uint64_t word = 0;
        memcpy(&word, stripe + lane * sizeof word, sizeof word);
        lanes[lane] = mix(lanes[lane], word);
    }
}

uint64_t qn_hash(const void *data, size_t size, uint64_t seed) {
    uint64_t lanes[LANES] = {1, 2, 3, 4, 5, 6, 7, 8};
    size_t whole = size - size % STRIPE_BYTES;
    for (size_t at = 0; at < whole; at += STRIPE_BYTES) {
        mix_stripe(lanes, (const uint8_t *)data + at);
    }

    uint8_t last[STRIPE_BYTES] = {0};
    memcpy(last, (const uint8_t *)data + whole, size - whole);
    mix_stripe(lanes, last);

    uint64_t hash = mix(mix(0, seed), size);
    for (size_t lane = 0; lane < LANES; lane++) {
        hash = mix(hash, lanes[lane]);
    }
    return hash;
}
