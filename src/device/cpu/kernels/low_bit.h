// Matmul over the low-bit types (quant/tile.h), and the rows that it takes.
//
// All are small integer levels times a scale for each part of 16 values. A code is its level plus QN_LEVEL_OFFSET.
#ifndef QN_KERNELS_LOW_BIT_H
#define QN_KERNELS_LOW_BIT_H

#include "device/cpu/kernels/isa.h"

enum {
    QN_LEVEL_OFFSET = 64,
    QN_PART_SIZE = 16,
    QN_PART_STEPS = QN_PART_SIZE / 4,

    // IQ3_XXS's levels reach 62, so each half of a narrow partial holds the four products of two steps.
    QN_LEVEL_PARTIAL_STEPS = QN_WIDE_PARTIALS ? QN_PART_STEPS : 2,
};

// 256 values of a row, as int8 between -127 and 127.
typedef struct qn_low_bit_group {
    int8_t codes[QN_GROUP_SIZE];
    uint32_t starts[QN_GROUP_SIZE / 4 / QN_LEVEL_PARTIAL_STEPS]; // of partials: minus the offset times their codes' sum
    float scale;
} qn_low_bit_group;

void QN_OF_ISA(stage_low_bit)(const float *x, size_t count, void *groups, size_t group_stride);
void QN_OF_ISA(stage_low_bit_across)(const float *x, size_t count, void *groups, size_t group_stride);

// No kernel for any other type.
qn_matmul_kernel QN_OF_ISA(low_bit_matmul)(qn_type type);

#endif
