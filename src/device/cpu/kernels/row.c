// Kernels over one row of floats.
#include <math.h>

#include "device/cpu/kernels/isa.h"

static void rms_norm(const float *x, const float *weight, float epsilon, size_t count, float *y) {
    // Two sums in turn, so that each FMA need not wait for the last.
    qn_floats even = {0};
    qn_floats odd = {0};
    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_floats values = qn_load_some(x + i, count - i);
        qn_floats sum = qn_fma(values, values, even);
        even = odd;
        odd = sum;
    }

    float factor = 1 / sqrtf(qn_sum_lanes(even + odd) / (float)count + epsilon);
    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_store_some(y + i, qn_load_some(x + i, count - i) * factor * qn_load_some(weight + i, count - i), count - i);
    }
}

static void layer_norm(const float *x, const float *weight, const float *bias, float epsilon, size_t count, float *y) {
    qn_floats even = {0};
    qn_floats odd = {0};
    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_floats sum = even + qn_load_some(x + i, count - i);
        even = odd;
        odd = sum;
    }
    const float mean = qn_sum_lanes(even + odd) / (float)count;

    even = odd = qn_splat(0);
    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_floats centered = qn_load_some(x + i, count - i) - mean;
        if (count - i < QN_LANES) {
            centered = qn_select(qn_lane_numbers() < (float)(count - i), centered, qn_splat(0));
        }
        qn_floats sum = qn_fma(centered, centered, even);
        even = odd;
        odd = sum;
    }

    float factor = 1 / sqrtf(qn_sum_lanes(even + odd) / (float)count + epsilon);
    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_floats normed = (qn_load_some(x + i, count - i) - mean) * factor;
        qn_store_some(y + i, qn_fma(normed, qn_load_some(weight + i, count - i), qn_load_some(bias + i, count - i)),
                      count - i);
    }
}

static void add(const float *x, const float *other, size_t count, float *y) {
    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_store_some(y + i, qn_load_some(x + i, count - i) + qn_load_some(other + i, count - i), count - i);
    }
}

static void scale(const float *x, float factor, size_t count, float *y) {
    for (size_t i = 0; i < count; i += QN_LANES) {
        qn_store_some(y + i, qn_load_some(x + i, count - i) * factor, count - i);
    }
}

// Calls `function` on the vectors of a row, in batches while there are enough of them.
typedef void batch_function(const void *arguments, size_t at, uint32_t vectors, size_t lanes);

QN_INLINE void in_batches(batch_function *function, const void *arguments, size_t count) {
    size_t i = 0;
    for (; i + QN_EXP_BATCH * QN_LANES <= count; i += QN_EXP_BATCH * QN_LANES) {
        function(arguments, i, QN_EXP_BATCH, QN_LANES);
    }
    for (; i < count; i += QN_LANES) {
        function(arguments, i, 1, count - i);
    }
}

typedef struct gated_row {
    qn_gating gating;
    const float *gate;
    const float *up;
    float *y;
} gated_row;

// Every activation is a factor times a sigmoid. For GELU, that of twice the argument of tanh.
QN_INLINE void gate_vectors(const void *arguments, size_t at, uint32_t vectors, size_t lanes) {
    const gated_row *row = arguments;
    const qn_activation activation = row->gating.activation;
    const qn_floats limit = qn_splat(row->gating.limit);
    qn_floats factors[QN_EXP_BATCH];
    qn_floats decays[QN_EXP_BATCH];

    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        qn_floats gate = qn_load_some(row->gate + at + v * QN_LANES, lanes);
        gate = activation == QN_ACTIVATION_CLAMPED ? qn_minimum(limit, gate) : gate;
        factors[v] = activation == QN_ACTIVATION_SIGMOID ? qn_splat(1) : gate;
        decays[v] = activation == QN_ACTIVATION_GELU
                        ? gate * qn_fma(gate * gate, qn_splat(-0.0713548163F), qn_splat(-1.59576912F))
                    : activation == QN_ACTIVATION_CLAMPED ? gate * -row->gating.slope
                                                          : -gate;
    }
    qn_exp_batch(decays, vectors);

    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        qn_floats up = qn_load_some(row->up + at + v * QN_LANES, lanes);
        up = activation == QN_ACTIVATION_CLAMPED ? qn_maximum(-limit, qn_minimum(limit, up)) + 1.0F : up;
        qn_store_some(row->y + at + v * QN_LANES, factors[v] / (1.0F + decays[v]) * up, lanes);
    }
}

static void glu(const qn_gating *gating, const float *gate, const float *up, size_t count, float *y) {
    QN_UNROLL
    for (uint32_t activation = 0; activation <= QN_ACTIVATION_CLAMPED; activation++) {
        if (activation == gating->activation) {
            in_batches(gate_vectors, &(gated_row){{activation, gating->slope, gating->limit}, gate, up, y}, count);
        }
    }
}

typedef struct plain_row {
    const float *x;
    float *y;
} plain_row;

// GELU is max(x, 0) less |x| times the normal distribution's tail beyond |x|. That tail's logarithm is nearly a
// polynomial, so there is no division. The error is under one millionth.
QN_INLINE void gelu_vectors(const void *arguments, size_t at, uint32_t vectors, size_t lanes) {
    static const float logarithm[] = {-0.000475570123F, 0.00710196793F, -0.0518759675F,
                                      -0.459932208F,    -1.15082014F,   -1.00003195F};
    static const float power[] = {0.00958287F, 0.0559065F, 0.24024099F, 0.69312418F, 1};
    const plain_row *row = arguments;
    qn_floats sizes[QN_EXP_BATCH];
    qn_floats ones[QN_EXP_BATCH];
    qn_floats tails[QN_EXP_BATCH];
    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        qn_floats x = qn_load_some(row->x + at + v * QN_LANES, lanes);
        sizes[v] = qn_minimum(qn_splat(7), (qn_floats)((qn_ints)x & 0x7fffffff));
        ones[v] = qn_splat(1);
    }
    qn_scaled_series(logarithm, QN_COUNT(logarithm), sizes, ones, vectors, tails);
    qn_raise_two(power, QN_COUNT(power), tails, vectors);

    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        qn_floats x = qn_load_some(row->x + at + v * QN_LANES, lanes);
        qn_store_some(row->y + at + v * QN_LANES, qn_fma(-sizes[v], tails[v], x - qn_minimum(qn_splat(0), x)), lanes);
    }
}

static void gelu(const float *x, size_t count, float *y) {
    in_batches(gelu_vectors, &(plain_row){x, y}, count);
}

typedef struct capped_row {
    const float *x;
    float limit;
    float *y;
} capped_row;

// tanh(z) = (e - 1) / (e + 1), where e = exp(2z). That loses the last digits of a small z, where a series takes over.
QN_INLINE void cap_vectors(const void *arguments, size_t at, uint32_t vectors, size_t lanes) {
    const capped_row *row = arguments;
    qn_floats ratios[QN_EXP_BATCH];
    qn_floats powers[QN_EXP_BATCH];
    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        ratios[v] = qn_load_some(row->x + at + v * QN_LANES, lanes) * (1 / row->limit);
        powers[v] = ratios[v] + ratios[v];
    }
    qn_exp_batch(powers, vectors);

    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        qn_floats squares = ratios[v] * ratios[v];
        qn_floats small = ratios[v] * qn_fma(squares, qn_splat(-1.0F / 3), qn_splat(1));
        qn_floats capped = qn_select(squares < 1e-3F, small, (powers[v] - 1.0F) / (powers[v] + 1.0F));
        qn_store_some(row->y + at + v * QN_LANES, capped * row->limit, lanes);
    }
}

static void soft_cap(const float *x, float limit, size_t count, float *y) {
    in_batches(cap_vectors, &(capped_row){x, limit, y}, count);
}

// Rows under weights that are one number each, or one for each column.
typedef struct weighted_rows {
    const float *const *rows;
    const float *weights;
    uint32_t count;
    size_t weight_stride;
    const float *bias;
    float *y;
} weighted_rows;

QN_INLINE void combine_vectors(const void *arguments, size_t at, uint32_t vectors, size_t lanes) {
    const weighted_rows *w = arguments;
    qn_floats sums[QN_EXP_BATCH] = {{0}};
    for (size_t row = 0; row < w->count; row++) {
        QN_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            sums[v] = qn_fma(qn_load_some(w->rows[row] + at + v * QN_LANES, lanes), qn_splat(w->weights[row]), sums[v]);
        }
    }
    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        qn_store_some(w->y + at + v * QN_LANES, sums[v], lanes);
    }
}

static void combine(const float *const *rows, const float *weights, uint32_t row_count, size_t count, float *y) {
    in_batches(combine_vectors, &(weighted_rows){rows, weights, row_count, .y = y}, count);
}

QN_INLINE void convolve_vectors(const void *arguments, size_t at, uint32_t vectors, size_t lanes) {
    const weighted_rows *w = arguments;
    qn_floats sums[QN_EXP_BATCH];
    qn_floats decays[QN_EXP_BATCH];
    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        sums[v] = qn_load_some(w->bias + at + v * QN_LANES, lanes);
    }
    for (size_t tap = 0; tap < w->count; tap++) {
        QN_UNROLL
        for (size_t v = 0; v < vectors; v++) {
            qn_floats weights = qn_load_some(w->weights + tap * w->weight_stride + at + v * QN_LANES, lanes);
            sums[v] = qn_fma(qn_load_some(w->rows[tap] + at + v * QN_LANES, lanes), weights, sums[v]);
        }
    }

    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        decays[v] = -sums[v];
    }
    qn_exp_batch(decays, vectors);
    QN_UNROLL
    for (size_t v = 0; v < vectors; v++) {
        qn_store_some(w->y + at + v * QN_LANES, sums[v] / (1.0F + decays[v]), lanes);
    }
}

static void convolve(const float *const *rows, const float *taps, uint32_t tap_count, size_t tap_stride,
                     const float *bias, size_t count, float *y) {
    in_batches(convolve_vectors, &(weighted_rows){rows, taps, tap_count, tap_stride, bias, y}, count);
}

// Plain loops, which the compiler vectorizes. With no FMA, its vector and scalar parts give the same bits.
QN_INLINE void turn(float *restrict first, float *restrict second, size_t stride, const float *restrict angles,
                    size_t pairs) {
    for (size_t i = 0; i < pairs; i++) {
        float a = first[i * stride];
        float b = second[i * stride];
        first[i * stride] = a * angles[i] + b * -angles[pairs + i];
        second[i * stride] = b * angles[i] + a * angles[pairs + i];
    }
}

static void rope(float *head, const float *angles, size_t pairs, qn_rope_pairing pairing) {
    if (pairing == QN_ROPE_ADJACENT) {
        turn(head, head + 1, 2, angles, pairs);
    } else {
        turn(head, head + pairs, 1, angles, pairs);
    }
}

const qn_row_kernels QN_OF_ISA(row_kernels) = {rms_norm, layer_norm, gelu,    add,      scale,
                                               soft_cap, glu,        combine, convolve, rope};
