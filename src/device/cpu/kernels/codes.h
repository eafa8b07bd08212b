// Reading the integer codes and the scales of each quantized type from its tiles (quant/tile.h).
//
// A tile is read in steps of 4 values. A step yields a vector whose lanes each hold 4 codes of one row, a byte each.
#ifndef QN_KERNELS_CODES_H
#define QN_KERNELS_CODES_H

#include "device/cpu/kernels/isa.h"

// A weight is scale x (code - offset), plus a term of the block's for types with minimums. Kernels take a format by
// value, as a constant, and the compiler folds its fields away.
typedef struct qn_code_format {
    qn_type type;
    uint32_t block_bytes;
    uint32_t part_size; // values under one scale
    uint32_t parts;     // in a block: 1, or those of a 256-value block with two levels of scales
    uint32_t bits;
    bool centred; // the offset is half the range of the codes, and there are no minimums. Otherwise it is 0
} qn_code_format;

// Some rows of one tile: QN_LANES of them, from `lane`.
typedef struct qn_lanes {
    const uint8_t *tile;
    uint32_t lane;
} qn_lanes;

// Offsets are those of the file's block.
QN_INLINE qn_ints qn_run_at(qn_lanes from, size_t offset) {
    return qn_load_ints(from.tile + QN_STRIP_ROWS * offset + 4 * from.lane);
}

QN_INLINE qn_floats qn_half_at(qn_lanes from, size_t offset) {
    return qn_load_f16(from.tile + QN_STRIP_ROWS * offset + 2 * from.lane);
}

QN_INLINE qn_ints qn_nibbles(qn_ints runs, bool high) {
    return (high ? runs >> 4 : runs) & 0x0f0f0f0f;
}

// The bits of each byte from `first` up, moved to bit 4 and masked.
QN_INLINE qn_ints qn_upper_bits(qn_ints runs, uint32_t first, uint32_t mask) {
    return (first <= 4 ? runs << (4 - first) : runs >> (first - 4)) & mask;
}

// A 256-value block is read as 4 quarters, each of the parts that share bytes.
QN_INLINE uint32_t qn_part_of(qn_code_format format, uint32_t quarter, uint32_t member) {
    return format.parts == 16 ? quarter / 2 * 8 + quarter % 2 + 2 * member : 2 * quarter + member;
}

// Q8_0's codes are signed where partials are narrow; all others are unsigned.
QN_INLINE qn_ints qn_codes(qn_code_format format, qn_lanes from, uint32_t quarter, uint32_t member, uint32_t step) {
    const size_t halves = format.centred ? 2 : 4;
    switch (format.type) {
    case QN_TYPE_Q4_0:
    case QN_TYPE_Q4_1:
        return qn_nibbles(qn_run_at(from, halves + step % 4 * 4), step >= 4);
    case QN_TYPE_Q5_0:
    case QN_TYPE_Q5_1:
        return qn_nibbles(qn_run_at(from, halves + 4 + step % 4 * 4), step >= 4) |
               qn_upper_bits(qn_run_at(from, halves), step, 0x10101010);
    case QN_TYPE_Q4_K:
        return qn_nibbles(qn_run_at(from, 16 + 32 * quarter + 4 * step), member);
    case QN_TYPE_Q5_K:
        return qn_nibbles(qn_run_at(from, 48 + 32 * quarter + 4 * step), member) |
               qn_upper_bits(qn_run_at(from, 16 + 4 * step) >> 2 * quarter, member, 0x10101010);
    case QN_TYPE_Q6_K:
        return qn_nibbles(qn_run_at(from, quarter / 2 * 64 + quarter % 2 * 16 + member % 2 * 32 + 4 * step),
                          member >= 2) |
               qn_upper_bits(qn_run_at(from, 128 + 16 * quarter + 4 * step), 2 * member, 0x30303030);
    default:
        return qn_run_at(from, 2 + 4 * step) ^ (QN_WIDE_PARTIALS ? 0x80808080 : 0);
    }
}

// Q4_K and Q5_K keep eight 6-bit scales and eight minimums in 12 bytes. These give four of either, a byte each.
QN_INLINE qn_ints qn_six_bit_bytes(qn_lanes from, bool minimums, bool last_four) {
    qn_ints first = qn_run_at(from, minimums ? 8 : 4);
    return last_four ? qn_nibbles(qn_run_at(from, 12), minimums) | (first >> 2 & 0x30303030) : first & 0x3f3f3f3f;
}

// The integer scales of parts 4 x `four` to 4 x `four` + 3, a signed byte each.
QN_INLINE qn_ints qn_part_scales(qn_code_format format, qn_lanes from, uint32_t four) {
    return format.type == QN_TYPE_Q6_K ? qn_run_at(from, 192 + 4 * four) : qn_six_bit_bytes(from, false, four > 0);
}

QN_INLINE qn_floats qn_block_scale(qn_code_format format, qn_lanes from) {
    return qn_half_at(from, format.type == QN_TYPE_Q6_K ? 208 : 0);
}

// The minimum of Q4_1 and Q5_1; the scale of the minimums of Q4_K and Q5_K.
QN_INLINE qn_floats qn_block_minimum(qn_lanes from) {
    return qn_half_at(from, 2);
}

#endif
