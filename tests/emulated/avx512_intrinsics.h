// The AVX-512 intrinsics that the kernels use, for a processor that has only AVX2. The integer ones are SIMDe's. Those
// that SIMDe lacks work lane by lane, so each is its AVX2 form on both halves.
#ifndef QN_TESTS_AVX512_INTRINSICS_H
#define QN_TESTS_AVX512_INTRINSICS_H

#include <immintrin.h>

#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mov.h>
#include <simde/x86/avx512/mulhrs.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>

typedef union emulated_halves {
    qn_floats whole;
    __m256 floats[2];
    __m256i ints[2];
} emulated_halves;

static inline qn_floats emulated_fma(qn_floats a, qn_floats b, qn_floats c) {
    emulated_halves x = {a};
    emulated_halves y = {b};
    emulated_halves z = {c};
    return (emulated_halves){.floats = {_mm256_fmadd_ps(x.floats[0], y.floats[0], z.floats[0]),
                                        _mm256_fmadd_ps(x.floats[1], y.floats[1], z.floats[1])}}
        .whole;
}

static inline float emulated_maximum_lane(qn_floats vector) {
    float maximum = vector[0];
    for (int i = 1; i < 16; i++) {
        maximum = vector[i] > maximum ? vector[i] : maximum;
    }
    return maximum;
}

static inline qn_floats emulated_from_f16(__m256i halves) {
    return (emulated_halves){.floats = {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                                        _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))}}
        .whole;
}

static inline qn_floats emulated_widen(__m256i halves) {
    return (emulated_halves){.ints = {_mm256_cvtepu16_epi32(_mm256_castsi256_si128(halves)),
                                      _mm256_cvtepu16_epi32(_mm256_extracti128_si256(halves, 1))}}
        .whole;
}

static inline qn_ints emulated_gather(simde__m512i indexes, const void *table, size_t scale) {
    uint32_t lanes[16];
    for (int i = 0; i < 16; i++) {
        memcpy(&lanes[i], (const uint8_t *)table + ((qn_ints)indexes)[i] * scale, sizeof *lanes);
    }
    return (qn_ints)simde_mm512_loadu_si512(lanes);
}

// SIMDe's shifts a signed 1 by 31 places.
static inline uint32_t emulated_test_shorts(simde__m512i a, simde__m512i b) {
    qn_shorts both = (qn_shorts)a & (qn_shorts)b;
    uint32_t mask = 0;
    for (uint32_t i = 0; i < 32; i++) {
        mask |= (uint32_t)(both[i] != 0) << i;
    }
    return mask;
}

// Macros in some compilers' headers.
#undef _mm512_cvtps_ph
#undef _mm512_i32gather_epi32

// The instruction wraps around, as it does in lanes past a sequence's end. SIMDe's own adds signed numbers.
static inline simde__m512i emulated_pairs_dot_add(simde__m512i sums, simde__m512i a, simde__m512i b) {
    return (simde__m512i)((qn_ints)sums + (qn_ints)simde_mm512_madd_epi16(a, b));
}

#define __m512i simde__m512i
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define _mm512_dpwssd_epi32 emulated_pairs_dot_add
#define _mm512_mulhrs_epi16 simde_mm512_mulhrs_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_max_ps simde_mm512_max_ps
#define _mm512_min_ps simde_mm512_min_ps
#define _mm512_shuffle_epi8 simde_mm512_shuffle_epi8
#define _mm512_broadcast_i32x4 simde_mm512_broadcast_i32x4
#define _mm512_loadu_si512 simde_mm512_loadu_si512
#define _mm512_mask_mov_epi16 simde_mm512_mask_mov_epi16
#define _mm512_mask2_permutex2var_epi16 simde_mm512_mask2_permutex2var_epi16
#define _mm512_set1_epi16 simde_mm512_set1_epi16
#define _mm512_test_epi16_mask emulated_test_shorts
#define _mm512_i32gather_epi32 emulated_gather
#define _mm512_fmadd_ps emulated_fma
#define _mm512_reduce_max_ps emulated_maximum_lane
#define _mm512_cvtph_ps emulated_from_f16
#define _mm512_cvtepu16_epi32 emulated_widen
#define _mm512_cvtps_ph(values, rounding)                                                                              \
    _mm256_set_m128i(_mm256_cvtps_ph((emulated_halves){values}.floats[1], rounding),                                   \
                     _mm256_cvtps_ph((emulated_halves){values}.floats[0], rounding))

#endif
