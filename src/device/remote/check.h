// What a far side checks before it runs anything. It needs no libc, and none of the rest of the library.
//
// A list is checked once: each operand has the shape that its op reads or writes, and lies within its buffer. That
// leaves bounds on what a step may name, which is checked for every submit. Each function returns NULL, or the fault.
#ifndef QN_DEVICE_REMOTE_CHECK_H
#define QN_DEVICE_REMOTE_CHECK_H

#include "device/remote/wire.h"

typedef struct qn_check_memory {
    const uint64_t *sizes; // of the buffer in each slot. NULL: there are none yet, so only shapes are checked
    uint32_t slot_count;

    // In the device's layout; 0 for a shape or type that there cannot be.
    uint64_t (*weight_bytes)(const void *context, const qn_wire_shape *shape);
    const void *context;
} qn_check_memory;

#define QN_NO_BOUND UINT64_MAX

// Each number of a step must be below its bound. One that the list does not use is QN_NO_BOUND.
typedef struct qn_step_bounds {
    qn_step_limits limits;
    uint64_t tokens;
    uint64_t positions;
    uint64_t units[QN_STORE_COUNT];
} qn_step_bounds;

// After a fault, `*index` is that of the command.
const char *qn_check_list(const qn_command_list *list, const qn_check_memory *memory, qn_step_bounds *bounds,
                          uint32_t *index);

// `size` is that of all the bytes at `step`.
const char *qn_check_step(const qn_step *step, uint64_t size, const qn_step_bounds *bounds);

static inline bool qn_lies_within(uint64_t offset, uint64_t size, uint64_t whole) {
    return offset <= whole && size <= whole - offset;
}

#endif
