// The work that a command stands for.
#include "device/work.h"

#include "device/kv_layout.h"
#include "quant/types.h"

static qn_command_work attention_work(const qn_command *command, const qn_step *step) {
    const qn_attributes *attributes = &command->attributes;
    double scores = 0;    // for each head
    double positions = 0; // read from the cache

    for (uint32_t s = 0; s < step->sequence_count; s++) {
        qn_step_sequence sequence = qn_step_sequences(step)[s];
        uint32_t end = sequence.position + sequence.row_count;
        for (uint32_t position = sequence.position; position < end; position++) {
            scores += position + 1 - qn_window_start(position, attributes->window);
        }
        positions += end - qn_window_start(sequence.position, attributes->window);
    }

    return (qn_command_work){
        .int16_operations = 2 * scores * (command->inputs[0].width + command->output.width),
        .bytes = positions * (double)qn_kv_page_bytes(&attributes->kv) / QN_PAGE_POSITIONS,
    };
}

qn_command_work qn_command_work_of(const qn_command *command, const qn_step *step) {
    double rows = step->live[command->axis];
    if (command->op == QN_OP_ATTENTION) {
        return attention_work(command, step);
    }

    qn_command_work work = {0};
    bool multiplies = command->op == QN_OP_MATMUL || qn_op_info_of(command->op)->fused;
    for (const qn_operand *input = command->inputs; input < command->inputs + QN_MAX_INPUTS && rows > 0; input++) {
        bool is_weight = input->slot == QN_SLOT_WEIGHTS || input->slot == QN_SLOT_MAPPED;
        if (multiplies && is_weight && input->rows > 1) {
            bool quantized = qn_type_info_of(input->type)->block_size > 1;
            double *floats = input->type == QN_TYPE_BF16 ? &work.bf16_operations : &work.float_operations;
            *(quantized ? &work.int8_operations : floats) += 2 * rows * input->rows * input->width;
            work.bytes += (double)input->rows * (double)qn_row_bytes(input->type, input->width);
        } else if (!multiplies && input->slot == QN_SLOT_ARENA) {
            work.bytes += rows * input->width * sizeof(float);
        }
    }
    work.bytes += multiplies ? 0 : rows * command->output.width * sizeof(float);
    return work;
}
