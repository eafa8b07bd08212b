// What the devices that compute in the process's own memory share. They finish their work before they return.
#ifndef QN_DEVICE_HOST_H
#define QN_DEVICE_HOST_H

#include "device/device.h"

struct qn_prepared {
    qn_command_list list;
    const qn_buffer *slots;
};

// The address of an operand, or NULL if it is absent.
static inline void *qn_host_address(const qn_buffer *slots, const qn_operand *operand) {
    return operand->slot == QN_SLOT_NONE ? NULL : (char *)slots[operand->slot].host + operand->offset;
}

// The address of one row of a computed value.
static inline float *qn_host_row(const qn_buffer *slots, const qn_operand *operand, size_t row) {
    return (float *)((char *)slots[operand->slot].host + operand->offset) + row * operand->width;
}

static inline bool qn_is_cancelled(const atomic_bool *cancel) {
    return cancel && atomic_load_explicit(cancel, memory_order_relaxed);
}

bool qn_host_alloc(qn_device *device, uint64_t size, bool dense, qn_buffer *buffer, quern_error *error);
void qn_host_free(qn_device *device, qn_buffer *buffer);

// Stores a weight in the file layout.
bool qn_host_load_rows(qn_device *device, const qn_weight_info *weight, const qn_buffer *buffer, uint64_t offset,
                       quern_error *error);

qn_prepared *qn_host_prepare(qn_device *device, const qn_command_list *list, const qn_buffer *slots,
                             quern_error *error);
void qn_host_release(qn_device *device, qn_prepared *prepared);
bool qn_host_copy(qn_device *device, const qn_copy *copy, qn_fence *fence, quern_error *error);
bool qn_host_wait(qn_device *device, uint64_t sequence, uint64_t timeout, quern_error *error);

// Waits for `*fence` and replaces it with one that has passed, as work that is done on return does.
bool qn_host_take_turn(qn_device *device, qn_fence *fence, quern_error *error);

#endif
