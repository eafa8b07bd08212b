// Matmul over F32, F16 and BF16 weights and over types with no tiles.
//
// One formula for every row count: sum = fma(x[k], w[k], sum), for k in order. An ISA with a BF16 dot product takes the
// values of BF16 weights in pairs instead, with x rounded to BF16.
#include "device/cpu/kernels/isa.h"
#include "quant/half.h"

enum {
    MAX_TILE_ROWS = QN_FLOAT_TILE_SUMS / QN_STRIP_VECTORS < 6 ? QN_FLOAT_TILE_SUMS / QN_STRIP_VECTORS : 6,
    MAX_TILE_STRIPS = 4,
    PANEL_ROWS = 3 * MAX_TILE_ROWS, // from here it pays to widen the weights once
    LINE_BYTES = 4 * QN_STRIP_ROWS, // of a strip: one F32 of each row, or two 16-bit values
    GROUP_BYTES = QN_GROUP_SIZE * sizeof(float),
};

// output[row][column] += x[row][...] . weights[column][...], within one group.
typedef struct product {
    const uint8_t *x; // staged
    uint32_t rows;

    const uint8_t *strips;
    size_t strip_bytes;
    uint32_t strip_count;
    uint32_t lines;
    ptrdiff_t ahead; // it asks for memory this many bytes ahead in each strip

    float *output;
    size_t output_stride;
    size_t strip_outputs; // from those of one strip to those of the next
} product;

QN_INLINE uint32_t line_values(qn_type type) {
    return type == QN_TYPE_F32 ? 1 : 2;
}

QN_INLINE bool takes_pairs(qn_type type) {
    return QN_HAS_BF16_DOT && type == QN_TYPE_BF16;
}

// Value `index` of a line, for the rows of one vector; or both values, where they are taken in pairs.
QN_INLINE qn_floats load_weights(qn_type type, const uint8_t *line, size_t vector, size_t index) {
    if (type == QN_TYPE_F16) {
        return qn_load_f16(line + 2 * (index * QN_STRIP_ROWS + vector * QN_LANES));
    }

    qn_ints runs = qn_load_ints(line + vector * sizeof runs);
    return (qn_floats)(type == QN_TYPE_F32 || takes_pairs(type) ? runs : index == 0 ? runs << 16 : runs & 0xffff0000);
}

QN_INLINE qn_floats multiply_add(qn_type type, const uint8_t *x, qn_floats weights, qn_floats sum) {
#if QN_HAS_BF16_DOT
    if (takes_pairs(type)) {
        return qn_bf16_dot_add(sum, qn_splat_run(x), (qn_ints)weights);
    }
#endif
    (void)type;
    return qn_fma(qn_splat(*(const float *)x), weights, sum);
}

// As many strips as leave the sums of `rows` rows in registers.
QN_INLINE uint32_t tile_strips(uint32_t rows) {
    uint32_t strips = QN_FLOAT_TILE_SUMS / (rows * QN_STRIP_VECTORS);
    return strips >= 4 ? 4 : strips >= 2 ? 2 : 1;
}

QN_INLINE size_t staged_bytes(qn_type type) {
    return takes_pairs(type) ? GROUP_BYTES / 2 : GROUP_BYTES;
}

QN_INLINE size_t output_offset(const product *p, size_t row, size_t vector) {
    return row * p->output_stride + vector / QN_STRIP_VECTORS * p->strip_outputs + vector % QN_STRIP_VECTORS * QN_LANES;
}

QN_INLINE void tile(qn_type type, uint32_t rows, uint32_t strips, const product *p, size_t first_row,
                    size_t first_strip) {
    const uint32_t vectors = strips * QN_STRIP_VECTORS;
    const uint32_t steps = takes_pairs(type) ? 1 : line_values(type);
    const uint8_t *x = p->x + first_row * staged_bytes(type);
    const uint8_t *next_rows = x + rows * staged_bytes(type); // of a prompt: in the last-level cache at best
    const uint8_t *first_line = p->strips + first_strip * p->strip_bytes;
    float *output = p->output + first_row * p->output_stride + first_strip * p->strip_outputs;
    qn_floats sums[MAX_TILE_ROWS][MAX_TILE_STRIPS * QN_STRIP_VECTORS];

    QN_UNROLL
    for (uint32_t i = 0; i < rows * vectors; i++) {
        sums[i / vectors][i % vectors] = qn_load(output + output_offset(p, i / vectors, i % vectors));
    }

    for (uint32_t line = 0; line < p->lines; line++, first_line += LINE_BYTES) {
        QN_UNROLL
        for (uint32_t strip = 0; strip < strips && rows < MAX_TILE_ROWS; strip++) {
            qn_prefetch(first_line + strip * p->strip_bytes, p->ahead);
        }
        if (rows == MAX_TILE_ROWS) {
            qn_prefetch(next_rows, (ptrdiff_t)line * rows * steps * 4);
        }

        // Whichever there are fewer of, weights or inputs, stay in registers while the others pass.
        QN_UNROLL
        for (uint32_t step = 0; step < steps; step++, x += 4) {
            qn_floats weights[MAX_TILE_STRIPS * QN_STRIP_VECTORS];
            QN_UNROLL
            for (uint32_t i = 0; i < rows * vectors; i++) {
                uint32_t r = rows > vectors ? i / vectors : i % rows;
                uint32_t v = rows > vectors ? i % vectors : i / rows;
                if (r == 0) {
                    weights[v] = load_weights(type, first_line + v / QN_STRIP_VECTORS * p->strip_bytes,
                                              v % QN_STRIP_VECTORS, step);
                }
                sums[r][v] = multiply_add(type, x + r * staged_bytes(type), weights[v], sums[r][v]);
            }
        }
    }

    QN_UNROLL
    for (uint32_t i = 0; i < rows * vectors; i++) {
        qn_store(output + output_offset(p, i / vectors, i % vectors), sums[i / vectors][i % vectors]);
    }
}

QN_INLINE void tile_row(qn_type type, uint32_t rows, const product *p, uint32_t first_row) {
    const uint32_t strips = tile_strips(rows);

    uint32_t strip = 0;
    for (; strip + strips <= p->strip_count; strip += strips) {
        tile(type, rows, strips, p, first_row, strip);
    }
    for (; strips > 1 && strip < p->strip_count; strip++) {
        tile(type, rows, 1, p, first_row, strip);
    }
}

// Whole tiles have no time to ask for each line. Between them they ask for the strips' next group.
QN_INLINE void prefetch_share(const product *p, uint32_t index, uint32_t count) {
    uint32_t share = (p->lines + count - 1) / count;
    for (size_t line = (size_t)index * share; line < qn_min((index + 1) * share, p->lines) && p->ahead > 0; line++) {
        for (uint32_t strip = 0; strip < p->strip_count; strip++) {
            qn_prefetch(p->strips + strip * p->strip_bytes, (ptrdiff_t)((p->lines + line) * LINE_BYTES));
        }
    }
}

#if QN_NEON
QN_INLINE void last_rows(qn_type type, uint32_t rows, const product *p) {
    if (p->rows % MAX_TILE_ROWS == rows) {
        tile_row(type, rows, p, p->rows - rows);
    }
}
#endif

QN_INLINE void multiply(qn_type type, const product *shared) {
    const product own = *shared; // so that stores to the output cannot be thought to change it
    const uint32_t whole_tiles = own.rows / MAX_TILE_ROWS;

    for (uint32_t i = 0; i < whole_tiles; i++) {
        if (whole_tiles > 2) {
            prefetch_share(&own, i, whole_tiles);
        }
        tile_row(type, MAX_TILE_ROWS, &own, i * MAX_TILE_ROWS);
    }
#if QN_NEON // GCC unrolls a function's outermost loop so late that these tiles would store their sums at every step
    last_rows(type, 1, &own);
    last_rows(type, 2, &own);
    last_rows(type, 3, &own);
    last_rows(type, 4, &own);
    last_rows(type, 5, &own);
#else
    QN_UNROLL
    for (uint32_t rows = 1; rows < MAX_TILE_ROWS; rows++) {
        if (own.rows % MAX_TILE_ROWS == rows) {
            tile_row(type, rows, &own, own.rows - rows);
        }
    }
#endif
}

static __attribute__((noinline)) void multiply_f32(const product *p) {
    multiply(QN_TYPE_F32, p);
}

static __attribute__((noinline)) void multiply_f16(const product *p) {
    multiply(QN_TYPE_F16, p);
}

static __attribute__((noinline)) void multiply_bf16(const product *p) {
    multiply(QN_TYPE_BF16, p);
}

// Also asks for the strip's next group, which then arrives while this one is being multiplied.
QN_INLINE void widen(qn_type type, const uint8_t *line, uint32_t lines, float *values) {
    for (const uint8_t *end = line + (size_t)lines * LINE_BYTES; line < end; line += LINE_BYTES) {
        qn_prefetch(line, QN_GROUP_SIZE / 2 * LINE_BYTES);
        QN_UNROLL
        for (uint32_t i = 0; i < 2 * QN_STRIP_VECTORS; i++, values += QN_LANES) {
            qn_store(values, load_weights(type, line, i % QN_STRIP_VECTORS, i / QN_STRIP_VECTORS));
        }
    }
}

// Widens 16-bit weights to F32 a panel at a time, and runs every row over each.
QN_INLINE void multiply_by_panels(qn_type type, const product *whole, uint8_t *panel) {
    const uint32_t most_strips = tile_strips(MAX_TILE_ROWS);
    const uint32_t most_lines = QN_PANEL_BYTES / (2 * LINE_BYTES * most_strips);

    for (size_t line = 0; line < whole->lines; line += most_lines) {
        for (size_t strip = 0; strip < whole->strip_count; strip += most_strips) {
            product part = *whole;
            part.x += 2 * line * sizeof(float);
            part.strips = panel;
            part.strip_count = (uint32_t)qn_min(whole->strip_count - strip, most_strips);
            part.lines = 2 * (uint32_t)qn_min(whole->lines - line, most_lines);
            part.strip_bytes = (size_t)part.lines * LINE_BYTES;
            part.ahead = 0;
            part.output += strip * whole->strip_outputs;

            for (size_t i = 0; i < part.strip_count; i++) {
                widen(type, whole->strips + (strip + i) * whole->strip_bytes + line * LINE_BYTES, part.lines / 2,
                      (float *)(panel + i * part.strip_bytes));
            }
            multiply_f32(&part);
        }
    }
}

// Rows of an odd number of 16-bit values end in half a line.
QN_INLINE void add_last_value(qn_type type, const qn_matmul *m) {
    const size_t k = m->depth - 1;
    for (size_t row = 0; row < m->rows; row++) {
        const uint8_t *group = m->groups + k / QN_GROUP_SIZE * m->group_stride + row * staged_bytes(type);
        float x = takes_pairs(type) ? qn_bf16_to_float(((const uint16_t *)group)[k % QN_GROUP_SIZE])
                                    : ((const float *)group)[k % QN_GROUP_SIZE];

        for (size_t column = 0; column < (size_t)m->strip_count * QN_STRIP_ROWS; column += QN_LANES) {
            const uint8_t *halves =
                m->strips + column / QN_STRIP_ROWS * m->strip_bytes + 2 * (k * QN_STRIP_ROWS + column % QN_STRIP_ROWS);
            float *sum = m->output + row * m->output_stride + column;
            qn_floats weights = type == QN_TYPE_F16 ? qn_load_f16(halves) : qn_load_bf16(halves);
            qn_store(sum, qn_fma(qn_splat(x), weights, qn_load(sum)));
        }
    }
}

// A few strips go abreast from end to end, and then their neighbours, so that memory is read in long streams.
QN_INLINE void matmul(qn_type type, void (*direct)(const product *), const qn_matmul *m) {
    const bool widens = line_values(type) == 2 && !takes_pairs(type) && m->rows >= PANEL_ROWS;
    const size_t passes = qn_divide_up(m->strip_count, MAX_TILE_STRIPS);

    qn_zero_output(m);
    qn_start_streams(m, MAX_TILE_STRIPS);
    for (size_t strip = 0; strip < passes; strip++) {
        for (size_t start = 0; start < m->depth; start += QN_GROUP_SIZE) {
            product group = {
                .x = m->groups + start / QN_GROUP_SIZE * m->group_stride,
                .rows = m->rows,
                .strips = m->strips + strip * m->strip_bytes + start / line_values(type) * LINE_BYTES,
                .strip_bytes = passes * m->strip_bytes,
                .strip_count = (uint32_t)qn_divide_up(m->strip_count - strip, passes),
                .lines = (uint32_t)qn_min(m->depth - start, QN_GROUP_SIZE) / line_values(type),
                .ahead = qn_stream_lead(m, MAX_TILE_STRIPS),
                .output = m->output + strip * QN_STRIP_ROWS,
                .output_stride = m->output_stride,
                .strip_outputs = passes * QN_STRIP_ROWS,
            };
            if (widens) {
                multiply_by_panels(type, &group, m->panel);
            } else {
                direct(&group);
            }
        }
    }

    if (m->depth % line_values(type) != 0) {
        add_last_value(type, m);
    }
}

static void f32_matmul(const qn_matmul *m) {
    matmul(QN_TYPE_F32, multiply_f32, m);
}

static void f16_matmul(const qn_matmul *m) {
    matmul(QN_TYPE_F16, multiply_f16, m);
}

static void bf16_matmul(const qn_matmul *m) {
    matmul(QN_TYPE_BF16, multiply_bf16, m);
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

            multiply_f32(&(product){
                .x = m->groups + start / QN_GROUP_SIZE * m->group_stride,
                .rows = m->rows,
                .strips = (const uint8_t *)packed,
                .strip_count = 1,
                .lines = depth,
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
        [QN_TYPE_BF16] = {QN_HAS_BF16_DOT ? QN_STAGING_BF16 : QN_STAGING_FLOAT, bf16_matmul},
    };
    return kernels[type].run ? kernels[type] : (qn_matmul_kernel){QN_STAGING_FLOAT, decoded_matmul};
}
