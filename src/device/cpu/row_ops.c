// The ops that work on one row at a time. In a fused plan few of them are left.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "device/cpu/cpu.h"

enum {
    CHUNK_ROWS = 4
};

static void embed(const qn_cpu_call *call, uint32_t row) {
    const qn_operand *table = &call->command->inputs[0];
    uint32_t number = qn_command_table_row(call->command, call->step, row);
    const uint8_t *rows = qn_host_address(call->slots, table);
    uint64_t row_bytes = qn_row_bytes(table->type, table->width);

    const uint8_t *blocks = rows + number * row_bytes;
    if (table->slot != QN_SLOT_MAPPED) {
        uint32_t lane = number % QN_STRIP_ROWS;
        qn_unpack_row(table->type, table->width, blocks - lane * row_bytes, lane, call->own_scratch);
        blocks = call->own_scratch;
    }
    qn_type_info_of(table->type)->decode(blocks, qn_cpu_output(call, row), table->width);
}

static void rms_norm(const qn_cpu_call *call, uint32_t row) {
    uint32_t width = call->command->inputs[1].width;
    for (uint32_t start = 0; start < call->command->output.width; start += width) {
        call->kernels->row->rms_norm(qn_cpu_input(call, 0, row) + start, qn_cpu_input(call, 1, 0),
                                     call->command->attributes.epsilon, width, qn_cpu_output(call, row) + start);
    }
}

static void layer_norm(const qn_cpu_call *call, uint32_t row) {
    call->kernels->row->layer_norm(qn_cpu_input(call, 0, row), qn_cpu_input(call, 1, 0), qn_cpu_input(call, 2, 0),
                                   call->command->attributes.epsilon, call->command->output.width,
                                   qn_cpu_output(call, row));
}

// For add and add_bias: a bias is a second input of one row.
static void add(const qn_cpu_call *call, uint32_t row) {
    call->kernels->row->add(qn_cpu_input(call, 0, row), qn_cpu_input(call, 1, call->command->op == QN_OP_ADD ? row : 0),
                            call->command->output.width, qn_cpu_output(call, row));
}

static void scale(const qn_cpu_call *call, uint32_t row) {
    call->kernels->row->scale(qn_cpu_input(call, 0, row), call->command->attributes.scale, call->command->output.width,
                              qn_cpu_output(call, row));
}

static void soft_cap(const qn_cpu_call *call, uint32_t row) {
    call->kernels->row->soft_cap(qn_cpu_input(call, 0, row), call->command->attributes.scale,
                                 call->command->output.width, qn_cpu_output(call, row));
}

static void columns(const qn_cpu_call *call, uint32_t row) {
    memcpy(qn_cpu_output(call, row), qn_cpu_input(call, 0, row) + call->command->attributes.first_column,
           call->command->output.width * sizeof(float));
}

static void unfold(const qn_cpu_call *call, uint32_t row) {
    const qn_operand *x = &call->command->inputs[0];
    const size_t channels = x->width;
    const size_t taps = call->command->output.width / channels;
    float *y = qn_cpu_output(call, row);

    for (size_t tap = 0; tap < taps; tap++) {
        size_t frame = (size_t)row * call->command->attributes.stride + tap - taps / 2; // wraps before the first
        const float *values = frame < x->rows ? qn_cpu_input(call, 0, frame) : NULL;
        for (size_t channel = 0; channel < channels; channel++) {
            y[channel * taps + tap] = values ? values[channel] : 0;
        }
    }
}

static void gelu(const qn_cpu_call *call, uint32_t row) {
    call->kernels->row->gelu(qn_cpu_input(call, 0, row), call->command->output.width, qn_cpu_output(call, row));
}

static void glu(const qn_cpu_call *call, uint32_t row) {
    const qn_command *command = call->command;
    const float *gate = qn_cpu_input(call, 0, row);
    float *y = qn_cpu_output(call, row);
    if (command->inputs[0].width == 1) {
        for (uint32_t i = 0; i < command->output.width; i++) {
            y[i] = *gate;
        }
        gate = y;
    }
    call->kernels->row->glu(&command->attributes.gating, gate, qn_cpu_input(call, 1, row), command->output.width, y);
}

// By insertion, since few experts get past the last of the best so far. A score that is NaN beats all others, and so
// spoils the weights rather than go unnoticed.
static void choose_experts(const float *scores, uint32_t experts, uint32_t choices, uint32_t *chosen) {
    for (uint32_t expert = 0; expert < experts; expert++) {
        uint32_t place = (uint32_t)qn_min(expert, choices);
        for (; place > 0 && (isnan(scores[expert]) || scores[expert] > scores[chosen[place - 1]]); place--) {
            chosen[place] = chosen[place - 1];
        }
        chosen[place] = expert;
    }
}

static void route(const qn_cpu_call *call, uint32_t row) {
    const qn_command *command = call->command;
    const uint32_t choices = command->output.width / 2;
    const float *scores = qn_cpu_input(call, 0, row);
    const float *gains = qn_host_address(call->slots, &command->inputs[1]);
    uint32_t chosen[QN_MAX_CHOICES + 1] = {0};
    choose_experts(scores, command->inputs[0].width, choices, chosen);

    float *routes = qn_cpu_output(call, row);
    float *weights = routes + choices;
    float total = 0;
    for (uint32_t choice = 0; choice < choices; choice++) {
        routes[choice] = (float)chosen[choice];
        weights[choice] = expf(scores[chosen[choice]] - scores[chosen[0]]);
        total += command->attributes.renormalized ? weights[choice] : 0;
    }
    for (uint32_t expert = 0; expert < command->inputs[0].width && !command->attributes.renormalized; expert++) {
        total += expf(scores[expert] - scores[chosen[0]]);
    }
    for (uint32_t choice = 0; choice < choices; choice++) {
        weights[choice] = weights[choice] / total * (gains ? gains[chosen[choice]] : 1);
    }
}

static void combine(const qn_cpu_call *call, uint32_t row) {
    const uint32_t choices = call->command->inputs[1].width / 2;
    const size_t width = call->command->output.width;
    const float *results[QN_MAX_CHOICES];
    for (uint32_t choice = 0; choice < choices; choice++) {
        results[choice] = qn_cpu_input(call, 0, row) + choice * width;
    }
    call->kernels->row->combine(results, qn_cpu_input(call, 1, row) + choices, choices, width,
                                qn_cpu_output(call, row));
}

static void rope_angles(const qn_cpu_call *call, uint32_t row) {
    const float *frequencies = qn_cpu_input(call, 0, 0);
    uint32_t pairs = call->command->inputs[0].width;
    float position = (float)qn_step_rows(call->step)[row].position;
    float gain = call->command->attributes.scale;

    float *angles = qn_cpu_output(call, row);
    for (uint32_t i = 0; i < pairs; i++) {
        angles[i] = gain * cosf(position * frequencies[i]);
        angles[pairs + i] = gain * sinf(position * frequencies[i]);
    }
}

static void rope(const qn_cpu_call *call, uint32_t row) {
    const qn_command *command = call->command;
    float *y = memcpy(qn_cpu_output(call, row), qn_cpu_input(call, 0, row), command->output.width * sizeof *y);
    for (uint32_t start = 0; start < command->output.width; start += command->attributes.head_size) {
        call->kernels->row->rope(y + start, qn_cpu_input(call, 1, row), command->inputs[1].width / 2,
                                 command->attributes.pairing);
    }
}

void qn_cpu_store_key(const qn_cpu_call *call, void *pages, uint32_t row, uint32_t head, const float *key) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    qn_kv_place place = qn_command_kv_place(call->command, call->step, row);
    call->kernels->attention->write_key(shape, qn_kv_head(pages, shape, place.page, head), place.position, key);
}

void qn_cpu_store_value(const qn_cpu_call *call, void *pages, uint32_t row, uint32_t head, const float *value) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    qn_kv_place place = qn_command_kv_place(call->command, call->step, row);
    call->kernels->attention->write_value(shape, qn_kv_head(pages, shape, place.page, head), place.position, value);
}

static void kv_write(const qn_cpu_call *call, uint32_t row) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    void *pages = qn_host_address(call->slots, &call->command->inputs[0]);
    for (uint32_t head = 0; head < shape->heads; head++) {
        qn_cpu_store_key(call, pages, row, head, qn_cpu_input(call, 1, row) + head * shape->key_size);
        qn_cpu_store_value(call, pages, row, head, qn_cpu_input(call, 2, row) + head * shape->value_size);
    }
}

static void logit_rows(const qn_cpu_call *call, uint32_t row) {
    memcpy(qn_cpu_output(call, row), qn_cpu_input(call, 0, qn_step_logit_rows(call->step)[row]),
           call->command->output.width * sizeof(float));
}

static void (*const row_functions[QN_OP_COUNT])(const qn_cpu_call *call, uint32_t row) = {
    [QN_OP_EMBED] = embed,
    [QN_OP_EMBED_POSITION] = embed,
    [QN_OP_RMS_NORM] = rms_norm,
    [QN_OP_LAYER_NORM] = layer_norm,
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
    [QN_OP_KV_WRITE] = kv_write,
    [QN_OP_ROUTE] = route,
    [QN_OP_COMBINE] = combine,
    [QN_OP_LOGIT_ROWS] = logit_rows,
};

static void run_rows(qn_cpu_call *call) {
    uint32_t chunk = 0;
    while (qn_cpu_claim(call, (uint32_t)qn_divide_up(call->rows, CHUNK_ROWS), &chunk)) {
        for (uint32_t row = chunk * CHUNK_ROWS; row < qn_min((chunk + 1) * CHUNK_ROWS, call->rows); row++) {
            row_functions[call->command->op](call, row);
        }
    }
}

static qn_cpu_scratch row_scratch(const qn_cpu *cpu, const qn_command *command, const qn_step_limits *limits) {
    (void)cpu;
    (void)limits;
    const qn_operand *table = &command->inputs[0];
    return (qn_cpu_scratch){.own = row_functions[command->op] == embed ? qn_row_bytes(table->type, table->width) : 0};
}

const qn_cpu_op *qn_cpu_row_op(qn_op op) {
    static const qn_cpu_op by_rows = {run_rows, row_scratch};
    return row_functions[op] ? &by_rows : NULL;
}
