// What the devices that compute in the process's own memory share.
#include "device/host.h"

#include <string.h>

#include "base/alloc.h"

// Kernels may load a whole vector from the last bytes of a buffer, and ignore the lanes past its end.
enum {
    OVERREAD_BYTES = 256
};

bool qn_host_alloc(qn_device *device, uint64_t size, bool dense, qn_buffer *buffer, quern_error *error) {
    (void)device;
    uint64_t padded = size < UINT64_MAX - OVERREAD_BYTES ? size + OVERREAD_BYTES : size;
    *buffer = (qn_buffer){.host = qn_alloc_pages(padded, dense, error), .size = size};
    return buffer->host != NULL;
}

void qn_host_free(qn_device *device, qn_buffer *buffer) {
    (void)device;
    qn_free_pages(buffer->host, buffer->size + OVERREAD_BYTES);
    *buffer = (qn_buffer){0};
}

bool qn_host_load_rows(qn_device *device, const qn_weight_info *weight, const qn_buffer *buffer, uint64_t offset,
                       quern_error *error) {
    (void)device;
    void *scratch = qn_alloc(1, qn_weight_scratch_bytes(weight), error);
    bool loaded = scratch && qn_weight_read(weight, 0, weight->rows, (char *)buffer->host + offset, scratch, error);
    qn_free(scratch);
    return loaded;
}

qn_prepared *qn_host_prepare(qn_device *device, const qn_command_list *list, const qn_buffer *slots,
                             quern_error *error) {
    (void)device;
    qn_prepared *prepared = qn_alloc(1, sizeof *prepared, error);
    if (prepared) {
        *prepared = (qn_prepared){*list, slots};
    }
    return prepared;
}

void qn_host_release(qn_device *device, qn_prepared *prepared) {
    (void)device;
    qn_free(prepared);
}

bool qn_host_take_turn(qn_device *device, qn_fence *fence, quern_error *error) {
    if (fence->device != device && !qn_fence_wait(*fence, error)) {
        return false;
    }
    *fence = (qn_fence){.device = device};
    return true;
}

bool qn_host_copy(qn_device *device, const qn_copy *copy, qn_fence *fence, quern_error *error) {
    if (!qn_host_take_turn(device, fence, error)) {
        return false;
    }
    memmove((char *)copy->to->host + copy->to_offset, (char *)copy->from->host + copy->from_offset, copy->size);
    return true;
}

bool qn_host_wait(qn_device *device, uint64_t sequence, uint64_t timeout, quern_error *error) {
    (void)device;
    (void)sequence;
    (void)timeout;
    (void)error;
    return true;
}
