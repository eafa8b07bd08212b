// What ARM's integer kernels share. They read the same strips as every other ISA.
//
// Every quantized type is cut into parts of 16, 32 or 128 values, each with signed codes, a scale and perhaps a
// minimum. One formula serves them all, for every row count, group by group. `dot` is exact.
//   for each part, from zero:  total = fma(dot x the inputs' power of two, scale, total)
//                              total = fma(minimum, the inputs' sum, total)
//   then:                      sum = fma(total, the inputs' scale, sum)
//
// A dot product grows in the last places of a float whose exponent is that power. A subtraction then converts and
// scales it at once, on any pipe: Neoverse cores convert integers at a quarter of that rate.
#ifndef QN_KERNELS_ARM_INTEGERS_H
#define QN_KERNELS_ARM_INTEGERS_H

#include "device/cpu/kernels/isa.h"

enum {
    QN_GROUP_UNITS = QN_GROUP_SIZE / QN_UNIT_SIZE,
    QN_GROUP_STEPS = QN_GROUP_SIZE / 4,
    QN_GROUP_PARTS = QN_GROUP_SIZE / 16, // at most
};

// 256 values of a row. A value is scale x its unit's power of two x its code, which is between -127 and 127.
typedef struct qn_staged_group {
    _Alignas(16) int8_t codes[QN_GROUP_SIZE];
    float bases[QN_GROUP_UNITS];      // where dot products start: QN_ROUNDER times the power
    float sums_of_32[QN_GROUP_UNITS]; // of the codes, times the power
    float sums_of_16[QN_GROUP_PARTS];
    float scale;
} qn_staged_group;

// The constants of a type's parts.
typedef struct qn_part_form {
    uint32_t size;
    bool has_minimums;
    uint32_t offset;  // that its codes have
    uint32_t largest; // of their magnitudes
} qn_part_form;

// Those of a strip's parts in one group. A part of 128 values is numbered as its first unit.
typedef struct qn_factors {
    qn_floats scales[QN_GROUP_PARTS][QN_STRIP_VECTORS];
    qn_floats minimums[QN_GROUP_PARTS][QN_STRIP_VECTORS];
} qn_factors;

// One group of a strip, with no trace of its type. The codes have no offset.
typedef struct qn_expanded {
    qn_ints codes[QN_GROUP_STEPS][QN_STRIP_VECTORS];
    qn_factors factors;
} qn_expanded;

// How one type is multiplied.
typedef struct qn_integer_type {
    qn_staging staging;
    qn_part_form form;
    uint32_t most_rows; // for which decoding inside the dot loop takes fewer instructions than expanding
    size_t group_bytes; // of a strip
    void (*decoding_matmul)(const qn_matmul *matmul);
    void (*expand)(const uint8_t *tiles, uint32_t units, qn_expanded *expanded);
} qn_integer_type;

// Each is false for a type that is not its own.
bool QN_OF_ISA(tiled_type)(qn_type type, qn_integer_type *found);
bool QN_OF_ISA(low_bit_type)(qn_type type, qn_integer_type *found);

// Adds the product to the output, from expanded weights.
void QN_OF_ISA(panel_matmul)(const qn_integer_type *type, const qn_matmul *matmul);

QN_INLINE const qn_staged_group *qn_staged(const qn_matmul *m, size_t group) {
    return (const qn_staged_group *)(m->groups + group * m->group_stride);
}

QN_INLINE float qn_sum_of_part(qn_part_form form, const qn_staged_group *group, size_t part) {
    return form.size == 16 ? group->sums_of_16[part] : group->sums_of_32[part];
}

// Makes the compiler load again what it has loaded before. Left alone it keeps such values, and runs out of registers.
QN_INLINE void qn_forget_loads(void) {
    __asm__ volatile("" ::: "memory");
}

QN_INLINE qn_ints qn_less_offset(qn_ints codes, uint32_t offset) {
    return offset == 0 ? codes : (qn_ints)vsubq_u8((uint8x16_t)codes, vdupq_n_u8((uint8_t)offset));
}

// The dot products of one row with four columns.
typedef struct qn_dots {
    qn_ints sums;
    int16x8_t narrow[2]; // without sdot: a lane for each of two columns' four bytes
    int32x4_t wide[2];   // and a lane for each two of those
} qn_dots;

#if QN_NEON == QN_SMLAL
QN_INLINE int8x16_t qn_spread_run(qn_ints runs, uint32_t lane) {
    return (int8x16_t)vdupq_n_u32(qn_pin(runs)[lane]);
}

// Step number `turn` of `turns`: the codes times run `lane` of `x`. The sums are complete after the last.
QN_INLINE void qn_dots_add(qn_dots *dots, uint32_t largest, uint32_t turn, uint32_t turns, qn_ints codes, qn_ints x,
                           uint32_t lane) {
    const uint32_t narrow_turns = largest <= 32 ? turns : largest <= 64 ? 4 : 2; // whose products fit 16 bits
    const int8x16_t bytes = (int8x16_t)codes;
    const int8x16_t run = qn_spread_run(x, lane);
    if (turn % narrow_turns == 0) {
        dots->narrow[0] = vmull_s8(vget_low_s8(bytes), vget_low_s8(run));
        dots->narrow[1] = vmull_high_s8(bytes, run);
    } else {
        dots->narrow[0] = vmlal_s8(dots->narrow[0], vget_low_s8(bytes), vget_low_s8(run));
        dots->narrow[1] = vmlal_high_s8(dots->narrow[1], bytes, run);
    }

    const uint32_t full = (turn + 1) % narrow_turns == 0 ? 2 : 0;
    QN_UNROLL
    for (uint32_t i = 0; i < full; i++) {
        dots->wide[i] =
            turn < narrow_turns ? vpaddlq_s16(dots->narrow[i]) : vpadalq_s16(dots->wide[i], dots->narrow[i]);
    }
    if (turn + 1 == turns) {
        dots->sums += (qn_ints)vpaddq_s32(dots->wide[0], dots->wide[1]);
    }
}
#else
QN_INLINE qn_ints qn_dot_add_lane(qn_ints sums, qn_ints codes, qn_ints x, uint32_t lane) {
    QN_BY_LANE("sdot %0.4s, %1.16b, %2.4b", "w", sums, codes, x, lane);
    return sums;
}

QN_INLINE void qn_dots_add(qn_dots *dots, uint32_t largest, uint32_t turn, uint32_t turns, qn_ints codes, qn_ints x,
                           uint32_t lane) {
    (void)largest, (void)turn, (void)turns;
    dots->sums = qn_dot_add_lane(dots->sums, codes, x, lane);
}
#endif

// What a part's dot products come to if all its levels are 0. Codes with an offset then need no subtraction.
QN_INLINE qn_floats qn_zero_of_part(qn_part_form form, const qn_staged_group *group, size_t unit, size_t part) {
    qn_floats base = qn_splat(group->bases[unit]);
    return form.offset == 0 ? base
                            : qn_fma(qn_splat(qn_sum_of_part(form, group, part)), qn_splat((float)form.offset), base);
}

QN_INLINE void qn_add_total(float *output, qn_floats total, const qn_staged_group *group) {
    qn_store(output, qn_fma(total, qn_splat(group->scale), qn_load(output)));
}

#endif
