// What a command means over a step, for any device.
#include "device/command.h"

qn_step_sequence qn_command_block_readers(const qn_command *command, const qn_step *step, uint32_t first_row) {
    if (command->axis == QN_AXIS_FRAMES || command->attributes.store == QN_STORE_ARENA) {
        return (qn_step_sequence){.row_count = qn_command_rows(command, step), .block = step->block};
    }

    qn_sequence_list sequences = qn_step_sequences_on(step, command->axis);
    const qn_step_sequence *sequence = sequences.items;
    while (sequence->first_row < first_row) {
        sequence++;
    }
    qn_step_sequence readers = {.first_row = first_row, .block = sequence->block};
    for (; sequence < sequences.items + sequences.count && sequence->block == readers.block; sequence++) {
        readers.row_count += sequence->row_count;
    }
    return readers;
}
