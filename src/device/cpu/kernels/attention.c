// Attention over one span of the paged KV cache, read in place.
//
// Both products go through the float tile, which takes six queries at a time in a prompt and, for the single query of a
// decode step, a whole page's width. Either way a lane owns one score or one output channel.
#include <math.h>

#include "device/cpu/kernels/attention_product.h"

enum {
    BATCH_SCORES = QN_EXP_BATCH * QN_LANES
};

// Positions [first, end).
typedef struct range {
    uint32_t first;
    uint32_t end;
} range;

// What queries `from` to `to` see of a span, counted from the span's start.
static range visible(const qn_query_block *block, uint32_t from, uint32_t to, uint32_t span_start) {
    uint32_t first = qn_window_start(block->positions[from], block->attributes->window);
    uint32_t end = block->positions[to] + 1;
    return (range){(uint32_t)qn_min(qn_max(first, span_start) - span_start, QN_SPAN_POSITIONS),
                   (uint32_t)qn_min(qn_max(end, span_start) - span_start, QN_SPAN_POSITIONS)};
}

// Turns one query's scores into weights, which are zero over the rest of `all`. Stores their maximum and sum.
static void softmax(float *scores, range seen, range all, float *maximum_and_sum) {
    if (seen.first >= seen.end) {
        memset(scores + all.first, 0, (all.end - all.first) * sizeof *scores);
        return;
    }

    // Whole batches, in which a position that is not seen has a score that weighs nothing.
    const range batches = {seen.first - seen.first % BATCH_SCORES, (uint32_t)qn_round_up(seen.end, BATCH_SCORES)};
    for (uint32_t at = batches.first; at < seen.first; at++) {
        scores[at] = -INFINITY;
    }
    for (uint32_t at = seen.end; at < batches.end; at++) {
        scores[at] = -INFINITY;
    }

    qn_floats maxima = qn_splat(-INFINITY);
    for (const float *batch = scores + batches.first; batch < scores + batches.end; batch += BATCH_SCORES) {
        qn_floats low = qn_maximum(qn_load(batch), qn_load(batch + QN_LANES));
        qn_floats high = qn_maximum(qn_load(batch + 2 * QN_LANES), qn_load(batch + 3 * QN_LANES));
        maxima = qn_maximum(maxima, qn_maximum(low, high));
    }
    float maximum = qn_maximum_lane(maxima);

    qn_floats sums = {0};
    for (float *batch = scores + batches.first; batch < scores + batches.end; batch += BATCH_SCORES) {
        qn_floats weights[QN_EXP_BATCH];
        QN_UNROLL
        for (size_t v = 0; v < QN_EXP_BATCH; v++) {
            weights[v] = qn_load(batch + v * QN_LANES) - maximum;
        }
        qn_exp_batch(weights, QN_EXP_BATCH);

        QN_UNROLL
        for (size_t v = 0; v < QN_EXP_BATCH; v++) {
            qn_store(batch + v * QN_LANES, weights[v]);
            sums += weights[v];
        }
    }
    maximum_and_sum[0] = maximum;
    maximum_and_sum[1] = qn_sum_lanes(sums);

    if (all.first < batches.first) {
        memset(scores + all.first, 0, (batches.first - all.first) * sizeof *scores);
    }
    if (batches.end < all.end) {
        memset(scores + batches.end, 0, (all.end - batches.end) * sizeof *scores);
    }
}

// A page of a span. The block's last page stands for any past it.
static uint32_t page_at(const qn_query_block *block, uint32_t span, uint32_t page) {
    return block
        ->page_table[qn_min(span * QN_SPAN_PAGES + page, block->positions[block->count - 1] / QN_PAGE_POSITIONS)];
}

// While a span's keys are read its values are fetched, and while its values are read, the next span's keys: a quarter
// of each of the four pages at a time. Page after page reached 16 GB/s on two Zen 2 cores, where this reaches 22.
static void fetch_later(const qn_query_block *block, uint32_t span, uint32_t quarter, bool values,
                        qn_page_product *product) {
    const qn_kv_shape *shape = &block->attributes->kv;
    size_t halves = (size_t)QN_PAGE_POSITIONS * (values ? shape->value_size : shape->key_size);
    for (uint32_t i = 0; i < QN_SPAN_PAGES; i++) {
        const uint16_t *start =
            (values ? qn_kv_values : qn_kv_keys)(block->pages, shape, page_at(block, span, i), block->kv_head);
        product->later[i] = (const uint8_t *)(start + halves / QN_SPAN_PAGES * quarter);
    }
}

static void score_page(const qn_query_block *block, uint32_t span, uint32_t page, range all) {
    const qn_kv_shape *shape = &block->attributes->kv;
    uint32_t start = page * QN_PAGE_POSITIONS;

    qn_page_product product = {
        .a = block->queries,
        .a_stride = shape->key_size,
        .rows = block->count,
        .depth = shape->key_size,
        .b = qn_kv_keys(block->pages, shape, page_at(block, span, page), block->kv_head),
        .b_stride = QN_PAGE_POSITIONS,
        .columns = (uint32_t)qn_round_up(qn_min(all.end - start, QN_PAGE_POSITIONS), QN_STRIP_ROWS),
        .overwrites = true,
        .output = block->scores + start,
        .output_stride = QN_SCORE_STRIDE,
    };
    fetch_later(block, span, page, true, &product);
    QN_OF_ISA(page_product)(&product);
}

static void weigh_page(const qn_query_block *block, uint32_t span, uint32_t page, range all, float *partials) {
    const qn_kv_shape *shape = &block->attributes->kv;
    uint32_t start = page * QN_PAGE_POSITIONS;
    uint32_t first = (uint32_t)qn_max(all.first, start);
    const uint16_t *values = qn_kv_values(block->pages, shape, page_at(block, span, page), block->kv_head);

    qn_page_product product = {
        .a = block->scores + first,
        .a_stride = QN_SCORE_STRIDE,
        .rows = block->count,
        .depth = (uint32_t)qn_min(all.end, start + QN_PAGE_POSITIONS) - first,
        .b = values + (size_t)(first - start) * shape->value_size,
        .b_stride = shape->value_size,
        .columns = (uint32_t)qn_partial_padding(shape->value_size),
        .output = partials,
        .output_stride = qn_partial_floats(shape->value_size),
    };
    fetch_later(block, span + 1, page, false, &product);
    QN_OF_ISA(page_product)(&product);
}

static void span(const qn_query_block *block, uint32_t index, float *partials) {
    uint32_t value_size = block->attributes->kv.value_size;
    memset(partials, 0, block->count * qn_partial_floats(value_size) * sizeof *partials);

    uint32_t start = index * QN_SPAN_POSITIONS;
    range all = visible(block, 0, block->count - 1, start);
    if (all.first >= all.end) {
        return;
    }

    for (uint32_t page = all.first / QN_PAGE_POSITIONS; page * QN_PAGE_POSITIONS < all.end; page++) {
        score_page(block, index, page, all);
    }
    for (uint32_t q = 0; q < block->count; q++) {
        softmax(block->scores + q * QN_SCORE_STRIDE, visible(block, q, q, start), all,
                partials + q * qn_partial_floats(value_size) + qn_partial_padding(value_size));
    }
    for (uint32_t page = all.first / QN_PAGE_POSITIONS; page * QN_PAGE_POSITIONS < all.end; page++) {
        weigh_page(block, index, page, all, partials);
    }
}

// A span that a query sees has a sum of at least 1, so a sum of 0 means that it saw nothing.
static void merge(float *running, const float *next, uint32_t value_size) {
    size_t maximum = qn_partial_padding(value_size);
    size_t sum = maximum + 1;
    if (next[sum] == 0) {
        return;
    }
    if (running[sum] == 0) {
        memcpy(running, next, (sum + 1) * sizeof *next);
        return;
    }

    float larger = running[maximum] > next[maximum] ? running[maximum] : next[maximum];
    qn_floats running_factor = qn_exp(qn_splat(running[maximum] - larger));
    qn_floats next_factor = qn_exp(qn_splat(next[maximum] - larger));
    for (size_t i = 0; i < maximum; i += QN_LANES) {
        qn_store(running + i, qn_fma(qn_load(next + i), next_factor, qn_load(running + i) * running_factor));
    }
    running[maximum] = larger;
    running[sum] = running[sum] * running_factor[0] + next[sum] * next_factor[0];
}

static void finish(const float *running, uint32_t value_size, float *output) {
    QN_OF_ISA(row_kernels).scale(running, 1 / running[qn_partial_padding(value_size) + 1], value_size, output);
}

const qn_attention_kernels QN_OF_ISA(attention_kernels) = {span, merge, finish};
