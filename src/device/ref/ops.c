// The scalar reference of each op: the oracle for every other device. Sums are in double, and nothing is quantized
// that the graph does not store so.
#include "device/ref/ops.h"

#include <math.h>
#include <string.h>

#include "device/kv_layout.h"
#include "quant/half.h"

static const float *input_row(const qn_ref_call *call, uint32_t input, size_t row) {
    return qn_host_row(call->slots, &call->command->inputs[input], row);
}

static float *output_row(const qn_ref_call *call, size_t row) {
    return qn_host_row(call->slots, &call->command->output, row);
}

static float *scratch(const qn_ref_call *call) {
    return call->slots[QN_SLOT_SCRATCH].host;
}

static void decode_row(const qn_ref_call *call, const qn_operand *matrix, size_t row, float *values) {
    const char *rows = qn_host_address(call->slots, matrix);
    qn_type_info_of(matrix->type)
        ->decode(rows + row * qn_row_bytes(matrix->type, matrix->width), values, matrix->width);
}

static void embed(const qn_ref_call *call) {
    for (uint32_t row = 0; row < call->rows; row++) {
        decode_row(call, &call->command->inputs[0], qn_step_rows(call->step)[row].token, output_row(call, row));
    }
}

static void rms_norm(const qn_ref_call *call) {
    const float *x = input_row(call, 0, 0);
    const float *weight = input_row(call, 1, 0);
    float *y = output_row(call, 0);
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

static void matmul(const qn_ref_call *call) {
    const qn_operand *matrix = &call->command->inputs[1];
    float *weights = scratch(call);

    for (uint32_t output = 0; output < matrix->rows; output++) {
        decode_row(call, matrix, output, weights);
        for (uint32_t row = 0; row < call->rows; row++) {
            const float *x = input_row(call, 0, row);
            double sum = 0;
            for (uint32_t i = 0; i < matrix->width; i++) {
                sum += (double)x[i] * weights[i];
            }
            output_row(call, row)[output] = (float)sum;
        }
    }
}

// For add and add_bias: a bias is a second input of one row.
static void add(const qn_ref_call *call) {
    for (uint32_t row = 0; row < call->rows; row++) {
        const float *x = input_row(call, 0, row);
        const float *y = input_row(call, 1, call->command->op == QN_OP_ADD ? row : 0);
        for (uint32_t i = 0; i < call->command->output.width; i++) {
            output_row(call, row)[i] = x[i] + y[i];
        }
    }
}

static void scale(const qn_ref_call *call) {
    for (size_t i = 0; i < (size_t)call->rows * call->command->output.width; i++) {
        output_row(call, 0)[i] = input_row(call, 0, 0)[i] * call->command->attributes.scale;
    }
}

static void glu(const qn_ref_call *call) {
    for (size_t i = 0; i < (size_t)call->rows * call->command->output.width; i++) {
        double gate = input_row(call, 0, 0)[i];
        output_row(call, 0)[i] = (float)(gate / (1 + exp(-gate)) * input_row(call, 1, 0)[i]);
    }
}

static void rope_angles(const qn_ref_call *call) {
    const float *frequencies = input_row(call, 0, 0);
    uint32_t pairs = call->command->inputs[0].width;
    double gain = call->command->attributes.scale;

    for (uint32_t row = 0; row < call->rows; row++) {
        for (uint32_t i = 0; i < pairs; i++) {
            // Rounded to a float, as it was when the model was trained.
            double angle = (float)qn_step_rows(call->step)[row].position * frequencies[i];
            output_row(call, row)[i] = (float)(gain * cos(angle));
            output_row(call, row)[pairs + i] = (float)(gain * sin(angle));
        }
    }
}

static void rope(const qn_ref_call *call) {
    const qn_attributes *attributes = &call->command->attributes;
    uint32_t width = call->command->output.width;
    uint32_t pairs = call->command->inputs[1].width / 2;
    bool adjacent = attributes->pairing == QN_ROPE_ADJACENT;

    for (uint32_t row = 0; row < call->rows; row++) {
        const float *x = input_row(call, 0, row);
        const float *cosines = input_row(call, 1, row);
        const float *sines = cosines + pairs;
        float *y = memcpy(output_row(call, row), x, width * sizeof *x);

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

// Where the scale of a number in the KV cache is.
static uint16_t *scale_of(const qn_kv_part *part, uint8_t *head, uint32_t position, uint32_t channel) {
    size_t row = part->type == QN_KV_F16 ? 0 : channel / QN_KV_BLOCK;
    return qn_kv_scales(part, head) + row * QN_PAGE_POSITIONS + position;
}

static void write_part(qn_kv_part part, uint8_t *head, uint32_t position, const float *x) {
    uint32_t block = part.type == QN_KV_F16 ? part.size : QN_KV_BLOCK;
    for (uint32_t first = 0; first < part.size; first += block) {
        uint32_t end = first + block < part.size ? first + block : part.size;
        float largest = 0;
        for (uint32_t i = first; i < end; i++) {
            largest = fabsf(x[i]) > largest || isnan(x[i]) ? fabsf(x[i]) : largest;
        }
        float scale = part.type == QN_KV_F16 ? largest : largest / 127;
        *scale_of(&part, head, position, first) = qn_float_to_f16(scale);

        for (uint32_t i = first; i < end; i++) {
            size_t index = qn_kv_index(&part, position, i);
            if (part.type == QN_KV_F16) {
                ((uint16_t *)qn_kv_numbers(&part, head))[index] = qn_float_to_f16(x[i]);
            } else {
                ((int8_t *)qn_kv_numbers(&part, head))[index] = (int8_t)(scale > 0 ? lrintf(x[i] * (1 / scale)) : 0);
            }
        }
    }
}

static float read_part(const qn_kv_part *part, uint8_t *head, uint32_t position, uint32_t channel) {
    size_t index = qn_kv_index(part, position, channel);
    if (part->type == QN_KV_F16) {
        return qn_f16_to_float(((const uint16_t *)qn_kv_numbers(part, head))[index]);
    }
    float code = ((const int8_t *)qn_kv_numbers(part, head))[index];
    return code * qn_f16_to_float(*scale_of(part, head, position, channel));
}

static void kv_write(const qn_ref_call *call) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    void *pages = qn_host_address(call->slots, &call->command->inputs[0]);

    for (uint32_t row = 0; row < call->rows; row++) {
        qn_step_row place = qn_step_rows(call->step)[row];
        uint32_t position = place.position % QN_PAGE_POSITIONS;

        for (uint32_t h = 0; h < shape->heads; h++) {
            uint8_t *head = qn_kv_head(pages, shape, place.page, h);
            write_part(qn_kv_keys(shape), head, position, input_row(call, 1, row) + (size_t)h * shape->key_size);
            write_part(qn_kv_values(shape), head, position, input_row(call, 2, row) + (size_t)h * shape->value_size);
        }
    }
}

// One query head at position `last`, over one KV head of a sequence.
static void attend(const qn_ref_call *call, const uint32_t *page_table, uint32_t kv_head, uint32_t last,
                   const float *query, float *result) {
    const qn_attributes *attributes = &call->command->attributes;
    const qn_kv_shape *shape = &attributes->kv;
    void *pages = qn_host_address(call->slots, &call->command->inputs[1]);
    uint32_t first = qn_window_start(last, attributes->window);
    float *scores = scratch(call);
    const qn_kv_part keys = qn_kv_keys(shape);
    const qn_kv_part values = qn_kv_values(shape);

    float maximum = -INFINITY;
    for (uint32_t at = first; at <= last; at++) {
        uint8_t *head = qn_kv_head(pages, shape, page_table[at / QN_PAGE_POSITIONS], kv_head);
        double dot = 0;
        for (uint32_t i = 0; i < shape->key_size; i++) {
            dot += (double)query[i] * read_part(&keys, head, at % QN_PAGE_POSITIONS, i);
        }
        scores[at] = (float)(dot * attributes->scale);
        maximum = fmaxf(maximum, scores[at]);
    }

    double total = 0;
    for (uint32_t at = first; at <= last; at++) {
        scores[at] = expf(scores[at] - maximum);
        total += scores[at];
    }

    for (uint32_t i = 0; i < shape->value_size; i++) {
        double sum = 0;
        for (uint32_t at = first; at <= last; at++) {
            uint8_t *head = qn_kv_head(pages, shape, page_table[at / QN_PAGE_POSITIONS], kv_head);
            sum += (double)scores[at] * read_part(&values, head, at % QN_PAGE_POSITIONS, i);
        }
        result[i] = (float)(sum / total);
    }
}

static void attention(const qn_ref_call *call) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    uint32_t heads = call->command->inputs[0].width / shape->key_size;

    for (uint32_t s = 0; s < call->step->sequence_count; s++) {
        qn_step_sequence sequence = qn_step_sequences(call->step)[s];
        for (uint32_t i = 0; i < sequence.row_count; i++) {
            uint32_t row = sequence.first_row + i;
            for (uint32_t head = 0; head < heads; head++) {
                attend(call, qn_step_pages(call->step) + sequence.first_page, head / (heads / shape->heads),
                       sequence.position + i, input_row(call, 0, row) + head * shape->key_size,
                       output_row(call, row) + head * shape->value_size);
            }
        }
    }
}

static void logit_rows(const qn_ref_call *call) {
    for (uint32_t row = 0; row < call->rows; row++) {
        memcpy(output_row(call, row), input_row(call, 0, qn_step_logit_rows(call->step)[row]),
               call->command->output.width * sizeof(float));
    }
}

qn_ref_op *qn_ref_op_of(qn_op op) {
    static qn_ref_op *const ops[QN_OP_COUNT] = {
        [QN_OP_EMBED] = embed,
        [QN_OP_RMS_NORM] = rms_norm,
        [QN_OP_MATMUL] = matmul,
        [QN_OP_ADD] = add,
        [QN_OP_ADD_BIAS] = add,
        [QN_OP_SCALE] = scale,
        [QN_OP_GLU] = glu,
        [QN_OP_ROPE_ANGLES] = rope_angles,
        [QN_OP_ROPE] = rope,
        [QN_OP_KV_WRITE] = kv_write,
        [QN_OP_ATTENTION] = attention,
        [QN_OP_LOGIT_ROWS] = logit_rows,
    };
    return ops[op];
}

uint64_t qn_ref_scratch_floats(const qn_command *command, const qn_step_limits *limits) {
    return command->op == QN_OP_ATTENTION ? limits->positions : command->inputs[0].width;
}
