// Matmul over quantized weights. A few rows decode the codes as they go, walking all the strips abreast so that memory
// has several streams to serve. Many rows first expand a panel of codes to bytes, which stays in the first-level cache.
#include "device/cpu/kernels/tile_int.h"

enum {
    PANEL_STRIPS = 4,
    PANEL_ROWS = 2 * QN_FEW_ROWS + 1, // from here it pays to expand
};

_Static_assert(PANEL_STRIPS *QN_PANEL_STRIP_BYTES <= QN_PANEL_BYTES, "the panel must fit its scratch");

// One group of one matmul.
typedef struct slice {
    const qn_matmul *matmul;
    const uint8_t *tiles;
    const qn_int_group *groups;
    uint32_t blocks;
} slice;

QN_INLINE qn_tile tile_at(const slice *s, uint32_t row, uint32_t strip) {
    const qn_matmul *m = s->matmul;
    return (qn_tile){
        .tiles = s->tiles + strip * m->strip_bytes,
        .strip_bytes = m->strip_bytes,
        .blocks = s->blocks,
        .panel = (const uint8_t *)m->panel + strip % PANEL_STRIPS * QN_PANEL_STRIP_BYTES,
        .groups = s->groups + row,
        .output = m->output + row * m->output_stride + strip * QN_STRIP_ROWS,
        .output_stride = m->output_stride,
    };
}

QN_INLINE void few_rows(qn_code_format format, const slice *s, uint32_t first_row) {
    for (uint32_t strip = 0; strip < s->matmul->strip_count; strip++) {
        for (uint32_t row = first_row; row < s->matmul->rows; row += QN_FEW_ROWS) {
            const qn_tile tile = tile_at(s, row, strip);
            QN_UNROLL
            for (uint32_t rows = 1; rows <= QN_FEW_ROWS; rows++) {
                if (qn_min(s->matmul->rows - row, QN_FEW_ROWS) == rows) {
                    qn_tile_run((qn_tile_kind){format, rows, QN_STRIP_VECTORS, false}, &tile);
                }
            }
        }
    }
}

QN_INLINE void many_rows(qn_code_format format, const slice *s, uint32_t rows) {
    for (uint32_t first = 0; first < s->matmul->strip_count; first += PANEL_STRIPS) {
        uint32_t end = (uint32_t)qn_min(first + PANEL_STRIPS, s->matmul->strip_count);
        for (uint32_t strip = first; strip < end; strip++) {
            const qn_tile tile = tile_at(s, 0, strip);
            qn_tile_expand(format, &tile, (uint8_t *)tile.panel);
        }

        for (uint32_t row = 0; row < rows; row += QN_INT_TILE_ROWS) {
            uint32_t strip = first;
            for (; strip + QN_INT_TILE_STRIPS <= end; strip += QN_INT_TILE_STRIPS) {
                const qn_tile tile = tile_at(s, row, strip);
                qn_tile_run((qn_tile_kind){format, QN_INT_TILE_ROWS, QN_TILE_VECTORS, true}, &tile);
            }
            for (; QN_INT_TILE_STRIPS > 1 && strip < end; strip++) {
                const qn_tile tile = tile_at(s, row, strip);
                qn_tile_run((qn_tile_kind){format, QN_INT_TILE_ROWS, QN_STRIP_VECTORS, true}, &tile);
            }
        }
    }
}

QN_INLINE void matmul(qn_code_format format, const qn_matmul *shared) {
    const qn_matmul m = *shared; // so that stores to the output cannot be thought to change it
    const uint32_t block_size = format.part_size * format.parts;
    uint32_t panel_rows = m.rows < PANEL_ROWS ? 0 : m.rows - m.rows % QN_INT_TILE_ROWS;

    qn_zero_output(&m);
    for (uint32_t start = 0; start < m.depth; start += QN_GROUP_SIZE) {
        slice s = {
            .matmul = &m,
            .tiles = m.strips + (size_t)start / block_size * QN_STRIP_ROWS * format.block_bytes,
            .groups = (const qn_int_group *)(m.groups + start / QN_GROUP_SIZE * m.group_stride),
            .blocks = (uint32_t)qn_min(m.depth - start, QN_GROUP_SIZE) / block_size,
        };
        if (panel_rows > 0) {
            many_rows(format, &s, panel_rows);
        }
        few_rows(format, &s, panel_rows);
    }
}

// type, block bytes, part size, parts, bits, centred
#define FORMATS(X)                                                                                                     \
    X(Q4_0, 18, 32, 1, 4, true)                                                                                        \
    X(Q4_1, 20, 32, 1, 4, false)                                                                                       \
    X(Q5_0, 22, 32, 1, 5, true)                                                                                        \
    X(Q5_1, 24, 32, 1, 5, false)                                                                                       \
    X(Q8_0, 34, 32, 1, 8, true)                                                                                        \
    X(Q4_K, 144, 32, 8, 4, false)                                                                                      \
    X(Q5_K, 176, 32, 8, 5, false)                                                                                      \
    X(Q6_K, 210, 16, 16, 6, true)

#define DEFINE_KERNEL(type, ...)                                                                                       \
    static void matmul_##type(const qn_matmul *m) {                                                                    \
        matmul((qn_code_format){QN_TYPE_##type, __VA_ARGS__}, m);                                                      \
    }
FORMATS(DEFINE_KERNEL)

#define KERNEL_ROW(type, bytes, part_size, parts, ...)                                                                 \
    [QN_TYPE_##type] = {(parts) == 1 ? QN_STAGING_INT8_32 : QN_STAGING_INT8_256, matmul_##type},

qn_matmul_kernel QN_OF_ISA(int_matmul)(qn_type type) {
    static const qn_matmul_kernel kernels[QN_TYPE_LIMIT] = {FORMATS(KERNEL_ROW)};
    return kernels[type];
}
