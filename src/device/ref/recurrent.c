// The scalar reference of the recurrent ops. The state is rounded to floats after every token, as a slot holds it.
#include <math.h>
#include <string.h>

#include "device/ref/ops.h"

typedef void token_function(const qn_ref_call *call, uint32_t row, float *state);

static void run_sequences(const qn_ref_call *call, token_function *take_token) {
    const qn_operand *slots = &call->command->inputs[0];
    float *state = qn_ref_scratch(call);
    size_t bytes = slots->width * sizeof *state;

    for (uint32_t s = 0; s < call->step->sequence_count; s++) {
        qn_step_sequence sequence = qn_step_sequences(call->step)[s];
        if (sequence.source == QN_NO_SLOT) {
            memset(state, 0, bytes);
        } else {
            memcpy(state, qn_host_row(call->slots, slots, sequence.source), bytes);
        }

        for (uint32_t row = sequence.first_row; row < sequence.first_row + sequence.row_count; row++) {
            take_token(call, row, state);
            uint32_t snapshot = qn_step_rows(call->step)[row].snapshot;
            if (snapshot != QN_NO_SLOT) {
                memcpy(qn_host_row(call->slots, slots, snapshot), state, bytes);
            }
        }
    }
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return x > 30 ? x : log1p(exp(x));
}

// The history is [earlier token][channel], oldest first.
static void convolve(const qn_ref_call *call, uint32_t row, float *history) {
    size_t channels = call->command->output.width;
    size_t past = call->command->inputs[0].width; // numbers
    const float *x = qn_ref_input(call, 1, row);
    const float *taps = qn_ref_vector(call, 2);
    const float *bias = qn_ref_vector(call, 3);

    for (size_t channel = 0; channel < channels; channel++) {
        double sum = (bias ? bias[channel] : 0) + (double)taps[past + channel] * x[channel];
        for (size_t at = channel; at < past; at += channels) {
            sum += (double)taps[at] * history[at];
        }
        qn_ref_output(call, row)[channel] = (float)(sum * sigmoid(sum));
    }

    memmove(history, history + channels, (past - channels) * sizeof *history);
    memcpy(history + past - channels, x, channels * sizeof *history);
}

void qn_ref_causal_conv(const qn_ref_call *call) {
    run_sequences(call, convolve);
}

static void scan(const qn_ref_call *call, uint32_t row, float *state) {
    size_t channels = call->command->output.width;
    for (size_t channel = 0; channel < channels; channel++) {
        double x = qn_ref_input(call, QN_SCAN_X, row)[channel];
        double step = softplus(qn_ref_input(call, QN_SCAN_STEPS, row)[channel]);
        double sum = qn_ref_vector(call, QN_SCAN_D)[channel] * x;

        for (size_t n = 0; n < call->command->inputs[QN_SCAN_B].width; n++) {
            size_t at = n * channels + channel;
            state[at] = (float)(exp(step * qn_ref_vector(call, QN_SCAN_A)[at]) * state[at] +
                                step * x * qn_ref_input(call, QN_SCAN_B, row)[n]);
            sum += (double)qn_ref_input(call, QN_SCAN_C, row)[n] * state[at];
        }

        double gate = qn_ref_input(call, QN_SCAN_GATE, row)[channel];
        qn_ref_output(call, row)[channel] = (float)(sum * gate * sigmoid(gate));
    }
}

void qn_ref_ssm_scan(const qn_ref_call *call) {
    run_sequences(call, scan);
}

// The state is [value head][value][key].
static void apply_delta(const qn_ref_call *call, uint32_t row, float *state) {
    const qn_delta_shape *shape = &call->command->attributes.delta;
    size_t size = shape->key_size;
    const float *queries = qn_ref_input(call, QN_DELTA_QKV, row);
    const float *keys = queries + shape->key_heads * size;
    const float *value = keys + shape->key_heads * size;
    float *result = qn_ref_output(call, row);

    for (uint32_t head = 0; head < shape->value_heads; head++) {
        const float *query = queries + qn_delta_key_head(shape, head) * size;
        const float *key = keys + qn_delta_key_head(shape, head) * size;
        double query_factor =
            1 / sqrt((qn_ref_dot(query, query, size) + call->command->attributes.epsilon) * (double)size);
        double key_factor = 1 / sqrt(qn_ref_dot(key, key, size) + call->command->attributes.epsilon);
        double step =
            (double)qn_ref_input(call, QN_DELTA_STEPS, row)[head] + qn_ref_vector(call, QN_DELTA_STEP_BIAS)[head];
        double decay = exp(qn_ref_vector(call, QN_DELTA_A)[head] * softplus(step));
        double strength = sigmoid(qn_ref_input(call, QN_DELTA_STRENGTHS, row)[head]);

        for (uint32_t v = 0; v < shape->value_size; v++, state += size) {
            double change = strength * (*value++ - decay * key_factor * qn_ref_dot(state, key, size));
            for (size_t i = 0; i < size; i++) {
                state[i] = (float)(decay * state[i] + key_factor * key[i] * change);
            }
            *result++ = (float)(query_factor * qn_ref_dot(state, query, size));
        }
    }
}

void qn_ref_gated_delta(const qn_ref_call *call) {
    run_sequences(call, apply_delta);
}
