// Staging rows for the low-bit types: quantized as for K-quants, then put in the order of the weights' codes.
#include "device/cpu/kernels/low_bit.h"

QN_INLINE void transpose_parts(const int8_t *codes, int8_t *across) {
    static const uint8_t order[sizeof(qn_ints)] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    for (size_t first = 0; first < QN_GROUP_SIZE; first += QN_PART_SIZE) {
        qn_ints part = qn_look_up(codes + first, qn_load_ints(order));
        memcpy(across + first, &part, QN_PART_SIZE);
    }
}

QN_INLINE void sum_starts(qn_low_bit_group *group) {
    uint32_t steps[QN_GROUP_SIZE / 4];
    for (size_t step = 0; step < QN_GROUP_SIZE / 4; step += QN_LANES) {
        qn_ints offsets = (qn_ints){0} + QN_LEVEL_OFFSET * 0x01010101U;
        qn_store_ints(steps + step, qn_dot(offsets, qn_load_ints(group->codes + 4 * step)));
    }

    for (size_t i = 0; i < QN_COUNT(group->starts); i++) {
        uint32_t whole = 0;
        uint32_t high = 0; // a narrow partial's halves wrap apart
        for (size_t step = i * QN_LEVEL_PARTIAL_STEPS; step < (i + 1) * QN_LEVEL_PARTIAL_STEPS; step++) {
            whole -= steps[step];
            high -= steps[step] & 0xffff0000;
        }
        group->starts[i] = QN_WIDE_PARTIALS ? whole : high | (whole & 0xffff);
    }
}

static void stage(bool across, const float *x, size_t count, uint8_t *groups, size_t group_stride) {
    for (size_t start = 0; start < count; start += QN_GROUP_SIZE, groups += group_stride) {
        const float *values = x + start;
        float padded[QN_GROUP_SIZE];
        if (count - start < QN_GROUP_SIZE) {
            memset(padded, 0, sizeof padded);
            values = memcpy(padded, values, (count - start) * sizeof *x);
        }

        int8_t codes[QN_GROUP_SIZE];
        qn_low_bit_group *group = (qn_low_bit_group *)groups;
        group->scale = QN_OF_ISA(quantize_group)(values, codes);
        if (across) {
            transpose_parts(codes, group->codes);
        } else {
            memcpy(group->codes, codes, QN_GROUP_SIZE);
        }
        sum_starts(group);
    }
}

void QN_OF_ISA(stage_low_bit)(const float *x, size_t count, void *groups, size_t group_stride) {
    stage(false, x, count, groups, group_stride);
}

void QN_OF_ISA(stage_low_bit_across)(const float *x, size_t count, void *groups, size_t group_stride) {
    stage(true, x, count, groups, group_stride);
}
