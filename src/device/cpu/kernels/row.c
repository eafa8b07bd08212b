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

static void silu_glu(const float *gate, const float *up, size_t count, float *y) {
    size_t i = 0;
    for (; i + QN_EXP_BATCH * QN_LANES <= count; i += QN_EXP_BATCH * QN_LANES) {
        qn_floats decays[QN_EXP_BATCH];
        QN_UNROLL
        for (size_t v = 0; v < QN_EXP_BATCH; v++) {
            decays[v] = -qn_load(gate + i + v * QN_LANES);
        }
        qn_exp_batch(decays, QN_EXP_BATCH);

        QN_UNROLL
        for (size_t v = 0; v < QN_EXP_BATCH; v++) {
            size_t at = i + v * QN_LANES;
            qn_store(y + at, qn_load(gate + at) / (1.0F + decays[v]) * qn_load(up + at));
        }
    }

    for (; i < count; i += QN_LANES) {
        qn_floats gates = qn_load_some(gate + i, count - i);
        qn_store_some(y + i, gates / (1.0F + qn_exp(-gates)) * qn_load_some(up + i, count - i), count - i);
    }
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

const qn_row_kernels QN_OF_ISA(row_kernels) = {rms_norm, add, scale, silu_glu, rope};
