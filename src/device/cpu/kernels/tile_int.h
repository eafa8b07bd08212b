// The integer tile: some staged rows times some strips, over one group of 256 values.
//
// One formula for each family and every row count, block by block. `dot` is exact, in integers.
//   one scale:   sum = fma(dot, d x scale, sum); with minimums, then sum = fma(m, the inputs' sum, sum)
//   two levels:  sum = fma(sum of part scale x dot, d x scale, sum); with minimums, then
//                sum = fma(sum of part minimum x the codes' sum, -(dmin x scale), sum)
#ifndef QN_KERNELS_TILE_INT_H
#define QN_KERNELS_TILE_INT_H

#include "device/cpu/kernels/codes.h"

enum {
    QN_FEW_ROWS = QN_INT_TILE_ROWS < 4 ? QN_INT_TILE_ROWS : 4, // the most that decode the codes as they go
    QN_TILE_VECTORS = QN_INT_TILE_STRIPS * QN_STRIP_VECTORS,
    QN_STEP_BYTES = 4 * QN_STRIP_ROWS,
    QN_PANEL_STRIP_BYTES = QN_GROUP_SIZE * QN_STRIP_ROWS, // a strip's codes for one group, as [step][row][4]
    QN_WEIGHT_PREFETCH = 2048,
};

// The constants that make one kernel.
typedef struct qn_tile_kind {
    qn_code_format format;
    uint32_t rows;
    uint32_t vectors;
    bool from_panel; // the codes have been expanded already
} qn_tile_kind;

typedef struct qn_tile {
    const uint8_t *tiles; // the first strip's, for this group
    size_t strip_bytes;
    uint32_t blocks;
    const uint8_t *panel;
    const qn_int_group *groups;
    float *output;
    size_t output_stride;
} qn_tile;

typedef qn_ints qn_tile_ints[QN_INT_TILE_ROWS][QN_TILE_VECTORS];

QN_INLINE qn_lanes qn_tile_lanes(const qn_tile *tile, qn_code_format format, uint32_t block, uint32_t vector) {
    const uint8_t *strip = tile->tiles + vector / QN_STRIP_VECTORS * tile->strip_bytes;
    return (qn_lanes){strip + (size_t)block * QN_STRIP_ROWS * format.block_bytes, vector % QN_STRIP_VECTORS * QN_LANES};
}

QN_INLINE size_t qn_panel_offset(size_t step, uint32_t vector) {
    return vector / QN_STRIP_VECTORS * QN_PANEL_STRIP_BYTES + step * QN_STEP_BYTES +
           vector % QN_STRIP_VECTORS * sizeof(qn_ints);
}

// The steps that one partial can hold. A narrow one takes 2 products a step, each of a code and at most 127.
QN_INLINE uint32_t qn_partial_steps(qn_code_format format) {
    uint32_t largest_code = format.centred ? 1U << (format.bits - 1) : (1U << format.bits) - 1;
    uint32_t steps = format.part_size / 4;
    return QN_WIDE_PARTIALS ? steps : (uint32_t)qn_min(steps, INT16_MAX / (2 * 127 * largest_code));
}

// A part's scale in the form that qn_widen takes.
QN_INLINE qn_ints qn_widening_scale(qn_ints scale) {
    return QN_WIDE_PARTIALS ? scale : (scale & 0xffff) | scale << 16;
}

QN_INLINE qn_ints qn_widen(qn_ints partial, qn_ints scale) {
    return QN_WIDE_PARTIALS ? partial * scale : qn_pairs_dot(partial, scale);
}

// Adds a step to a partial, or begins one with it.
QN_INLINE qn_ints qn_dot_step(qn_code_format format, bool begins, qn_ints partial, const uint32_t *start, qn_ints codes,
                              qn_ints x) {
#if QN_WIDE_PARTIALS
    qn_ints offset = qn_splat_run(start) << (format.bits - 1);
#else
    qn_ints offset = (qn_ints)((qn_shorts)qn_splat_run(start) << (format.bits - 1));
    if (format.bits == 8) {
        return qn_dot_signed(codes, x);
    }
#endif
    return begins && !format.centred ? qn_dot(codes, x) : qn_dot_add(begins ? offset : partial, codes, x);
}

// Where a part is: in which block, and for 256-value blocks in which quarter of it.
typedef struct qn_part {
    uint32_t index; // within the group
    uint32_t block;
    uint32_t quarter;
    uint32_t member;
} qn_part;

// totals (+)= scales x the dot products of one part.
QN_INLINE void qn_tile_part(qn_tile_kind kind, const qn_tile *tile, qn_part part, const qn_ints *scales, bool adds,
                            qn_tile_ints totals) {
    const uint32_t steps = kind.format.part_size / 4;
    const uint32_t partial_steps = qn_partial_steps(kind.format);
    qn_tile_ints partials = {{{0}}};

    QN_UNROLL
    for (uint32_t step = 0; step < steps; step++) {
        size_t place = (size_t)part.index * steps + step;
        qn_ints codes[QN_TILE_VECTORS];
        QN_UNROLL
        for (uint32_t v = 0; v < kind.vectors; v++) {
            qn_lanes from = qn_tile_lanes(tile, kind.format, part.block, v);
            codes[v] = kind.from_panel ? qn_pin(qn_load_ints(tile->panel + qn_panel_offset(place, v)))
                                       : qn_codes(kind.format, from, part.quarter, part.member, step);
        }

        QN_UNROLL
        for (uint32_t r = 0; r < kind.rows; r++) {
            const qn_int_group *group = &tile->groups[r];
            qn_ints x = qn_splat_run(group->codes + 4 * place);
            QN_UNROLL
            for (uint32_t v = 0; v < kind.vectors; v++) {
                partials[r][v] = qn_dot_step(kind.format, step % partial_steps == 0, partials[r][v],
                                             &group->starts[part.index], codes[v], x);
                if ((step + 1) % partial_steps == 0) {
                    qn_ints wide = qn_widen(partials[r][v], scales[v]);
                    totals[r][v] = adds || step >= partial_steps ? qn_pin(totals[r][v] + wide) : wide;
                }
            }
        }
    }
}

// Asks for the weights some way ahead of `bytes` that are about to be read.
QN_INLINE void qn_tile_prefetch(qn_tile_kind kind, const qn_tile *tile, size_t offset, size_t bytes) {
    QN_UNROLL
    for (size_t line = 0; line < bytes; line += QN_CACHE_LINE) {
        if (!kind.from_panel) {
            qn_prefetch(tile->tiles + offset + line, QN_WEIGHT_PREFETCH);
        }
    }
}

QN_INLINE void qn_tile_one_scale(qn_tile_kind kind, const qn_tile *tile) {
    const size_t tile_bytes = (size_t)QN_STRIP_ROWS * kind.format.block_bytes;
    qn_ints ones[QN_TILE_VECTORS];
    qn_floats sums[QN_INT_TILE_ROWS][QN_TILE_VECTORS];
    QN_UNROLL
    for (uint32_t i = 0; i < kind.rows * kind.vectors; i++) {
        uint32_t r = i / kind.vectors;
        uint32_t v = i % kind.vectors;
        ones[v] = qn_widening_scale((qn_ints){0} + 1);
        sums[r][v] = qn_load(tile->output + r * tile->output_stride + v * QN_LANES);
    }

    for (uint32_t block = 0; block < tile->blocks; block++) {
        qn_tile_prefetch(kind, tile, block * tile_bytes, tile_bytes);
        qn_tile_ints dots = {{{0}}};
        qn_tile_part(kind, tile, (qn_part){.index = block, .block = block}, ones, false, dots);

        QN_UNROLL
        for (uint32_t v = 0; v < kind.vectors; v++) {
            qn_lanes from = qn_tile_lanes(tile, kind.format, block, v);
            qn_floats scale = qn_block_scale(kind.format, from);
            QN_UNROLL
            for (uint32_t r = 0; r < kind.rows; r++) {
                const qn_int_group *group = &tile->groups[r];
                sums[r][v] = qn_fma(qn_to_floats(dots[r][v]), scale * group->scales[block], sums[r][v]);
                if (!kind.format.centred) {
                    sums[r][v] = qn_fma(qn_block_minimum(from), qn_splat(group->sums.scaled[block]), sums[r][v]);
                }
            }
        }
    }

    QN_UNROLL
    for (uint32_t i = 0; i < kind.rows * kind.vectors; i++) {
        uint32_t r = i / kind.vectors;
        uint32_t v = i % kind.vectors;
        qn_store(tile->output + r * tile->output_stride + v * QN_LANES, sums[r][v]);
    }
}

// The sum over parts of minimum x the codes' sum. Bytes 0 and 2 of a run make one pair, and bytes 1 and 3 another.
QN_INLINE qn_ints qn_minimums_dot(qn_lanes from, const qn_int_group *group) {
    qn_ints total = {0};
    QN_UNROLL
    for (uint32_t pair = 0; pair < 4; pair++) {
        qn_ints minimums = qn_six_bit_bytes(from, true, pair >= 2) >> pair % 2 * 8 & 0x00ff00ff;
        total += qn_pairs_dot(minimums, qn_splat_run(&group->sums.whole[2 * pair]));
    }
    return total;
}

QN_INLINE void qn_tile_two_levels(qn_tile_kind kind, const qn_tile *tile) {
    const size_t quarter_bytes = (size_t)QN_STRIP_ROWS * kind.format.block_bytes / 4;
    qn_ints scales[16][QN_TILE_VECTORS];
    QN_UNROLL
    for (uint32_t v = 0; v < kind.vectors; v++) {
        QN_UNROLL
        for (uint32_t part = 0; part < kind.format.parts; part++) {
            qn_ints four = qn_part_scales(kind.format, qn_tile_lanes(tile, kind.format, 0, v), part / 4);
            scales[part][v] = qn_widening_scale(qn_signed_byte(four, part % 4));
        }
    }

    qn_tile_ints totals = {{{0}}};
#pragma GCC unroll 1
    for (uint32_t quarter = 0; quarter < 4; quarter++) {
        qn_tile_prefetch(kind, tile, quarter * quarter_bytes, quarter_bytes);
        QN_UNROLL
        for (uint32_t member = 0; member < kind.format.parts / 4; member++) {
            qn_part part = {qn_part_of(kind.format, quarter, member), 0, quarter, member};
            qn_tile_part(kind, tile, part, scales[part.index], true, totals);
        }
    }

    QN_UNROLL
    for (uint32_t i = 0; i < kind.rows * kind.vectors; i++) {
        uint32_t r = i % kind.rows;
        uint32_t v = i / kind.rows;
        qn_lanes from = qn_tile_lanes(tile, kind.format, 0, v);
        const qn_int_group *group = &tile->groups[r];
        float *output = tile->output + r * tile->output_stride + v * QN_LANES;

        qn_floats scale = qn_block_scale(kind.format, from) * group->scales[0];
        qn_floats sum = qn_fma(qn_to_floats(totals[r][v]), scale, qn_load(output));
        if (!kind.format.centred) {
            sum = qn_fma(qn_to_floats(qn_minimums_dot(from, group)), -(qn_block_minimum(from) * group->scales[0]), sum);
        }
        qn_store(output, sum);
    }
}

// Adds the products to the output.
QN_INLINE void qn_tile_run(qn_tile_kind kind, const qn_tile *tile) {
    if (kind.format.parts == 1) {
        qn_tile_one_scale(kind, tile);
    } else {
        qn_tile_two_levels(kind, tile);
    }
}

// Expands one strip's codes for a group into its place in a panel.
QN_INLINE void qn_tile_expand(qn_code_format format, const qn_tile *tile, uint8_t *panel) {
    const uint32_t steps = format.part_size / 4;
    const bool one_scale = format.parts == 1;
    const uint32_t members = one_scale ? 1 : format.parts / 4;

    for (uint32_t unit = 0; unit < (one_scale ? tile->blocks : 4); unit++) {
        QN_UNROLL
        for (uint32_t i = 0; i < members * steps; i++) {
            size_t part = one_scale ? unit : qn_part_of(format, unit, i / steps);
            for (uint32_t v = 0; v < QN_STRIP_VECTORS; v++) {
                qn_lanes from = qn_tile_lanes(tile, format, one_scale ? unit : 0, v);
                qn_store_ints(panel + qn_panel_offset(part * steps + i % steps, v),
                              qn_codes(format, from, unit, i / steps, i % steps));
            }
        }
    }
}

#endif
