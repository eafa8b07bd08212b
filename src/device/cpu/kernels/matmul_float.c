// Matmul over F32, F16 and BF16 weights and over types with no tiles.
//
// One formula for every row count: sum = fma(x[k], w[k], sum), for k in order.
#include "device/cpu/kernels/isa.h"

enum {
    MAX_TILE_ROWS = QN_FLOAT_TILE_SUMS / QN_STRIP_VECTORS < 6 ? QN_FLOAT_TILE_SUMS / QN_STRIP_VECTORS : 6,
    MAX_TILE_STRIPS = 4,
    PANEL_ROWS = 3 * MAX_TILE_ROWS, // from here it pays to widen the weights once
};

QN_INLINE size_t value_bytes(qn_type type) {
    return type == QN_TYPE_F32 ? 4 : 2;
}

QN_INLINE qn_floats load_values(qn_type type, const uint8_t *values) {
    if (type == QN_TYPE_F32) {
        return (qn_floats)qn_load_ints(values);
    }
    return type == QN_TYPE_F16 ? qn_load_f16(values) : qn_load_bf16(values);
}

// As many strips as leave the sums of `rows` rows in registers.
QN_INLINE uint32_t tile_strips(uint32_t rows) {
    uint32_t strips = QN_FLOAT_TILE_SUMS / (rows * QN_STRIP_VECTORS);
    return strips >= 4 ? 4 : strips >= 2 ? 2 : 1;
}

QN_INLINE void tile(qn_type type, uint32_t rows, uint32_t strips, const qn_float_product *p, uint32_t first_row,
                    size_t first_strip) {
    const uint32_t vectors = strips * QN_STRIP_VECTORS;
    const float *a = p->a + first_row * p->a_stride;
    const uint8_t *b = p->b + first_strip * p->b_strip_stride;
    float *output = p->output + first_row * p->output_stride + first_strip * QN_STRIP_ROWS;
    qn_floats sums[MAX_TILE_ROWS][MAX_TILE_STRIPS * QN_STRIP_VECTORS];

    QN_UNROLL
    for (uint32_t i = 0; i < rows * vectors; i++) {
        const float *sum = output + i / vectors * p->output_stride + i % vectors * QN_LANES;
        sums[i / vectors][i % vectors] = qn_load(sum);
    }

    // Whichever there are fewer of, weights or inputs, stay in registers while the others pass.
    for (uint32_t k = 0; k < p->depth; k++) {
        qn_floats weights[MAX_TILE_STRIPS * QN_STRIP_VECTORS];
        QN_UNROLL
        for (uint32_t i = 0; i < rows * vectors; i++) {
            uint32_t r = rows > vectors ? i / vectors : i % rows;
            uint32_t v = rows > vectors ? i % vectors : i / rows;
            if (r == 0) {
                const uint8_t *strip = b + v / QN_STRIP_VECTORS * p->b_strip_stride;
                if (rows < MAX_TILE_ROWS && v % QN_STRIP_VECTORS == 0) {
                    qn_prefetch(strip, p->ahead);
                }
                weights[v] = load_values(type, strip + v % QN_STRIP_VECTORS * QN_LANES * value_bytes(type));
            }
            sums[r][v] = qn_fma(qn_splat(a[r * p->a_stride + k]), weights[v], sums[r][v]);
        }
        b += p->b_depth_stride;
    }

    QN_UNROLL
    for (uint32_t i = 0; i < rows * vectors; i++) {
        qn_store(output + i / vectors * p->output_stride + i % vectors * QN_LANES, sums[i / vectors][i % vectors]);
    }
}

QN_INLINE void tile_row(qn_type type, uint32_t rows, const qn_float_product *p, uint32_t first_row) {
    const uint32_t strips = tile_strips(rows);

    uint32_t strip = 0;
    for (; (strip + strips) * QN_STRIP_ROWS <= p->columns; strip += strips) {
        tile(type, rows, strips, p, first_row, strip);
    }
    for (; strips > 1 && strip * QN_STRIP_ROWS < p->columns; strip++) {
        tile(type, rows, 1, p, first_row, strip);
    }
}

QN_INLINE void product(qn_type type, const qn_float_product *shared) {
    const qn_float_product own = *shared; // so that stores to the output cannot be thought to change it

    uint32_t row = 0;
    for (; row + MAX_TILE_ROWS <= own.rows; row += MAX_TILE_ROWS) {
        tile_row(type, MAX_TILE_ROWS, &own, row);
    }
    QN_UNROLL
    for (uint32_t rows = 1; rows < MAX_TILE_ROWS; rows++) {
        if (own.rows - row == rows) {
            tile_row(type, rows, &own, row);
        }
    }
}

static __attribute__((noinline)) void f32_product(const qn_float_product *p) {
    product(QN_TYPE_F32, p);
}

static __attribute__((noinline)) void f16_product(const qn_float_product *p) {
    product(QN_TYPE_F16, p);
}

static __attribute__((noinline)) void bf16_product(const qn_float_product *p) {
    product(QN_TYPE_BF16, p);
}

// Widens the weights to F32 a panel at a time, and runs every row over each.
QN_INLINE void product_by_panels(qn_type type, const qn_float_product *whole, float *panel) {
    const uint32_t most_columns = tile_strips(MAX_TILE_ROWS) * QN_STRIP_ROWS;
    const uint32_t most_depth = QN_PANEL_BYTES / sizeof(float) / most_columns;

    for (uint32_t k = 0; k < whole->depth; k += most_depth) {
        for (uint32_t column = 0; column < whole->columns; column += most_columns) {
            qn_float_product part = *whole;
            part.a += k;
            part.depth = (uint32_t)qn_min(whole->depth - k, most_depth);
            part.columns = (uint32_t)qn_min(whole->columns - column, most_columns);
            part.output += column;
            part.b = (const uint8_t *)panel;
            part.b_depth_stride = QN_STRIP_ROWS * sizeof(float);
            part.b_strip_stride = part.depth * part.b_depth_stride;

            for (uint32_t strip = 0; strip < part.columns / QN_STRIP_ROWS; strip++) {
                const uint8_t *values =
                    whole->b + (column / QN_STRIP_ROWS + strip) * whole->b_strip_stride + k * whole->b_depth_stride;
                for (size_t i = 0; i < (size_t)part.depth * QN_STRIP_ROWS; i += QN_LANES) {
                    qn_store(panel + (size_t)strip * part.depth * QN_STRIP_ROWS + i,
                             load_values(type, values + i * value_bytes(type)));
                }
            }
            f32_product(&part);
        }
    }
}

QN_INLINE void matmul(qn_type type, void (*direct)(const qn_float_product *), const qn_matmul *m) {
    qn_zero_output(m);
    for (uint32_t start = 0; start < m->depth; start += QN_GROUP_SIZE) {
        qn_float_product group = {
            .a = (const float *)(m->groups + start / QN_GROUP_SIZE * m->group_stride),
            .a_stride = QN_GROUP_SIZE,
            .rows = m->rows,
            .depth = (uint32_t)qn_min(m->depth - start, QN_GROUP_SIZE),
            .b = m->strips + (size_t)start * QN_STRIP_ROWS * value_bytes(type),
            .b_depth_stride = QN_STRIP_ROWS * value_bytes(type),
            .b_strip_stride = m->strip_bytes,
            .columns = m->strip_count * QN_STRIP_ROWS,
            .ahead = m->reading.prefetch,
            .output = m->output,
            .output_stride = m->output_stride,
        };
        if (m->rows < PANEL_ROWS) {
            direct(&group);
        } else {
            product_by_panels(type, &group, m->panel);
        }
    }
}

static void f32_matmul(const qn_matmul *m) {
    matmul(QN_TYPE_F32, f32_product, m);
}

static void f16_matmul(const qn_matmul *m) {
    matmul(QN_TYPE_F16, f16_product, m);
}

static void bf16_matmul(const qn_matmul *m) {
    matmul(QN_TYPE_BF16, bf16_product, m);
}

// A type with no tiles goes through its reference decoder, a strip and a group at a time.
static void decoded_matmul(const qn_matmul *m) {
    const qn_type_info *type = qn_type_info_of(m->type);
    float *decoded = m->panel;
    float *packed = decoded + QN_STRIP_ROWS * QN_GROUP_SIZE;
    _Static_assert(sizeof(float[2][QN_STRIP_ROWS][QN_GROUP_SIZE]) <= QN_PANEL_BYTES, "both must fit the panel");

    qn_zero_output(m);
    for (uint32_t start = 0; start < m->depth; start += QN_GROUP_SIZE) {
        uint32_t depth = (uint32_t)qn_min(m->depth - start, QN_GROUP_SIZE);
        for (size_t strip = 0; strip < m->strip_count; strip++) {
            const uint8_t *blocks = m->strips + strip * m->strip_bytes + qn_row_bytes(m->type, start);
            for (size_t row = 0; row < QN_STRIP_ROWS; row++) {
                type->decode(blocks + row * (m->strip_bytes / QN_STRIP_ROWS), decoded + row * depth, depth);
            }
            qn_pack_rows(QN_TYPE_F32, depth, decoded, QN_STRIP_ROWS, packed);

            f32_product(&(qn_float_product){
                .a = (const float *)(m->groups + start / QN_GROUP_SIZE * m->group_stride),
                .a_stride = QN_GROUP_SIZE,
                .rows = m->rows,
                .depth = depth,
                .b = (const uint8_t *)packed,
                .b_depth_stride = QN_STRIP_ROWS * sizeof(float),
                .columns = QN_STRIP_ROWS,
                .output = m->output + strip * QN_STRIP_ROWS,
                .output_stride = m->output_stride,
            });
        }
    }
}

qn_matmul_kernel QN_OF_ISA(float_matmul)(qn_type type) {
    static const qn_matmul_kernel kernels[QN_TYPE_LIMIT] = {
        [QN_TYPE_F32] = {QN_STAGING_FLOAT, f32_matmul},
        [QN_TYPE_F16] = {QN_STAGING_FLOAT, f16_matmul},
        [QN_TYPE_BF16] = {QN_STAGING_FLOAT, bf16_matmul},
    };
    return kernels[type].run ? kernels[type] : (qn_matmul_kernel){QN_STAGING_FLOAT, decoded_matmul};
}
