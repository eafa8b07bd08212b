// The vector layer for AVX-512 with VNNI. vector.h includes it, and says what each function does.
#ifndef QN_KERNELS_VECTOR_AVX512_H
#define QN_KERNELS_VECTOR_AVX512_H

// A test can supply the intrinsics itself, to run these kernels on a processor that lacks them.
#ifdef QN_EMULATED_INTRINSICS
#include QN_EMULATED_INTRINSICS
#else
#include <immintrin.h>
#endif

#define QN_WIDE_PARTIALS 1

// Tiles that fill 32 registers.
enum {
    QN_INT_TILE_ROWS = 12,
    QN_INT_PANEL_ROWS = 120,
    QN_FLOAT_TILE_SUMS = 24,
};

// Makes the compiler finish a sum here. Left alone it reorders the additions of an unrolled tile, and spills.
QN_INLINE qn_ints qn_pin(qn_ints value) {
#ifndef QN_EMULATED_INTRINSICS
    __asm__("" : "+v"(value));
#endif
    return value;
}

QN_INLINE qn_floats qn_fma(qn_floats a, qn_floats b, qn_floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

QN_INLINE qn_floats qn_maximum(qn_floats a, qn_floats b) {
    return _mm512_max_ps(a, b);
}

QN_INLINE qn_floats qn_minimum(qn_floats a, qn_floats b) {
    return _mm512_min_ps(a, b);
}

QN_INLINE qn_ints qn_nearest(qn_floats a) {
    return (qn_ints)(a + QN_ROUNDER) - (qn_ints)((qn_floats){0} + QN_ROUNDER);
}

QN_INLINE void qn_store_32_bytes(int8_t *bytes, const qn_ints *integers) {
    typedef uint8_t sixteen __attribute__((vector_size(16)));
    const sixteen narrowed[2] = {__builtin_convertvector(integers[0], sixteen),
                                 __builtin_convertvector(integers[1], sixteen)};
    memcpy(bytes, narrowed, sizeof narrowed);
}

QN_INLINE float qn_maximum_lane(qn_floats vector) {
    return _mm512_reduce_max_ps(vector);
}

QN_INLINE qn_floats qn_load_f16(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

QN_INLINE void qn_store_f16(void *halves, qn_floats values) {
    _mm256_storeu_si256(halves, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

QN_INLINE qn_floats qn_load_bf16(const void *halves) {
    return (qn_floats)((qn_ints)_mm512_cvtepu16_epi32(_mm256_loadu_si256(halves)) << 16);
}

QN_INLINE qn_ints qn_look_up(const void *table, qn_ints indexes) {
    return (qn_ints)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)), (__m512i)indexes);
}

QN_INLINE uint32_t qn_shorts_with_bit(qn_ints shorts, uint32_t bit) {
    return _mm512_test_epi16_mask((__m512i)shorts, _mm512_set1_epi16((int16_t)bit));
}

// A permute covers 64 entries, and a masked one leaves the other lanes their indexes, for the next 64. The higher bits
// then choose among the results. Past 1024 entries, gathers are faster on Zen 4.
QN_INLINE qn_ints qn_look_up_shorts(const uint16_t *table, uint32_t count, qn_ints indexes) {
    if (count > 1024) {
        qn_ints low = (qn_ints)_mm512_i32gather_epi32((__m512i)(indexes & 0xffff), table, 2);
        return (low & 0xffff) | (qn_ints)_mm512_i32gather_epi32((__m512i)(indexes >> 16), table, 2) << 16;
    }

    const uint32_t upper = qn_shorts_with_bit(indexes, 64);
    __m512i found[1024 / 128] = {0};
    QN_UNROLL
    for (size_t i = 0; i < count / 128; i++) {
        const uint16_t *some = table + 128 * i;
        found[i] = _mm512_mask2_permutex2var_epi16(_mm512_loadu_si512(some), (__m512i)indexes, ~upper,
                                                   _mm512_loadu_si512(some + 32));
        found[i] = _mm512_mask2_permutex2var_epi16(_mm512_loadu_si512(some + 64), found[i], upper,
                                                   _mm512_loadu_si512(some + 96));
    }

    QN_UNROLL
    for (uint32_t level = 0; level < 3; level++) {
        QN_UNROLL
        for (uint32_t i = 1U << level; i < count / 128; i += 2U << level) {
            __m512i *kept = &found[i - (1U << level)];
            *kept = _mm512_mask_mov_epi16(*kept, qn_shorts_with_bit(indexes, 128U << level), found[i]);
        }
    }
    return (qn_ints)found[0];
}

QN_INLINE qn_ints qn_pairs_dot(qn_ints a, qn_ints b) {
    return (qn_ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

QN_INLINE qn_ints qn_pairs_dot_add(qn_ints sum, qn_ints a, qn_ints b) {
    return qn_pin((qn_ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b));
}

QN_INLINE qn_ints qn_scale_shorts(qn_ints a, qn_ints b) {
    return (qn_ints)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
}

QN_INLINE qn_ints qn_signed_byte_pair(qn_ints runs, unsigned low, unsigned high) {
    const qn_ints lanes = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
    qn_ints into_high_bytes = lanes * 0x01000100 + (low << 8 | high << 24);
    return (qn_ints)((qn_signed_shorts)_mm512_shuffle_epi8((__m512i)runs, (__m512i)into_high_bytes) >> 8);
}

QN_INLINE qn_ints qn_dot_add(qn_ints partial, qn_ints codes, qn_ints x) {
    return qn_pin((qn_ints)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)codes, (__m512i)x));
}

// gcc 12 does not fold the broadcast into these instructions, and copies their sums from register to register.
#ifndef QN_EMULATED_INTRINSICS
#define QN_HAS_RUN_DOTS 1

typedef struct __attribute__((may_alias)) qn_run {
    uint8_t bytes[4];
} qn_run;

QN_INLINE qn_ints qn_dot_add_run(qn_ints partial, qn_ints codes, const void *run) {
    __asm__("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(partial) : "v"(codes), "m"(*(const qn_run *)run));
    return partial;
}

QN_INLINE qn_ints qn_pairs_dot_add_run(qn_ints sum, qn_ints pairs, const void *run) {
    __asm__("vpdpwssd %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(pairs), "m"(*(const qn_run *)run));
    return sum;
}
#endif

#ifdef __AVX512BF16__
#define QN_HAS_BF16_DOT 1

QN_INLINE qn_floats qn_bf16_dot_add(qn_floats sum, qn_ints a, qn_ints b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
#endif

QN_INLINE qn_ints qn_dot(qn_ints codes, qn_ints x) {
    return qn_dot_add((qn_ints){0}, codes, x);
}

#endif
