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
    uint32_t rows;  // of a weight; the capacity of a computed value; the pages of transient keys and values
    uint32_t width; // rows of a computed value follow each other with no gap
} qn_operand;

enum {
    QN_OPERAND_ALIGNMENT = 128
};

typedef struct qn_command {
    uint32_t op;      // a qn_op
    uint32_t axis;    // a qn_axis: the command computes the step's live rows of it
    uint32_t frames;  // or this many, on that axis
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

static inline uint32_t qn_command_rows(const qn_command *command, const qn_step *step) {
    return command->axis == QN_AXIS_FRAMES ? command->frames : step->live[command->axis];
}

static inline uint32_t qn_command_capacity(const qn_command *command, const qn_step_limits *limits) {
    return command->axis == QN_AXIS_FRAMES ? command->frames : limits->rows[command->axis];
}

// The most positions that a query of an attention sees.
static inline uint32_t qn_command_positions(const qn_command *command, const qn_step_limits *limits) {
    return command->attributes.kv_frames > 0 ? command->attributes.kv_frames : limits->positions;
}

// The first page of a block, in a command's variable of frames. A transient variable is one block.
static inline uint32_t qn_command_block_page(const qn_command *command, uint32_t block) {
    return command->attributes.store == QN_STORE_BLOCKS ? block * qn_pages_of(command->attributes.kv_frames) : 0;
}

// Where a row's key and value go.
typedef struct qn_kv_place {
    uint32_t page;
    uint32_t position; // within it
} qn_kv_place;

static inline qn_kv_place qn_command_kv_place(const qn_command *command, const qn_step *step, uint32_t row) {
    if (command->axis == QN_AXIS_FRAMES) {
        return (qn_kv_place){qn_command_block_page(command, step->block) + row / QN_PAGE_POSITIONS,
                             row % QN_PAGE_POSITIONS};
    }
    const qn_step_row *place = &qn_step_rows(step)[row];
    return (qn_kv_place){place->pages[command->attributes.store], place->position % QN_PAGE_POSITIONS};
}

// The row of its table that embed or embed_position takes.
static inline uint32_t qn_command_table_row(const qn_command *command, const qn_step *step, uint32_t row) {
    if (command->axis == QN_AXIS_FRAMES) {
        return row;
    }
    return command->op == QN_OP_EMBED ? qn_step_rows(step)[row].token : qn_step_rows(step)[row].position;
}

// For attention over frames: the longest run of rows that starts at `first_row`, a sequence's first, and reads one
// block.
qn_step_sequence qn_command_block_readers(const qn_command *command, const qn_step *step, uint32_t first_row);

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
