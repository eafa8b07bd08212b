// A GPU's buffers. One may be several of the driver's, since many drivers give at most a quarter of their memory at
// once.
#include <assert.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/gpu/gpu.h"

// A buffer's handle is an array of these. The last ends with the buffer.
typedef struct part {
    qn_gpu_memory *memory;
    uint64_t start;
    uint64_t end;
} part;

qn_gpu_place qn_gpu_place_in(const qn_buffer *buffer, uint64_t offset) {
    const part *found = buffer->handle;
    if (!found) {
        return (qn_gpu_place){NULL, offset};
    }
    while (offset >= found->end && found->end < buffer->size) {
        found++;
    }
    return (qn_gpu_place){found->memory, offset - found->start};
}

uint64_t qn_gpu_share_of_ram(uint64_t memory) {
    return qn_min(memory, qn_os_available_memory() / 4 * 3);
}

uint64_t qn_gpu_free_bytes(const qn_gpu *gpu) {
    return gpu->driver->memory - gpu->allocated;
}

uint64_t qn_gpu_largest_buffer(const qn_gpu *gpu) {
    return gpu->driver->largest_buffer / QN_GPU_ALIGNMENT * QN_GPU_ALIGNMENT;
}

// Some drivers hand out more than there is, and fail or crawl later.
static bool alloc_part(qn_gpu *gpu, part *wanted, quern_error *error) {
    uint64_t size = wanted->end - wanted->start;
    uint64_t padded = qn_round_up(size, QN_GPU_ALIGNMENT);
    if (padded > qn_gpu_free_bytes(gpu)) {
        return qn_fail(error, QUERN_ERROR_MEMORY, "%s is full: %s more are needed, but %s are free", gpu->name,
                       qn_byte_size(size).text, qn_byte_size(qn_gpu_free_bytes(gpu)).text);
    }
    if (padded > qn_gpu_largest_buffer(gpu)) {
        return qn_fail(error, QUERN_ERROR_MEMORY,
                       "%s cannot hold %s in one buffer: its driver's limit is %s. Use a smaller -ub", gpu->name,
                       qn_byte_size(size).text, qn_byte_size(qn_gpu_largest_buffer(gpu)).text);
    }

    quern_error cause;
    wanted->memory = gpu->calls->alloc(gpu->driver, padded, &cause);
    if (!wanted->memory) {
        return qn_fail(error, cause.status,
                       "%s has no room for %s more: %s.\nIt gave %s. If other programs use it too, say what Quern may "
                       "take with --device-memory.",
                       gpu->name, qn_byte_size(size).text, cause.message, qn_byte_size(gpu->allocated).text);
    }
    gpu->allocated += padded;
    return true;
}

bool qn_gpu_alloc_parts(qn_device *device, const uint64_t *ends, uint32_t count, qn_buffer *buffer,
                        quern_error *error) {
    qn_gpu *gpu = (qn_gpu *)device;
    *buffer = (qn_buffer){0};
    part *parts = qn_gpu_begin_work(gpu, (qn_fence){0}, error) ? qn_alloc(count, sizeof *parts, error) : NULL;
    if (!parts) {
        return false;
    }

    buffer->handle = parts;
    for (uint32_t i = 0; i < count; i++) {
        assert(ends[i] > buffer->size);
        parts[i] = (part){NULL, buffer->size, ends[i]};
        if (!alloc_part(gpu, &parts[i], error)) {
            qn_gpu_free(device, buffer);
            return false;
        }
        buffer->size = ends[i];
    }
    return true;
}

bool qn_gpu_alloc(qn_device *device, uint64_t size, bool dense, qn_buffer *buffer, quern_error *error) {
    (void)dense;
    *buffer = (qn_buffer){0};
    return size == 0 || qn_gpu_alloc_parts(device, &size, 1, buffer, error);
}

void qn_gpu_free(qn_device *device, qn_buffer *buffer) {
    qn_gpu *gpu = (qn_gpu *)device;
    const part *parts = buffer->handle;
    for (uint64_t freed = 0; parts && freed < buffer->size; freed = parts++->end) {
        qn_gpu_drain(gpu, NULL);
        gpu->calls->free(gpu->driver, parts->memory);
        gpu->allocated -= qn_round_up(parts->end - parts->start, QN_GPU_ALIGNMENT);
    }
    qn_free(buffer->handle);
    *buffer = (qn_buffer){0};
}

bool qn_gpu_pin(qn_device *device, const qn_buffer *buffer) {
    const qn_gpu *gpu = (const qn_gpu *)device;
    return gpu->calls->pin && gpu->calls->pin(gpu->driver, buffer->host, buffer->size);
}

void qn_gpu_unpin(qn_device *device, const qn_buffer *buffer) {
    qn_gpu *gpu = (qn_gpu *)device;
    qn_gpu_drain(gpu, NULL);
    gpu->calls->unpin(gpu->driver, buffer->host);
}
