// The scalar reference of each op: the oracle for every other device. Sums are in double, and nothing is quantized
// that the graph does not store so.
#include "device/ref/ops.h"

#include <math.h>
#include <string.h>

#include "quant/types.h"

void qn_ref_decode_row(const qn_ref_call *call, const qn_operand *matrix, size_t row, float *values) {
    const char *rows = qn_host_address(call->slots, matrix);
    qn_type_info_of(matrix->type)
        ->decode(rows + row * qn_row_bytes(matrix->type, matrix->width), values, matrix->width);
}

// With one sum, the op checks spend most of their time waiting for its additions.
double qn_ref_dot(const float *x, const float *y, size_t count) {
    double sums[4] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        for (size_t lane = 0; lane < 4; lane++) {
            sums[lane] += (double)x[i + lane] * y[i + lane];
        }
    }
    for (; i < count; i++) {
        sums[0] += (double)x[i] * y[i];
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static void embed(const qn_ref_call *call) {
    for (uint32_t row = 0; row < call->rows; row++) {
        qn_ref_decode_row(call, &call->command->inputs[0], qn_command_table_row(call->command, call->step, row),
                          qn_ref_output(call, row));
    }
}

static void rms_norm(const qn_ref_call *call) {
    const float *x = qn_ref_input(call, 0, 0);
    const float *weight = qn_ref_input(call, 1, 0);
    float *y = qn_ref_output(call, 0);
    size_t width = call->command->inputs[1].width;

    for (size_t start = 0; start < (size_t)call->rows * call->command->output.width; start += width) {
        double squares = 0;
        for (size_t i = 0; i < width; i++) {
            squares += (double)x[start + i] * x[start + i];
        }

        double factor = 1 / sqrt(squares / (double)width + call->command->attributes.epsilon);
        for (size_t i = 0; i < width; i++) {
            y[start + i] = (float)(x[start + i] * factor * weight[i]);
        }
    }
}

static void layer_norm(const qn_ref_call *call) {
    uint32_t width = call->command->output.width;
    for (uint32_t row = 0; row < call->rows; row++) {
        const float *x = qn_ref_input(call, 0, row);
        double mean = 0;
        double variance = 0;
        for (uint32_t i = 0; i < width; i++) {
            mean += (double)x[i] / width;
        }
        for (uint32_t i = 0; i < width; i++) {
            variance += (x[i] - mean) * (x[i] - mean) / width;
        }

        double factor = 1 / sqrt(variance + call->command->attributes.epsilon);
        for (uint32_t i = 0; i < width; i++) {
            qn_ref_output(call, row)[i] =
                (float)((x[i] - mean) * factor * qn_ref_vector(call, 1)[i] + qn_ref_vector(call, 2)[i]);
        }
    }
}

static void matmul(const qn_ref_call *call) {
    const qn_operand *matrix = &call->command->inputs[1];
    float *weights = qn_ref_scratch(call);

    for (uint32_t output = 0; output < matrix->rows; output++) {
        qn_ref_decode_row(call, matrix, output, weights);
        for (uint32_t row = 0; row < call->rows; row++) {
            qn_ref_output(call, row)[output] = (float)qn_ref_dot(qn_ref_input(call, 0, row), weights, matrix->width);
        }
    }
}

// For add and add_bias: a bias is a second input of one row.
static void add(const qn_ref_call *call) {
    for (uint32_t row = 0; row < call->rows; row++) {
        const float *x = qn_ref_input(call, 0, row);
        const float *y = qn_ref_input(call, 1, call->command->op == QN_OP_ADD ? row : 0);
        for (uint32_t i = 0; i < call->command->output.width; i++) {
            qn_ref_output(call, row)[i] = x[i] + y[i];
        }
    }
}

static void scale(const qn_ref_call *call) {
    for (size_t i = 0; i < (size_t)call->rows * call->command->output.width; i++) {
        qn_ref_output(call, 0)[i] = qn_ref_input(call, 0, 0)[i] * call->command->attributes.scale;
    }
}

static void soft_cap(const qn_ref_call *call) {
    double limit = call->command->attributes.scale;
    for (size_t i = 0; i < (size_t)call->rows * call->command->output.width; i++) {
        qn_ref_output(call, 0)[i] = (float)(limit * tanh(qn_ref_input(call, 0, 0)[i] / limit));
    }
}

static void columns(const qn_ref_call *call) {
    for (uint32_t row = 0; row < call->rows; row++) {
        memcpy(qn_ref_output(call, row), qn_ref_input(call, 0, row) + call->command->attributes.first_column,
               call->command->output.width * sizeof(float));
    }
}

static void unfold(const qn_ref_call *call) {
    const qn_operand *x = &call->command->inputs[0];
    uint32_t taps = call->command->output.width / x->width;
    for (uint32_t row = 0; row < call->rows; row++) {
        for (uint32_t i = 0; i < call->command->output.width; i++) {
            int64_t frame = (int64_t)row * call->command->attributes.stride + i % taps - taps / 2;
            qn_ref_output(call, row)[i] =
                frame >= 0 && frame < x->rows ? qn_ref_input(call, 0, (size_t)frame)[i / taps] : 0;
        }
    }
}

static void gelu(const qn_ref_call *call) {
    for (size_t i = 0; i < (size_t)call->rows * call->command->output.width; i++) {
        double x = qn_ref_input(call, 0, 0)[i];
        qn_ref_output(call, 0)[i] = (float)(x / 2 * erfc(-x / sqrt(2)));
    }
}

static double gated(const qn_gating *gating, double gate, double up) {
    switch (gating->activation) {
    case QN_ACTIVATION_GELU:
        return gate / 2 * (1 + tanh(0.7978845608028654 * (gate + 0.044715 * gate * gate * gate))) * up;
    case QN_ACTIVATION_SIGMOID:
        return up / (1 + exp(-gate));
    case QN_ACTIVATION_CLAMPED:
        gate = gate > gating->limit ? gating->limit : gate;
        up = fabs(up) > gating->limit ? copysign(gating->limit, up) : up;
        return gate / (1 + exp(-gating->slope * gate)) * (up + 1);
    default:
        return gate / (1 + exp(-gate)) * up;
    }
}

static void glu(const qn_ref_call *call) {
    const qn_command *command = call->command;
    for (uint32_t row = 0; row < call->rows; row++) {
        for (uint32_t i = 0; i < command->output.width; i++) {
            double gate = qn_ref_input(call, 0, row)[i % command->inputs[0].width];
            qn_ref_output(call, row)[i] =
                (float)gated(&command->attributes.gating, gate, qn_ref_input(call, 1, row)[i]);
        }
    }
}

static void rope_angles(const qn_ref_call *call) {
    const float *frequencies = qn_ref_input(call, 0, 0);
    uint32_t pairs = call->command->inputs[0].width;
    double gain = call->command->attributes.scale;

    for (uint32_t row = 0; row < call->rows; row++) {
        for (uint32_t i = 0; i < pairs; i++) {
            // Rounded to a float, as it was when the model was trained.
            double angle = (float)qn_step_rows(call->step)[row].position * frequencies[i];
            qn_ref_output(call, row)[i] = (float)(gain * cos(angle));
            qn_ref_output(call, row)[pairs + i] = (float)(gain * sin(angle));
        }
    }
}

static void rope(const qn_ref_call *call) {
    const qn_attributes *attributes = &call->command->attributes;
    uint32_t width = call->command->output.width;
    uint32_t pairs = call->command->inputs[1].width / 2;
    bool adjacent = attributes->pairing == QN_ROPE_ADJACENT;

    for (uint32_t row = 0; row < call->rows; row++) {
        const float *x = qn_ref_input(call, 0, row);
        const float *cosines = qn_ref_input(call, 1, row);
        const float *sines = cosines + pairs;
        float *y = memcpy(qn_ref_output(call, row), x, width * sizeof *x);

        for (uint32_t head = 0; head < width; head += attributes->head_size) {
            for (uint32_t i = 0; i < pairs; i++) {
                uint32_t first = head + (adjacent ? 2 * i : i);
                uint32_t second = first + (adjacent ? 1 : pairs);
                y[first] = (float)((double)x[first] * cosines[i] - (double)x[second] * sines[i]);
                y[second] = (float)((double)x[second] * cosines[i] + (double)x[first] * sines[i]);
            }
        }
    }
}

static void logit_rows(const qn_ref_call *call) {
    for (uint32_t row = 0; row < call->rows; row++) {
        memcpy(qn_ref_output(call, row), qn_ref_input(call, 0, qn_step_logit_rows(call->step)[row]),
               call->command->output.width * sizeof(float));
    }
}

qn_ref_op *qn_ref_op_of(qn_op op) {
    static qn_ref_op *const ops[QN_OP_COUNT] = {
        [QN_OP_EMBED] = embed,
        [QN_OP_EMBED_POSITION] = embed,
        [QN_OP_RMS_NORM] = rms_norm,
        [QN_OP_LAYER_NORM] = layer_norm,
        [QN_OP_MATMUL] = matmul,
        [QN_OP_ADD] = add,
        [QN_OP_ADD_BIAS] = add,
        [QN_OP_SCALE] = scale,
        [QN_OP_SOFT_CAP] = soft_cap,
        [QN_OP_COLUMNS] = columns,
        [QN_OP_UNFOLD] = unfold,
        [QN_OP_GELU] = gelu,
        [QN_OP_GLU] = glu,
        [QN_OP_ROPE_ANGLES] = rope_angles,
        [QN_OP_ROPE] = rope,
        [QN_OP_KV_WRITE] = qn_ref_kv_write,
        [QN_OP_ATTENTION] = qn_ref_attention,
        [QN_OP_ATTENTION_MAP] = qn_ref_attention_map,
        [QN_OP_ROUTE] = qn_ref_route,
        [QN_OP_EXPERT_MATMUL] = qn_ref_expert_matmul,
        [QN_OP_COMBINE] = qn_ref_combine,
        [QN_OP_CAUSAL_CONV] = qn_ref_causal_conv,
        [QN_OP_SSM_SCAN] = qn_ref_ssm_scan,
        [QN_OP_GATED_DELTA] = qn_ref_gated_delta,
        [QN_OP_LOGIT_ROWS] = logit_rows,
    };
    return ops[op];
}

uint64_t qn_ref_scratch_floats(const qn_command *command, const qn_step_limits *limits) {
    // Otherwise a decoded row of a matrix, or the state of a recurrent op.
    return command->op == QN_OP_ATTENTION ? qn_command_positions(command, limits) : command->inputs[0].width;
}
