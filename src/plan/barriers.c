// The barriers pass: a command waits for those before it only if it touches memory that they write, or writes memory
// that they read. It runs last, since reused memory ties together commands that share no value.
#include "plan/plan.h"

static uint64_t end_of(const qn_operand *value) {
    return value->offset + (uint64_t)value->rows * value->width * sizeof(float);
}

static bool overlap(const qn_operand *a, const qn_operand *b) {
    return a->slot == QN_SLOT_ARENA && b->slot == QN_SLOT_ARENA && a->offset < end_of(b) && b->offset < end_of(a);
}

static bool touches(const qn_command *command, const qn_operand *written) {
    bool found = overlap(&command->output, written);
    for (const qn_operand *input = command->inputs; input < command->inputs + QN_MAX_INPUTS; input++) {
        found = found || overlap(input, written) || (input->slot >= QN_SLOT_FIRST_FREE && input->slot == written->slot);
    }
    return found;
}

// Whether `command` reads or writes anything that `writer` writes.
static bool touches_output(const qn_command *command, const qn_command *writer) {
    return touches(command, &writer->output) ||
           (qn_op_info_of(writer->op)->writes_state && touches(command, &writer->inputs[qn_written_input(writer->op)]));
}

void qn_pass_barriers(qn_plan *plan) {
    for (const qn_segment *segment = plan->segments; segment < plan->segments + plan->segment_count; segment++) {
        qn_command *commands = plan->commands + segment->first_command;
        uint32_t last_barrier = 0;

        for (uint32_t n = 1; n < segment->command_count; n++) {
            for (uint32_t earlier = last_barrier; earlier < n && !commands[n].barrier; earlier++) {
                commands[n].barrier = touches_output(&commands[n], &commands[earlier]) ||
                                      touches_output(&commands[earlier], &commands[n]);
            }
            last_barrier = commands[n].barrier ? n : last_barrier;
        }
    }
}
