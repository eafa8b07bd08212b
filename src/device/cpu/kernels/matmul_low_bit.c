// Matmul over the low-bit types. One row decodes the weights as it goes. More rows first expand a panel of codes and
// scales, and then share one kernel whatever the type.
//
// One formula for every row count, group by group. `dot` is exact, in integers.
//   total = fma(dot, the part's scale, total) for each part, from zero; then sum = fma(total, the inputs' scale, sum)
#include "device/cpu/kernels/low_bit_codes.h"

enum {
    GROUP_PARTS = QN_GROUP_SIZE / QN_PART_SIZE,
    PANEL_STRIPS = 4,
    TILE_ROWS = 8,
    TILE_VECTORS = QN_LANES == 16 ? 2 : 1,
};

// One group of QN_LANES rows of weights.
typedef qn_part expanded[GROUP_PARTS];

_Static_assert(sizeof(expanded[PANEL_STRIPS][QN_STRIP_VECTORS]) <= QN_PANEL_BYTES, "the panel must fit its scratch");

// Where some rows' weights for one group are.
typedef struct weights {
    qn_lanes from;
    uint32_t units;
    const qn_lattices *lattices;
    ptrdiff_t ahead; // how far on to ask for memory, in bytes
} weights;

typedef void expander(const weights *w, qn_part *parts);

QN_INLINE qn_floats add_part(qn_floats total, const qn_part *part, const qn_low_bit_group *group, size_t index) {
    qn_ints dot = {0};
    QN_UNROLL
    for (size_t first = 0; first < QN_PART_STEPS; first += QN_LEVEL_PARTIAL_STEPS) {
        qn_ints partial = qn_splat_run(&group->starts[(index * QN_PART_STEPS + first) / QN_LEVEL_PARTIAL_STEPS]);
        QN_UNROLL
        for (size_t step = first; step < first + QN_LEVEL_PARTIAL_STEPS; step++) {
            partial = qn_dot_add_run(partial, part->codes[step], group->codes + index * QN_PART_SIZE + 4 * step);
        }
        dot += QN_WIDE_PARTIALS ? partial : qn_pairs_dot(partial, (qn_ints){0} + 0x10001);
    }
    return (qn_floats)qn_pin((qn_ints)qn_fma(qn_to_floats(dot), part->scale, total));
}

QN_INLINE void add_total(float *output, qn_floats total, const qn_low_bit_group *group) {
    qn_store(output, qn_fma(total, qn_splat(group->scale), qn_load(output)));
}

// What becomes of decoded parts: they are multiplied by a row and totalled, or else stored.
typedef struct sink {
    qn_floats total;
    const qn_low_bit_group *group;
    qn_part *parts;
    bool multiplies;
} sink;

// `first` is the block's first unit in its group.
QN_INLINE void decode_unit(qn_low_bit_format format, const weights *w, const qn_low_bit_block *block, size_t first,
                           uint32_t unit, sink *to) {
    // A strip's vectors share out the lines of its tile.
    const size_t share = qn_divide_up((size_t)QN_LANES * format.block_bytes, format.units);
    QN_UNROLL
    for (size_t line = 0; line < share; line += QN_CACHE_LINE) {
        qn_prefetch(block->from.tile + (size_t)block->from.lane * format.block_bytes + unit * share,
                    w->ahead + (ptrdiff_t)line);
    }

    QN_UNROLL
    for (uint32_t half = 0; half < 2; half++) {
        const qn_part part = qn_low_bit_part(format.type, block, unit, half);
        const size_t index = 2 * (first + unit) + half;
        if (to->multiplies) {
            to->total = add_part(to->total, &part, to->group, index);
        } else {
            to->parts[index] = part;
        }
    }
}

QN_INLINE void decode_group(qn_low_bit_format format, const weights *w, sink *to) {
    qn_low_bit_block block = {.from = w->from, .lattices = w->lattices};
    const uint32_t units = format.units * QN_UNIT_SIZE == QN_GROUP_SIZE ? format.units : w->units;

    for (uint32_t first = 0; first < units; first += format.units) {
        block.factor = qn_low_bit_factor(format, block.from);
        if (qn_is_lattice(format.type)) { // a unit of these is long enough
#pragma GCC unroll 1
            for (uint32_t unit = 0; unit < format.units; unit++) {
                decode_unit(format, w, &block, first, unit, to);
            }
        } else {
            QN_UNROLL
            for (uint32_t unit = 0; unit < format.units; unit++) {
                decode_unit(format, w, &block, first, unit, to);
            }
        }
        block.from.tile += (size_t)QN_STRIP_ROWS * format.block_bytes;
    }
}

QN_INLINE size_t group_bytes_of(qn_low_bit_format format) {
    return (size_t)QN_STRIP_ROWS * format.block_bytes * (QN_GROUP_SIZE / QN_UNIT_SIZE / format.units);
}

QN_INLINE qn_lanes lanes_of(const qn_matmul *m, size_t group_bytes, size_t group, uint32_t column) {
    return (qn_lanes){m->strips + column / QN_STRIP_ROWS * m->strip_bytes + group * group_bytes,
                      column % QN_STRIP_ROWS};
}

QN_INLINE const qn_low_bit_group *staged(const qn_matmul *m, size_t group) {
    return (const qn_low_bit_group *)(m->groups + group * m->group_stride);
}

// One stream of memory is enough at these widths, if it asks as far ahead as several would between them.
QN_INLINE void one_row(qn_low_bit_format format, const qn_matmul *m) {
    const size_t ahead = qn_max((size_t)m->reading.streams * m->reading.prefetch, 2 * group_bytes_of(format));
    weights w = {.lattices = qn_lattice_points(), .ahead = (ptrdiff_t)ahead};

    for (uint32_t first = 0; first < m->strip_count * QN_STRIP_ROWS; first += QN_STRIP_ROWS) {
        for (size_t group = 0; group * QN_GROUP_SIZE < m->depth; group++) {
            w.units = qn_units_of(m, group);
#pragma GCC unroll 1
            for (uint32_t column = first; column < first + QN_STRIP_ROWS; column += QN_LANES) {
                sink to = {.multiplies = true, .group = staged(m, group)};
                w.from = lanes_of(m, group_bytes_of(format), group, column);
                decode_group(format, &w, &to);
                add_total(m->output + column, to.total, to.group);
            }
        }
    }
}

// Some staged rows times some columns of the panel.
typedef struct tile {
    const qn_low_bit_group *groups;
    const qn_part *panel;
    uint32_t parts;
    float *output;
    size_t output_stride;
} tile;

QN_INLINE void multiply_tile(uint32_t rows, uint32_t vectors, const tile *t) {
    qn_floats totals[TILE_ROWS][TILE_VECTORS] = {{{0}}};

#pragma GCC unroll 1
    for (size_t index = 0; index < t->parts; index++) {
        // The staged rows of a long prompt are in the last-level cache at best.
        const size_t share = qn_divide_up(sizeof(qn_low_bit_group[TILE_ROWS]), GROUP_PARTS);
        QN_UNROLL
        for (size_t line = 0; line < share && rows == TILE_ROWS; line += QN_CACHE_LINE) {
            qn_prefetch(t->groups, (ptrdiff_t)((2 * GROUP_PARTS + index) * share + line));
        }

        qn_part parts[TILE_VECTORS];
        QN_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            parts[v].scale = t->panel[v * GROUP_PARTS + index].scale;
            QN_UNROLL
            for (uint32_t step = 0; step < QN_PART_STEPS; step++) {
                parts[v].codes[step] = qn_pin(t->panel[v * GROUP_PARTS + index].codes[step]);
            }
        }

        QN_UNROLL
        for (uint32_t i = 0; i < rows * vectors; i++) {
            qn_floats *total = &totals[i / vectors][i % vectors];
            *total = add_part(*total, &parts[i % vectors], &t->groups[i / vectors], index);
        }
    }

    QN_UNROLL
    for (size_t i = 0; i < (size_t)rows * vectors; i++) {
        add_total(t->output + i / vectors * t->output_stride + i % vectors * QN_LANES, totals[i / vectors][i % vectors],
                  &t->groups[i / vectors]);
    }
}

QN_INLINE void multiply_rows(uint32_t rows, uint32_t vectors, tile t) {
    for (; vectors >= TILE_VECTORS; vectors -= TILE_VECTORS) {
        multiply_tile(rows, TILE_VECTORS, &t);
        t.panel += (size_t)TILE_VECTORS * GROUP_PARTS;
        t.output += (size_t)TILE_VECTORS * QN_LANES;
    }
    if (TILE_VECTORS > 1 && vectors > 0) {
        multiply_tile(rows, 1, &t);
    }
}

// In tiles of 8 rows, and then of 4, 2 and 1.
static void multiply_panel(uint32_t row_count, uint32_t vectors, tile t) {
    QN_UNROLL
    for (uint32_t halvings = 0; halvings < 4; halvings++) {
        const uint32_t rows = TILE_ROWS >> halvings;
        for (; row_count >= rows; row_count -= rows) {
            multiply_rows(rows, vectors, t);
            t.groups += rows;
            t.output += rows * t.output_stride;
        }
    }
}

static void many_rows(expander *expand, size_t group_bytes, const qn_matmul *m) {
    weights w = {.lattices = qn_lattice_points(), .ahead = (ptrdiff_t)group_bytes};
    qn_part *panel = m->panel;

    for (uint32_t strip = 0; strip < m->strip_count; strip += PANEL_STRIPS) {
        const uint32_t first = strip * QN_STRIP_ROWS;
        const uint32_t vectors = (uint32_t)qn_min(m->strip_count - strip, PANEL_STRIPS) * QN_STRIP_VECTORS;

        for (size_t group = 0; group * QN_GROUP_SIZE < m->depth; group++) {
            w.units = qn_units_of(m, group);
            for (uint32_t v = 0; v < vectors; v++) {
                w.from = lanes_of(m, group_bytes, group, first + v * QN_LANES);
                expand(&w, panel + (size_t)v * GROUP_PARTS);
            }
            multiply_panel(m->rows, vectors,
                           (tile){staged(m, group), panel, 2 * w.units, m->output + first, m->output_stride});
        }
    }
}

QN_INLINE void matmul(qn_low_bit_format format, expander *expand, const qn_matmul *shared) {
    const qn_matmul m = *shared; // so that stores to the output cannot be thought to change it
    qn_zero_output(&m);
    if (m.rows == 1) {
        one_row(format, &m);
    } else {
        many_rows(expand, group_bytes_of(format), shared);
    }
}

#define DEFINE_KERNEL(type, ...)                                                                                       \
    static void expand_##type(const weights *shared, qn_part *parts) {                                                 \
        const weights w = *shared;                                                                                     \
        decode_group((qn_low_bit_format){QN_TYPE_##type, __VA_ARGS__}, &w, &(sink){.parts = parts});                   \
    }                                                                                                                  \
    static void matmul_##type(const qn_matmul *m) {                                                                    \
        matmul((qn_low_bit_format){QN_TYPE_##type, __VA_ARGS__}, expand_##type, m);                                    \
    }
QN_LOW_BIT_FORMATS(DEFINE_KERNEL)

#define KERNEL_ROW(type, ...)                                                                                          \
    [QN_TYPE_##                                                                                                        \
        type] = {QN_IS_STAGED_ACROSS(QN_TYPE_##type) ? QN_STAGING_LOW_BIT_ACROSS : QN_STAGING_LOW_BIT, matmul_##type},

qn_matmul_kernel QN_OF_ISA(low_bit_matmul)(qn_type type) {
    static const qn_matmul_kernel kernels[QN_TYPE_LIMIT] = {QN_LOW_BIT_FORMATS(KERNEL_ROW)};
    return kernels[type];
}
