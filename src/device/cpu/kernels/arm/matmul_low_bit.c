// The low-bit types: matmul for one row, and expanding them for more. Decoding is most of the work of both.
#include "device/cpu/kernels/arm/integers.h"
#include "device/cpu/kernels/low_bit_codes.h"

static const qn_part_form form = {QN_PART_SIZE, false, QN_LEVEL_OFFSET, 2 * QN_LEVEL_OFFSET - 1};

// Four columns of a group. They are multiplied by `row` and totalled, or if that is NULL, stored.
typedef struct columns {
    const uint8_t *tiles;
    uint32_t units;
    uint32_t vector;
    const qn_lattices *lattices;

    const qn_staged_group *row;
    qn_floats total;
    qn_expanded *expanded;
} columns;

QN_INLINE void take_part(bool multiplies, columns *c, size_t index, const qn_part *part) {
    if (!multiplies) {
        QN_UNROLL
        for (size_t step = 0; step < QN_PART_STEPS; step++) {
            c->expanded->codes[index * QN_PART_STEPS + step][c->vector] =
                qn_less_offset(part->codes[step], form.offset);
        }
        c->expanded->factors.scales[index][c->vector] = part->scale;
        return;
    }

    const qn_ints x = qn_load_ints(c->row->codes + index * QN_PART_SIZE);
    qn_dots dots = {.sums = qn_splat_run(&c->row->bases[index / 2])};
    QN_UNROLL
    for (uint32_t step = 0; step < QN_PART_STEPS; step++) {
        qn_dots_add(&dots, form.largest, step, QN_PART_STEPS, part->codes[step], x, step);
    }
    qn_floats exact = (qn_floats)dots.sums - qn_zero_of_part(form, c->row, index / 2, index);
    c->total = (qn_floats)qn_pin((qn_ints)qn_fma(exact, part->scale, c->total));
}

// `first` is the block's first unit in its group.
QN_INLINE void take_unit(qn_type type, bool multiplies, columns *c, const qn_low_bit_block *block, size_t first,
                         uint32_t unit) {
    QN_UNROLL
    for (uint32_t half = 0; half < 2; half++) {
        const qn_part part = qn_low_bit_part(type, block, unit, half);
        take_part(multiplies, c, 2 * (first + unit) + half, &part);
    }
}

QN_INLINE size_t group_bytes_of(qn_low_bit_format format) {
    return (size_t)QN_STRIP_ROWS * format.block_bytes * QN_GROUP_UNITS / format.units;
}

// A strip's four vectors share out the requests for its next group.
QN_INLINE void take_columns(qn_low_bit_format format, bool multiplies, columns *c) {
    const size_t share = group_bytes_of(format) / QN_STRIP_VECTORS;
    qn_prefetch_run(c->tiles + c->vector * share, (ptrdiff_t)group_bytes_of(format), share);

    qn_low_bit_block block = {.from = {c->tiles, c->vector * QN_LANES}, .lattices = c->lattices};
    for (uint32_t first = 0; first < (format.units == QN_GROUP_UNITS ? QN_GROUP_UNITS : c->units);
         first += format.units, block.from.tile += (size_t)QN_STRIP_ROWS * format.block_bytes) {
        block.factor = qn_low_bit_factor(format, block.from);

        // Only the plain types need the unit as a constant.
        const uint32_t looped = qn_is_lattice(format.type) ? format.units : 0;
#pragma GCC unroll 1
        for (uint32_t unit = 0; unit < looped; unit++) {
            take_unit(format.type, multiplies, c, &block, first, unit);
        }
        QN_UNROLL
        for (uint32_t unit = looped; unit < format.units; unit++) {
            take_unit(format.type, multiplies, c, &block, first, unit);
        }
    }
}

QN_INLINE void one_row(qn_low_bit_format format, const qn_matmul *shared) {
    const qn_matmul m = *shared; // so that stores to the output cannot be thought to change it
    columns c = {.lattices = qn_lattice_points()};

    for (size_t strip = 0; strip < m.strip_count; strip++) {
        for (size_t group = 0; group * QN_GROUP_SIZE < m.depth; group++) {
            c.tiles = m.strips + strip * m.strip_bytes + group * group_bytes_of(format);
            c.units = qn_units_of(&m, group);
            c.row = qn_staged(&m, group);
#pragma GCC unroll 1
            for (c.vector = 0; c.vector < QN_STRIP_VECTORS; c.vector++) {
                c.total = qn_splat(0);
                take_columns(format, true, &c);
                qn_add_total(m.output + strip * QN_STRIP_ROWS + (size_t)c.vector * QN_LANES, c.total, c.row);
            }
        }
    }
}

QN_INLINE void expand(qn_low_bit_format format, columns c) {
#pragma GCC unroll 1
    for (; c.vector < QN_STRIP_VECTORS; c.vector++) {
        take_columns(format, false, &c);
    }
}

#define DEFINE_KERNELS(type, ...)                                                                                      \
    static void matmul_##type(const qn_matmul *m) {                                                                    \
        one_row((qn_low_bit_format){QN_TYPE_##type, __VA_ARGS__}, m);                                                  \
    }                                                                                                                  \
    static void expand_##type(const uint8_t *tiles, uint32_t units, qn_expanded *expanded) {                           \
        expand((qn_low_bit_format){QN_TYPE_##type, __VA_ARGS__},                                                       \
               (columns){tiles, units, .lattices = qn_lattice_points(), .expanded = expanded});                        \
    }
QN_LOW_BIT_FORMATS(DEFINE_KERNELS)

#define TYPE_ROW(type, units, block_bytes, ...)                                                                        \
    [QN_TYPE_##type] = {                                                                                               \
        .staging = QN_IS_STAGED_ACROSS(QN_TYPE_##type) ? QN_STAGING_LOW_BIT_ACROSS : QN_STAGING_INT8_32,               \
        .group_bytes = QN_STRIP_ROWS * (block_bytes)*QN_GROUP_UNITS / (units),                                         \
        .most_rows = 1,                                                                                                \
        .decoding_matmul = matmul_##type,                                                                              \
        .expand = expand_##type,                                                                                       \
    },

bool QN_OF_ISA(low_bit_type)(qn_type type, qn_integer_type *found) {
    static const qn_integer_type types[QN_TYPE_LIMIT] = {QN_LOW_BIT_FORMATS(TYPE_ROW)};
    *found = types[type];
    found->form = form;
    return found->expand != NULL;
}
