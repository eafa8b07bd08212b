// What attention is on every ISA: which positions of a span a query sees, and how the spans' results are put together.
#ifndef QN_KERNELS_SPANS_H
#define QN_KERNELS_SPANS_H

#include <math.h>

#include "device/cpu/kernels/isa.h"

// [first, end)
typedef struct qn_range {
    uint32_t first;
    uint32_t end;
} qn_range;

void QN_OF_ISA(write_key)(const qn_kv_shape *shape, uint8_t *head, uint32_t position, const float *key);
void QN_OF_ISA(write_value)(const qn_kv_shape *shape, uint8_t *head, uint32_t position, const float *value);

// To within 3 parts in a million.
QN_INLINE void qn_raise_scores(qn_floats *x, uint32_t count) {
    static const float series[] = {0.00958287F, 0.0559065F, 0.24024099F, 0.69312418F, 1};
    qn_raise_two(series, QN_COUNT(series), x, count);
}

// What queries `from` to `to` see of a span, counted from the span's start.
QN_INLINE qn_range qn_visible(const qn_query_block *block, uint32_t from, uint32_t to, uint32_t span) {
    uint32_t start = span * QN_SPAN_POSITIONS;
    uint32_t first = qn_window_start(block->positions[from], block->window);
    uint32_t end = block->positions[to] + 1;
    return (qn_range){(uint32_t)qn_min(qn_max(first, start) - start, QN_SPAN_POSITIONS),
                      (uint32_t)qn_min(qn_max(end, start) - start, QN_SPAN_POSITIONS)};
}

// `whole` says that all of the span is seen.
QN_INLINE qn_floats qn_if_seen(bool whole, qn_range seen, size_t position, qn_floats x, float otherwise) {
    qn_ints past_first =
        (qn_ints) __builtin_convertvector(qn_lane_numbers(), qn_signed) + (uint32_t)(position - seen.first);
    return whole ? x : qn_select(past_first < seen.end - seen.first, x, qn_splat(otherwise));
}

// A span that a query sees has a sum of at least 1, so a sum of 0 means that it saw nothing.
QN_INLINE void qn_merge_span(float *partial, const float *weighted, float maximum, float sum, size_t padded) {
    float *own_maximum = partial + padded;
    float *own_sum = own_maximum + 1;
    if (sum == 0) {
        return;
    }
    if (*own_sum == 0) {
        for (size_t i = 0; i < padded; i += QN_LANES) {
            qn_store(partial + i, qn_load(weighted + i));
        }
        *own_maximum = maximum;
        *own_sum = sum;
        return;
    }

    float larger = *own_maximum > maximum ? *own_maximum : maximum;
    qn_floats factors[2] = {qn_splat(*own_maximum - larger), qn_splat(maximum - larger)};
    qn_raise_scores(factors, 2);
    for (size_t i = 0; i < padded; i += QN_LANES) {
        qn_store(partial + i, qn_fma(qn_load(weighted + i), factors[1], qn_load(partial + i) * factors[0]));
    }
    *own_maximum = larger;
    *own_sum = *own_sum * factors[0][0] + sum * factors[1][0];
}

static inline void qn_merge_partials(float *partial, const float *next, uint32_t value_size) {
    size_t padded = qn_head_padding(value_size);
    qn_merge_span(partial, next, next[padded], next[padded + 1], padded);
}

static inline void qn_finish_partial(const float *partial, uint32_t value_size, const float *sink, float *output) {
    const float *maximum = partial + qn_head_padding(value_size);
    float inverse = 1 / (sink ? maximum[1] + exp2f(*sink * QN_LOG2_E - *maximum) : maximum[1]);
    for (size_t i = 0; i < value_size; i += QN_LANES) {
        qn_store_some(output + i, qn_load(partial + i) * inverse, value_size - i);
    }
}

// Turns scores, whose largest is given, into weights that add up to 1.
QN_INLINE void qn_normalize_scores(float *weights, size_t count, float maximum) {
    qn_floats sums = {0};
    for (size_t at = 0; at < count; at += QN_LANES) {
        qn_floats powers = qn_load_some(weights + at, count - at) - maximum;
        qn_raise_scores(&powers, 1);
        sums += qn_if_seen(false, (qn_range){0, (uint32_t)count}, at, powers, 0);
        qn_store_some(weights + at, powers, count - at);
    }
    float inverse = 1 / qn_sum_lanes(sums);
    for (size_t at = 0; at < count; at += QN_LANES) {
        qn_store_some(weights + at, qn_load_some(weights + at, count - at) * inverse, count - at);
    }
}

#endif
