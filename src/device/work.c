// The work that a command stands for.
#include "device/work.h"

#include <math.h>

#include "device/kv_layout.h"
#include "quant/types.h"

static qn_command_work attention_work(const qn_command *command, const qn_step *step) {
    const qn_attributes *attributes = &command->attributes;
    double scores = 0;    // for each head
    double positions = 0; // read from the cache

    qn_sequence_list sequences = qn_step_sequences_on(step, command->axis);
    for (uint32_t s = 0; s < sequences.count; s++) {
        qn_step_sequence sequence = sequences.items[s];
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

// A map needs only the keys of its heads.
static qn_command_work frame_attention_work(const qn_command *command, const qn_step *step) {
    const qn_kv_shape *shape = &command->attributes.kv;
    bool is_map = command->op == QN_OP_ATTENTION_MAP;
    double frames = command->attributes.kv_frames;
    double channels =
        is_map ? command->inputs[2].width * shape->key_size : command->inputs[0].width + command->output.width;
    uint64_t page_bytes = is_map ? command->inputs[2].width * qn_kv_keys(shape).bytes : qn_kv_page_bytes(shape);

    uint32_t rows = qn_command_rows(command, step);
    qn_command_work work = {.int16_operations = 2 * frames * channels * rows};
    for (uint32_t row = 0; row < rows; row += qn_command_block_readers(command, step, row).row_count) {
        work.bytes += frames * (double)page_bytes / QN_PAGE_POSITIONS;
    }
    return work;
}

// A sequence's state is read and written once. A token takes each number of it through a few products.
static qn_command_work state_work(const qn_command *command, const qn_step *step) {
    double floats = command->inputs[0].width;
    double operations = command->op == QN_OP_CAUSAL_CONV ? 2.0 * command->inputs[2].width
                        : command->op == QN_OP_SSM_SCAN  ? 6 * floats
                                                         : 7 * floats;
    return (qn_command_work){
        .float_operations = operations * step->live[command->axis],
        .bytes = 2 * floats * sizeof(float) * step->sequence_count,
    };
}

qn_command_work qn_command_work_of(const qn_command *command, const qn_step *step) {
    double rows = qn_command_rows(command, step);
    if (command->op == QN_OP_ATTENTION || command->op == QN_OP_ATTENTION_MAP) {
        return command->attributes.kv_frames > 0 ? frame_attention_work(command, step) : attention_work(command, step);
    }

    bool multiplies = qn_op_info_of(command->op)->multiplies;
    bool is_recurrent = command->inputs[0].slot >= QN_SLOT_FIRST_FREE && command->op != QN_OP_KV_WRITE;
    qn_command_work work = is_recurrent ? state_work(command, step) : (qn_command_work){0};

    // Of experts, as many are taken to be read as evenly spread choices would reach.
    double used = qn_command_share_used(command);
    double read = 1 - pow(1 - used, rows);
    for (const qn_operand *input = command->inputs; input < command->inputs + QN_MAX_INPUTS && rows > 0; input++) {
        bool is_weight = input->slot == QN_SLOT_WEIGHTS || input->slot == QN_SLOT_MAPPED;
        if (multiplies && is_weight && input->rows > 1) {
            bool quantized = qn_type_info_of(input->type)->block_size > 1;
            double *floats = input->type == QN_TYPE_BF16 ? &work.bf16_operations : &work.float_operations;
            *(quantized ? &work.int8_operations : floats) += 2 * used * rows * input->rows * input->width;
            work.bytes += read * input->rows * (double)qn_row_bytes(input->type, input->width);
        } else if (!multiplies && input->slot == QN_SLOT_ARENA && input->type == QN_TYPE_F32) {
            work.bytes += rows * input->width * sizeof(float);
        }
    }
    work.bytes += multiplies ? 0 : rows * command->output.width * sizeof(float);
    return work;
}

double qn_command_row_work(const qn_command *command) {
    double work = command->output.width;
    bool looks_up = command->op == QN_OP_EMBED || command->op == QN_OP_EMBED_POSITION;
    for (uint32_t i = 0; i < QN_MAX_INPUTS && !looks_up; i++) {
        if (command->inputs[i].slot == QN_SLOT_WEIGHTS) {
            work += qn_command_share_used(command) * command->inputs[i].rows * command->inputs[i].width;
        }
    }
    return work;
}
