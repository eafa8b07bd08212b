// Staging a matmul's input rows: copied as floats, or quantized to int8.
#include <math.h>

#include "device/cpu/kernels/isa.h"

static void stage_floats(const float *x, size_t count, void *groups, size_t group_stride) {
    for (size_t start = 0; start < count; start += QN_GROUP_SIZE) {
        memcpy((char *)groups + start / QN_GROUP_SIZE * group_stride, x + start,
               qn_min(count - start, QN_GROUP_SIZE) * sizeof *x);
    }
}

// NaN if any value is not finite, and otherwise 0. Added to a scale, it carries the fault through to the logits.
QN_INLINE float poison_of(const float *x, size_t count) {
    qn_ints overflowed = {0};
    for (size_t i = 0; i < count; i += QN_LANES) {
        overflowed |= (qn_load_ints(x + i) & 0x7f800000) + 0x00800000;
    }
    return qn_maximum_lane(qn_to_floats(overflowed >> 31)) > 0 ? NAN : 0;
}

QN_INLINE float largest_magnitude(const float *x, size_t count) {
    qn_floats largest = {0};
    QN_UNROLL
    for (size_t i = 0; i < count; i += QN_LANES) {
        largest = qn_maximum(largest, (qn_floats)(qn_load_ints(x + i) & 0x7fffffff));
    }
    return qn_maximum_lane(largest);
}

// Rounds values to integers of at most 127, in the low bytes of `integers`. Returns their scale.
QN_INLINE float quantize(const float *x, size_t count, float magnitude, uint32_t *integers) {
    float inverse = magnitude > 1e-30F ? 127 / magnitude : 0;
    QN_UNROLL
    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_store_ints(integers + i, (qn_ints)(qn_load(x + i) * inverse + QN_ROUNDER));
    }
    return magnitude * (1.0F / 127);
}

// Narrows a group's integers to codes, and sums each 16. A partial keeps bytes 0 and 1 of a run apart from bytes 2 and
// 3, so a sum here is that of the former, plus 65536 times that of the latter.
QN_INLINE void narrow_and_sum(const uint32_t *restrict integers, int8_t *restrict codes, uint32_t *restrict sums) {
    for (size_t i = 0; i < QN_GROUP_SIZE; i++) {
        codes[i] = (int8_t)integers[i];
    }

    uint32_t runs[QN_GROUP_SIZE / 4];
    for (size_t run = 0; run < QN_GROUP_SIZE / 4; run += QN_LANES) {
        qn_ints bytes = qn_load_ints(codes + 4 * run);
        qn_ints high = qn_signed_byte(bytes, 2) + qn_signed_byte(bytes, 3);
        qn_store_ints(runs + run, qn_signed_byte(bytes, 0) + qn_signed_byte(bytes, 1) + (high << 16));
    }

#pragma GCC unroll 1
    for (size_t i = 0; i < 16; i++) {
        sums[i] = runs[4 * i] + runs[4 * i + 1] + runs[4 * i + 2] + runs[4 * i + 3];
    }
}

QN_INLINE int32_t total_of(uint32_t sum) {
    return (int16_t)sum + (int16_t)((sum + 0x8000) >> 16);
}

QN_INLINE uint32_t start_of(uint32_t sum) {
    uint32_t negated = 0 - sum;
    return QN_WIDE_PARTIALS ? (uint32_t)total_of(negated) : negated + ((negated & 0x8000) << 1);
}

static void stage_int8_32(const float *x, size_t count, void *groups, size_t group_stride) {
    uint32_t integers[QN_GROUP_SIZE] = {0}; // the end of a last, short group is staged too, and never read

    for (size_t start = 0; start < count; start += QN_GROUP_SIZE) {
        qn_int_group *group = (qn_int_group *)((char *)groups + start / QN_GROUP_SIZE * group_stride);
        size_t blocks = qn_min(count - start, QN_GROUP_SIZE) / 32;

        // All the maxima first: each is a long chain, and the processor overlaps them only if they are close together.
        float magnitudes[QN_GROUP_SIZE / 32];
        for (size_t b = 0; b < blocks; b++) {
            magnitudes[b] = largest_magnitude(x + start + 32 * b, 32);
        }
        for (size_t b = 0; b < blocks; b++) {
            group->scales[b] = quantize(x + start + 32 * b, 32, magnitudes[b], integers + 32 * b);
        }
        group->scales[0] += poison_of(x + start, 32 * blocks);

        uint32_t sums[16];
        narrow_and_sum(integers, group->codes, sums);
        for (size_t b = 0; b < blocks; b++) {
            group->starts[b] = start_of(sums[2 * b] + sums[2 * b + 1]);
            group->sums[b] = group->scales[b] * (float)total_of(sums[2 * b] + sums[2 * b + 1]);
        }
    }
}

// Swaps the middle two of each four.
QN_INLINE size_t paired(size_t index) {
    return index / 4 * 4 + index % 2 * 2 + index % 4 / 2;
}

static void stage_int8_256(const float *x, size_t count, void *groups, size_t group_stride) {
    uint32_t integers[QN_GROUP_SIZE];

    for (size_t start = 0; start < count; start += QN_GROUP_SIZE) {
        qn_int_group *group = (qn_int_group *)((char *)groups + start / QN_GROUP_SIZE * group_stride);
        float magnitude = largest_magnitude(x + start, QN_GROUP_SIZE);
        group->scale = quantize(x + start, QN_GROUP_SIZE, magnitude, integers) + poison_of(x + start, QN_GROUP_SIZE);

        uint32_t sums[16];
        narrow_and_sum(integers, group->codes, sums);
        for (size_t i = 0; i < 16; i++) {
            group->starts[i] = start_of(sums[i]);
            group->sums_of_16[paired(i)] = (int16_t)total_of(sums[i]);
        }
        for (size_t b = 0; b < 8; b++) {
            group->sums_of_32[paired(b)] = (int16_t)total_of(sums[2 * b] + sums[2 * b + 1]);
        }
    }
}

const qn_stager QN_OF_ISA(stagers)[QN_STAGING_COUNT] = {
    [QN_STAGING_FLOAT] = {QN_GROUP_SIZE * sizeof(float), stage_floats},
    [QN_STAGING_INT8_32] = {sizeof(qn_int_group), stage_int8_32},
    [QN_STAGING_INT8_256] = {sizeof(qn_int_group), stage_int8_256},
};
