// The integer tile: some staged rows times one strip or two, over one group of 256 values. It begins, takes the
// group's units of 32 values in turns, and ends; a caller may interleave the turns of several tiles.
//
// One formula for each family and every row count, block by block. `dot` is exact, in integers.
//   one scale:   sum = fma(dot, d x scale, sum); with minimums, then sum = fma(m, the inputs' sum, sum)
//     or, with wide partials, total = fma(dot x its power of two, d, total), and the minimums likewise;
//                then once for the group, sum = fma(total, scale, sum)
//   two levels:  sum = fma(sum of part scale x dot, d x scale, sum); with minimums, then
//                sum = fma(sum of part minimum x the codes' sum, -(dmin x scale), sum)
#ifndef QN_KERNELS_TILE_INT_H
#define QN_KERNELS_TILE_INT_H

#include "device/cpu/kernels/codes.h"
#include "quant/half.h"

enum {
    QN_STEP_BYTES = 4 * QN_STRIP_ROWS,
    QN_PANEL_STRIP_BYTES = QN_GROUP_SIZE * QN_STRIP_ROWS, // a strip's codes for one group, as [step][row][4]
    QN_MAX_PARTS = 16,
};

// The constants that make one kernel.
typedef struct qn_tile_kind {
    qn_tile_format format;
    uint32_t rows;
    uint32_t vectors; // of each row: QN_STRIP_VECTORS for each strip
    bool from_panel;  // the codes have been expanded already
} qn_tile_kind;

typedef struct qn_tile {
    const uint8_t *tiles; // the strip's, for this group
    const uint8_t *panel;
    const qn_int_group *groups;
    float *output;
    size_t output_stride;
    size_t gap_bytes; // from the first strip to the second
    size_t output_gap;
} qn_tile;

// Floats with one scale; the integer totals of a block with two levels.
typedef qn_ints qn_tile_sums[QN_INT_TILE_ROWS][QN_MOST_TILE_VECTORS];

// With two levels: from qn_widening_scale, for each part or each first of a pair.
typedef qn_ints qn_tile_scales[QN_MAX_PARTS][QN_MOST_TILE_VECTORS];

QN_INLINE size_t qn_tile_bytes(qn_tile_format format) {
    return (size_t)QN_STRIP_ROWS * qn_unit_offset(format, format.units);
}

// The tile that holds a unit of the group.
QN_INLINE qn_lanes qn_tile_lanes(const qn_tile *tile, qn_tile_format format, uint32_t unit, uint32_t vector) {
    const uint8_t *tiles = tile->tiles + vector / QN_STRIP_VECTORS * tile->gap_bytes;
    return (qn_lanes){tiles + (format.units == 1 ? unit * qn_tile_bytes(format) : 0),
                      vector % QN_STRIP_VECTORS * QN_LANES};
}

QN_INLINE qn_ints qn_tile_codes(const qn_tile *tile, qn_tile_format format, uint32_t unit, uint32_t step,
                                uint32_t vector) {
    return qn_codes(format, qn_tile_lanes(tile, format, unit, vector), format.units == 1 ? 0 : unit, step);
}

QN_INLINE size_t qn_panel_offset(size_t unit, size_t step, size_t vector) {
    return vector / QN_STRIP_VECTORS * QN_PANEL_STRIP_BYTES + (unit * QN_UNIT_STEPS + step) * QN_STEP_BYTES +
           vector % QN_STRIP_VECTORS * sizeof(qn_ints);
}

QN_INLINE float *qn_tile_output(const qn_tile *tile, size_t row, size_t vector) {
    return tile->output + row * tile->output_stride + vector / QN_STRIP_VECTORS * tile->output_gap +
           vector % QN_STRIP_VECTORS * QN_LANES;
}

// Whether the dot products of two parts share a wide partial, 16 bits each, so that one multiply scales both. They fit,
// because of the limit that staging puts on each 16 codes.
QN_INLINE bool qn_pairs_parts(qn_tile_format format) {
    if (!QN_WIDE_PARTIALS || format.units == 1) {
        return false;
    }
    uint32_t largest_code = format.centred ? 1U << (qn_code_bits(format) - 1) : (1U << qn_code_bits(format)) - 1;
    return largest_code * QN_MOST_IN_16_CODES * (format.part_size / 16) <= INT16_MAX;
}

// Whether a dot product grows in the last places of a float, whose exponent then scales it. With a multiply for that,
// Zen 4 was 11% slower.
QN_INLINE bool qn_grows_in_floats(qn_tile_format format) {
    return QN_WIDE_PARTIALS && format.units == 1;
}

// The units that qn_tile_turn takes.
QN_INLINE uint32_t qn_turn_units(qn_tile_format format) {
    return qn_pairs_parts(format) ? 2 * format.part_size / QN_UNIT_SIZE : 1;
}

// The steps that one partial can hold. A narrow one takes 2 products a step, each of a code and at most 127.
QN_INLINE uint32_t qn_partial_steps(qn_tile_format format) {
    uint32_t bits = qn_code_bits(format);
    uint32_t largest_code = format.centred ? 1U << (bits - 1) : (1U << bits) - 1;
    uint32_t largest_sum = QN_WIDE_PARTIALS ? INT32_MAX : INT16_MAX;
    return (uint32_t)qn_min(format.part_size / 4, largest_sum / (2 * 127 * largest_code));
}

// A partial as a 32-bit sum, times a scale from qn_widening_scale.
QN_INLINE qn_ints qn_widen(qn_ints partial, qn_ints scale) {
    return QN_WIDE_PARTIALS ? partial * scale : qn_pairs_dot(partial, scale);
}

// The scale of a part, or those of a pair of parts with the first in the high half.
QN_INLINE qn_ints qn_widening_scale(qn_tile_format format, qn_lanes from, uint32_t part) {
    qn_ints four = qn_part_scales(format, from, part / 4);
    if (QN_WIDE_PARTIALS && !qn_pairs_parts(format)) {
        return qn_signed_byte(four, part % 4);
    }
    return qn_signed_byte_pair(four, part % 4 + qn_pairs_parts(format), part % 4);
}

// Where a part's partial starts, unless that is 0: see qn_int_group.
QN_INLINE qn_ints qn_partial_start(qn_tile_format format, const qn_int_group *group, size_t part) {
    uint32_t shift = qn_code_bits(format) - 1;
    if (qn_grows_in_floats(format)) {
        return qn_splat_run(&group->starts[part + (format.centred ? 0 : QN_SECOND_STARTS)]);
    }
    if (QN_WIDE_PARTIALS) {
        return qn_pin(qn_splat_run(&group->starts[part])) << shift;
    }

    bool spans_two = format.units > 1 && format.part_size == 32;
    qn_ints first = qn_splat_run(&group->starts[spans_two ? 2 * part : part]);
    qn_ints second = spans_two ? qn_splat_run(&group->starts[2 * part + 1]) : (qn_ints){0};
    return (qn_ints)(((qn_shorts)first + (qn_shorts)second) << shift);
}

// Adds a step to a partial, or begins one with it.
QN_INLINE qn_ints qn_dot_step(qn_tile_kind kind, bool begins, qn_ints partial, qn_ints start, qn_ints codes,
                              const int8_t *x) {
    const qn_tile_format format = kind.format;
#if !QN_WIDE_PARTIALS
    if (qn_code_bits(format) == 8) {
        return qn_dot_signed(codes, qn_splat_run(x));
    }
#endif
    return begins && !format.centred && !qn_grows_in_floats(format)
               ? qn_dot(codes, qn_splat_run(x))
               : qn_dot_add_inputs(kind.vectors, begins ? start : partial, codes, x);
}

// Two steps whose codes share a run go one after the other.
QN_INLINE uint32_t qn_step_of_turn(qn_tile_format format, uint32_t turn) {
    return format.part_size == QN_UNIT_SIZE ? turn / 2 + turn % 2 * 4 : turn;
}

QN_INLINE qn_ints qn_step_codes(qn_tile_kind kind, const qn_tile *tile, uint32_t unit, uint32_t step, uint32_t vector) {
    return qn_pin(kind.from_panel ? qn_load_ints(tile->panel + qn_panel_offset(unit, step, vector))
                                  : qn_tile_codes(tile, kind.format, unit, step, vector));
}

QN_INLINE const int8_t *qn_step_inputs(const qn_int_group *group, size_t unit, size_t step) {
    return group->codes + unit * QN_UNIT_SIZE + 4 * step;
}

// Adds scales x the dot products of a pair of parts to the totals. The first product moves to the high half of its
// partial, and the second grows in the low half, over a bias that keeps it from borrowing.
QN_INLINE void qn_tile_pair_dots(qn_tile_kind kind, const qn_tile *tile, uint32_t first_unit, qn_tile_scales scales,
                                 qn_tile_sums totals) {
    const qn_tile_format format = kind.format;
    const uint32_t part_steps = format.part_size / 4;
    const size_t first_part = (size_t)first_unit * (QN_UNIT_SIZE / format.part_size);
    const qn_ints bias = qn_pin(0x8000 + (qn_ints){0});
    qn_tile_sums partials = {{{0}}};

    QN_UNROLL
    for (uint32_t turn = 0; turn < 2 * part_steps; turn++) {
        uint32_t unit = first_unit + turn / QN_UNIT_STEPS;
        uint32_t step = qn_step_of_turn(format, turn % QN_UNIT_STEPS);

        qn_ints codes[QN_MOST_TILE_VECTORS];
        QN_UNROLL
        for (uint32_t v = 0; v < kind.vectors; v++) {
            codes[v] = qn_step_codes(kind, tile, unit, step, v);
        }

        QN_UNROLL
        for (uint32_t i = 0; i < kind.rows * kind.vectors; i++) {
            uint32_t r = i / kind.vectors;
            uint32_t v = i % kind.vectors;
            const qn_int_group *group = &tile->groups[r];

            // Spread over three steps, these run beside the multiplies.
            if (turn == part_steps) {
                partials[r][v] <<= 16;
            } else if (turn == part_steps + 1) {
                partials[r][v] += bias;
            } else if (turn == part_steps + 2 && format.centred) {
                partials[r][v] += qn_partial_start(format, group, QN_SECOND_STARTS + unit);
            }

            partials[r][v] =
                qn_dot_add_inputs(kind.vectors, partials[r][v], codes[v], qn_step_inputs(group, unit, step));
            if (turn + 1 == 2 * part_steps) {
                totals[r][v] = qn_pairs_dot_add(totals[r][v], partials[r][v] ^ bias, scales[first_part][v]);
            }
        }
    }
}

// Adds scales x the dot products of one unit to the totals; or with no scales, sets the totals to the dot products.
QN_INLINE void qn_tile_dots(qn_tile_kind kind, const qn_tile *tile, uint32_t unit, qn_tile_scales scales,
                            qn_tile_sums totals) {
    const qn_tile_format format = kind.format;
    const uint32_t partial_steps = qn_partial_steps(format);
    const uint32_t parts = QN_UNIT_SIZE / format.part_size;
    qn_tile_sums partials = {{{0}}};

    QN_UNROLL
    for (uint32_t turn = 0; turn < QN_UNIT_STEPS; turn++) {
        uint32_t step = qn_step_of_turn(format, turn);
        size_t part = (size_t)unit * parts + step * parts / QN_UNIT_STEPS;

        qn_ints codes[QN_MOST_TILE_VECTORS];
        QN_UNROLL
        for (uint32_t v = 0; v < kind.vectors; v++) {
            codes[v] = qn_step_codes(kind, tile, unit, step, v);
        }

        QN_UNROLL
        for (uint32_t i = 0; i < kind.rows * kind.vectors; i++) {
            uint32_t r = i / kind.vectors;
            uint32_t v = i % kind.vectors;
            const qn_int_group *group = &tile->groups[r];
            const int8_t *x = qn_step_inputs(group, unit, step);
            partials[r][v] = qn_dot_step(kind, turn % partial_steps == 0, partials[r][v],
                                         qn_partial_start(format, group, part), codes[v], x);

            if ((turn + 1) % partial_steps == 0) {
                const qn_ints one = (qn_ints){0} + (QN_WIDE_PARTIALS ? 1 : 0x10001);
                qn_ints wide = qn_widen(partials[r][v], format.units > 1 ? scales[part][v] : one);
                totals[r][v] = format.units > 1 || turn >= partial_steps ? qn_pin(totals[r][v] + wide) : wide;
            }
        }
    }
}

QN_INLINE void qn_tile_begin(qn_tile_kind kind, const qn_tile *tile, qn_tile_scales scales, qn_tile_sums sums) {
    const qn_tile_format format = kind.format;
    const uint32_t parts = format.units == 1 ? 0 : QN_GROUP_SIZE / format.part_size;

    QN_UNROLL
    for (uint32_t v = 0; v < kind.vectors; v++) {
        QN_UNROLL
        for (uint32_t r = 0; r < kind.rows; r++) {
            sums[r][v] = format.units == 1 && !qn_grows_in_floats(format) ? qn_load_ints(qn_tile_output(tile, r, v))
                                                                          : (qn_ints){0};
        }

        QN_UNROLL
        for (uint32_t part = 0; part < parts; part += 1 + qn_pairs_parts(format)) {
            scales[part][v] = qn_widening_scale(format, qn_tile_lanes(tile, format, 0, v), part);
        }
    }
}

// With one scale: adds a unit's dot products to the sums.
QN_INLINE void qn_tile_scale(qn_tile_kind kind, const qn_tile *tile, uint32_t unit, qn_tile_sums dots,
                             qn_tile_sums sums) {
    QN_UNROLL
    for (uint32_t v = 0; v < kind.vectors; v++) {
        qn_lanes from = qn_tile_lanes(tile, kind.format, unit, v);
        qn_floats scale = qn_block_scale(kind.format, from);
        QN_UNROLL
        for (uint32_t r = 0; r < kind.rows; r++) {
            const qn_int_group *group = &tile->groups[r];
            qn_floats sum = (qn_floats)sums[r][v];
            if (qn_grows_in_floats(kind.format)) {
                sum = qn_fma((qn_floats)dots[r][v] - qn_float_from_bits(group->starts[QN_SECOND_STARTS + unit]), scale,
                             sum);
            } else {
                sum = qn_fma(qn_to_floats(dots[r][v]), scale * group->scales[unit], sum);
            }
            if (!kind.format.centred) {
                sum = qn_fma(qn_block_minimum(from), qn_splat(group->sums[unit]), sum);
            }
            sums[r][v] = (qn_ints)sum;
        }
    }
}

// Takes qn_turn_units units, from `unit`.
QN_INLINE void qn_tile_turn(qn_tile_kind kind, const qn_tile *tile, uint32_t unit, qn_tile_scales scales,
                            qn_tile_sums sums) {
    if (qn_pairs_parts(kind.format)) {
        qn_tile_pair_dots(kind, tile, unit, scales, sums);
        return;
    }
    if (kind.format.units > 1) {
        qn_tile_dots(kind, tile, unit, scales, sums);
        return;
    }

    qn_tile_sums dots = {{{0}}};
    qn_tile_dots(kind, tile, unit, scales, dots);
    qn_tile_scale(kind, tile, unit, dots, sums);
}

// The sum over parts of minimum x the codes' sum. Bytes 0 and 2 of a run make one pair, and bytes 1 and 3 another.
QN_INLINE qn_ints qn_minimums_dot(qn_tile_format format, qn_lanes from, const qn_int_group *group) {
    const int16_t *sums = format.part_size == 16 ? group->sums_of_16 : group->sums_of_32;
    const uint32_t pairs = QN_GROUP_SIZE / format.part_size / 2;

    qn_ints total = {0};
    QN_UNROLL
    for (uint32_t pair = 0; pair < pairs; pair++) {
        qn_ints minimums = qn_part_minimums(format, from, pair / 2) >> pair % 2 * 8 & 0x00ff00ff;
        total = pair == 0 ? qn_pairs_dot(minimums, qn_splat_run(sums))
                          : qn_pairs_dot_add_run(total, minimums, sums + 2 * pair);
    }
    return total;
}

// Leaves the output with the group's products added.
QN_INLINE void qn_tile_end(qn_tile_kind kind, const qn_tile *tile, qn_tile_sums sums) {
    qn_floats results[QN_INT_TILE_ROWS];

    QN_UNROLL
    for (uint32_t v = 0; v < kind.vectors; v++) {
        qn_lanes from = qn_tile_lanes(tile, kind.format, 0, v);
        QN_UNROLL
        for (uint32_t r = 0; r < kind.rows; r++) {
            const qn_int_group *group = &tile->groups[r];
            results[r] = (qn_floats)sums[r][v];
            if (qn_grows_in_floats(kind.format)) {
                qn_floats scale = qn_splat(group->scale / (float)(1U << qn_code_lift(kind.format)));
                results[r] = qn_fma(results[r], scale, qn_load(qn_tile_output(tile, r, v)));
            }
            if (kind.format.units > 1) {
                results[r] = qn_fma(qn_to_floats(sums[r][v]), qn_block_scale(kind.format, from) * group->scale,
                                    qn_load(qn_tile_output(tile, r, v)));
            }
            if (kind.format.units > 1 && !kind.format.centred) {
                results[r] = qn_fma(qn_to_floats(qn_minimums_dot(kind.format, from, group)),
                                    -(qn_block_minimum(from) * group->scale), results[r]);
            }
        }

        // Stored only now: the compiler would take a store to change the weights, and decode the minimums again.
        QN_UNROLL
        for (uint32_t r = 0; r < kind.rows; r++) {
            qn_store(qn_tile_output(tile, r, v), results[r]);
        }
    }
}

#endif
