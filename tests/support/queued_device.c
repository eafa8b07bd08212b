// A stand-in for an accelerator.
#include "support/queued_device.h"

#include "base/alloc.h"
#include "device/host.h"
#include "support/testing.h"

enum {
    QUEUE_SIZE = 64,
    MOST_SLOTS = 32,
};

// A command list, or else a copy.
typedef struct work {
    const qn_prepared *prepared;
    qn_submission submission;
    qn_copy copy;
} work;

typedef struct queued_device {
    qn_device device;
    qn_device *ref;
    uint64_t missing_ops;
    bool loses_work;
    work queue[QUEUE_SIZE];
    uint64_t queued;
    uint64_t done;
} queued_device;

// The buffer as `ref` needs to see it.
static qn_buffer unveil(const qn_buffer *buffer) {
    return (qn_buffer){.host = buffer->host ? buffer->host : buffer->handle, .size = buffer->size};
}

static void queued_close(qn_device *device) {
    qn_device_close(((queued_device *)device)->ref);
    qn_free(device);
}

static void queued_limits(const qn_device *device, qn_device_limits *limits) {
    (void)device;
    *limits = (qn_device_limits){.name = "queued", .kernels = "scalar", .memory = UINT32_MAX};
}

static double queued_cost(const qn_device *device, const qn_command *command, uint32_t rows) {
    const queued_device *d = (const queued_device *)device;
    bool runs = !(d->missing_ops >> command->op & 1) && d->ref->class->cost(d->ref, command, rows) >= 0;
    return runs ? 0 : QN_CANNOT_RUN;
}

static uint64_t queued_weight_bytes(const qn_device *device, const qn_weight_info *weight) {
    (void)device;
    return qn_weight_bytes(weight);
}

static uint64_t queued_scratch_bytes(const qn_device *device, const qn_command_list *list) {
    const qn_device *ref = ((const queued_device *)device)->ref;
    return ref->class->scratch_bytes(ref, list);
}

static bool queued_alloc(qn_device *device, uint64_t size, bool dense, qn_buffer *buffer, quern_error *error) {
    bool allocated = qn_host_alloc(device, size, dense, buffer, error);
    *buffer = (qn_buffer){.handle = buffer->host, .size = size};
    return allocated;
}

static void queued_free(qn_device *device, qn_buffer *buffer) {
    *buffer = unveil(buffer);
    qn_host_free(device, buffer);
}

static bool queued_load_weight(qn_device *device, const qn_weight_info *weight, const qn_buffer *buffer,
                               uint64_t offset, quern_error *error) {
    qn_buffer own = unveil(buffer);
    return qn_host_load_rows(device, weight, &own, offset, error);
}

static bool enqueue(qn_device *device, work item, qn_fence *fence, quern_error *error) {
    queued_device *d = (queued_device *)device;
    if (fence->device != device && !qn_fence_wait(*fence, error)) {
        return false;
    }
    assert_true(d->queued - d->done < QUEUE_SIZE);
    d->queue[d->queued++ % QUEUE_SIZE] = item;
    *fence = (qn_fence){device, d->queued};
    return true;
}

static bool queued_copy(qn_device *device, const qn_copy *copy, qn_fence *fence, quern_error *error) {
    return enqueue(device, (work){.copy = *copy}, fence, error);
}

static bool queued_submit(qn_device *device, qn_prepared *prepared, const qn_submission *submission, qn_fence *fence,
                          quern_error *error) {
    return enqueue(device, (work){.prepared = prepared, .submission = *submission}, fence, error);
}

static bool perform(qn_device *ref, work item, quern_error *error) {
    qn_fence passed = {0};
    if (!item.prepared) {
        qn_buffer to = unveil(item.copy.to);
        qn_buffer from = unveil(item.copy.from);
        qn_copy copy = {&to, item.copy.to_offset, &from, item.copy.from_offset, item.copy.size};
        return ref->class->copy(ref, &copy, &passed, error);
    }

    qn_buffer slots[MOST_SLOTS] = {[QN_SLOT_SCRATCH] = unveil(&item.prepared->slots[QN_SLOT_SCRATCH])};
    for (uint32_t c = 0; c < item.prepared->list.count; c++) {
        const qn_command *command = &item.prepared->list.commands[c];
        for (uint32_t i = 0; i <= QN_MAX_INPUTS; i++) {
            uint32_t slot = i < QN_MAX_INPUTS ? command->inputs[i].slot : command->output.slot;
            assert_in_range(slot, 0, MOST_SLOTS - 1);
            slots[slot] = unveil(&item.prepared->slots[slot]);
        }
    }
    return ref->class->submit(ref, &(qn_prepared){item.prepared->list, slots}, &item.submission, &passed, error);
}

static bool queued_wait(qn_device *device, uint64_t sequence, uint64_t timeout, quern_error *error) {
    (void)timeout;
    queued_device *d = (queued_device *)device;
    if (d->loses_work) {
        d->loses_work = false;
        d->done = d->queued;
        return qn_fail(error, QUERN_ERROR_DEVICE, "the device lost its work");
    }

    while (d->done < sequence) {
        if (!perform(d->ref, d->queue[d->done++ % QUEUE_SIZE], error)) {
            return false;
        }
    }
    return true;
}

static const qn_device_class queued_class = {
    .name = "queued",
    .close = queued_close,
    .limits = queued_limits,
    .cost = queued_cost,
    .weight_bytes = queued_weight_bytes,
    .scratch_bytes = queued_scratch_bytes,
    .alloc = queued_alloc,
    .free = queued_free,
    .load_weight = queued_load_weight,
    .prepare = qn_host_prepare,
    .release = qn_host_release,
    .copy = queued_copy,
    .submit = queued_submit,
    .wait = queued_wait,
};

qn_device *queued_device_open(uint64_t missing_ops) {
    quern_error error;
    queued_device *d = qn_alloc(1, sizeof *d, &error);
    assert_succeeded(d, &error);
    d->device.class = &queued_class;
    d->ref = qn_device_open("ref", &(qn_device_options){0}, &error);
    d->missing_ops = missing_ops;
    assert_succeeded(d->ref, &error);
    return &d->device;
}

void queued_device_lose_work(qn_device *device) {
    ((queued_device *)device)->loses_work = true;
}
