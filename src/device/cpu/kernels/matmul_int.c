// Matmul over quantized weights. A few rows decode the codes as they go. Many rows first expand a panel of codes to
// bytes, which stays in the first-level cache.
#include "device/cpu/kernels/tile_int.h"

enum {
    FEW_ROWS = QN_INT_TILE_ROWS < 4 ? QN_INT_TILE_ROWS : 4, // of a tile that decodes
    PANEL_ROWS = 2 * FEW_ROWS + 1,                          // from here it pays to expand
    PANEL_STRIPS = 4,
};

_Static_assert(QN_PANEL_BYTES / QN_PANEL_STRIP_BYTES >= PANEL_STRIPS, "the panel must fit its scratch");

QN_INLINE uint32_t units_of(const qn_matmul *m, uint32_t group) {
    return (uint32_t)qn_min(m->depth - group * QN_GROUP_SIZE, QN_GROUP_SIZE) / QN_UNIT_SIZE;
}

QN_INLINE qn_tile tile_at(qn_tile_format format, const qn_matmul *m, uint32_t group, uint32_t row, uint32_t strip) {
    size_t group_bytes = qn_tile_bytes(format) * (QN_GROUP_SIZE / QN_UNIT_SIZE / format.units);
    return (qn_tile){
        .tiles = m->strips + strip * m->strip_bytes + group * group_bytes,
        .strip_bytes = m->strip_bytes,
        .panel = (const uint8_t *)m->panel + strip % PANEL_STRIPS * QN_PANEL_STRIP_BYTES,
        .groups = (const qn_int_group *)(m->groups + group * m->group_stride) + row,
        .output = m->output + row * m->output_stride + strip * QN_STRIP_ROWS,
        .output_stride = m->output_stride,
    };
}

// Asks for the weights some way ahead of a unit's share of its tile.
QN_INLINE void prefetch_unit(qn_tile_format format, const qn_tile *tile, uint32_t unit, ptrdiff_t distance) {
    const size_t share = qn_tile_bytes(format) / format.units;
    const size_t lead = format.units > 1 ? QN_STRIP_ROWS * qn_unit_offset(format, 0) : 0;
    QN_UNROLL
    for (size_t line = 0; line < share; line += QN_CACHE_LINE) {
        qn_prefetch(tile->tiles + lead + unit * share + line, distance);
    }
}

// Strips that are read abreast: `count` of them, `gap` strips apart.
typedef struct streams {
    uint32_t first;
    uint32_t gap;
    uint32_t count;
} streams;

// One core cannot keep memory busy from one stream, so the strips take turns, a unit each. Turns of a whole group
// reached 20 GB/s on two Zen 2 cores, where these reach over 30.
QN_INLINE void decode_abreast(qn_tile_kind kind, const qn_matmul *m, streams s, uint32_t group, uint32_t row) {
    qn_tile_scales scales[QN_MAX_STREAMS];
    qn_tile_sums sums[QN_MAX_STREAMS];
    qn_tile tiles[QN_MAX_STREAMS];

    for (uint32_t i = 0; i < s.count; i++) {
        tiles[i] = tile_at(kind.format, m, group, row, s.first + i * s.gap);
        qn_tile_begin(kind, &tiles[i], scales[i], sums[i]);
    }

    qn_tile tile = tile_at(kind.format, m, group, row, s.first);
    for (uint32_t unit = 0; unit < units_of(m, group); unit++) {
        for (uint32_t i = 0; i < s.count; i++) {
            tile.tiles = tiles[i].tiles;
            prefetch_unit(kind.format, &tile, unit, m->reading.prefetch);
            qn_tile_unit(kind, &tile, unit, scales[i], sums[i]);
        }
    }

    for (uint32_t i = 0; i < s.count; i++) {
        qn_tile_end(kind, &tiles[i], sums[i]);
    }
}

// Each stream goes on through neighbouring strips, since a new one starts slowly.
QN_INLINE void few_rows(qn_tile_format format, const qn_matmul *m, uint32_t first_row) {
    uint32_t passes = (uint32_t)qn_divide_up(m->strip_count, m->reading.streams);
    for (uint32_t pass = 0; pass < passes; pass++) {
        streams s = {pass, passes, (uint32_t)qn_divide_up(m->strip_count - pass, passes)};

        for (uint32_t group = 0; group * QN_GROUP_SIZE < m->depth; group++) {
            for (uint32_t row = first_row; row < m->rows; row += FEW_ROWS) {
                QN_UNROLL
                for (uint32_t rows = 1; rows <= FEW_ROWS; rows++) {
                    if (qn_min(m->rows - row, FEW_ROWS) == rows) {
                        decode_abreast((qn_tile_kind){format, rows, QN_STRIP_VECTORS, false}, m, s, group, row);
                    }
                }
            }
        }
    }
}

// Also asks for the strip's next group, which then arrives while this one is being multiplied.
QN_INLINE void expand(qn_tile_format format, const qn_tile *tile, uint32_t units) {
    for (uint32_t unit = 0; unit < units; unit++) {
        prefetch_unit(format, tile, unit, (ptrdiff_t)(qn_tile_bytes(format) / format.units * units));
        QN_UNROLL
        for (uint32_t step = 0; step < QN_UNIT_STEPS; step++) {
            for (uint32_t v = 0; v < QN_STRIP_VECTORS; v++) {
                qn_store_ints((uint8_t *)tile->panel + qn_panel_offset(unit, step, v),
                              qn_tile_codes(tile, format, unit, step, v));
            }
        }
    }
}

// The staged rows of a long prompt are in the last-level cache at best. So the tiles of one panel, between them, ask
// for the rows of the tile after next.
QN_INLINE void multiply_panel(qn_tile_format format, uint32_t vectors, qn_tile tile, uint32_t strip, uint32_t units) {
    const ptrdiff_t rows_bytes = QN_INT_TILE_ROWS * sizeof(qn_int_group);
    const ptrdiff_t ahead = 2 * rows_bytes + strip % PANEL_STRIPS * rows_bytes / PANEL_STRIPS;
    const uint32_t lines = (uint32_t)qn_divide_up(rows_bytes * QN_INT_TILE_STRIPS / PANEL_STRIPS,
                                                  QN_GROUP_SIZE / QN_UNIT_SIZE * QN_CACHE_LINE);
    const qn_tile_kind kind = {format, QN_INT_TILE_ROWS, vectors, true};
    qn_tile_scales scales;
    qn_tile_sums sums;

    qn_tile_begin(kind, &tile, scales, sums);
#pragma GCC unroll 1
    for (uint32_t unit = 0; unit < units; unit++) {
        QN_UNROLL
        for (uint32_t line = 0; line < lines; line++) {
            qn_prefetch(tile.groups, ahead + (unit * lines + line) * QN_CACHE_LINE);
        }
        qn_tile_unit(kind, &tile, unit, scales, sums);
    }
    qn_tile_end(kind, &tile, sums);
}

QN_INLINE void many_rows(qn_tile_format format, const qn_matmul *m, uint32_t group, uint32_t rows) {
    for (uint32_t first = 0; first < m->strip_count; first += PANEL_STRIPS) {
        uint32_t end = (uint32_t)qn_min(first + PANEL_STRIPS, m->strip_count);
        for (uint32_t strip = first; strip < end; strip++) {
            const qn_tile tile = tile_at(format, m, group, 0, strip);
            expand(format, &tile, units_of(m, group));
        }

        for (uint32_t row = 0; row < rows; row += QN_INT_TILE_ROWS) {
            uint32_t strip = first;
            for (; strip + QN_INT_TILE_STRIPS <= end; strip += QN_INT_TILE_STRIPS) {
                multiply_panel(format, QN_TILE_VECTORS, tile_at(format, m, group, row, strip), strip,
                               units_of(m, group));
            }
            for (; QN_INT_TILE_STRIPS > 1 && strip < end; strip++) {
                multiply_panel(format, QN_STRIP_VECTORS, tile_at(format, m, group, row, strip), strip,
                               units_of(m, group));
            }
        }
    }
}

QN_INLINE void matmul(qn_tile_format format, const qn_matmul *shared) {
    const qn_matmul m = *shared; // so that stores to the output cannot be thought to change it
    uint32_t panel_rows = m.rows < PANEL_ROWS ? 0 : m.rows - m.rows % QN_INT_TILE_ROWS;

    qn_zero_output(&m);
    for (uint32_t group = 0; group * QN_GROUP_SIZE < m.depth && panel_rows > 0; group++) {
        many_rows(format, &m, group, panel_rows);
    }
    if (panel_rows < m.rows) {
        few_rows(format, &m, panel_rows);
    }
}

#define DEFINE_KERNEL(type, ...)                                                                                       \
    static void matmul_##type(const qn_matmul *m) {                                                                    \
        matmul((qn_tile_format){QN_TYPE_##type, __VA_ARGS__}, m);                                                      \
    }
QN_TILE_FORMATS(DEFINE_KERNEL)

#define KERNEL_ROW(type, half_bytes, scale_bytes, units, ...)                                                          \
    [QN_TYPE_##type] = {(units) == 1 ? QN_STAGING_INT8_32 : QN_STAGING_INT8_256, matmul_##type},

qn_matmul_kernel QN_OF_ISA(int_matmul)(qn_type type) {
    static const qn_matmul_kernel kernels[QN_TYPE_LIMIT] = {QN_TILE_FORMATS(KERNEL_ROW)};
    return kernels[type];
}
