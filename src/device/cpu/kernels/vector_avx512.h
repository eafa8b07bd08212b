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
    QN_INT_TILE_ROWS = 6,
    QN_INT_TILE_STRIPS = 2,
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

QN_INLINE qn_ints qn_pairs_dot(qn_ints a, qn_ints b) {
    return (qn_ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

QN_INLINE qn_ints qn_pairs_dot_add(qn_ints sum, qn_ints a, qn_ints b) {
    return qn_pin((qn_ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b));
}

QN_INLINE qn_ints qn_scale_shorts(qn_ints a, qn_ints b) {
    return (qn_ints)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
}

QN_INLINE qn_ints qn_dot_add(qn_ints partial, qn_ints codes, qn_ints x) {
    return qn_pin((qn_ints)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)codes, (__m512i)x));
}

QN_INLINE qn_ints qn_dot(qn_ints codes, qn_ints x) {
    return qn_dot_add((qn_ints){0}, codes, x);
}

#endif
