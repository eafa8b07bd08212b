// Arithmetic on sizes. Those that come from a file or a request go through the checked forms.
#ifndef QN_BASE_CHECKED_H
#define QN_BASE_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

#define QN_COUNT(array) (sizeof(array) / sizeof((array)[0]))

// False on overflow.
static inline bool qn_checked_add(uint64_t a, uint64_t b, uint64_t *sum) {
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool qn_checked_multiply(uint64_t a, uint64_t b, uint64_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}

// UINT64_MAX on overflow, which no budget or allocation then admits.
static inline uint64_t qn_saturating_add(uint64_t a, uint64_t b) {
    uint64_t sum = 0;
    return qn_checked_add(a, b, &sum) ? sum : UINT64_MAX;
}

static inline uint64_t qn_saturating_multiply(uint64_t a, uint64_t b) {
    uint64_t product = 0;
    return qn_checked_multiply(a, b, &product) ? product : UINT64_MAX;
}

static inline uint64_t qn_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t qn_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t qn_divide_up(uint64_t value, uint64_t unit) {
    return value / unit + (value % unit != 0);
}

static inline uint64_t qn_round_up(uint64_t value, uint64_t unit) {
    return qn_saturating_multiply(qn_divide_up(value, unit), unit);
}

#endif
