// The words in which an op's rule is written (check_list.c). Each notes a fault in the checker, and goes on.
#ifndef QN_DEVICE_REMOTE_CHECK_OPERANDS_H
#define QN_DEVICE_REMOTE_CHECK_OPERANDS_H

#include "device/remote/check.h"

enum {
    QN_CHECK_MOST_OF_A_HEAD = 1 << 16 // heads, or channels of one. Their products then fit in 64 bits
};

// It keeps its first fault, so that a rule reads straight through.
typedef struct qn_checker {
    const qn_command *command;
    const qn_check_memory *memory;
    qn_step_bounds *bounds;
    uint64_t rows;   // the most that the command computes
    uint64_t output; // its width
    uint32_t seen;   // a bit for each input that the rule has covered
    const char *fault;
} qn_checker;

static inline void qn_tighten_bound(uint64_t *bound, uint64_t value) {
    *bound = value < *bound ? value : *bound;
}

static inline bool qn_has_input(const qn_checker *c, uint32_t input) {
    return c->command->inputs[input].slot != QN_SLOT_NONE;
}

static inline uint64_t qn_input_width(const qn_checker *c, uint32_t input) {
    return qn_has_input(c, input) ? c->command->inputs[input].width : 0;
}

static inline const qn_operand *qn_take_input(qn_checker *c, uint32_t input) {
    c->seen |= 1U << input;
    return &c->command->inputs[input];
}

static inline bool qn_is_head_dimension(uint32_t count) {
    return count > 0 && count <= QN_CHECK_MOST_OF_A_HEAD;
}

// Each returns whether it holds.
bool qn_require(qn_checker *c, bool holds, const char *fault);
bool qn_agree(qn_checker *c, bool holds);
bool qn_divides(qn_checker *c, uint64_t part, uint64_t whole);

// At least `rows` rows of just that width.
void qn_check_floats(qn_checker *c, const qn_operand *operand, uint64_t rows, uint64_t width);

// Each of these covers one input. A value has the command's rows. State tightens the bounds of a step to its room.
void qn_check_value(qn_checker *c, uint32_t input, uint64_t width);
uint64_t qn_check_any_value(qn_checker *c, uint32_t input); // returns its width
void qn_check_vector(qn_checker *c, uint32_t input, uint64_t length);
void qn_check_optional_vector(qn_checker *c, uint32_t input, uint64_t length);
uint64_t qn_check_matrix(qn_checker *c, uint32_t input, uint64_t columns); // returns its rows
void qn_check_recurrent_state(qn_checker *c, uint64_t width);
void qn_check_kv(qn_checker *c, uint32_t input, bool writes);

#endif
