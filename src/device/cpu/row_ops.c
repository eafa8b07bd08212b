// The ops that work on one row at a time. In a fused plan few of them are left.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "device/cpu/cpu.h"

enum {
    CHUNK_ROWS = 4
};

static const float *input_row(const qn_cpu_call *call, uint32_t input, size_t row) {
    return qn_host_row(call->slots, &call->command->inputs[input], row);
}

static float *output_row(const qn_cpu_call *call, size_t row) {
    return qn_host_row(call->slots, &call->command->output, row);
}

static void embed(const qn_cpu_call *call, uint32_t row) {
    const qn_operand *table = &call->command->inputs[0];
    uint32_t token = qn_step_rows(call->step)[row].token;
    const uint8_t *rows = qn_host_address(call->slots, table);
    uint64_t row_bytes = qn_row_bytes(table->type, table->width);

    const uint8_t *blocks = rows + token * row_bytes;
    if (table->slot != QN_SLOT_MAPPED) {
        uint32_t lane = token % QN_STRIP_ROWS;
        qn_unpack_row(table->type, table->width, blocks - lane * row_bytes, lane, call->own_scratch);
        blocks = call->own_scratch;
    }
    qn_type_info_of(table->type)->decode(blocks, output_row(call, row), table->width);
}

static void rms_norm(const qn_cpu_call *call, uint32_t row) {
    uint32_t width = call->command->inputs[1].width;
    for (uint32_t start = 0; start < call->command->output.width; start += width) {
        call->kernels->row->rms_norm(input_row(call, 0, row) + start, input_row(call, 1, 0),
                                     call->command->attributes.epsilon, width, output_row(call, row) + start);
    }
}

// For add and add_bias: a bias is a second input of one row.
static void add(const qn_cpu_call *call, uint32_t row) {
    call->kernels->row->add(input_row(call, 0, row), input_row(call, 1, call->command->op == QN_OP_ADD ? row : 0),
                            call->command->output.width, output_row(call, row));
}

static void scale(const qn_cpu_call *call, uint32_t row) {
    call->kernels->row->scale(input_row(call, 0, row), call->command->attributes.scale, call->command->output.width,
                              output_row(call, row));
}

static void glu(const qn_cpu_call *call, uint32_t row) {
    call->kernels->row->silu_glu(input_row(call, 0, row), input_row(call, 1, row), call->command->output.width,
                                 output_row(call, row));
}

static void rope_angles(const qn_cpu_call *call, uint32_t row) {
    const float *frequencies = input_row(call, 0, 0);
    uint32_t pairs = call->command->inputs[0].width;
    float position = (float)qn_step_rows(call->step)[row].position;
    float gain = call->command->attributes.scale;

    float *angles = output_row(call, row);
    for (uint32_t i = 0; i < pairs; i++) {
        angles[i] = gain * cosf(position * frequencies[i]);
        angles[pairs + i] = gain * sinf(position * frequencies[i]);
    }
}

static void rope(const qn_cpu_call *call, uint32_t row) {
    const qn_command *command = call->command;
    float *y = memcpy(output_row(call, row), input_row(call, 0, row), command->output.width * sizeof *y);
    for (uint32_t start = 0; start < command->output.width; start += command->attributes.head_size) {
        call->kernels->row->rope(y + start, input_row(call, 1, row), command->inputs[1].width / 2,
                                 command->attributes.pairing);
    }
}

void qn_cpu_store_key(const qn_cpu_call *call, void *pages, uint32_t row, uint32_t head, const float *key) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    qn_step_row place = qn_step_rows(call->step)[row];
    call->kernels->attention->write_key(shape, qn_kv_head(pages, shape, place.page, head),
                                        place.position % QN_PAGE_POSITIONS, key);
}

void qn_cpu_store_value(const qn_cpu_call *call, void *pages, uint32_t row, uint32_t head, const float *value) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    qn_step_row place = qn_step_rows(call->step)[row];
    call->kernels->attention->write_value(shape, qn_kv_head(pages, shape, place.page, head),
                                          place.position % QN_PAGE_POSITIONS, value);
}

static void kv_write(const qn_cpu_call *call, uint32_t row) {
    const qn_kv_shape *shape = &call->command->attributes.kv;
    void *pages = qn_host_address(call->slots, &call->command->inputs[0]);
    for (uint32_t head = 0; head < shape->heads; head++) {
        qn_cpu_store_key(call, pages, row, head, input_row(call, 1, row) + head * shape->key_size);
        qn_cpu_store_value(call, pages, row, head, input_row(call, 2, row) + head * shape->value_size);
    }
}

static void logit_rows(const qn_cpu_call *call, uint32_t row) {
    memcpy(output_row(call, row), input_row(call, 0, qn_step_logit_rows(call->step)[row]),
           call->command->output.width * sizeof(float));
}

static void (*const row_functions[QN_OP_COUNT])(const qn_cpu_call *call, uint32_t row) = {
    [QN_OP_EMBED] = embed,
    [QN_OP_RMS_NORM] = rms_norm,
    [QN_OP_ADD] = add,
    [QN_OP_ADD_BIAS] = add,
    [QN_OP_SCALE] = scale,
    [QN_OP_GLU] = glu,
    [QN_OP_ROPE_ANGLES] = rope_angles,
    [QN_OP_ROPE] = rope,
    [QN_OP_KV_WRITE] = kv_write,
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
    return (qn_cpu_scratch){.own = command->op == QN_OP_EMBED ? qn_row_bytes(table->type, table->width) : 0};
}

const qn_cpu_op *qn_cpu_row_op(qn_op op) {
    static const qn_cpu_op by_rows = {run_rows, row_scratch};
    return row_functions[op] ? &by_rows : NULL;
}
