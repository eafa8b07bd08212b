// Reading the codes and scales of the low-bit types from their tiles, a part of 16 values at a time. Each lane reads
// one row. Offsets are those of the file's blocks, which quant/decode_lattice.c and quant/decode_levels.c describe.
//
// Most of these types keep four neighbouring values in a byte, and one shift brings out the same value of each of a
// run's bytes. So their steps go across a part: byte b of step s is value 4b + s. The rows are staged to match.
#ifndef QN_KERNELS_LOW_BIT_CODES_H
#define QN_KERNELS_LOW_BIT_CODES_H

#include "device/cpu/kernels/codes.h"
#include "device/cpu/kernels/low_bit.h"
#include "quant/codebooks.h"

#define QN_IS_STAGED_ACROSS(type) ((type) != QN_TYPE_TQ1_0 && (type) != QN_TYPE_TQ2_0 && (type) != QN_TYPE_NVFP4)

// Some rows of one block.
typedef struct qn_low_bit_block {
    qn_floats factor; // of all its scales
    qn_lanes from;
    const qn_lattices *lattices;
} qn_low_bit_block;

typedef struct qn_part {
    qn_ints codes[QN_PART_STEPS];
    qn_floats scale;
} qn_part;

typedef int8_t qn_signed_bytes __attribute__((vector_size(4 * QN_LANES)));
typedef uint8_t qn_unsigned_bytes __attribute__((vector_size(4 * QN_LANES)));

QN_INLINE bool qn_is_lattice(qn_type type) {
    return QN_IS_STAGED_ACROSS(type) && type != QN_TYPE_Q1_0 && type != QN_TYPE_Q2_0;
}

// The bits from number `bit` to the end of their run, in a field of the block that starts at byte `offset`.
QN_INLINE qn_ints qn_bits_at(qn_lanes from, size_t offset, uint32_t bit) {
    return qn_run_at(from, offset + (size_t)bit / 32 * 4) >> bit % 32;
}

// A lane's first two fields of `width` bits, one in each of its 16-bit halves.
QN_INLINE qn_ints qn_two_fields(qn_ints bits, uint32_t width) {
    const uint32_t mask = (1U << width) - 1;
    return (bits & mask) | (bits << (16 - width) & mask << 16);
}

// From eight signs in each half of a lane, four in each byte.
QN_INLINE qn_ints qn_sign_nibbles(qn_ints signs) {
    return (signs | signs << 4) & 0x0f0f0f0f;
}

// The same from seven signs, with an eighth that makes the number of negative values even.
QN_INLINE qn_ints qn_even_sign_nibbles(qn_ints stored) {
    static const uint8_t parities[16] = {0, 8, 8, 0, 8, 0, 0, 8, 8, 0, 0, 8, 0, 8, 8, 0};
    qn_ints nibbles = qn_sign_nibbles(stored);
    return nibbles | qn_look_up(parities, (nibbles ^ nibbles << 8) & 0x0f000f00);
}

// Sets the codes from the ranks of the magnitudes, with 8 added where the value is negative.
QN_INLINE void qn_apply_signs(const uint8_t codes[16], qn_ints sign_nibbles, qn_part *part) {
    static const uint8_t eights[QN_PART_STEPS][16] = {
        {0, 8, 0, 8, 0, 8, 0, 8, 0, 8, 0, 8, 0, 8, 0, 8},
        {0, 0, 8, 8, 0, 0, 8, 8, 0, 0, 8, 8, 0, 0, 8, 8},
        {0, 0, 0, 0, 8, 8, 8, 8, 0, 0, 0, 0, 8, 8, 8, 8},
        {0, 0, 0, 0, 0, 0, 0, 0, 8, 8, 8, 8, 8, 8, 8, 8},
    };
    QN_UNROLL
    for (uint32_t step = 0; step < QN_PART_STEPS; step++) {
        // A table saves an operation, except in portable C.
        qn_ints signs = QN_LANES > 4 || QN_NEON > 0 ? qn_look_up(eights[step], sign_nibbles)
                                                    : sign_nibbles << (3 - step) & 0x08080808;
        part->codes[step] = qn_look_up(codes, part->codes[step] | signs);
    }
}

// The entries of a table of codes for the magnitude of one rank.
#define QN_SIGNED_LEVEL(rank, level) [rank] = QN_LEVEL_OFFSET + (level), [8 + (rank)] = QN_LEVEL_OFFSET - (level)

QN_INLINE qn_part qn_two_bit_fields(qn_ints run, qn_floats scale) {
    return (qn_part){{run & 0x03030303, run >> 2 & 0x03030303, run >> 4 & 0x03030303, run >> 6 & 0x03030303}, scale};
}

// The block's factor times the odd number that the low `width` bits stand for.
QN_INLINE qn_floats qn_odd_scale(const qn_low_bit_block *block, qn_ints bits, uint32_t width) {
    return block->factor * qn_to_floats((bits << 1 & ((2U << width) - 1)) | 1);
}

// A point is shifted by an eighth, so its levels are in eighths. `downward` is 8 in each byte where the shift is.
QN_INLINE qn_part qn_iq1_part(const qn_low_bit_block *block, qn_ints indexes, qn_ints downward, qn_ints scale) {
    static const uint8_t codes[16] = {
        [0] = QN_LEVEL_OFFSET - 7, QN_LEVEL_OFFSET + 1, QN_LEVEL_OFFSET + 9,
        [8] = QN_LEVEL_OFFSET - 9, QN_LEVEL_OFFSET - 1, QN_LEVEL_OFFSET + 7,
    };
    qn_ints ranks = qn_look_up_shorts(block->lattices->ranks.iq1, 2048, indexes);
    qn_part part = qn_two_bit_fields(ranks, qn_odd_scale(block, scale, 3));
    QN_UNROLL
    for (uint32_t step = 0; step < QN_PART_STEPS; step++) {
        part.codes[step] = qn_look_up(codes, part.codes[step] | downward);
    }
    return part;
}

QN_INLINE qn_part qn_iq1_s_part(const qn_low_bit_block *block, uint32_t unit, uint32_t half) {
    qn_ints shared = qn_bits_at(block->from, 34, 16 * unit);
    qn_ints low_bytes = qn_two_fields(qn_run_at(block->from, 2 + 4 * (size_t)unit) >> 16 * half, 8);
    qn_ints downward = (qn_ints)((qn_signed)(shared << 16) >> 31) & 0x08080808;
    return qn_iq1_part(block, low_bytes | qn_two_fields(shared >> 6 * half, 3) << 8, downward, shared >> 12);
}

QN_INLINE qn_part qn_iq1_m_part(const qn_low_bit_block *block, uint32_t unit, uint32_t half) {
    qn_ints nibbles = qn_two_fields(qn_bits_at(block->from, 32, 16 * unit) >> 8 * half, 4);
    qn_ints low_bytes = qn_two_fields(qn_run_at(block->from, 4 * (size_t)unit) >> 16 * half, 8);
    qn_ints scale = qn_bits_at(block->from, 48, unit / 2 * 16 + unit % 2 * 6) >> 3 * half;
    return qn_iq1_part(block, low_bytes | (nibbles << 8 & 0x07000700), (nibbles | nibbles << 8) & 0x08080808, scale);
}

QN_INLINE qn_part qn_iq2_part(const qn_low_bit_block *block, qn_ints ranks, qn_ints sign_nibbles, qn_ints scale) {
    static const uint8_t codes[16] = {QN_SIGNED_LEVEL(0, 8), QN_SIGNED_LEVEL(1, 25), QN_SIGNED_LEVEL(2, 43)};
    qn_part part = qn_two_bit_fields(ranks, qn_odd_scale(block, scale, 4));
    qn_apply_signs(codes, sign_nibbles, &part);
    return part;
}

QN_INLINE qn_part qn_iq2_xxs_part(const qn_low_bit_block *block, uint32_t unit, uint32_t half) {
    qn_ints indexes = qn_two_fields(qn_run_at(block->from, 2 + 8 * (size_t)unit) >> 16 * half, 8);
    qn_ints word = qn_run_at(block->from, 6 + 8 * (size_t)unit);
    return qn_iq2_part(block, qn_look_up_shorts(block->lattices->ranks.iq2_xxs, 256, indexes),
                       qn_even_sign_nibbles(qn_two_fields(word >> 14 * half, 7)), word >> 28);
}

QN_INLINE qn_part qn_iq2_xs_part(const qn_low_bit_block *block, uint32_t unit, uint32_t half) {
    qn_ints run = qn_run_at(block->from, 2 + 4 * (2 * (size_t)unit + half));
    return qn_iq2_part(block, qn_look_up_shorts(block->lattices->ranks.iq2_xs, 512, run & 0x01ff01ff),
                       qn_even_sign_nibbles((qn_ints)((qn_shorts)run >> 9)),
                       qn_bits_at(block->from, 66, 8 * unit) >> 4 * half);
}

QN_INLINE qn_part qn_iq2_s_part(const qn_low_bit_block *block, uint32_t unit, uint32_t half) {
    qn_ints low_bytes = qn_two_fields(qn_run_at(block->from, 2 + 4 * (size_t)unit) >> 16 * half, 8);
    qn_ints top_bits = qn_two_fields(qn_bits_at(block->from, 66, 8 * unit) >> 4 * half, 2);
    qn_ints signs = qn_two_fields(qn_run_at(block->from, 34 + 4 * (size_t)unit) >> 16 * half, 8);
    return qn_iq2_part(block, qn_look_up_shorts(block->lattices->ranks.iq2_s, 1024, low_bytes | top_bits << 8),
                       qn_sign_nibbles(signs), qn_bits_at(block->from, 74, 8 * unit) >> 4 * half);
}

// A part is four points: `even` has the ranks of the first and third, and `odd` those of the others.
QN_INLINE qn_part qn_iq3_ranks(qn_ints even, qn_ints odd, qn_floats scale) {
    qn_ints front = (even & 0x00ff00ff) | (odd << 8 & 0xff00ff00);
    qn_ints back = (even >> 8 & 0x00ff00ff) | (odd & 0xff00ff00);
    return (qn_part){{front & 0x07070707, front >> 4 & 0x07070707, back & 0x07070707, back >> 4 & 0x07070707}, scale};
}

QN_INLINE qn_part qn_iq3_xxs_part(const qn_low_bit_block *block, uint32_t unit, uint32_t half) {
    static const uint8_t codes[16] = {
        QN_SIGNED_LEVEL(0, 4),  QN_SIGNED_LEVEL(1, 12), QN_SIGNED_LEVEL(2, 20), QN_SIGNED_LEVEL(3, 28),
        QN_SIGNED_LEVEL(4, 36), QN_SIGNED_LEVEL(5, 44), QN_SIGNED_LEVEL(6, 52), QN_SIGNED_LEVEL(7, 62),
    };
    const uint16_t *table = block->lattices->ranks.iq3_xxs;
    qn_ints indexes = qn_run_at(block->from, 2 + 4 * (2 * (size_t)unit + half));
    qn_ints word = qn_run_at(block->from, 66 + 4 * (size_t)unit);

    qn_ints even = qn_look_up_shorts(table, 256, indexes & 0x00ff00ff);
    qn_ints odd = qn_look_up_shorts(table, 256, (qn_ints)((qn_shorts)indexes >> 8));
    qn_part part = qn_iq3_ranks(even, odd, qn_odd_scale(block, word >> 28, 4));
    qn_apply_signs(codes, qn_even_sign_nibbles(qn_two_fields(word >> 14 * half, 7)), &part);
    return part;
}

QN_INLINE qn_part qn_iq3_s_part(const qn_low_bit_block *block, uint32_t unit, uint32_t half) {
    static const uint8_t codes[16] = {
        QN_SIGNED_LEVEL(0, 1), QN_SIGNED_LEVEL(1, 3),  QN_SIGNED_LEVEL(2, 5),  QN_SIGNED_LEVEL(3, 7),
        QN_SIGNED_LEVEL(4, 9), QN_SIGNED_LEVEL(5, 11), QN_SIGNED_LEVEL(6, 13), QN_SIGNED_LEVEL(7, 15),
    };
    const uint16_t *table = block->lattices->ranks.iq3_s;
    qn_ints low_bytes = qn_run_at(block->from, 2 + 4 * (2 * (size_t)unit + half));
    qn_ints ninth_bits = qn_two_fields(qn_bits_at(block->from, 66, 8 * unit) >> 4 * half, 2);
    qn_ints signs = qn_two_fields(qn_run_at(block->from, 74 + 4 * (size_t)unit) >> 16 * half, 8);

    qn_ints even = qn_look_up_shorts(table, 512, (low_bytes & 0x00ff00ff) | (ninth_bits << 8 & 0x01000100));
    qn_ints odd = qn_look_up_shorts(table, 512, (qn_ints)((qn_shorts)low_bytes >> 8) | (ninth_bits << 7 & 0x01000100));
    qn_part part = qn_iq3_ranks(even, odd, qn_odd_scale(block, qn_bits_at(block->from, 106, 4 * unit), 4));
    qn_apply_signs(codes, qn_sign_nibbles(signs), &part);
    return part;
}

QN_INLINE qn_part qn_q1_0_part(const qn_low_bit_block *block, uint32_t unit, uint32_t half) {
    static const uint8_t codes[16] = {QN_SIGNED_LEVEL(0, -1)};
    qn_ints signs = qn_two_fields(qn_run_at(block->from, 2 + 4 * (size_t)unit) >> 16 * half, 8);
    qn_part part = {.scale = block->factor};
    qn_apply_signs(codes, qn_sign_nibbles(signs), &part);
    return part;
}

// A byte is a fraction of 256, so tripling it drops its top digit in base 3. That digit is then found by comparing:
// with the top bit flipped, which tripling keeps, so that the comparison is of signed bytes.
QN_INLINE qn_ints qn_ternary_digit(qn_ints run, uint32_t digit) {
    qn_unsigned_bytes rest = (qn_unsigned_bytes)(run ^ 0x80808080);
    QN_UNROLL
    for (uint32_t i = 0; i < digit; i++) {
        rest += (qn_unsigned_bytes)qn_pin((qn_ints)(rest + rest));
    }
    return (qn_ints)(QN_LEVEL_OFFSET - 1 - ((qn_signed_bytes)rest >= 86 - 128) - ((qn_signed_bytes)rest >= 171 - 128));
}

// The codes of a pair of bits in each byte, which is its level plus 1. Wide partials leave room to put the pair at the
// top of the byte: that makes the levels 64 times as large, and needs no addition.
QN_INLINE qn_ints qn_pair_codes(qn_ints run, size_t pair) {
    _Static_assert(QN_LEVEL_OFFSET == 1 << 6, "a pair of 1 must become the offset");
    return QN_WIDE_PARTIALS ? run << (6 - 2 * pair) & 0xc0c0c0c0
                            : (run >> 2 * pair & 0x03030303) + (QN_LEVEL_OFFSET - 1) * 0x01010101U;
}

// A step of a type that has neither a lattice nor signs.
QN_INLINE qn_ints qn_plain_codes(qn_type type, qn_lanes from, uint32_t unit, size_t half, size_t step) {
    static const uint8_t fp4[16] = {
        QN_SIGNED_LEVEL(0, 0), QN_SIGNED_LEVEL(1, 1), QN_SIGNED_LEVEL(2, 2), QN_SIGNED_LEVEL(3, 3),
        QN_SIGNED_LEVEL(4, 4), QN_SIGNED_LEVEL(5, 6), QN_SIGNED_LEVEL(6, 8), QN_SIGNED_LEVEL(7, 12),
    };
    const size_t part = 2 * (size_t)unit + half;

    switch (type) {
    case QN_TYPE_Q2_0:
        return qn_pair_codes(qn_run_at(from, 2 + 4 * part), step);
    case QN_TYPE_TQ2_0:
        return qn_pair_codes(qn_run_at(from, part / 8 * 32 + 16 * half + 4 * step), unit % 4);
    case QN_TYPE_TQ1_0:
        return part < 10   ? qn_ternary_digit(qn_run_at(from, 16 * half + 4 * step), unit)
               : part < 15 ? qn_ternary_digit(qn_run_at(from, 32 + 4 * step), (uint32_t)part - 10)
                           : qn_ternary_digit(qn_run_at(from, 48), (uint32_t)step);
    default:
        return qn_look_up(fp4, qn_run_at(from, 4 + 8 * part + step % 2 * 4) >> step / 2 * 4 & 0x0f0f0f0f);
    }
}

// An E4M3 number, halved for the doubled levels. As in the decoder, its sign is ignored and the code of NaN is zero.
QN_INLINE qn_floats qn_nvfp4_scale(qn_ints bits) {
    qn_ints magnitude = bits & 0x7f;
    qn_floats scale = qn_select((qn_signed)magnitude < 8, qn_to_floats(magnitude) * 0x1p-10F,
                                (qn_floats)((magnitude << 20) + ((127U - 8) << 23)));
    return (qn_floats)((qn_ints)scale & (qn_ints)((bits & 0xff) != 0x7f));
}

// The first or the second part of a unit.
QN_INLINE qn_part qn_low_bit_part(qn_type type, const qn_low_bit_block *block, uint32_t unit, uint32_t half) {
    switch (type) {
    case QN_TYPE_IQ1_S:
        return qn_iq1_s_part(block, unit, half);
    case QN_TYPE_IQ1_M:
        return qn_iq1_m_part(block, unit, half);
    case QN_TYPE_IQ2_XXS:
        return qn_iq2_xxs_part(block, unit, half);
    case QN_TYPE_IQ2_XS:
        return qn_iq2_xs_part(block, unit, half);
    case QN_TYPE_IQ2_S:
        return qn_iq2_s_part(block, unit, half);
    case QN_TYPE_IQ3_XXS:
        return qn_iq3_xxs_part(block, unit, half);
    case QN_TYPE_IQ3_S:
        return qn_iq3_s_part(block, unit, half);
    case QN_TYPE_Q1_0:
        return qn_q1_0_part(block, unit, half);
    default:
        break;
    }

    qn_part part = {.scale = block->factor};
    if (type == QN_TYPE_NVFP4) {
        part.scale = qn_nvfp4_scale(qn_bits_at(block->from, 0, 16 * unit + 8 * half));
    }
    QN_UNROLL
    for (uint32_t step = 0; step < QN_PART_STEPS; step++) {
        part.codes[step] = qn_plain_codes(type, block->from, unit, half, step);
    }
    return part;
}

// IQ1_M's F16 factor is in the top nibbles of four 16-bit numbers.
QN_INLINE qn_floats qn_iq1_m_factor(qn_lanes from) {
    typedef uint16_t halves __attribute__((vector_size(2 * QN_LANES)));
    qn_ints nibbles = (qn_run_at(from, 48) >> 12 & 0x000f000f) | (qn_run_at(from, 52) >> 4 & 0x0f000f00);
    halves bits = __builtin_convertvector(nibbles | nibbles >> 12, halves);
    return qn_load_f16(&bits);
}

QN_INLINE qn_floats qn_low_bit_factor(qn_low_bit_format format, qn_lanes from) {
    switch (format.type) {
    case QN_TYPE_NVFP4:
        return qn_splat(1);
    case QN_TYPE_IQ1_M:
        return qn_iq1_m_factor(from) * 0.125F;
    case QN_TYPE_IQ1_S:
    case QN_TYPE_IQ2_XXS:
    case QN_TYPE_IQ2_XS:
    case QN_TYPE_IQ2_S:
        return qn_half_at(from, format.half_offset) * 0.125F;
    case QN_TYPE_IQ3_XXS:
        return qn_half_at(from, format.half_offset) * 0.25F;
    case QN_TYPE_Q2_0:
    case QN_TYPE_TQ2_0:
        return qn_half_at(from, format.half_offset) * (QN_WIDE_PARTIALS ? 1.0F / QN_LEVEL_OFFSET : 1);
    default:
        return qn_half_at(from, format.half_offset);
    }
}

#endif
