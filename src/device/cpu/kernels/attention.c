// Attention over spans of the paged KV cache. A tile of queries goes through a span at once: scores, softmax, weighted
// values, and the merge with the spans before.
#include "device/cpu/kernels/attention.h"

enum {
    BATCH = QN_EXP_BATCH,
    BATCH_SCORES = BATCH * QN_LANES,
    SCORE_STRIDE = QN_SPAN_POSITIONS + 32, // not a power of two, or a tile's rows would share cache sets
};

// What the kernel holds while it works through a block.
typedef struct work {
    _Alignas(QN_CACHE_LINE) float scores[QN_TILE_QUERIES][SCORE_STRIDE];
    _Alignas(QN_CACHE_LINE) int16_t weights[QN_TILE_QUERIES * QN_SPAN_POSITIONS];
    _Alignas(QN_CACHE_LINE) qn_span_side keys;
    _Alignas(QN_CACHE_LINE) qn_span_side values;
    float maxima[QN_TILE_QUERIES];
    float sums[QN_TILE_QUERIES];
    float units[QN_TILE_QUERIES]; // of the weights
    float *weighted;              // [query of the tile][padded value size]
    qn_fetch fetch;
} work;

// What 1 should stand for, in a row of `count` 16-bit integers whose magnitudes have this maximum and this sum, so that
// they fit, and no dot product with codes leaves 32 bits. Rounding adds up to half to each, and at most doubles it.
QN_INLINE float row_unit(float maximum, float sum, uint32_t count) {
    const uint32_t most = INT32_MAX / (QN_LARGEST_CODE + 1);
    float by_maximum = maximum * (1.0F / INT16_MAX) + 0x1p-100F;
    float by_sum = sum / (float)(most - qn_min(count / 2, most / 2));
    return by_maximum > by_sum ? by_maximum : by_sum; // which keeps a NaN
}

static float stage_query(const float *query, uint32_t size, float scale, uint32_t index, int16_t *codes) {
    qn_floats maxima = {0};
    qn_floats sums = {0};
    for (size_t i = 0; i < size; i += QN_LANES) {
        qn_floats magnitudes = (qn_floats)((qn_ints)qn_load_some(query + i, size - i) & 0x7fffffff);
        maxima = qn_maximum(maxima, magnitudes);
        sums += magnitudes;
    }

    float unit = row_unit(qn_maximum_lane(maxima), qn_sum_lanes(sums), size);
    int16_t *tile = codes + (index - index % QN_TILE_QUERIES) * qn_head_padding(size);
    for (size_t i = 0; i < size; i += QN_LANES) {
        qn_floats rounded = qn_fma(qn_load_some(query + i, size - i), qn_splat(1 / unit), qn_splat(QN_ROUNDER));
        qn_store_shorts(tile + qn_row_index(index % QN_TILE_QUERIES, i), (qn_ints)rounded);
    }
    return unit * scale * QN_LOG2_E; // scores are powers of 2
}

// Below, `whole` says that every query of the tile sees all of the span.
QN_INLINE qn_range batches_of(bool whole, qn_range seen) {
    return whole ? (qn_range){0, QN_SPAN_POSITIONS} : (qn_range){seen.first - seen.first % BATCH_SCORES, seen.end};
}

QN_INLINE float largest_score(bool whole, const float *scores, qn_range seen) {
    qn_floats maxima = qn_splat(-INFINITY);
    for (size_t at = batches_of(whole, seen).first; at < batches_of(whole, seen).end; at += BATCH_SCORES) {
        qn_floats x[BATCH];
        QN_UNROLL
        for (size_t v = 0; v < BATCH; v++) {
            x[v] = qn_if_seen(whole, seen, at + v * QN_LANES, qn_load(scores + at + v * QN_LANES), -INFINITY);
        }
        maxima = qn_maximum(maxima, qn_maximum(qn_maximum(x[0], x[1]), qn_maximum(x[2], x[3])));
    }
    return qn_maximum_lane(maxima);
}

// Turns a query's scores into weights for the values' codes, still as floats.
QN_INLINE void exponentiate(bool whole, work *w, size_t query, qn_range seen) {
    float *scores = w->scores[query];
    const float maximum = w->maxima[query];
    qn_floats sums = {0};
    qn_floats weight_sums = {0};
    qn_floats weight_maxima = {0};

    for (size_t at = batches_of(whole, seen).first; at < batches_of(whole, seen).end; at += BATCH_SCORES) {
        qn_floats x[BATCH];
        QN_UNROLL
        for (size_t v = 0; v < BATCH; v++) {
            x[v] = qn_if_seen(whole, seen, at + v * QN_LANES, qn_load(scores + at + v * QN_LANES) - maximum, 0);
        }
        qn_raise_scores(x, BATCH);

        QN_UNROLL
        for (size_t v = 0; v < BATCH; v++) {
            size_t position = at + v * QN_LANES;
            qn_floats weights = qn_if_seen(whole, seen, position, x[v] * qn_load(w->values.units + position), 0);
            sums += qn_if_seen(whole, seen, position, x[v], 0);
            weight_sums += weights;
            weight_maxima = qn_maximum(weight_maxima, weights);
            qn_store(scores + position, weights);
        }
    }
    w->sums[query] = qn_sum_lanes(sums);
    w->units[query] = row_unit(qn_maximum_lane(weight_maxima), qn_sum_lanes(weight_sums), QN_SPAN_POSITIONS);
}

QN_INLINE void round_weights(bool whole, work *w, size_t query, qn_range seen) {
    qn_floats inverse = qn_splat(1 / w->units[query]);
    for (size_t at = batches_of(whole, seen).first; at < batches_of(whole, seen).end; at += BATCH_SCORES) {
        QN_UNROLL
        for (size_t i = 0; i < BATCH_SCORES; i += QN_LANES) {
            qn_floats rounded = qn_fma(qn_load(w->scores[query] + at + i), inverse, qn_splat(QN_ROUNDER));
            qn_store_shorts(w->weights + qn_row_index(query, at) + qn_row_index(0, i), (qn_ints)rounded);
        }
    }
}

// Each pass ends in a long wait for a sum across lanes, which the next query's pass fills.
QN_INLINE void softmax(bool whole, work *w, const qn_range *seen, uint32_t count) {
    for (size_t q = 0; q < count; q++) {
        w->maxima[q] = largest_score(whole, w->scores[q], seen[q]);
    }
    for (size_t q = 0; q < count; q++) {
        exponentiate(whole, w, q, seen[q]);
    }
    if (!whole) {
        memset(w->weights, 0, sizeof w->weights);
    }
    for (size_t q = 0; q < count; q++) {
        round_weights(whole, w, q, seen[q]);
    }
}

static void multiply(work *w, const qn_query_block *block, const qn_span_side *side, const qn_span_product *product) {
    if (block->reading == QN_READ_STREAMED) {
        QN_OF_ISA(streamed_product)(side, product);
    } else {
        QN_OF_ISA(span_product)(side, product, &w->fetch);
    }
}

// Scores a tile of queries, from `first`, against the span's keys.
static void score(work *w, const qn_query_block *block, uint32_t span, uint32_t first, uint32_t count) {
    qn_span_product scores = {
        .rows = block->queries + first * qn_head_padding(w->keys.part.size),
        .units = block->units + first,
        .count = count,
        .positions = qn_visible(block, first, first + count - 1, span),
        .output = w->scores[0],
        .output_stride = SCORE_STRIDE,
    };
    multiply(w, block, &w->keys, &scores);
}

// Weighs the span's values by the tile's scores, and merges the result into the queries' partials.
static void add_values(work *w, const qn_query_block *block, uint32_t span, uint32_t first, uint32_t count,
                       float *partials) {
    qn_range seen[QN_TILE_QUERIES];
    bool whole = true;
    for (uint32_t q = 0; q < count; q++) {
        seen[q] = qn_visible(block, first + q, first + q, span);
        whole = whole && seen[q].end - seen[q].first == QN_SPAN_POSITIONS;
    }
    if (whole) {
        softmax(true, w, seen, count);
    } else {
        softmax(false, w, seen, count);
    }

    uint32_t size = w->values.part.size;
    qn_span_product values = {
        .rows = w->weights,
        .units = w->units,
        .count = count,
        .positions = qn_visible(block, first, first + count - 1, span),
        .output = w->weighted,
        .output_stride = qn_head_padding(size),
    };
    multiply(w, block, &w->values, &values);

    for (size_t q = 0; q < count; q++) {
        qn_merge_span(partials + (first + q) * qn_partial_floats(size), w->weighted + q * values.output_stride,
                      w->maxima[q], w->sums[q], values.output_stride);
    }
}

// The heads to fetch during a span.
typedef struct upcoming {
    uint8_t *heads[2 * QN_SPAN_PAGES];
    uint32_t count;
} upcoming;

static void add_upcoming(upcoming *next, const qn_span_heads *span) {
    for (uint32_t page = 0; page < span->count; page++) {
        next->heads[next->count++] = span->heads[page];
    }
}

// Has the next `steps` steps ask for them.
static void fetch_during(work *w, const upcoming *next, uint64_t steps) {
    size_t bytes = w->keys.part.bytes + w->values.part.bytes;
    w->fetch = (qn_fetch){
        .done = bytes,
        .pace = (int64_t)qn_divide_up(next->count * qn_round_up(bytes, QN_FETCH_BYTES) * QN_FETCH_FRACTIONS, steps),
        .next_heads = next->heads,
        .end_heads = next->heads + next->count,
        .head_bytes = bytes,
    };
}

// For a span that nothing has fetched. These are loads, since a processor drops prefetches that come in a rush.
static void read_ahead(const qn_span_heads *span, size_t head_bytes) {
    for (size_t at = 0; at < head_bytes; at += QN_CACHE_LINE) {
        for (uint32_t page = 0; page < span->count; page++) {
            (void)*(volatile const uint8_t *)(span->heads[page] + at);
        }
    }
}

static void attend_span(work *w, const qn_query_block *block, uint32_t span, const upcoming *next, float *partials) {
    qn_range all = qn_visible(block, 0, block->count - 1, span);
    uint64_t steps = QN_OF_ISA(product_steps)(&w->keys.part, all) + QN_OF_ISA(product_steps)(&w->values.part, all);
    fetch_during(w, next, steps * (qn_divide_up(block->count, QN_TILE_QUERIES) + (w->keys.panel != NULL)));

    qn_span_heads own = qn_span_heads_of(&block->cache, span);
    QN_OF_ISA(open_side)(&w->keys, own.heads, all, &w->fetch);
    bool has_values = false;

    for (uint32_t first = 0; first < block->count; first += QN_TILE_QUERIES) {
        uint32_t count = (uint32_t)qn_min(block->count - first, QN_TILE_QUERIES);
        qn_range seen = qn_visible(block, first, first + count - 1, span);
        if (seen.first >= seen.end) {
            continue;
        }
        score(w, block, span, first, count);
        if (!has_values) { // no sooner, so that a stream meets them in order
            QN_OF_ISA(open_side)(&w->values, own.heads, all, &w->fetch);
            has_values = true;
        }
        add_values(w, block, span, first, count, partials);
    }
}

// The scratch is each side's gains and panel, and then a tile's weighted values.
static size_t scratch_bytes(const qn_kv_shape *shape) {
    qn_kv_part keys = qn_kv_keys(shape);
    qn_kv_part values = qn_kv_values(shape);
    return QN_OF_ISA(gain_bytes)(&keys) + QN_OF_ISA(panel_bytes)(&keys) + QN_OF_ISA(gain_bytes)(&values) +
           QN_OF_ISA(panel_bytes)(&values) + qn_head_padding(values.size) * sizeof(float[QN_TILE_QUERIES]);
}

// Returns the rest of the scratch.
static uint8_t *place_side(qn_span_side *side, qn_kv_part part, bool in_place, uint8_t *scratch) {
    uint8_t *panel = scratch + QN_OF_ISA(gain_bytes)(&part);
    side->part = part;
    side->gains = scratch;
    side->panel = in_place ? NULL : (uint32_t *)panel;
    return panel + QN_OF_ISA(panel_bytes)(&part);
}

static void attend(const qn_query_block *block, uint32_t first_span, uint32_t end_span, float *partials,
                   size_t span_stride) {
    const qn_kv_shape *shape = block->cache.shape;
    const bool in_place = block->count <= QN_IN_PLACE_QUERIES;
    work w;
    uint8_t *rest = place_side(&w.keys, qn_kv_keys(shape), in_place, block->scratch);
    w.weighted = (float *)place_side(&w.values, qn_kv_values(shape), in_place, rest);

    if (block->reading == QN_READ_COLD) {
        qn_span_heads first = qn_span_heads_of(&block->cache, first_span);
        read_ahead(&first, qn_kv_head_bytes(shape));
    }

    // A short last span leaves too little time to fetch what comes later, so the span before it does that.
    bool ends_short =
        end_span - first_span > 1 && qn_span_heads_of(&block->cache, end_span - 1).count <= QN_SPAN_PAGES / 2;

    for (uint32_t span = first_span; span < end_span; span++, partials += span_stride) {
        upcoming next = {.count = 0};
        if (span + 1 < end_span) {
            qn_span_heads heads = qn_span_heads_of(&block->cache, span + 1);
            add_upcoming(&next, &heads);
        }
        if (span + 1 + ends_short == end_span) {
            add_upcoming(&next, &block->later);
        }
        attend_span(&w, block, span, &next, partials);
    }
}

static void weigh(const qn_query_block *block, float *weights) {
    const size_t count = block->positions[0] + 1;
    work w;
    w.fetch = (qn_fetch){0};
    place_side(&w.keys, qn_kv_keys(block->cache.shape), true, block->scratch);

    float maximum = -INFINITY;
    for (uint32_t span = 0; (size_t)span * QN_SPAN_POSITIONS < count; span++) {
        qn_range seen = qn_visible(block, 0, 0, span);
        qn_span_heads own = qn_span_heads_of(&block->cache, span);
        QN_OF_ISA(open_side)(&w.keys, own.heads, seen, &w.fetch);
        score(&w, block, span, 0, 1);
        maximum = fmaxf(maximum, largest_score(false, w.scores[0], seen));
        memcpy(weights + (size_t)span * QN_SPAN_POSITIONS, w.scores[0], seen.end * sizeof *weights);
    }
    qn_normalize_scores(weights, count, maximum);
}

const qn_attention_kernels QN_OF_ISA(attention_kernels) = {
    QN_OF_ISA(write_key), QN_OF_ISA(write_value), scratch_bytes, stage_query,     attend,
    qn_merge_partials,    qn_finish_partial,      weigh,         sizeof(int16_t), false,
};
