// The types of QN_TILE_FORMATS, and Q8_N: matmul for one row or a few, and expanding them for more.
#include "device/cpu/kernels/arm/tile.h"
#include "quant/bounded.h"

#define FORMATS(X) QN_TILE_FORMATS(X) X(Q8_N, 2, 0, QN_BOUNDED_SIZE / QN_UNIT_SIZE, QN_BOUNDED_SIZE, 8, true)

enum {
    // Without sdot the registers have room for one row.
    TILE_ROWS = QN_NEON == QN_SMLAL ? 1 : QN_MOST_TILE_ROWS,
    MOST_ROWS = QN_NEON == QN_SMLAL ? 2 : 8,
};

QN_INLINE void some_rows(qn_tile_format format, uint32_t rows, qn_tile *tile) {
    const uint32_t vectors = rows > 2 ? QN_STRIP_VECTORS / 2 : QN_STRIP_VECTORS;
    for (tile->first_vector = 0; tile->first_vector < QN_STRIP_VECTORS; tile->first_vector += vectors) {
        if (vectors < QN_STRIP_VECTORS) {
            __asm__("" : "+r"(tile->first_vector)); // or the compiler makes a copy of the tile for each half
        }
        qn_tile_multiply((qn_tile_kind){format, false, qn_form_of(format), rows, vectors}, tile);
    }
    tile->groups += rows;
    tile->output += rows * tile->output_stride;
}

// The strips are one stream of memory. Tiles have 4, 2 or 1 rows.
QN_INLINE void decoding_matmul(qn_tile_format format, const qn_matmul *shared) {
    const qn_matmul m = *shared; // so that stores to the output cannot be thought to change it
    qn_factors factors;

    for (size_t strip = 0; strip < m.strip_count; strip++) {
        for (size_t group = 0; group * QN_GROUP_SIZE < m.depth; group++) {
            qn_tile tile = {
                .weights = m.strips + strip * m.strip_bytes + group * QN_GROUP_UNITS * qn_unit_share(format),
                .factors = &factors,
                .units = qn_has_two_levels(format) ? QN_GROUP_UNITS : qn_units_of(&m, group),
                .ahead = m.reading.prefetch,
                .groups = qn_staged(&m, group),
                .output = m.output + strip * QN_STRIP_ROWS,
                .output_stride = m.output_stride,
            };
            if (qn_has_two_levels(format)) {
                qn_read_factors(format, tile.weights, &factors);
            }

            uint32_t left = m.rows;
            for (; TILE_ROWS >= 4 && left >= 4; left -= 4) {
                some_rows(format, 4, &tile);
            }
            for (; TILE_ROWS >= 2 && left >= 2; left -= 2) {
                some_rows(format, 2, &tile);
            }
            for (; left > 0; left--) {
                some_rows(format, 1, &tile);
            }
        }
    }
}

// Also asks for the strip's next group, which then arrives while this one is being multiplied.
QN_INLINE void expand(qn_tile_format format, const uint8_t *restrict tiles, uint32_t units,
                      qn_expanded *restrict expanded) {
    if (qn_has_two_levels(format)) {
        qn_read_factors(format, tiles, &expanded->factors);
    }

#pragma GCC unroll 1
    for (size_t unit = 0; unit < units; unit++) {
        const uint8_t *block = tiles + unit * qn_unit_share(format);
        qn_prefetch_run(block, (ptrdiff_t)(QN_GROUP_UNITS * qn_unit_share(format)), qn_unit_share(format));

        QN_UNROLL
        for (uint32_t step = 0; step < QN_UNIT_STEPS; step++) {
            QN_UNROLL
            for (uint32_t v = 0; v < QN_STRIP_VECTORS; v++) {
                qn_ints codes =
                    qn_unit_codes(format, (qn_lanes){qn_unit_start(format, tiles, unit), v * QN_LANES}, step);
                expanded->codes[unit * QN_UNIT_STEPS + step][v] = qn_less_offset(codes, qn_form_of(format).offset);
            }
        }

        if (qn_has_two_levels(format) || unit % format.units != 0) {
            continue;
        }
        QN_UNROLL
        for (uint32_t v = 0; v < QN_STRIP_VECTORS; v++) {
            expanded->factors.scales[unit][v] = qn_block_scale(format, (qn_lanes){block, v * QN_LANES});
            if (!format.centred) {
                expanded->factors.minimums[unit][v] = qn_block_minimum((qn_lanes){block, v * QN_LANES});
            }
        }
    }
}

#define DEFINE_KERNELS(type, ...)                                                                                      \
    static void matmul_##type(const qn_matmul *m) {                                                                    \
        decoding_matmul((qn_tile_format){QN_TYPE_##type, __VA_ARGS__}, m);                                             \
    }                                                                                                                  \
    static void expand_##type(const uint8_t *tiles, uint32_t units, qn_expanded *expanded) {                           \
        expand((qn_tile_format){QN_TYPE_##type, __VA_ARGS__}, tiles, units, expanded);                                 \
    }
FORMATS(DEFINE_KERNELS)

#define TYPE_ROW(type, ...) [QN_TYPE_##type] = {{QN_TYPE_##type, __VA_ARGS__}, matmul_##type, expand_##type},

bool QN_OF_ISA(tiled_type)(qn_type type, qn_integer_type *found) {
    static const struct {
        qn_tile_format format;
        void (*matmul)(const qn_matmul *m);
        void (*expand)(const uint8_t *tiles, uint32_t units, qn_expanded *expanded);
    } types[QN_TYPE_LIMIT] = {FORMATS(TYPE_ROW)};

    if (!types[type].matmul) {
        return false;
    }
    *found = (qn_integer_type){
        .staging = type == QN_TYPE_Q8_N ? QN_STAGING_BOUNDED : QN_STAGING_INT8_32,
        .form = qn_form_of(types[type].format),
        .group_bytes = QN_GROUP_UNITS * qn_unit_share(types[type].format),
        .most_rows = MOST_ROWS,
        .decoding_matmul = types[type].matmul,
        .expand = types[type].expand,
    };
    return true;
}
