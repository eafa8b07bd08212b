// Checks one operand against a shape, and against its buffer.
#include "device/remote/check_operands.h"

#include "device/kv_layout.h"
#include "quant/types.h"

bool qn_require(qn_checker *c, bool holds, const char *fault) {
    c->fault = c->fault || holds ? c->fault : fault;
    return holds;
}

bool qn_agree(qn_checker *c, bool holds) {
    return qn_require(c, holds, "its shapes do not agree");
}

bool qn_divides(qn_checker *c, uint64_t part, uint64_t whole) {
    return qn_agree(c, part > 0 && whole >= part && whole % part == 0);
}

// The bytes from an operand to the end of its buffer.
static uint64_t room_of(qn_checker *c, const qn_operand *operand) {
    const qn_check_memory *memory = c->memory;
    qn_require(c, operand->slot != QN_SLOT_NONE, "it lacks an operand");
    qn_require(c, operand->slot != QN_SLOT_SCRATCH && operand->slot != QN_SLOT_MAPPED, "it names a reserved slot");
    qn_require(c, operand->rows <= QN_WIRE_MOST_ROWS && operand->width <= QN_WIRE_MOST_ROWS, "an operand is too large");
    qn_require(c, operand->type < QN_TYPE_LIMIT, "an operand has no known type");
    if (!memory->sizes) {
        return QN_NO_BOUND;
    }
    qn_require(c, operand->offset % QN_OPERAND_ALIGNMENT == 0, "an operand is not aligned");
    bool is_inside = operand->slot < memory->slot_count && operand->offset <= memory->sizes[operand->slot];
    return qn_require(c, is_inside, "an operand lies outside its buffer")
               ? memory->sizes[operand->slot] - operand->offset
               : 0;
}

static void fits(qn_checker *c, const qn_operand *operand, uint64_t bytes) {
    qn_require(c, bytes <= room_of(c, operand), "an operand lies outside its buffer");
}

void qn_check_floats(qn_checker *c, const qn_operand *operand, uint64_t rows, uint64_t width) {
    fits(c, operand, (uint64_t)operand->rows * operand->width * sizeof(float));
    qn_agree(c, operand->type == QN_TYPE_F32 && operand->rows >= rows && operand->width == width && width > 0);
}

void qn_check_value(qn_checker *c, uint32_t input, uint64_t width) {
    qn_check_floats(c, qn_take_input(c, input), c->rows, width);
}

uint64_t qn_check_any_value(qn_checker *c, uint32_t input) {
    qn_check_value(c, input, qn_input_width(c, input));
    return qn_input_width(c, input);
}

void qn_check_vector(qn_checker *c, uint32_t input, uint64_t length) {
    qn_check_floats(c, qn_take_input(c, input), 1, length);
}

void qn_check_optional_vector(qn_checker *c, uint32_t input, uint64_t length) {
    if (qn_has_input(c, input)) {
        qn_check_vector(c, input, length);
    }
}

uint64_t qn_check_matrix(qn_checker *c, uint32_t input, uint64_t columns) {
    const qn_operand *operand = qn_take_input(c, input);
    qn_wire_shape shape = {operand->type, operand->rows, operand->width, .is_matrix = 1};
    uint64_t bytes = c->memory->weight_bytes(c->memory->context, &shape);
    qn_require(c, bytes > 0, "a matrix has no valid type and shape");
    qn_agree(c, operand->width == columns);
    fits(c, operand, bytes);
    return operand->rows;
}

void qn_check_recurrent_state(qn_checker *c, uint64_t width) {
    const qn_operand *state = qn_take_input(c, 0);
    uint64_t room = room_of(c, state);
    if (qn_agree(c, c->command->axis == QN_AXIS_TOKENS && state->width == width && width > 0)) {
        qn_tighten_bound(&c->bounds->units[QN_STORE_SLOTS], room / (state->width * sizeof(float)));
    }
}

void qn_check_kv(qn_checker *c, uint32_t input, bool writes) {
    const qn_command *command = c->command;
    const qn_kv_shape *shape = &command->attributes.kv;
    uint32_t store = command->attributes.store;
    uint32_t frames = command->attributes.kv_frames;
    uint64_t room = room_of(c, qn_take_input(c, input));
    if (!qn_agree(c, qn_is_head_dimension(shape->heads) && qn_is_head_dimension(shape->key_size) &&
                         qn_is_head_dimension(shape->value_size) && shape->key_type < QN_KV_TYPE_COUNT &&
                         shape->value_type < QN_KV_TYPE_COUNT && frames <= QN_WIRE_MOST_ROWS)) {
        return;
    }

    uint64_t pages = room / qn_kv_page_bytes(shape);
    if (frames == 0) {
        if (qn_agree(c, store < QN_PAGED_STORES && command->axis <= (writes ? QN_AXIS_TOKENS : QN_AXIS_LOGITS))) {
            qn_tighten_bound(&c->bounds->units[store], pages);
        }
        return;
    }
    qn_agree(c, !writes || (command->axis == QN_AXIS_FRAMES && command->frames <= frames));
    if (store == QN_STORE_BLOCKS) {
        qn_tighten_bound(&c->bounds->units[store], pages / qn_pages_of(frames));
    } else if (qn_agree(c, store == QN_STORE_ARENA)) {
        qn_require(c, pages >= qn_pages_of(frames), "an operand lies outside its buffer");
    }
}
