// Attention on ARM. This file is compiled twice: for FP32, and with QN_HALVES for FP16. A tile of queries goes through
// a span at once: scores, softmax, weighted values, and the merge with the spans before.
//
// FP16 is used only where it will do. A query takes a span's scores again in FP32 if the largest, or a term of any, is
// too large for 11 bits to tell it from its rivals, and the values if they overflow. Either depends on that query
// alone.
#include "device/cpu/kernels/arm/products.h"
#include "device/cpu/kernels/arm/softmax.h"

enum {
    ROW_STRIDE = QN_SPAN_POSITIONS + 32, // not a power of two, or a tile's rows would share cache sets
    QUERY_BYTES = sizeof(float) + (QN_HALVES ? sizeof(uint16_t) : 0), // of a channel. The floats come first
    LARGEST_HALF_SCORE = 32,
};

typedef enum precision {
    FP32,
    FP16,
    NATIVE = QN_HALVES ? FP16 : FP32,
} precision;

// The keys or the values of a span. Their pages are read in place, or else expanded when first needed.
typedef struct side {
    qn_kv_part part;
    uint8_t *panels[2]; // for each precision
    bool is_expanded[2];
} side;

// What the kernel holds while it works through a block.
typedef struct work {
    _Alignas(QN_CACHE_LINE) float scores[QN_PRODUCT_ROWS][ROW_STRIDE]; // and then the weights, in FP32
    uint16_t weights[QN_PRODUCT_ROWS][ROW_STRIDE];
    float *weighted; // [query of the tile][padded value size]
    size_t padded;

    const qn_query_block *block;
    side keys;
    side values;
    qn_span_heads span;
    qn_range positions;       // that any query sees
    const uint8_t *next_head; // to be read after this span, or NULL
    bool is_cold;             // no tile has read the span yet
} work;

static float stage_query(const float *query, uint32_t size, float scale, uint32_t index, int16_t *codes) {
    const size_t padded = qn_head_padding(size);
    float *floats = (float *)((uint8_t *)codes + index * padded * QUERY_BYTES);
    qn_floats magnitudes = {0};
    for (size_t i = 0; i < size; i += QN_LANES) {
        qn_floats scaled = qn_load_some(query + i, size - i) * (scale * QN_LOG2_E); // scores are powers of 2
        magnitudes += (qn_floats)((qn_ints)scaled & 0x7fffffff);
        qn_store(floats + i, scaled);
    }

    // The halves' magnitudes add up to a half, so that no sum of their products with F16 numbers overflows.
    const float unit = 2 * qn_sum_lanes(magnitudes) + 0x1p-100F;
    for (size_t i = 0; i < size && QN_HALVES; i += QN_LANES) {
        qn_store_f16((uint16_t *)(floats + padded) + i, qn_load(floats + i) * (1 / unit));
    }
    return unit;
}

QN_INLINE size_t number_bytes(precision in) {
    return in == FP16 ? sizeof(uint16_t) : sizeof(float);
}

QN_INLINE size_t page_numbers(const qn_kv_part *part) {
    return qn_head_padding(part->size) * QN_PAGE_POSITIONS;
}

static void expand(const work *w, side *s, precision in, size_t stride) {
    for (size_t page = w->positions.first / QN_PAGE_POSITIONS; page * QN_PAGE_POSITIONS < w->positions.end; page++) {
        uint8_t *matrix = s->panels[in] + page * page_numbers(&s->part) * number_bytes(in);
#if QN_HALVES
        if (in == FP16) {
            qn_fp16_expand_to_halves(&s->part, w->span.heads[page], stride, matrix);
            continue;
        }
#endif
        qn_neon_expand_to_floats(&s->part, w->span.heads[page], stride, matrix);
    }
    s->is_expanded[in] = true;
}

// How far it is from a page's numbers to those that are read after them.
static ptrdiff_t distance_to_next(const work *w, const side *s, size_t page) {
    const bool is_last = (page + 1) * QN_PAGE_POSITIONS >= w->positions.end;
    const uint8_t *own = w->span.heads[page] + s->part.offset;
    const uint8_t *next = !is_last            ? w->span.heads[page + 1] + s->part.offset
                          : s->part.is_values ? w->next_head
                                              : w->span.heads[w->positions.first / QN_PAGE_POSITIONS] + s->part.bytes;
    return w->is_cold && next ? (ptrdiff_t)((uintptr_t)next - (uintptr_t)own) : 0;
}

// Completes and runs a product, whose rows and output are for the whole span, over some of its positions.
static void multiply(const work *w, side *s, precision in, qn_product whole, qn_range positions) {
    const bool in_place = s->part.type == QN_KV_F16 && (QN_HALVES || w->block->count <= QN_PRODUCT_ROWS);
    void (*run)(const qn_product *product) = in_place ? qn_neon_widening_product : qn_neon_float_product;
#if QN_HALVES
    run = in == FP16 ? qn_fp16_half_product : run;
#endif
    whole.stride = !s->part.is_values ? QN_PAGE_POSITIONS : in_place ? s->part.channels : w->padded;
    if (!in_place && !s->is_expanded[in]) {
        expand(w, s, in, whole.stride);
    }

    for (uint32_t page = positions.first / QN_PAGE_POSITIONS; page * QN_PAGE_POSITIONS < positions.end; page++) {
        const uint32_t start = page * QN_PAGE_POSITIONS;
        const qn_range own = {(uint32_t)qn_max(positions.first, start) - start,
                              (uint32_t)qn_min(positions.end - start, QN_PAGE_POSITIONS)};
        qn_product p = whole;
        p.matrix = in_place ? qn_kv_numbers(&s->part, w->span.heads[page])
                            : s->panels[in] + page * page_numbers(&s->part) * number_bytes(in);
        p.ahead = in_place ? distance_to_next(w, s, page) : 0;
        if (s->part.is_values) {
            p.rows = (const uint8_t *)whole.rows + start * number_bytes(in);
            p.terms = own;
            p.columns = (qn_range){0, (uint32_t)w->padded};
        } else {
            p.output += start;
            p.terms = (qn_range){0, s->part.size};
            p.columns = qn_batches_of(own);
        }
        run(&p);
    }
}

// Scores `count` queries from number `query` of the block, into the tile's rows from `row`.
static void score(work *w, precision in, size_t query, size_t row, uint32_t count, qn_range positions) {
    const size_t padded = qn_head_padding(w->keys.part.size);
    const float *floats = (const float *)((const uint8_t *)w->block->queries + query * padded * QUERY_BYTES);
    const qn_range batches = qn_batches_of(positions);
    for (size_t r = row; r < row + count; r++) {
        memset(w->scores[r] + batches.first, 0, (batches.end - batches.first) * sizeof(float));
    }

    const qn_product p = {.rows = in == FP16 ? floats + padded : floats,
                          .row_stride = padded * QUERY_BYTES / number_bytes(in),
                          .count = count,
                          .units = w->block->units + query,
                          .output = w->scores[row],
                          .output_stride = ROW_STRIDE};
    multiply(w, &w->keys, in, p, positions);
}

// Weighs the values by `count` of the tile's rows from `row`.
static void weigh_values(work *w, precision in, size_t row, uint32_t count, qn_range positions) {
    static const float ones[QN_PRODUCT_ROWS] = {1, 1, 1, 1, 1, 1};
    const qn_product p = {.rows = in == FP16 ? (const void *)w->weights[row] : w->scores[row],
                          .row_stride = ROW_STRIDE,
                          .count = count,
                          .units = ones,
                          .output = memset(w->weighted + row * w->padded, 0, count * w->padded * sizeof(float)),
                          .output_stride = w->padded};
    multiply(w, &w->values, in, p, positions);
}

#if QN_HALVES
// The largest of some positions' scales in a page. Those of F16 and of Q8_0 have no sign, so they order as integers.
static uint16_t largest_scale(const uint16_t *scales, size_t first, size_t end) {
    uint16x8_t lanes = vdupq_n_u16(0);
    for (; first + 8 <= end; first += 8) {
        lanes = vmaxq_u16(lanes, vld1q_u16(scales + first));
    }
    uint16_t largest = vmaxvq_u16(lanes);
    for (; first < end; first++) {
        largest = scales[first] > largest ? scales[first] : largest;
    }
    return largest;
}

// No term of a query's scores is larger. Terms may cancel, as where keys have a bias, and leave only their errors.
static float bound_terms(const work *w, size_t query, qn_range seen) {
    const qn_kv_part *part = &w->keys.part;
    uint16_t key = 0;
    for (size_t start = seen.first - seen.first % QN_PAGE_POSITIONS; start < seen.end; start += QN_PAGE_POSITIONS) {
        const uint16_t *scales = qn_kv_scales(part, w->span.heads[start / QN_PAGE_POSITIONS]);
        for (size_t row = 0; row < part->scale_rows; row++, scales += QN_PAGE_POSITIONS) {
            key = (uint16_t)qn_max(key, largest_scale(scales, qn_max(seen.first, start) - start,
                                                      qn_min(seen.end - start, QN_PAGE_POSITIONS)));
        }
    }

    const float *floats =
        (const float *)((const uint8_t *)w->block->queries + query * qn_head_padding(part->size) * QUERY_BYTES);
    float32x4_t channels = vdupq_n_f32(0);
    for (size_t i = 0; i < part->size; i += QN_LANES) {
        channels = vmaxq_f32(channels, vabsq_f32(vld1q_f32(floats + i)));
    }
    const float scale = vcvt_f32_f16((float16x4_t)vdup_n_u16(key))[0];
    return vmaxvq_f32(channels) * scale * (part->type == QN_KV_Q8_0 ? 127.0F : 1.0F);
}
#endif

// One query's part in a span.
typedef struct share {
    qn_range seen;
    float maximum;
    float sum;
} share;

// Turns a row's scores into weights, which are 0 for the rest of the positions that its tile sees.
static share softmax(work *w, size_t query, size_t row, qn_range seen, qn_range tile) {
    share own = {seen, 0, 0};
    if (seen.first < seen.end) {
        own.maximum = qn_mask_and_find_maximum(w->scores[row], seen);
#if QN_HALVES
        if (!(fabsf(own.maximum) <= LARGEST_HALF_SCORE && bound_terms(w, query, seen) <= LARGEST_HALF_SCORE)) {
            score(w, FP32, query, row, 1, seen);
            own.maximum = qn_mask_and_find_maximum(w->scores[row], seen);
        }
        own.sum = qn_half_weights(w->scores[row], qn_batches_of(seen), own.maximum, w->weights[row]);
#else
        (void)query;
        own.sum = qn_float_weights(w->scores[row], qn_batches_of(seen), own.maximum);
#endif
    }

    uint8_t *weights = QN_HALVES ? (uint8_t *)w->weights[row] : (uint8_t *)w->scores[row];
    if (seen.first > tile.first) {
        memset(weights + tile.first * number_bytes(NATIVE), 0, (seen.first - tile.first) * number_bytes(NATIVE));
    }
    if (seen.end < tile.end) {
        memset(weights + seen.end * number_bytes(NATIVE), 0, (tile.end - seen.end) * number_bytes(NATIVE));
    }
    return own;
}

// The padding is left out, since it holds anything.
static bool is_finite(const work *w, size_t row) {
    const size_t size = w->values.part.size;
    const float *values = w->weighted + row * w->padded;
    qn_floats zeros = {0};
    size_t i = 0;
    for (; i + QN_LANES <= size; i += QN_LANES) {
        zeros = qn_fma(qn_load(values + i), qn_splat(0), zeros);
    }
    float zero = qn_sum_lanes(zeros);
    for (; i < size; i++) {
        zero += values[i] * 0;
    }
    return zero == 0;
}

// A tile multiplies by 0 the values that only some of its queries see, which is NaN if they are not finite. So a row
// that is not finite is done again alone, and if that was not the cause, in FP32.
static void repair(work *w, size_t row, share *own) {
    weigh_values(w, NATIVE, row, 1, own->seen);
    if (QN_HALVES && !is_finite(w, row)) {
        own->sum = qn_float_weights(w->scores[row], qn_batches_of(own->seen), own->maximum);
        weigh_values(w, FP32, row, 1, own->seen);
    }
}

static void attend_tile(work *w, uint32_t span, uint32_t first, uint32_t count, float *partials) {
    const qn_range tile = qn_visible(w->block, first, first + count - 1, span);
    if (tile.first >= tile.end) {
        return;
    }

    share shares[QN_PRODUCT_ROWS];
    score(w, NATIVE, first, 0, count, tile);
    for (uint32_t row = 0; row < count; row++) {
        shares[row] = softmax(w, first + row, row, qn_visible(w->block, first + row, first + row, span), tile);
    }
    weigh_values(w, NATIVE, 0, count, tile);
    w->is_cold = false;

    for (size_t row = 0; row < count; row++) {
        if (shares[row].sum != 0 && !is_finite(w, row)) {
            repair(w, row, &shares[row]);
        }
        qn_merge_span(partials + (first + row) * qn_partial_floats(w->values.part.size), w->weighted + row * w->padded,
                      shares[row].maximum, shares[row].sum, w->padded);
    }
}

QN_INLINE size_t panel_bytes(const qn_kv_part *part, precision in) {
    const bool is_needed = QN_HALVES ? part->type == QN_KV_Q8_0 : in == FP32;
    return is_needed ? QN_SPAN_PAGES * page_numbers(part) * number_bytes(in) : 0;
}

// The scratch is each side's panels, and then a tile's weighted values.
static size_t scratch_bytes(const qn_kv_shape *shape) {
    const qn_kv_part keys = qn_kv_keys(shape);
    const qn_kv_part values = qn_kv_values(shape);
    return panel_bytes(&keys, FP32) + panel_bytes(&keys, FP16) + panel_bytes(&values, FP32) +
           panel_bytes(&values, FP16) + qn_head_padding(values.size) * sizeof(float[QN_PRODUCT_ROWS]);
}

// Returns the rest of the scratch.
static uint8_t *place_side(side *s, qn_kv_part part, uint8_t *scratch) {
    *s = (side){.part = part, .panels = {scratch, scratch + panel_bytes(&part, FP32)}};
    return s->panels[FP16] + panel_bytes(&part, FP16);
}

static void open_span(work *w, const qn_query_block *block, uint32_t span) {
    uint8_t *rest = place_side(&w->keys, qn_kv_keys(block->cache.shape), block->scratch);
    w->weighted = (float *)place_side(&w->values, qn_kv_values(block->cache.shape), rest);
    w->padded = qn_head_padding(w->values.part.size);
    w->block = block;
    w->span = qn_span_heads_of(&block->cache, span);
    w->positions = qn_visible(block, 0, block->count - 1, span);
    w->next_head = NULL;
    w->is_cold = true;
}

static void attend(const qn_query_block *block, uint32_t first_span, uint32_t end_span, float *partials,
                   size_t span_stride) {
    work w;
    for (uint32_t span = first_span; span < end_span; span++, partials += span_stride) {
        open_span(&w, block, span);
        const qn_span_heads next = span + 1 < end_span ? qn_span_heads_of(&block->cache, span + 1) : block->later;
        w.next_head = next.count > 0 ? next.heads[0] : NULL;
        for (uint32_t first = 0; first < block->count; first += QN_PRODUCT_ROWS) {
            attend_tile(&w, span, first, (uint32_t)qn_min(block->count - first, QN_PRODUCT_ROWS), partials);
        }
    }
}

// Always in FP32.
static void weigh(const qn_query_block *block, float *weights) {
    const size_t count = block->positions[0] + 1;
    work w;
    float maximum = -INFINITY;
    for (uint32_t span = 0; (size_t)span * QN_SPAN_POSITIONS < count; span++) {
        open_span(&w, block, span);
        score(&w, FP32, 0, 0, 1, w.positions);
        maximum = fmaxf(maximum, qn_mask_and_find_maximum(w.scores[0], w.positions));
        memcpy(weights + (size_t)span * QN_SPAN_POSITIONS, w.scores[0], w.positions.end * sizeof *weights);
    }
    qn_normalize_scores(weights, count, maximum);
}

const qn_attention_kernels QN_OF_ISA(attention_kernels) = {
    QN_OF_ISA(write_key), QN_OF_ISA(write_value), scratch_bytes, stage_query, attend,
    qn_merge_partials,    qn_finish_partial,      weigh,         QUERY_BYTES, QN_HALVES,
};
