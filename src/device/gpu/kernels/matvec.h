// The product of a few rows, whose speed is that of reading the matrix. A group takes one strip: 16 lanes, each in 16
// slices of the depth. Under quantized weights the inputs are staged as bytes, and a unit is eight dot products of
// four.
#ifndef QN_GPU_KERNELS_MATVEC_H
#define QN_GPU_KERNELS_MATVEC_H

#include "device/gpu/kernels/product.h"

enum {
    QN_MOST_MATVEC_ROWS = 4,
    QN_SLICES = 16,
    QN_LONGEST_RUN = 32, // float weights that a thread reads at once
};

// A thread's part of the depth, and its input rows. Rows past the last are that one again.
typedef struct qn_slice {
    uint32_t first;
    uint32_t stride;
    uint32_t rows[QN_MOST_MATVEC_ROWS];
} qn_slice;

QN_FUNCTION int32_t qn_dot16(const uint32_t *codes, qn_words4 inputs) {
    return qn_dot4(codes[3], inputs.w,
                   qn_dot4(codes[2], inputs.z, qn_dot4(codes[1], inputs.y, qn_dot4(codes[0], inputs.x, 0))));
}

QN_FUNCTION void qn_sum_units(const qn_gpu_call *call, qn_line line, const qn_slice *slice, const uint32_t type,
                              const uint32_t rows, float *sums) {
    uint32_t units = call->arguments.columns / QN_GPU_UNIT;
    for (uint32_t number = slice->first; number < units; number += slice->stride) {
        qn_unit unit;
        qn_read_unit(line, type, number, qn_levels_of(call), &unit);

        QN_UNROLL
        for (uint32_t r = 0; r < rows; r++) {
            QN_GLOBAL const qn_gpu_staged *x =
                (QN_GLOBAL const qn_gpu_staged *)call->operands[QN_GPU_INPUT] + slice->rows[r] * units + number;
            qn_floats4 factors = x->factors;
            float products = unit.scales[0] * (float)qn_dot16(unit.codes, x->codes[0]) +
                             unit.scales[1] * (float)qn_dot16(unit.codes + 4, x->codes[1]);
            sums[r] += factors.x * products + unit.offsets[0] * factors.y + unit.offsets[1] * factors.z;
        }
    }
}

QN_FUNCTION void qn_sum_floats(const qn_gpu_call *call, qn_line line, const qn_slice *slice, const uint32_t type,
                               const uint32_t rows, float *sums) {
    QN_GLOBAL const float *x = qn_floats_of(call, QN_GPU_INPUT);
    uint32_t columns = call->arguments.columns;
    const uint32_t run = rows == 1 ? QN_LONGEST_RUN : QN_LONGEST_RUN / 2; // several rows need the registers
    uint32_t whole = columns % 4 == 0 ? columns - columns % run : 0;      // other rows are not aligned

    for (uint32_t column = slice->first * run; column < whole; column += slice->stride * run) {
        float weights[QN_LONGEST_RUN];
        qn_read_floats(line, type, column, run, weights);
        QN_UNROLL
        for (uint32_t r = 0; r < rows; r++) {
            QN_UNROLL
            for (uint32_t i = 0; i < run; i += 4) {
                qn_floats4 four = *(QN_GLOBAL const qn_floats4 *)(x + slice->rows[r] * columns + column + i);
                sums[r] +=
                    weights[i] * four.x + weights[i + 1] * four.y + weights[i + 2] * four.z + weights[i + 3] * four.w;
            }
        }
    }

    for (uint32_t column = whole + slice->first; column < columns; column += slice->stride) {
        float weight = qn_read_float(line, type, column, columns);
        QN_UNROLL
        for (uint32_t r = 0; r < rows; r++) {
            sums[r] += weight * x[slice->rows[r] * columns + column];
        }
    }
}

// `size` is the rows of a group, and 1 with experts. The grid is [strip][chunk of rows] in one dimension, so that
// groups with the same weights run together. A paired gate takes the first half of the slices, and up the second.
QN_KERNEL(matvec) {
    const qn_gpu_arguments *a = &call->arguments;
    uint32_t live = qn_live_rows(call) * a->choices;
    uint32_t first_row = qn_group(0) % a->chunks * size;
    if (first_row >= live) {
        return;
    }

    uint32_t token = first_row / a->choices;
    QN_GLOBAL const float *routes = qn_floats_of(call, QN_GPU_ROUTES);
    uint32_t expert = a->experts > 0 ? qn_one_among(routes[first_row + token * a->choices], a->experts) : 0;
    bool is_paired = a->mode == QN_GPU_PAIRED_GLU;
    qn_part part = qn_part_of(a, qn_group(0) / a->chunks, QN_GPU_STRIP);
    qn_part own = part;
    own.index += is_paired ? qn_thread() / (QN_GPU_STRIP * QN_SLICES / 2) : 0;
    uint32_t output = part.first + qn_thread() % QN_GPU_STRIP;

    qn_slice slice;
    slice.stride = is_paired ? QN_SLICES / 2 : QN_SLICES;
    slice.first = qn_thread() / QN_GPU_STRIP & (slice.stride - 1);
    float sums[QN_MOST_MATVEC_ROWS];
    QN_UNROLL
    for (uint32_t r = 0; r < size; r++) {
        slice.rows[r] = qn_least((a->input_per_choice ? first_row : token) + r, live - 1);
        sums[r] = 0;
    }
    if (type <= QN_GPU_BF16) {
        qn_sum_floats(call, qn_line_in(call, own, expert, output), &slice, type, size, sums);
    } else {
        qn_sum_units(call, qn_line_in(call, own, expert, output), &slice, type, size, sums);
    }

    QN_UNROLL
    for (uint32_t r = 0; r < size; r++) {
        shared[r * 256 + qn_thread()] = sums[r];
    }
    qn_barrier();

    uint32_t r = qn_thread() / QN_GPU_STRIP;
    if (r < size && first_row + r < live && output < part.outputs) {
        float first_half = qn_bias_of(call, part.index, expert * part.outputs + output);
        float second_half = is_paired ? qn_bias_of(call, 1, expert * part.outputs + output) : 0;
        QN_UNROLL
        for (uint32_t i = 0; i < QN_SLICES / 2; i++) {
            first_half += shared[r * 256 + i * QN_GPU_STRIP + qn_thread() % QN_GPU_STRIP];
            second_half += shared[r * 256 + 128 + i * QN_GPU_STRIP + qn_thread() % QN_GPU_STRIP];
        }
        qn_store_product(call, first_row + r, part.first_column + output,
                         is_paired ? qn_gated(a, first_half, second_half) : first_half + second_half);
    }
    qn_rejoin();
}

#endif
