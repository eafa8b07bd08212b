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

// The width of the codes that are multiplied, after any table.
QN_INLINE uint32_t qn_code_bits(qn_tile_format format) {
    if (format.type == QN_TYPE_IQ4_NL || format.type == QN_TYPE_IQ4_XS) {
        return 8;
    }
    return format.type == QN_TYPE_MXFP4 ? 5 : format.bits;
}

// Where a tile's dot products grow inside floats, the codes of centred types move up this far in their bytes, so that
// all have the offset 128.
QN_INLINE uint32_t qn_code_lift(qn_tile_format format) {
    return QN_WIDE_PARTIALS && format.units == 1 && format.centred ? 8 - qn_code_bits(format) : 0;
}

// A step's four codes, a byte each. Those of 8 bits are signed where partials are narrow; all others are unsigned.
QN_INLINE qn_ints qn_codes(qn_tile_format format, qn_lanes from, uint32_t unit, uint32_t step) {
    static const int8_t iq4[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    static const uint8_t fp4[2][16] = {
        {16, 17, 18, 19, 20, 22, 24, 28, 16, 15, 14, 13, 12, 10, 8, 4},               // doubled, plus 16
        {128, 136, 144, 152, 160, 176, 192, 224, 128, 120, 112, 104, 96, 80, 64, 32}, // and lifted
    };
    const bool has_table = qn_code_bits(format) != format.bits;

    qn_ints codes = {0};
    QN_UNROLL
    for (uint32_t i = 0; i < QN_MAX_CODE_FIELDS; i++) {
        qn_code_field field = qn_code_field_of(format.bits, step, i);
        field.position += has_table ? 0 : qn_code_lift(format);
        qn_ints run = qn_run_at(from, (size_t)qn_unit_offset(format, unit) + field.offset);
        run = field.shift >= field.position ? run >> (field.shift - field.position)
                                            : run << (field.position - field.shift);
        codes |= run & qn_code_field_mask(field);
    }

    if (has_table) {
        codes = qn_look_up(format.type == QN_TYPE_MXFP4 ? (const void *)fp4[QN_WIDE_PARTIALS] : iq4, codes);
    }
    return qn_code_bits(format) == 8 && QN_WIDE_PARTIALS ? codes ^ 0x80808080 : codes;
}

// Q4_K and Q5_K keep eight 6-bit scales and eight minimums in 12 bytes. These give four of either, a byte each.
QN_INLINE qn_ints qn_six_bit_bytes(qn_lanes from, bool minimums, bool last_four) {
    qn_ints first = qn_run_at(from, minimums ? 8 : 4);
    qn_ints low_bits = (minimums ? qn_run_at(from, 12) >> 4 : qn_run_at(from, 12)) & 0x0f0f0f0f;
    return last_four ? low_bits | (first >> 2 & 0x30303030) : first & 0x3f3f3f3f;
}

// Each byte, from 0 to 63, less 32.
QN_INLINE qn_ints qn_centre_six_bits(qn_ints low_nibbles, qn_ints high_pairs) {
    return (((low_nibbles & 0x0f0f0f0f) | (high_pairs & 0x03030303) << 4) + 0x60606060) ^ 0x80808080;
}

QN_INLINE qn_ints qn_iq4_xs_scales(qn_lanes from, uint32_t four) {
    qn_ints low = qn_run_at(from, 4) >> 16 * four & 0xffff;
    low = (low | low << 8) & 0x00ff00ff;
    qn_ints high = (qn_ints)qn_load_bf16(from.tile + 2 * (QN_STRIP_ROWS + from.lane)) >> (16 + 8 * four) & 0xff;
    high = (high | high << 12) & 0x000f000f;
    return qn_centre_six_bits(low | low << 4, high | high << 6);
}

// The integer scales of parts 4 x `four` to 4 x `four` + 3, a signed byte each.
QN_INLINE qn_ints qn_part_scales(qn_tile_format format, qn_lanes from, uint32_t four) {
    switch (format.type) {
    case QN_TYPE_Q2_K:
        return qn_run_at(from, 4 + 4 * four) & 0x0f0f0f0f;
    case QN_TYPE_Q3_K:
        return qn_centre_six_bits(qn_run_at(from, 2 + four % 2 * 4) >> four / 2 * 4, qn_run_at(from, 10) >> 2 * four);
    case QN_TYPE_Q6_K:
        return qn_run_at(from, 2 + 4 * four);
    case QN_TYPE_IQ4_XS:
        return qn_iq4_xs_scales(from, four);
    default:
        return qn_six_bit_bytes(from, false, four > 0);
    }
}

// Their minimums, in the types that have them.
QN_INLINE qn_ints qn_part_minimums(qn_tile_format format, qn_lanes from, uint32_t four) {
    return format.type == QN_TYPE_Q2_K ? qn_run_at(from, 4 + 4 * four) >> 4 & 0x0f0f0f0f
                                       : qn_six_bit_bytes(from, true, four > 0);
}

QN_INLINE qn_floats qn_block_scale(qn_tile_format format, qn_lanes from) {
    if (format.type != QN_TYPE_MXFP4) {
        return qn_half_at(from, 0);
    }

    // 2 to the power of the byte less 127, and halved for the doubled codes. The two smallest are subnormal.
    qn_ints rows = (qn_ints) __builtin_convertvector(qn_lane_numbers(), qn_signed) + from.lane;
    qn_ints exponent = qn_look_up(from.tile, rows) & 0xff;
    return qn_select((qn_signed)exponent < 2, (qn_floats)((exponent + 1) << 21), (qn_floats)((exponent - 1) << 23));
}

// The minimum of Q4_1 and Q5_1; the scale of the minimums of Q2_K, Q4_K and Q5_K.
QN_INLINE qn_floats qn_block_minimum(qn_lanes from) {
    return qn_half_at(from, 2);
}

#endif
