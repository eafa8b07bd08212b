// The thin vector layer. Kernels are written once over it, and compiled for each ISA with QN_ISA set to its name.
//
// Arithmetic is the compiler's own on vector types. An ISA's header adds what that cannot express:
//
//   qn_fma, qn_maximum, qn_maximum_lane, qn_load_f16, qn_store_f16, qn_load_bf16, qn_pin
//   qn_nearest(v)         the nearest integers to floats below 2^22, with ties to even
//   qn_store_32_bytes(to, vectors)  32 integers that fit signed bytes, from as many vectors as that takes
//   qn_minimum(a, b)      b where either is NaN
//   qn_look_up(table, v)  each byte of v, below 16, replaced by that byte of the table
//   qn_look_up_shorts(table, count, v)
//                         the same for 16-bit numbers, below `count`, a constant power of two from 128.
//                         It may read one entry past the table
//   qn_pairs_dot(a, b)    in each lane, the dot product of two pairs of signed 16-bit numbers
//   qn_pairs_dot_add(sum, a, b)  the same, added to a sum
//   qn_scale_shorts(a, b)        a * b / 32768, rounded, for each signed 16-bit number
//   qn_signed_byte_pair(v, i, j)  bytes i and j of each lane, widened with their signs into its low and high half
//   qn_dot(codes, x)      in each lane, a partial: the dot product of 4 unsigned bytes and 4 signed ones
//   qn_dot_add(p, c, x)   the same, added to a partial
//
// and where QN_WIDE_PARTIALS is 0:
//
//   qn_dot_signed(c, x)          qn_dot for signed codes
//   qn_square_root
//
// and where QN_HAS_BF16_DOT is 1:
//
//   qn_bf16_dot_add(s, a, b)     in each lane, s plus the dot product of two pairs of BF16 numbers
//
// With QN_WIDE_PARTIALS a partial is a 32-bit sum. Without, it is two 16-bit sums, of bytes 0 and 1 and of bytes 2 and
// 3, which wrap around: it is right if its final value fits.
//
// QN_NEON is not 0 for ARM's ISAs. Their integer products are in arm/, so their header has only what the rest needs.
#ifndef QN_KERNELS_VECTOR_H
#define QN_KERNELS_VECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Kernels are functions with constant arguments, specialized by inlining. Instrumenting every copy would take a
// sanitizer many minutes, so checked builds keep one copy and pass the constants at run time.
#ifdef QN_COMPACT_KERNELS
#define QN_INLINE static inline
#define QN_UNROLL
#else
#define QN_INLINE static inline __attribute__((always_inline))
#define QN_UNROLL _Pragma("GCC unroll 24")
#endif

// The name of a symbol that each ISA has its own copy of.
#define QN_JOIN_NAME(isa, name) qn_##isa##_##name
#define QN_EXPAND_NAME(isa, name) QN_JOIN_NAME(isa, name)
#define QN_OF_ISA(name) QN_EXPAND_NAME(QN_ISA, name)

typedef float qn_floats __attribute__((vector_size(4 * QN_LANES)));
typedef uint32_t qn_ints __attribute__((vector_size(4 * QN_LANES))); // unsigned, so that wrapping is defined
typedef int32_t qn_signed __attribute__((vector_size(4 * QN_LANES)));
typedef uint16_t qn_shorts __attribute__((vector_size(4 * QN_LANES)));
typedef int16_t qn_signed_shorts __attribute__((vector_size(4 * QN_LANES)));

// Adding this to a float of magnitude under 2^22 rounds it to an integer, which the sum's low bits then hold.
#define QN_ROUNDER 0x1.8p23F

// A power of e is a power of 2 with its exponent times this.
#define QN_LOG2_E 1.44269504F

#ifndef QN_NEON
#define QN_NEON 0
#endif

#if QN_NEON
#include "device/cpu/kernels/vector_neon.h"
#elif QN_LANES == 16
#include "device/cpu/kernels/vector_avx512.h"
#elif QN_LANES == 8
#include "device/cpu/kernels/vector_avx2.h"
#else
#include "device/cpu/kernels/vector_generic.h"
#endif

#ifndef QN_HAS_BF16_DOT
#define QN_HAS_BF16_DOT 0
#endif

QN_INLINE qn_floats qn_splat(float value) {
    return value - (qn_floats){0};
}

QN_INLINE qn_floats qn_load(const float *values) {
    qn_floats vector;
    memcpy(&vector, values, sizeof vector);
    return vector;
}

QN_INLINE void qn_store(float *values, qn_floats vector) {
    memcpy(values, &vector, sizeof vector);
}

// Loads the first `count` lanes, if that is not all, and zeroes the rest. Tails then go through the same arithmetic.
QN_INLINE qn_floats qn_load_some(const float *values, size_t count) {
    if (count >= QN_LANES) {
        return qn_load(values);
    }
    float lanes[QN_LANES] = {0};
    memcpy(lanes, values, count * sizeof(float));
    return qn_load(lanes);
}

QN_INLINE void qn_store_some(float *values, qn_floats vector, size_t count) {
    if (count >= QN_LANES) {
        qn_store(values, vector);
    } else {
        float lanes[QN_LANES];
        qn_store(lanes, vector);
        memcpy(values, lanes, count * sizeof(float));
    }
}

QN_INLINE qn_ints qn_load_ints(const void *bytes) {
    qn_ints vector;
    memcpy(&vector, bytes, sizeof vector);
    return vector;
}

QN_INLINE void qn_store_ints(void *bytes, qn_ints vector) {
    memcpy(bytes, &vector, sizeof vector);
}

// The same four bytes in every lane.
QN_INLINE qn_ints qn_splat_run(const void *run) {
    uint32_t value;
    memcpy(&value, run, sizeof value);
    return value + (qn_ints){0};
}

#ifndef QN_HAS_RUN_DOTS
QN_INLINE qn_ints qn_dot_add_run(qn_ints partial, qn_ints codes, const void *run) {
    return qn_dot_add(partial, codes, qn_splat_run(run));
}

QN_INLINE qn_ints qn_pairs_dot_add_run(qn_ints sum, qn_ints pairs, const void *run) {
    return qn_pairs_dot_add(sum, pairs, qn_splat_run(run));
}
#endif

QN_INLINE qn_floats qn_to_floats(qn_ints integers) {
    return __builtin_convertvector((qn_signed)integers, qn_floats);
}

// Byte `index` of each lane, with its sign.
QN_INLINE qn_ints qn_signed_byte(qn_ints runs, unsigned index) {
    return (qn_ints)((qn_signed)(runs << (24 - 8 * index)) >> 24);
}

// `mask` comes from a comparison.
QN_INLINE qn_floats qn_select(qn_signed mask, qn_floats where_set, qn_floats otherwise) {
    return (qn_floats)((mask & (qn_signed)where_set) | (~mask & (qn_signed)otherwise));
}

QN_INLINE qn_floats qn_lane_numbers(void) {
    static const float numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return qn_load(numbers);
}

// By halves. The compiler would take a loop over single lanes one lane at a time.
QN_INLINE float qn_sum_lanes(qn_floats vector) {
    typedef float four __attribute__((vector_size(16)));
    four parts[QN_LANES / 4];
    memcpy(parts, &vector, sizeof parts);
    QN_UNROLL
    for (unsigned half = QN_LANES / 8; half > 0; half /= 2) {
        QN_UNROLL
        for (unsigned i = 0; i < half; i++) {
            parts[i] += parts[i + half];
        }
    }
    return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

enum {
    QN_EXP_BATCH = 4
};

// y = factor * series(x) for `count` vectors, which take each step together. The highest term comes first.
QN_INLINE void qn_scaled_series(const float *series, uint32_t terms, const qn_floats *x, const qn_floats *factors,
                                uint32_t count, qn_floats *y) {
    QN_UNROLL
    for (uint32_t term = 0; term < terms; term++) {
        QN_UNROLL
        for (uint32_t i = 0; i < count; i++) {
            qn_floats coefficient = qn_splat(series[term]);
            y[i] = term == 0 ? coefficient : (qn_floats)qn_pin((qn_ints)qn_fma(y[i], x[i], coefficient));
        }
    }

    QN_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        y[i] *= factors[i];
    }
}

// Replaces `count` vectors with their exponentials, to within 2 units in the last place. The result is 0 below -80,
// which keeps subnormals, and their slowness, out of what follows. It is one long chain of dependent steps, so a
// batch that takes each step together gives the processor independent work meanwhile.
QN_INLINE void qn_exp_batch(qn_floats *x, uint32_t count) {
    static const float series[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    qn_floats powers[QN_EXP_BATCH];
    qn_floats rests[QN_EXP_BATCH];

    QN_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        qn_floats capped = qn_minimum(qn_splat(88), x[i]);
        qn_floats shifted = qn_fma(capped, qn_splat(QN_LOG2_E), qn_splat(QN_ROUNDER));
        qn_floats twos = shifted - QN_ROUNDER;
        qn_ints vanishes = (qn_ints)(capped < -80.0F);
        powers[i] = (qn_floats)(((qn_ints)shifted + 127) << 23 & ~vanishes);

        // x - twos * ln 2, with ln 2 in two parts of which the first multiplies exactly.
        qn_floats rest = qn_fma(twos, qn_splat(2.12194440e-4F), qn_fma(twos, qn_splat(-0.693359375F), capped));
        rests[i] = (qn_floats)((qn_ints)rest & ~vanishes);
    }

    qn_scaled_series(series, sizeof series / sizeof *series, rests, powers, count, x);
}

// Replaces numbers below 128 with 2 to their power, by a series for the powers from -0.5 to 0.5. It stops at 2^-60,
// which weighs nothing and keeps subnormals out of what follows.
QN_INLINE void qn_raise_two(const float *series, uint32_t terms, qn_floats *x, uint32_t count) {
    const float rounder = QN_ROUNDER + 127;
    qn_floats powers[QN_EXP_BATCH];
    qn_floats rests[QN_EXP_BATCH];

    QN_UNROLL
    for (uint32_t i = 0; i < count; i++) {
        qn_floats capped = qn_maximum(qn_splat(-60), x[i]);
        qn_floats shifted = capped + rounder;
        powers[i] = (qn_floats)((qn_ints)shifted << 23);
        rests[i] = capped - (shifted - rounder);
    }
    qn_scaled_series(series, terms, rests, powers, count, x);
}

QN_INLINE qn_floats qn_exp(qn_floats x) {
    qn_exp_batch(&x, 1);
    return x;
}

#endif
