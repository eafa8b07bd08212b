// A command list is a flat array of these. It holds no pointers, so the same bytes can run here, be recorded for a
// GPU, be sent to a worker or be printed.
#ifndef QN_DEVICE_COMMAND_H
#define QN_DEVICE_COMMAND_H

#include "graph/step.h"

// A slot stands for one of the device's buffers. They are bound when the list is prepared.
enum {
    QN_SLOT_NONE,       // the operand is absent
    QN_SLOT_ARENA,      // computed values
    QN_SLOT_SCRATCH,    // the device's own, for the length of one command
    QN_SLOT_WEIGHTS,    // in the device's layout
    QN_SLOT_MAPPED,     // weights that stay in their file, in its layout and with no alignment. Host devices only
    QN_SLOT_FIRST_FREE, // from here, one for each state variable
};

typedef struct qn_operand {
    uint64_t offset; // in bytes, aligned to QN_OPERAND_ALIGNMENT
    uint32_t slot;
    uint32_t type;  // a qn_type
    uint32_t rows;  // of a weight; the capacity of a computed value
    uint32_t width; // rows of a computed value follow each other with no gap
} qn_operand;

enum {
    QN_OPERAND_ALIGNMENT = 128
};

typedef struct qn_command {
    uint32_t op;      // a qn_op
    uint32_t axis;    // a qn_axis: the command computes the step's live rows of it
    uint32_t block;   // of the graph, to name it in dumps
    uint32_t barrier; // 0 if it may overlap the commands since the last barrier
    qn_attributes attributes;
    qn_operand inputs[QN_MAX_INPUTS];
    qn_operand output;
} qn_command;

typedef struct qn_command_list {
    const qn_command *commands;
    uint32_t count;
    qn_step_limits limits; // of the steps that it will run over
} qn_command_list;

// The routes of a command that multiplies by experts.
static inline const qn_operand *qn_command_routes(const qn_command *command) {
    return &command->inputs[command->op == QN_OP_GATED_EXPERTS ? QN_FUSED_ROUTES : 2];
}

// The part of its matrices that one row uses.
static inline double qn_command_share_used(const qn_command *command) {
    uint32_t experts = command->attributes.experts;
    return experts > 0 ? qn_command_routes(command)->width / (2.0 * experts) : 1;
}

// The first position that a query at `position` sees.
static inline uint32_t qn_window_start(uint32_t position, uint32_t window) {
    return window > 0 && position >= window ? position + 1 - window : 0;
}

#endif
