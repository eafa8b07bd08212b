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

// The sums that a partial would hold for each 16 codes: of bytes 0 and 1 of their runs, and of bytes 2 and 3.
typedef struct code_sums {
    int32_t low[16];
    int32_t high[16];
} code_sums;

QN_INLINE code_sums narrow_and_sum(const uint32_t *restrict integers, int8_t *restrict codes) {
    for (size_t i = 0; i < QN_GROUP_SIZE; i++) {
        codes[i] = (int8_t)integers[i];
    }

    int32_t low[QN_GROUP_SIZE / 4];
    int32_t high[QN_GROUP_SIZE / 4];
    for (size_t run = 0; run < QN_GROUP_SIZE / 4; run += QN_LANES) {
        qn_ints runs = qn_load_ints(codes + 4 * run);
        qn_store_ints(low + run, qn_signed_byte(runs, 0) + qn_signed_byte(runs, 1));
        qn_store_ints(high + run, qn_signed_byte(runs, 2) + qn_signed_byte(runs, 3));
    }

    code_sums sums;
    for (size_t i = 0; i < 16; i++) {
        sums.low[i] = low[4 * i] + low[4 * i + 1] + low[4 * i + 2] + low[4 * i + 3];
        sums.high[i] = high[4 * i] + high[4 * i + 1] + high[4 * i + 2] + high[4 * i + 3];
    }
    return sums;
}

QN_INLINE uint32_t start_of(int32_t low, int32_t high) {
    return QN_WIDE_PARTIALS ? (uint32_t) - (low + high) : ((uint32_t)-low & 0xffff) | (uint32_t)-high << 16;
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

        code_sums sums = narrow_and_sum(integers, group->codes);
        for (size_t b = 0; b < blocks; b++) {
            int32_t low = sums.low[2 * b] + sums.low[2 * b + 1];
            int32_t high = sums.high[2 * b] + sums.high[2 * b + 1];
            group->starts[b] = start_of(low, high);
            group->sums.scaled[b] = group->scales[b] * (float)(low + high);
        }
    }
}

static void stage_int8_256(const float *x, size_t count, void *groups, size_t group_stride) {
    static const uint8_t order[8] = {0, 2, 1, 3, 4, 6, 5, 7};
    uint32_t integers[QN_GROUP_SIZE];

    for (size_t start = 0; start < count; start += QN_GROUP_SIZE) {
        qn_int_group *group = (qn_int_group *)((char *)groups + start / QN_GROUP_SIZE * group_stride);
        float magnitude = largest_magnitude(x + start, QN_GROUP_SIZE);
        group->scales[0] = quantize(x + start, QN_GROUP_SIZE, magnitude, integers) + poison_of(x + start, QN_GROUP_SIZE);

        code_sums sums = narrow_and_sum(integers, group->codes);
        for (size_t i = 0; i < 16; i++) {
            group->starts[i] = start_of(sums.low[i], sums.high[i]);
        }
        for (size_t b = 0; b < 8; b++) {
            group->sums.whole[order[b]] =
                (int16_t)(sums.low[2 * b] + sums.low[2 * b + 1] + sums.high[2 * b] + sums.high[2 * b + 1]);
        }
    }
}

const qn_stager QN_OF_ISA(stagers)[QN_STAGING_COUNT] = {
    [QN_STAGING_FLOAT] = {QN_GROUP_SIZE * sizeof(float), stage_floats},
    [QN_STAGING_INT8_32] = {sizeof(qn_int_group), stage_int8_32},
    [QN_STAGING_INT8_256] = {sizeof(qn_int_group), stage_int8_256},
};
