// What every device implements. One thread calls a device at a time.
//
// Work is asynchronous: copy and submit queue it and return a fence, and a device does its work in the order queued.
// The memory that they were given, the step included, must stay as it is until that fence has been waited for.
#ifndef QN_DEVICE_DEVICE_H
#define QN_DEVICE_DEVICE_H

#include <stdatomic.h>

#include "device/command.h"
#include "device/registry.h"
#include "graph/weight.h"

typedef struct qn_buffer {
    void *host;   // its address, if the process can reach it. Any device can copy to and from such a buffer
    void *handle; // the device's own
    uint64_t size;
} qn_buffer;

// A point in one device's queue. A zeroed fence has been passed already.
typedef struct qn_fence {
    qn_device *device;
    uint64_t sequence;
} qn_fence;

typedef struct qn_copy {
    const qn_buffer *to;
    uint64_t to_offset;
    const qn_buffer *from;
    uint64_t from_offset;
    uint64_t size;
} qn_copy;

// A command list that a device has made ready to run.
typedef struct qn_prepared qn_prepared;

typedef struct qn_submission {
    const qn_step *step;
    const atomic_bool *cancel; // may be NULL. Once it is set, the device may skip the rest of the list
    uint64_t *times;           // may be NULL. By the fence, holds each command's nanoseconds
    uint64_t *host_times;      // may be NULL. With `times`, an accelerator gives those that it took to queue each
} qn_submission;

#define QN_CANNOT_RUN (-1.0)

typedef struct qn_device_class {
    const char *name;
    bool is_host; // it computes in the process's own memory

    // Quick, and takes little of the device's memory: every accelerator is opened just to read its limits.
    qn_device *(*open)(const qn_device_options *options, quern_error *error);
    void (*close)(qn_device *device);
    void (*limits)(const qn_device *device, qn_device_limits *limits);

    // Rough nanoseconds for a command over `rows` rows, or QN_CANNOT_RUN. Its operands have shapes but no offsets yet.
    // A device asks for a fusion by giving a cost for the fused op. The figures only choose among host devices: an
    // accelerator is given all that it can run and hold.
    double (*cost)(const qn_device *device, const qn_command *command, uint32_t rows);

    // Sizes in the device's own layout.
    uint64_t (*weight_bytes)(const qn_device *device, const qn_weight_info *weight);
    uint64_t (*scratch_bytes)(const qn_device *device, const qn_command_list *list);

    // Zeroed. `dense` says that all of it will be used. Freeing a zeroed qn_buffer does nothing.
    bool (*alloc)(qn_device *device, uint64_t size, bool dense, qn_buffer *buffer, quern_error *error);
    void (*free)(qn_device *device, qn_buffer *buffer);

    // Only for a device whose limits have a largest buffer. One buffer, made of parts of at most that size, which end
    // at these rising multiples of QN_OPERAND_ALIGNMENT. No operand, copy or stream reaches from one part into the
    // next.
    bool (*alloc_parts)(qn_device *device, const uint64_t *ends, uint32_t count, qn_buffer *buffer, quern_error *error);

    // Reads a weight and stores it in the device's layout. Done when it returns.
    bool (*load_weight)(qn_device *device, const qn_weight_info *weight, const qn_buffer *buffer, uint64_t offset,
                        quern_error *error);

    // Borrows the commands and the buffers until release, which accepts NULL.
    qn_prepared *(*prepare)(qn_device *device, const qn_command_list *list, const qn_buffer *slots, quern_error *error);
    void (*release)(qn_device *device, qn_prepared *prepared);

    // These start once `*fence`, which may be any device's, has passed, and replace it with their own.
    bool (*copy)(qn_device *device, const qn_copy *copy, qn_fence *fence, quern_error *error);
    bool (*submit)(qn_device *device, qn_prepared *prepared, const qn_submission *submission, qn_fence *fence,
                   quern_error *error);

    // Fails with QUERN_ERROR_DEVICE if the work failed, or is not done after `timeout` nanoseconds.
    bool (*wait)(qn_device *device, uint64_t sequence, uint64_t timeout, quern_error *error);

    // Sends weights from host memory into a part of the device's QN_SLOT_WEIGHTS buffer, beside its queue, so that the
    // copy overlaps commands that use other parts. It returns at once. The copy starts when the earlier streams are
    // done and this device's fence `after` has passed (0: no fence), whatever has been queued since. Every later submit
    // starts after it, and reports its failure. Later copies and waits do not wait for it; free, unpin and close do.
    //
    // The bytes are as a host device stored them, so only a device whose limits name the same layout is streamed to.
    // Offsets and sizes are any multiples of 4. Of a command's experts only those that its routes name are sent: the
    // others hold any bits. May be NULL.
    bool (*stream)(qn_device *device, const qn_copy *copy, uint64_t after, quern_error *error);

    // Makes copies and streams of a host buffer, which starts at a page, faster until it is unpinned. They must work
    // without, so pin may return false, and the buffer is then not unpinned. Both may be NULL.
    bool (*pin)(qn_device *device, const qn_buffer *buffer);
    void (*unpin)(qn_device *device, const qn_buffer *buffer);

    // May be NULL.
    bool (*measure_peaks)(qn_device *device, uint64_t bytes, qn_device_peaks *peaks, quern_error *error);
} qn_device_class;

// The first member of each device's own record.
struct qn_device {
    const qn_device_class *class;
    uint64_t waits; // for its fences, by the host or by another device

    // While the caller has `timed` set, an accelerator adds up the nanoseconds of its copies and streams, by its own
    // clock. A copy counts once its fence has been waited for, and a stream with the submit that follows it.
    bool timed;
    uint64_t copy_time;
};

// The nanoseconds after which a device counts as lost: far longer than any step takes on working hardware.
#define QN_LOST_AFTER (600ULL * 1000 * 1000 * 1000)

// Waits for a fence, for at most QN_LOST_AFTER.
bool qn_fence_wait(qn_fence fence, quern_error *error);

// For loading: a copy that is done when this returns, and does not count among the device's waits.
bool qn_device_copy_now(qn_device *device, const qn_copy *copy, quern_error *error);

#endif
