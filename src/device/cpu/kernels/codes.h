// Reading the integer codes and the scales of quantized weights from their tiles (quant/tile.h). Each lane of a vector
// reads one row. Kernels take a format by value, as a constant, and the compiler folds its fields away.
#ifndef QN_KERNELS_CODES_H
#define QN_KERNELS_CODES_H

#include "device/cpu/kernels/isa.h"

// Some rows of one tile: QN_LANES of them, from `lane`.
typedef struct qn_lanes {
    const uint8_t *tile;
    uint32_t lane;
} qn_lanes;

// Offsets are those within one row's block.
QN_INLINE qn_ints qn_run_at(qn_lanes from, size_t offset) {
    return qn_load_ints(from.tile + QN_STRIP_ROWS * offset + 4 * from.lane);
}

QN_INLINE qn_floats qn_half_at(qn_lanes from, size_t offset) {
    return qn_load_f16(from.tile + QN_STRIP_ROWS * offset + 2 * from.lane);
}

// A step's four codes, a byte each. Q8_0's are signed where partials are narrow; all others are unsigned.
QN_INLINE qn_ints qn_codes(qn_tile_format format, qn_lanes from, uint32_t unit, uint32_t step) {
    qn_ints codes = {0};
    QN_UNROLL
    for (uint32_t i = 0; i < QN_MAX_CODE_FIELDS; i++) {
        qn_code_field field = qn_code_field_of(format.bits, step, i);
        qn_ints run = qn_run_at(from, (size_t)qn_unit_offset(format, unit) + field.offset);
        run = field.shift >= field.position ? run >> (field.shift - field.position)
                                            : run << (field.position - field.shift);
        codes |= run & qn_code_field_mask(field);
    }
    return format.bits == 8 && QN_WIDE_PARTIALS ? codes ^ 0x80808080 : codes;
}

// Q4_K and Q5_K keep eight 6-bit scales and eight minimums in 12 bytes. These give four of either, a byte each.
QN_INLINE qn_ints qn_six_bit_bytes(qn_lanes from, bool minimums, bool last_four) {
    qn_ints first = qn_run_at(from, minimums ? 8 : 4);
    qn_ints low_bits = (minimums ? qn_run_at(from, 12) >> 4 : qn_run_at(from, 12)) & 0x0f0f0f0f;
    return last_four ? low_bits | (first >> 2 & 0x30303030) : first & 0x3f3f3f3f;
}

// The integer scales of parts 4 x `four` to 4 x `four` + 3, a signed byte each.
QN_INLINE qn_ints qn_part_scales(qn_tile_format format, qn_lanes from, uint32_t four) {
    return format.type == QN_TYPE_Q6_K ? qn_run_at(from, 2 + 4 * four) : qn_six_bit_bytes(from, false, four > 0);
}

QN_INLINE qn_floats qn_block_scale(qn_lanes from) {
    return qn_half_at(from, 0);
}

// The minimum of Q4_1 and Q5_1; the scale of the minimums of Q4_K and Q5_K.
QN_INLINE qn_floats qn_block_minimum(qn_lanes from) {
    return qn_half_at(from, 2);
}

#endif
