// Matmul over Q8_N, whose codes need no decoding. For every row count and block, in exact integers,
// sum = fma(the sum over halves of factor x dot, d x scale, sum).
#include "device/cpu/kernels/bounded.h"

enum {
    TILE_ROWS = QN_LANES == 8 ? 6 : QN_INT_TILE_ROWS,
    TILE_BYTES = QN_STRIP_ROWS * QN_BOUNDED_BYTES,
    SCALE_BYTES = QN_STRIP_ROWS * sizeof(uint16_t),
    STEP_BYTES = QN_STRIP_ROWS * 4,
    UNIT_BYTES = QN_STRIP_ROWS * QN_UNIT_SIZE,
    GROUP_BYTES = QN_BOUNDED_BLOCKS * TILE_BYTES,
    UNIT_SHARE = TILE_BYTES / QN_BOUNDED_UNITS,
    MOST_STRIPS = 4, // whose groups fit the first-level cache, for more than one tile of rows
};

typedef qn_ints tile_sums[TILE_ROWS][QN_MOST_TILE_VECTORS];

// Strips that are read abreast, since most cores cannot keep memory busy from one stream: `count` of them, `gap` strips
// apart. During a group the first tile of rows asks for their next one, in turns, and the others for later rows.
typedef struct streams {
    const uint8_t *first; // at the group
    size_t gap_bytes;
    uint32_t count;
    size_t across;
    size_t along;
} streams;

QN_INLINE void fetch_weights(streams *s) {
    QN_UNROLL
    for (size_t line = 0; line < UNIT_SHARE; line += QN_CACHE_LINE) {
        qn_prefetch(s->first, (ptrdiff_t)(s->across + s->along + line));
    }
    s->across += s->gap_bytes;
    if (s->across == s->count * s->gap_bytes) {
        s->across = 0;
        s->along += UNIT_SHARE;
    }
}

QN_INLINE void fetch_rows(const qn_bounded_group *groups, streams *s) {
    QN_UNROLL
    for (size_t line = 0; line < (TILE_ROWS + 5) / 6; line++, s->along += QN_CACHE_LINE) {
        qn_prefetch(groups, (ptrdiff_t)(sizeof(qn_bounded_group[2 * TILE_ROWS]) + s->along));
    }
}

// One group of some rows, times the strips of a pass.
typedef struct piece {
    streams streams;
    size_t blocks;
    const qn_bounded_group *groups;
    float *output;
    size_t output_gap;
    size_t output_stride;
} piece;

// Where a vector of a tile is, in strips that are `gap` apart and vectors of `size`.
QN_INLINE size_t offset_of(size_t vector, size_t gap, size_t size) {
    return vector / QN_STRIP_VECTORS * gap + vector % QN_STRIP_VECTORS * size;
}

// A wide partial is the total itself, and goes on through the block.
QN_INLINE void add_unit(size_t rows, size_t vectors, const uint8_t *codes, size_t gap_bytes,
                        const qn_bounded_group *groups, size_t block, size_t unit, tile_sums totals) {
    tile_sums narrow = {{{0}}};
    qn_ints(*partials)[QN_MOST_TILE_VECTORS] = QN_WIDE_PARTIALS ? totals : narrow;

    QN_UNROLL
    for (size_t step = 0; step < QN_UNIT_STEPS; step++) {
        qn_ints weights[QN_MOST_TILE_VECTORS];
        QN_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            weights[v] = qn_pin(qn_load_ints(codes + step * STEP_BYTES + offset_of(v, gap_bytes, sizeof(qn_ints))));
        }
        QN_UNROLL
        for (size_t i = 0; i < rows * vectors; i++) {
            const qn_bounded_inputs *x = &groups[i / vectors].blocks[block];
            qn_ints *partial = &partials[i / vectors][i % vectors];
            qn_ints before = step == 0 && !QN_WIDE_PARTIALS ? qn_splat_run(&x->starts[unit]) : *partial;
            *partial =
                qn_dot_add_inputs(vectors, before, weights[i % vectors], x->codes + unit * QN_UNIT_SIZE + 4 * step);
        }
    }

    QN_UNROLL
    for (size_t i = 0; i < (QN_WIDE_PARTIALS ? 0 : rows * vectors); i++) {
        size_t r = i / vectors;
        size_t v = i % vectors;
        totals[r][v] = qn_pairs_dot_add_run(totals[r][v], narrow[r][v], &groups[r].blocks[block].factors[unit]);
    }
}

QN_INLINE void add_block(size_t rows, size_t vectors, const piece *p, size_t row, size_t strip, size_t block,
                         streams *s, const qn_bounded_group *fetching) {
    const uint8_t *tile = s->first + strip * s->gap_bytes + block * TILE_BYTES;
    const qn_bounded_group *groups = p->groups + row;
    float *output = p->output + row * p->output_stride + strip * p->output_gap;

    tile_sums totals;
    QN_UNROLL
    for (size_t i = 0; i < rows * vectors; i++) {
        size_t r = i / vectors;
        totals[r][i % vectors] = QN_WIDE_PARTIALS ? qn_splat_run(groups[r].blocks[block].starts) : (qn_ints){0};
    }

#pragma GCC unroll 1
    for (size_t unit = 0; unit < QN_BOUNDED_UNITS; unit++) {
        if (fetching == p->groups) {
            fetch_weights(s);
        } else {
            fetch_rows(fetching, s);
        }
        add_unit(rows, vectors, tile + SCALE_BYTES + unit * UNIT_BYTES, s->gap_bytes, groups, block, unit, totals);
    }

    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        qn_floats scales = qn_load_f16(tile + offset_of(v, s->gap_bytes, QN_LANES * sizeof(uint16_t)));
        QN_UNROLL
        for (size_t r = 0; r < rows; r++) {
            float *sum = output + r * p->output_stride + offset_of(v, p->output_gap, QN_LANES);
            qn_store(sum, qn_fma(qn_to_floats(totals[r][v]), scales * groups[r].blocks[block].scale, qn_load(sum)));
        }
    }
}

// With two strips at a time, the rows go in two halves. Nothing is decoded, so that only saves loads: 27% on Zen 5.
QN_INLINE void add_tile(size_t rows, size_t strips, const piece *p, size_t row) {
    streams s = p->streams;
    s.along = row == 0 ? p->blocks * TILE_BYTES : 0;
    for (size_t i = 0; i < s.count; i++) {
        const size_t half = i % strips;
        for (size_t block = 0; block < p->blocks; block++) {
            add_block(rows / strips, strips * QN_STRIP_VECTORS, p, row + half * (rows / strips), i - half, block, &s,
                      p->groups + row);
        }
    }
}

static void add_piece(const piece *shared, uint32_t row_count) {
    const piece p = *shared; // so that stores to the output cannot be thought to change it
    uint32_t row = 0;
    for (; qn_can_pair(p.streams.count) && row_count - row >= TILE_ROWS; row += TILE_ROWS) {
        add_tile(TILE_ROWS, QN_MOST_TILE_STRIPS, &p, row);
    }
    QN_UNROLL
    for (uint32_t rows = TILE_ROWS; rows > 0; rows--) {
        for (; (rows <= 6 || rows % 4 == 0) && row_count - row >= rows; row += rows) {
            add_tile(rows, 1, &p, row);
        }
    }
}

// Each stream goes on through neighbouring strips, since a new one starts slowly.
void QN_OF_ISA(bounded_matmul)(const qn_matmul *m) {
    const size_t blocks = m->depth / QN_BOUNDED_SIZE;
    const uint32_t abreast = m->rows > TILE_ROWS ? MOST_STRIPS : m->reading.streams;
    const uint32_t passes = (uint32_t)qn_divide_up(m->strip_count, abreast);
    qn_start_streams(m, abreast);
    qn_zero_output(m);

    for (size_t pass = 0; pass < passes; pass++) {
        for (size_t group = 0; group * QN_BOUNDED_BLOCKS < blocks; group++) {
            const piece p = {
                .streams = {.first = m->strips + pass * m->strip_bytes + group * GROUP_BYTES,
                            .gap_bytes = passes * m->strip_bytes,
                            .count = (uint32_t)qn_divide_up(m->strip_count - pass, passes)},
                .blocks = qn_min(blocks - group * QN_BOUNDED_BLOCKS, QN_BOUNDED_BLOCKS),
                .groups = (const qn_bounded_group *)(m->groups + group * m->group_stride),
                .output = m->output + pass * QN_STRIP_ROWS,
                .output_gap = (size_t)passes * QN_STRIP_ROWS,
                .output_stride = m->output_stride,
            };
            add_piece(&p, m->rows);
        }
    }
}
