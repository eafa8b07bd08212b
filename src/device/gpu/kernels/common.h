// What most kernels use: their operands, the step, and functions of one number.
#ifndef QN_GPU_KERNELS_COMMON_H
#define QN_GPU_KERNELS_COMMON_H

#include "device/gpu/launch.h"

// A kernel's parameters. Those after `call` are as in its row of QN_GPU_VARIANTS.
#define QN_UNUSED __attribute__((unused))
#define QN_KERNEL(name)                                                                                                \
    QN_FUNCTION void qn_##name##_kernel(const qn_gpu_call *call, QN_UNUSED QN_SHARED float *shared,                    \
                                        QN_UNUSED const uint32_t type, QN_UNUSED const uint32_t size)

QN_FUNCTION uint32_t qn_least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

QN_FUNCTION uint32_t qn_most(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

QN_FUNCTION uint32_t qn_count_of(uint32_t values, uint32_t each) {
    return (values + each - 1) / each;
}

// The number of an expert or a head, which no check of a command can see. As on the CPU, one out of range counts as 0.
QN_FUNCTION uint32_t qn_one_among(float number, uint32_t count) {
    return number >= 0 && number < (float)count ? (uint32_t)number : 0;
}

QN_FUNCTION bool qn_has(const qn_gpu_call *call, uint32_t operand) {
    return call->operands[operand] != 0;
}

QN_FUNCTION QN_GLOBAL float *qn_floats_of(const qn_gpu_call *call, uint32_t operand) {
    return (QN_GLOBAL float *)call->operands[operand];
}

// One of three neighbouring operands. An index that is not a constant would put them all in memory.
QN_FUNCTION QN_GLOBAL uint8_t *qn_operand_among(const qn_gpu_call *call, uint32_t first, uint32_t index) {
    return index == 0 ? call->operands[first] : index == 1 ? call->operands[first + 1] : call->operands[first + 2];
}

QN_FUNCTION QN_GLOBAL float *qn_output_row(const qn_gpu_call *call, uint32_t row) {
    return qn_floats_of(call, QN_GPU_OUTPUT) + (uint64_t)row * call->arguments.width;
}

// For the first three inputs.
QN_FUNCTION QN_GLOBAL const float *qn_input_row(const qn_gpu_call *call, uint32_t input, uint32_t row) {
    return qn_floats_of(call, QN_GPU_INPUT + input) + (uint64_t)row * call->arguments.input_widths[input];
}

QN_FUNCTION QN_GLOBAL const qn_gpu_step *qn_step_of(const qn_gpu_call *call) {
    return (QN_GLOBAL const qn_gpu_step *)call->operands[QN_GPU_STEP];
}

// In bytes, or a compiler makes it an index past the step's first array, which oclgrind reports.
QN_FUNCTION QN_GLOBAL const uint32_t *qn_step_words(const qn_gpu_call *call, uint32_t offset) {
    return (QN_GLOBAL const uint32_t *)(call->operands[QN_GPU_STEP] + offset * 4);
}

// A grid may have room for more.
QN_FUNCTION uint32_t qn_live_rows(const qn_gpu_call *call) {
    uint32_t axis = call->arguments.axis;
    return axis == QN_GPU_FRAMES ? call->arguments.rows : qn_step_of(call)->live[axis];
}

QN_FUNCTION QN_GLOBAL const qn_gpu_row *qn_row_of(const qn_gpu_call *call, uint32_t row) {
    return (QN_GLOBAL const qn_gpu_row *)qn_step_words(call, qn_step_of(call)->rows_at[call->arguments.axis]) + row;
}

QN_FUNCTION QN_GLOBAL const qn_gpu_sequence *qn_sequence_of(const qn_gpu_call *call, uint32_t index) {
    uint32_t offset = qn_step_of(call)->sequences_at[call->arguments.axis];
    return (QN_GLOBAL const qn_gpu_sequence *)qn_step_words(call, offset) + index;
}

// Of the recurrent variable that is a kernel's first input.
QN_FUNCTION QN_GLOBAL float *qn_slot_of(const qn_gpu_call *call, uint32_t slot) {
    return qn_floats_of(call, QN_GPU_INPUT) + (uint64_t)slot * call->arguments.slot_floats;
}

QN_FUNCTION void qn_spread(qn_floats4 four, float *values) {
    values[0] = four.x;
    values[1] = four.y;
    values[2] = four.z;
    values[3] = four.w;
}

// `from` is aligned to 16 bytes, and `count` is a constant multiple of 4.
QN_FUNCTION void qn_read_shared(QN_SHARED const float *from, const uint32_t count, float *values) {
    QN_UNROLL
    for (uint32_t i = 0; i < count; i += 4) {
        qn_spread(*(QN_SHARED const qn_floats4 *)(from + i), values + i);
    }
}

QN_FUNCTION float qn_signed_byte(uint32_t word, uint32_t index) {
    return (float)(int8_t)(word >> 8 * index);
}

// The bits of a number as F16 or BF16.
QN_FUNCTION uint32_t qn_narrowed(uint32_t type, float value) {
    uint32_t bits = qn_as_bits(value);
    if (type == QN_GPU_F16) {
        return qn_to_f16(value);
    }
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Stores a number as F32, F16 or BF16.
QN_FUNCTION void qn_store_number(QN_GLOBAL uint8_t *numbers, uint32_t type, uint64_t index, float value) {
    if (type == QN_GPU_F32) {
        ((QN_GLOBAL float *)numbers)[index] = value;
    } else {
        ((QN_GLOBAL uint16_t *)numbers)[index] = (uint16_t)qn_narrowed(type, value);
    }
}

// The larger magnitude. Unlike fmax it keeps a NaN, so that quantizing cannot hide one.
QN_FUNCTION float qn_larger_magnitude(float a, float b) {
    return qn_as_float(qn_most(qn_as_bits(a) & 0x7fffffff, qn_as_bits(b) & 0x7fffffff));
}

// The byte for a value among others whose largest magnitude is 127 x `scale`.
QN_FUNCTION int32_t qn_code_of(float value, float scale) {
    return scale > 1e-37F && scale < INFINITY ? (int32_t)qn_rint(value * (1 / scale)) : 0;
}

QN_FUNCTION float qn_sigmoid(float x) {
    return 1 / (1 + qn_exp(-x));
}

QN_FUNCTION float qn_softplus(float x) {
    return x > 30 ? x : qn_log1p(qn_exp(x));
}

QN_FUNCTION float qn_gelu_of(float x) {
    return 0.5F * x * qn_erfc(x * -0.70710678F);
}

QN_FUNCTION float qn_gated(const qn_gpu_arguments *a, float gate, float up) {
    float slope = 1;
    if (a->activation == QN_GPU_GATE_GELU) {
        slope = 1.59576912F * (1 + 0.044715F * gate * gate); // (1 + tanh(x)) / 2 is sigmoid(2x)
    } else if (a->activation == QN_GPU_GATE_CLAMPED) {
        slope = a->slope;
        gate = gate > a->limit ? a->limit : gate;
        up = (up > a->limit ? a->limit : up < -a->limit ? -a->limit : up) + 1;
    }
    return (a->activation == QN_GPU_GATE_SIGMOID ? 1 : gate) * qn_sigmoid(slope * gate) * up;
}

// What RoPE makes of one channel of a head, as own x head[channel] + other x head[partner].
typedef struct qn_turn {
    uint32_t partner;
    float own;
    float other;
} qn_turn;

// `channel` is among those that turn.
QN_FUNCTION qn_turn qn_turn_of(const qn_gpu_arguments *a, QN_GLOBAL const float *angles, uint32_t channel) {
    bool is_second = a->adjacent ? channel % 2 == 1 : channel >= a->pairs;
    uint32_t distance = a->adjacent ? 1 : a->pairs;
    uint32_t pair = a->adjacent ? channel / 2 : is_second ? channel - a->pairs : channel;

    qn_turn turn;
    turn.partner = is_second ? channel - distance : channel + distance;
    turn.own = angles[pair];
    turn.other = is_second ? angles[a->pairs + pair] : -angles[a->pairs + pair];
    return turn;
}

#endif
