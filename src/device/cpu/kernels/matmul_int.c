// Matmul over quantized weights. Tiles decode the codes as they go. Where an ISA's tile has too few rows to hide that,
// many rows first expand a panel of codes to bytes, which stays in the first-level cache.
#include "device/cpu/kernels/tile_int.h"

enum {
    GROUP_UNITS = QN_GROUP_SIZE / QN_UNIT_SIZE,
    PANEL_STRIPS = 4,
    PROMPT_ROWS = 25, // from here a pass has enough strips to share its inputs in the first-level cache
    PAIRED_ROWS = 8,  // the fewest whose halves keep two multipliers busy
};

_Static_assert(QN_PANEL_BYTES / QN_PANEL_STRIP_BYTES >= PANEL_STRIPS, "the panel must fit its scratch");

QN_INLINE size_t unit_share(qn_tile_format format) {
    return qn_tile_bytes(format) / format.units;
}

// qn_units_of in 32 bits. Its 64-bit arithmetic would change how the loops below are compiled.
QN_INLINE uint32_t units_of(const qn_matmul *m, uint32_t group) {
    return (uint32_t)qn_min(m->depth - group * QN_GROUP_SIZE, QN_GROUP_SIZE) / QN_UNIT_SIZE;
}

QN_INLINE qn_tile tile_at(qn_tile_format format, const qn_matmul *m, uint32_t group, uint32_t row, uint32_t strip) {
    return (qn_tile){
        .tiles = m->strips + strip * m->strip_bytes + group * GROUP_UNITS * unit_share(format),
        .panel = (const uint8_t *)m->panel + strip % PANEL_STRIPS * QN_PANEL_STRIP_BYTES,
        .groups = (const qn_int_group *)(m->groups + group * m->group_stride) + row,
        .output = m->output + row * m->output_stride + strip * QN_STRIP_ROWS,
        .output_stride = m->output_stride,
        .gap_bytes = m->strip_bytes,
        .output_gap = QN_STRIP_ROWS,
    };
}

// The staged rows of a long prompt are in the last-level cache at best. So the tiles of some strips, between them, ask
// for the rows of the tile after next.
QN_INLINE void prefetch_rows(const qn_int_group *groups, size_t strip, size_t unit, size_t units) {
    const size_t rows_bytes = QN_INT_TILE_ROWS * sizeof(qn_int_group);
    const size_t share = rows_bytes / PANEL_STRIPS / GROUP_UNITS;
    qn_prefetch_run(groups, (ptrdiff_t)(2 * rows_bytes + (strip % PANEL_STRIPS * GROUP_UNITS + unit) * share),
                    units * share);
}

// Weights that are done with while in the first-level cache need no place in the outer caches.
QN_INLINE void prefetch_weights(const qn_matmul *m, const uint8_t *near, size_t distance, size_t bytes) {
    if (QN_WIDE_PARTIALS && m->reading.bypasses_caches && m->rows < QN_INT_TILE_ROWS) {
        qn_prefetch_for_one_use(near, distance, bytes);
    } else {
        qn_prefetch_run(near, (ptrdiff_t)distance, bytes);
    }
}

// Strips that are read abreast, since most cores cannot keep memory busy from one stream: `count` of them, `gap` strips
// apart.
typedef struct streams {
    uint32_t first;
    uint32_t gap;
    uint32_t count;
    uint32_t lead; // see qn_stream_lead
} streams;

// With one row the strips take turns, a unit or two each. Turns of a whole group reached 20 GB/s on two Zen 2 cores,
// where these reach over 30.
QN_INLINE void one_row(qn_tile_format format, const qn_matmul *m, streams s, uint32_t group, uint32_t row) {
    const qn_tile_kind kind = {format, 1, QN_STRIP_VECTORS, false};
    const size_t lead = format.units > 1 ? QN_STRIP_ROWS * qn_unit_offset(format, 0) : 0;
    qn_tile_scales scales[QN_MAX_STREAMS];
    qn_tile_sums sums[QN_MAX_STREAMS];
    qn_tile tiles[QN_MAX_STREAMS];

    for (uint32_t i = 0; i < s.count; i++) {
        tiles[i] = tile_at(format, m, group, row, s.first + i * s.gap);
        qn_tile_begin(kind, &tiles[i], scales[i], sums[i]);
    }

    qn_tile tile = tile_at(format, m, group, row, s.first);
    for (uint32_t unit = 0; unit < units_of(m, group); unit += qn_turn_units(format)) {
        for (uint32_t i = 0; i < s.count; i++) {
            tile.tiles = tiles[i].tiles;
            prefetch_weights(m, tile.tiles, lead + unit * unit_share(format) + s.lead,
                             qn_turn_units(format) * unit_share(format));
            qn_tile_turn(kind, &tile, unit, scales[i], sums[i]);
        }
    }

    for (uint32_t i = 0; i < s.count; i++) {
        qn_tile_end(kind, &tiles[i], sums[i]);
    }
}

// The same for one stream of K blocks, whose scales and sums can stay in registers. That gains a fifth on Zen 5 with
// the narrowest codes. Wider ones wait for memory either way.
QN_INLINE void lone_row(qn_tile_format format, const qn_matmul *m, streams s, uint32_t group, uint32_t row) {
    const qn_tile_kind kind = {format, 1, QN_STRIP_VECTORS, false};
    const qn_tile tile = tile_at(format, m, group, row, s.first);
    qn_tile_scales scales;
    qn_tile_sums sums;

    qn_tile_begin(kind, &tile, scales, sums);
    QN_UNROLL
    for (uint32_t unit = 0; unit < GROUP_UNITS; unit += qn_turn_units(format)) {
        prefetch_weights(m, tile.tiles, unit * unit_share(format) + s.lead, qn_turn_units(format) * unit_share(format));
        qn_tile_turn(kind, &tile, unit, scales, sums);
    }
    qn_tile_end(kind, &tile, sums);
}

// More rows keep their sums in registers for a whole group. Only the requests for later groups, which the first rows
// make, go abreast. Where a tile has two strips, two of them take twice its rows, one after the other.
QN_INLINE void some_rows(qn_tile_kind kind, const qn_matmul *m, streams s, uint32_t group, uint32_t row) {
    const uint32_t strips = kind.vectors / QN_STRIP_VECTORS;
    const uint32_t turn_units = qn_turn_units(kind.format);
    const size_t turn_bytes = turn_units * unit_share(kind.format);
    const uint8_t *first = tile_at(kind.format, m, group, row, s.first).tiles;
    const size_t gap_bytes = s.gap * m->strip_bytes;
    size_t along = qn_max(s.lead, GROUP_UNITS * unit_share(kind.format));
    size_t across = 0;

    for (uint32_t i = 0; i < s.count; i++) {
        const uint32_t half = i % strips;
        qn_tile tile = tile_at(kind.format, m, group, row + half * kind.rows, s.first + (i - half) * s.gap);
        tile.gap_bytes = gap_bytes;
        tile.output_gap = (size_t)s.gap * QN_STRIP_ROWS;
        qn_tile_scales scales;
        qn_tile_sums sums;

        qn_tile_begin(kind, &tile, scales, sums);
#pragma GCC unroll 1
        for (uint32_t unit = 0; unit < units_of(m, group); unit += turn_units) {
            if (row == 0) {
                prefetch_weights(m, first, across + along, turn_bytes);
                bool is_last = across + gap_bytes == s.count * gap_bytes;
                across = is_last ? 0 : across + gap_bytes;
                along += is_last ? turn_bytes : 0;
            } else if (kind.rows * strips == QN_INT_TILE_ROWS) {
                prefetch_rows(tile.groups - (size_t)half * kind.rows, i, unit, turn_units);
            }
            qn_tile_turn(kind, &tile, unit, scales, sums);
        }
        qn_tile_end(kind, &tile, sums);
    }
}

// Tiles of 5, 7 and 9 to 11 rows would double the code, to save a few per cent.
QN_INLINE bool has_tile(uint32_t rows) {
    return rows <= 4 || rows == 6 || rows == 8 || rows == 12;
}

// The other K types take so long to decode that doing it twice as often gains nothing on Zen 5.
QN_INLINE bool has_paired_tile(qn_tile_format format) {
    return format.units == 1 || format.type == QN_TYPE_Q4_K;
}

// Each stream goes on through neighbouring strips, since a new one starts slowly.
QN_INLINE void decoding_rows(qn_tile_format format, const qn_matmul *m, uint32_t first_row) {
    const bool wants_pairs = m->reading.pairs_strips && has_paired_tile(format) && m->rows >= PAIRED_ROWS;
    const uint32_t least = m->rows >= PROMPT_ROWS ? PANEL_STRIPS : wants_pairs ? 2 : 1;
    const uint32_t abreast = (uint32_t)qn_max(m->reading.streams, least);
    const uint32_t lead = qn_stream_lead(m, abreast);
    const uint32_t passes = (uint32_t)qn_divide_up(m->strip_count, abreast);

    qn_start_streams(m, abreast);
    for (uint32_t pass = 0; pass < passes; pass++) {
        const streams s = {pass, passes, (uint32_t)qn_divide_up(m->strip_count - pass, passes), lead};
        const bool pairs = wants_pairs && qn_can_pair(s.count);

        for (uint32_t group = 0; group * QN_GROUP_SIZE < m->depth; group++) {
            uint32_t row = first_row;
            QN_UNROLL
            for (uint32_t rows = QN_INT_TILE_ROWS; rows >= PAIRED_ROWS; rows -= 4) {
                for (; pairs && m->rows - row >= rows; row += rows) {
                    some_rows((qn_tile_kind){format, rows / 2, QN_MOST_TILE_VECTORS, false}, m, s, group, row);
                }
            }
            QN_UNROLL
            for (uint32_t rows = QN_INT_TILE_ROWS; rows > 1; rows--) {
                for (; has_tile(rows) && m->rows - row >= rows; row += rows) {
                    some_rows((qn_tile_kind){format, rows, QN_STRIP_VECTORS, false}, m, s, group, row);
                }
            }
            for (; row < m->rows; row++) {
                if (QN_WIDE_PARTIALS && format.bits < 4 && s.count == 1) {
                    lone_row(format, m, s, group, row);
                } else {
                    one_row(format, m, s, group, row);
                }
            }
        }
    }
}

// Also asks for the strip's next group, which then arrives while this one is being multiplied.
QN_INLINE void expand(qn_tile_format format, const qn_tile *tile, uint32_t units) {
    for (uint32_t unit = 0; unit < units; unit++) {
        qn_prefetch_run(tile->tiles, (ptrdiff_t)((GROUP_UNITS + unit) * unit_share(format)), unit_share(format));
        QN_UNROLL
        for (uint32_t step = 0; step < QN_UNIT_STEPS; step++) {
            for (uint32_t v = 0; v < QN_STRIP_VECTORS; v++) {
                qn_store_ints((uint8_t *)tile->panel + qn_panel_offset(unit, step, v),
                              qn_tile_codes(tile, format, unit, step, v));
            }
        }
    }
}

// One of the tiles that take a whole tile's rows over the panel's strips: with two strips each, a half of those rows.
QN_INLINE void multiply_panel(qn_tile_format format, const qn_matmul *m, uint32_t group, uint32_t row, uint32_t strip) {
    const qn_tile_kind kind = {format, QN_INT_TILE_ROWS / QN_MOST_TILE_STRIPS, QN_MOST_TILE_VECTORS, true};
    const uint32_t half = strip % QN_MOST_TILE_STRIPS;
    const qn_tile tile = tile_at(format, m, group, row + half * kind.rows, strip - half);
    qn_tile_scales scales;
    qn_tile_sums sums;

    qn_tile_begin(kind, &tile, scales, sums);
#pragma GCC unroll 1
    for (uint32_t unit = 0; unit < units_of(m, group); unit += qn_turn_units(format)) {
        prefetch_rows(tile.groups - (size_t)half * kind.rows, strip, unit, qn_turn_units(format));
        qn_tile_turn(kind, &tile, unit, scales, sums);
    }
    qn_tile_end(kind, &tile, sums);
}

QN_INLINE void panel_rows(qn_tile_format format, const qn_matmul *m, uint32_t group, uint32_t rows) {
    for (uint32_t first = 0; first < m->strip_count; first += PANEL_STRIPS) {
        uint32_t end = (uint32_t)qn_min(first + PANEL_STRIPS, m->strip_count);
        for (uint32_t strip = first; strip < end; strip++) {
            const qn_tile tile = tile_at(format, m, group, 0, strip);
            expand(format, &tile, units_of(m, group));
        }

        for (uint32_t row = 0; row < rows; row += QN_INT_TILE_ROWS) {
            for (uint32_t strip = first; strip < end; strip++) {
                multiply_panel(format, m, group, row, strip);
            }
        }
    }
}

QN_INLINE bool is_slow_to_decode(qn_tile_format format) {
    return format.type == QN_TYPE_Q5_0 || format.type == QN_TYPE_Q5_1 || format.type == QN_TYPE_Q6_K;
}

// Where a tile can take two strips, a panel pays only with that, and for the types that are slowest to decode.
QN_INLINE bool wants_panel(qn_tile_format format, const qn_matmul *m) {
    return m->rows >= QN_INT_PANEL_ROWS &&
           (QN_MOST_TILE_STRIPS == 1 ||
            (is_slow_to_decode(format) && m->reading.pairs_strips && qn_can_pair(m->strip_count)));
}

QN_INLINE void matmul(qn_tile_format format, const qn_matmul *shared) {
    const qn_matmul m = *shared; // so that stores to the output cannot be thought to change it
    bool expands = wants_panel(format, &m);
    uint32_t expanded_rows = expands ? m.rows - m.rows % QN_INT_TILE_ROWS : 0;

    qn_zero_output(&m);
    for (uint32_t group = 0; group * QN_GROUP_SIZE < m.depth && expands; group++) {
        panel_rows(format, &m, group, expanded_rows);
    }
    if (expanded_rows < m.rows) {
        decoding_rows(format, &m, expanded_rows);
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
