// Sharing out the recurrent ops. A task is some channels or a head of one sequence, which it takes through all its
// rows. A convolution looks back only a few rows, so its tasks are runs of rows.
#include <string.h>

#include "base/checked.h"
#include "device/cpu/cpu.h"

enum {
    TASKS_PER_THREAD = 4,
    CONV_ROWS = 16,
    CONV_CHANNELS = 2048,
    CHANNEL_UNIT = 64, // whole batches of vectors, and whole cache lines
};

// `offset` is where the task's part starts in a slot.
static qn_recurrence recurrence_of(const qn_cpu_call *call, const qn_step_sequence *sequence, size_t offset) {
    const qn_operand *state = &call->command->inputs[0];
    return (qn_recurrence){
        .source = sequence->source == QN_NO_SLOT ? NULL : qn_host_row(call->slots, state, sequence->source) + offset,
        .slots = qn_host_row(call->slots, state, 0) + offset,
        .slot_floats = state->width,
        .rows = qn_step_rows(call->step) + sequence->first_row,
        .row_count = sequence->row_count,
        .scratch = (float *)call->own_scratch,
    };
}

// At most `most`, and fewer if the threads would lack tasks.
static uint32_t task_channels(const qn_cpu_call *call, uint64_t row_tasks, uint32_t most) {
    uint64_t parts = qn_divide_up((uint64_t)TASKS_PER_THREAD * call->worker->count, row_tasks);
    return (uint32_t)qn_min(qn_round_up(qn_divide_up(call->command->output.width, parts), CHANNEL_UNIT), most);
}

// The history is [earlier token][channel], oldest first. Only a sequence of one row can overwrite its own, and then
// this moves it down in that order, after its last use.
static void convolve_row(const qn_cpu_call *call, const qn_step_sequence *sequence, uint32_t row, uint32_t first,
                         uint32_t count) {
    static const float zeros[CONV_CHANNELS];
    const size_t width = call->command->output.width;
    const uint32_t past = call->command->inputs[0].width / call->command->output.width;
    const qn_recurrence r = recurrence_of(call, sequence, first);

    const float *inputs[QN_MAX_TAPS];
    for (uint32_t tap = 0; tap <= past; tap++) {
        inputs[tap] = row + tap >= past ? qn_cpu_input(call, 1, sequence->first_row + row + tap - past) + first
                      : r.source        ? r.source + (row + tap) * width
                                        : zeros;
    }

    const float *bias = qn_host_address(call->slots, &call->command->inputs[3]);
    float *y = qn_cpu_output(call, sequence->first_row + row) + first;
    call->kernels->row->convolve(inputs, qn_cpu_input(call, 2, 0) + first, past + 1, width, bias ? bias + first : zeros,
                                 count, y);

    float *snapshot = qn_snapshot_of(&r, row);
    for (uint32_t tap = 0; tap < past && snapshot; tap++) {
        memcpy(snapshot + tap * width, inputs[tap + 1], count * sizeof *snapshot);
    }
}

static void run_conv(qn_cpu_call *call) {
    const uint32_t width = call->command->output.width;
    const uint32_t runs = (uint32_t)qn_divide_up(call->rows, CONV_ROWS);
    const uint32_t channels = task_channels(call, runs, CONV_CHANNELS);
    const uint32_t parts = (uint32_t)qn_divide_up(width, channels);

    uint32_t task = 0;
    while (qn_cpu_claim(call, runs * parts, &task)) {
        const qn_step_sequence *sequence = qn_step_sequences(call->step);
        uint32_t first = task % parts * channels;
        uint32_t end = (uint32_t)qn_min((task / parts + 1) * CONV_ROWS, call->rows);
        for (uint32_t row = task / parts * CONV_ROWS; row < end; row++) {
            while (row >= sequence->first_row + sequence->row_count) {
                sequence++;
            }
            convolve_row(call, sequence, row - sequence->first_row, first, (uint32_t)qn_min(width - first, channels));
        }
    }
}

static void run_scan(qn_cpu_call *call) {
    const uint32_t width = call->command->output.width;
    const uint32_t sequences = call->step->sequence_count;
    const uint32_t channels =
        task_channels(call, sequences, call->rows > sequences + 1 ? QN_BLOCK_CHANNELS : QN_SCAN_CHANNELS);
    const uint32_t parts = (uint32_t)qn_divide_up(width, channels);

    uint32_t task = 0;
    while (qn_cpu_claim(call, sequences * parts, &task)) {
        const qn_step_sequence *sequence = qn_step_sequences(call->step) + task / parts;
        const qn_scan_run run = {
            .recurrence = recurrence_of(call, sequence, 0),
            .width = width,
            .states = call->command->inputs[QN_SCAN_B].width,
            .x = qn_cpu_input(call, QN_SCAN_X, sequence->first_row),
            .steps = qn_cpu_input(call, QN_SCAN_STEPS, sequence->first_row),
            .b = qn_cpu_input(call, QN_SCAN_B, sequence->first_row),
            .c = qn_cpu_input(call, QN_SCAN_C, sequence->first_row),
            .gate = qn_cpu_input(call, QN_SCAN_GATE, sequence->first_row),
            .a = qn_cpu_input(call, QN_SCAN_A, 0),
            .d = qn_cpu_input(call, QN_SCAN_D, 0),
            .y = qn_cpu_output(call, sequence->first_row),
        };
        size_t first = (size_t)(task % parts) * channels;
        call->kernels->recurrent->scan(&run, first, qn_min(first + channels, width));
    }
}

static qn_cpu_scratch scan_scratch(const qn_cpu *cpu, const qn_command *command, const qn_step_limits *limits) {
    (void)cpu;
    (void)limits;
    return (qn_cpu_scratch){.own = qn_scan_scratch_floats(command->inputs[QN_SCAN_B].width) * sizeof(float)};
}

static void run_delta(qn_cpu_call *call) {
    const qn_command *command = call->command;
    const qn_delta_shape *shape = &command->attributes.delta;
    const size_t all_keys = (size_t)shape->key_heads * shape->key_size;

    uint32_t task = 0;
    while (qn_cpu_claim(call, call->step->sequence_count * shape->value_heads, &task)) {
        const qn_step_sequence *sequence = qn_step_sequences(call->step) + task / shape->value_heads;
        const size_t head = task % shape->value_heads;
        const float *qkv = qn_cpu_input(call, QN_DELTA_QKV, sequence->first_row);
        const float *queries = qkv + (size_t)qn_delta_key_head(shape, (uint32_t)head) * shape->key_size;

        call->kernels->recurrent->delta(&(qn_delta_run){
            .recurrence =
                recurrence_of(call, sequence, head * (command->inputs[QN_DELTA_STATE].width / shape->value_heads)),
            .heads = shape->value_heads,
            .key_size = shape->key_size,
            .value_size = shape->value_size,
            .qkv_stride = command->inputs[QN_DELTA_QKV].width,
            .queries = queries,
            .keys = queries + all_keys,
            .values = qkv + 2 * all_keys + head * shape->value_size,
            .steps = qn_cpu_input(call, QN_DELTA_STEPS, sequence->first_row) + head,
            .strengths = qn_cpu_input(call, QN_DELTA_STRENGTHS, sequence->first_row) + head,
            .step_bias = qn_cpu_input(call, QN_DELTA_STEP_BIAS, 0)[head],
            .a = qn_cpu_input(call, QN_DELTA_A, 0)[head],
            .epsilon = command->attributes.epsilon,
            .y = qn_cpu_output(call, sequence->first_row) + head * shape->value_size,
        });
    }
}

static qn_cpu_scratch delta_scratch(const qn_cpu *cpu, const qn_command *command, const qn_step_limits *limits) {
    (void)cpu;
    return (qn_cpu_scratch){.own = command->attributes.delta.key_size * sizeof(float[QN_DELTA_ALIGNMENT]) +
                                   limits->rows[QN_AXIS_TOKENS] * sizeof(float[QN_DELTA_TOKEN_FLOATS])};
}

const qn_cpu_op qn_cpu_causal_conv = {run_conv, NULL};
const qn_cpu_op qn_cpu_ssm_scan = {run_scan, scan_scratch};
const qn_cpu_op qn_cpu_gated_delta = {run_delta, delta_scratch};
