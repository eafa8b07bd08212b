// One formula for every row count: sum = fma(a[k], b[k], sum), for k in order.
#include "device/cpu/kernels/attention_product.h"

enum {
    STRIP = 16,
    STRIP_VECTORS = STRIP / QN_LANES,
    MAX_ROWS = 6 * STRIP_VECTORS <= 12 ? 6 : 3,
    MAX_STRIPS = 4,
    SUMS = QN_LANES == 16 ? 24 : 12,
};

QN_INLINE void tile(uint32_t rows, uint32_t strips, const qn_page_product *p, uint32_t first_row, size_t first_strip) {
    const uint32_t vectors = strips * STRIP_VECTORS;
    const float *a = p->a + first_row * p->a_stride;
    const uint16_t *b = p->b + first_strip * STRIP;
    float *output = p->output + first_row * p->output_stride + first_strip * STRIP;
    qn_floats sums[MAX_ROWS][MAX_STRIPS * STRIP_VECTORS];

    QN_UNROLL
    for (uint32_t i = 0; i < rows * vectors; i++) {
        const float *sum = output + i / vectors * p->output_stride + i % vectors * QN_LANES;
        sums[i / vectors][i % vectors] = p->overwrites ? qn_splat(0) : qn_load(sum);
    }

    for (uint32_t k = 0; k < p->depth; k++, b += p->b_stride) {
        qn_floats widened[MAX_STRIPS * STRIP_VECTORS];
        QN_UNROLL
        for (uint32_t i = 0; i < rows * vectors; i++) {
            uint32_t r = rows > vectors ? i / vectors : i % rows;
            uint32_t v = rows > vectors ? i % vectors : i / rows;
            if (r == 0) {
                if (rows < MAX_ROWS && v % STRIP_VECTORS == 0) {
                    size_t turn = first_strip * p->depth + (size_t)k * strips + v / STRIP_VECTORS;
                    qn_prefetch(p->later[turn % QN_SPAN_PAGES], (ptrdiff_t)(turn / QN_SPAN_PAGES * STRIP * sizeof *b));
                }
                widened[v] = qn_load_f16(b + v * QN_LANES);
            }
            sums[r][v] = qn_fma(qn_splat(a[r * p->a_stride + k]), widened[v], sums[r][v]);
        }
    }

    QN_UNROLL
    for (uint32_t i = 0; i < rows * vectors; i++) {
        qn_store(output + i / vectors * p->output_stride + i % vectors * QN_LANES, sums[i / vectors][i % vectors]);
    }
}

QN_INLINE void tile_row(uint32_t rows, const qn_page_product *p, uint32_t first_row) {
    const uint32_t fit = SUMS / (rows * STRIP_VECTORS);
    const uint32_t strips = fit >= 4 ? 4 : fit >= 2 ? 2 : 1;

    uint32_t strip = 0;
    for (; (strip + strips) * STRIP <= p->columns; strip += strips) {
        tile(rows, strips, p, first_row, strip);
    }
    for (; strips > 1 && strip * STRIP < p->columns; strip++) {
        tile(rows, 1, p, first_row, strip);
    }
}

void QN_OF_ISA(page_product)(const qn_page_product *product) {
    const qn_page_product own = *product; // so that stores to the output cannot be thought to change it

    uint32_t row = 0;
    for (; row + MAX_ROWS <= own.rows; row += MAX_ROWS) {
        tile_row(MAX_ROWS, &own, row);
    }
    QN_UNROLL
    for (uint32_t rows = 1; rows < MAX_ROWS; rows++) {
        if (own.rows - row == rows) {
            tile_row(rows, &own, row);
        }
    }
}
