// The order of a GPU's work: fences, copies, streams of weights, timings, and what becomes of a device that fails.
#include <sched.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/gpu/gpu.h"

// In nanoseconds. Drivers have no wait with a time limit, so the host polls: without a pause while a token is likely
// to be near, and then with naps that are a small part of the wait so far.
static const uint64_t eager_time = 2ULL * 1000 * 1000;
static const uint64_t shortest_nap = 20ULL * 1000;
static const uint64_t longest_nap = 2ULL * 1000 * 1000;

bool qn_gpu_open_queue(qn_gpu *gpu, quern_error *error) {
    for (uint32_t i = 0; i < QN_GPU_FENCES; i++) {
        gpu->fences[i] = gpu->calls->create_event(gpu->driver, false, error);
        if (!gpu->fences[i]) {
            return false;
        }
    }
    gpu->streamed = gpu->calls->create_event(gpu->driver, false, error);
    return gpu->streamed != NULL;
}

static void destroy_events(const qn_gpu *gpu, qn_gpu_event *const *events, size_t count) {
    for (size_t i = 0; i < count && events[i]; i++) {
        gpu->calls->destroy_event(gpu->driver, events[i]);
    }
}

void qn_gpu_close_queue(qn_gpu *gpu) {
    destroy_events(gpu, gpu->fences, QN_GPU_FENCES);
    destroy_events(gpu, &gpu->streamed, 1);
    destroy_events(gpu, gpu->clock.events, gpu->clock.created);
    qn_free(gpu->clock.events);
    qn_free(gpu->clock.spans);
}

static bool is_alive(const qn_gpu *gpu, quern_error *error) {
    return gpu->loss.status == QUERN_OK ||
           qn_fail(error, QUERN_ERROR_DEVICE, "%s was lost: %s. Load the model again, or use -dev cpu", gpu->name,
                   gpu->loss.message);
}

static bool lose(qn_gpu *gpu, const quern_error *cause, quern_error *error) {
    if (gpu->loss.status == QUERN_OK) {
        gpu->loss = *cause;
    }
    return is_alive(gpu, error);
}

// No nap takes a second, unless this process was stopped. That is not held against the device.
static bool wait_for_event(const qn_gpu *gpu, qn_gpu_event *event, uint64_t timeout, quern_error *cause) {
    uint64_t last = qn_os_time();
    uint64_t waited = 0;
    bool passed = false;
    while (gpu->calls->poll(gpu->driver, event, &passed, cause)) {
        uint64_t now = qn_os_time();
        waited += qn_min(now - last, 1000000000);
        last = now;
        if (passed) {
            return true;
        }
        if (waited >= timeout) {
            return qn_fail(cause, QUERN_ERROR_DEVICE, "its work was not done after %.3g s", (double)timeout / 1e9);
        }
        if (waited < eager_time && !gpu->is_cpu) {
            sched_yield();
        } else {
            uint64_t nap = qn_min(qn_max(waited / (gpu->is_cpu ? 8 : 256), shortest_nap), longest_nap);
            nanosleep(&(struct timespec){.tv_nsec = (long)nap}, NULL);
        }
    }
    return false;
}

bool qn_gpu_stamp(qn_gpu *gpu, qn_gpu_queue queue, uint64_t *total, quern_error *cause) {
    qn_gpu_clock *clock = &gpu->clock;
    if (!qn_reserve(&clock->events, &clock->capacity, clock->used + 1, sizeof(qn_gpu_event *), cause) ||
        !qn_reserve(&clock->spans, &clock->span_capacity, clock->span_count + 1, sizeof *clock->spans, cause)) {
        return false;
    }
    if (clock->used == clock->created) {
        clock->events[clock->created] = gpu->calls->create_event(gpu->driver, true, cause);
        if (!clock->events[clock->created]) {
            return false;
        }
        clock->created++;
    }

    if (!gpu->calls->mark(gpu->driver, queue, clock->events[clock->used], cause)) {
        return false;
    }
    if (total) {
        uint64_t fence = queue == QN_GPU_COMPUTE ? gpu->queued + 1 : UINT64_MAX;
        clock->spans[clock->span_count++] = (qn_gpu_span){clock->used - 1, clock->used, total, fence};
    }
    clock->used++;
    return true;
}

static bool settle_spans(qn_gpu *gpu, quern_error *cause) {
    qn_gpu_clock *clock = &gpu->clock;
    size_t kept = 0;
    for (size_t i = 0; i < clock->span_count; i++) {
        qn_gpu_span span = clock->spans[i];
        uint64_t time = 0;
        if (span.fence > gpu->passed) {
            clock->spans[kept++] = span;
        } else if (gpu->calls->elapsed(gpu->driver, clock->events[span.from], clock->events[span.to], &time, cause)) {
            *span.total += time;
        } else {
            return false;
        }
    }
    clock->span_count = kept;
    clock->used = kept > 0 ? clock->used : 0;
    return true;
}

bool qn_gpu_wait(qn_device *device, uint64_t sequence, uint64_t timeout, quern_error *error) {
    qn_gpu *gpu = (qn_gpu *)device;
    if (!is_alive(gpu, error)) {
        return false;
    }
    if (sequence <= gpu->passed) {
        return true;
    }

    quern_error cause;
    if (!wait_for_event(gpu, gpu->fences[sequence % QN_GPU_FENCES], timeout, &cause)) {
        return lose(gpu, &cause, error);
    }
    gpu->passed = sequence;
    return settle_spans(gpu, &cause) || lose(gpu, &cause, error);
}

bool qn_gpu_drain(qn_gpu *gpu, quern_error *error) {
    quern_error cause;
    if (!qn_gpu_wait(&gpu->device, gpu->queued, QN_LOST_AFTER, error)) {
        return false;
    }
    return !gpu->has_streamed || wait_for_event(gpu, gpu->streamed, QN_LOST_AFTER, &cause) || lose(gpu, &cause, error);
}

bool qn_gpu_begin_work(qn_gpu *gpu, qn_fence fence, quern_error *error) {
    return (fence.device == &gpu->device || qn_fence_wait(fence, error)) && is_alive(gpu, error);
}

static bool report_failure(qn_gpu *gpu, const quern_error *cause, quern_error *error) {
    if (cause->status == QUERN_ERROR_DEVICE) {
        return lose(gpu, cause, error);
    }
    return qn_fail(error, cause->status, "%s: %s", gpu->name, cause->message);
}

bool qn_gpu_end_work(qn_gpu *gpu, bool queued, quern_error *cause, qn_fence *fence, quern_error *error) {
    qn_gpu_event *event = gpu->fences[(gpu->queued + 1) % QN_GPU_FENCES];
    if (!gpu->calls->mark(gpu->driver, QN_GPU_COMPUTE, event, queued ? cause : NULL)) {
        return lose(gpu, cause, error);
    }
    gpu->queued++;

    if (!queued) {
        report_failure(gpu, cause, error);
        qn_gpu_drain(gpu, NULL);
        return false;
    }
    *fence = (qn_fence){&gpu->device, gpu->queued};
    return true;
}

static bool queue_copy(qn_gpu *gpu, qn_gpu_queue queue, const qn_copy *copy, quern_error *cause) {
    qn_gpu_place to = qn_gpu_place_in(copy->to, copy->to_offset);
    qn_gpu_place from = qn_gpu_place_in(copy->from, copy->from_offset);
    if (copy->size == 0) {
        return true;
    }
    if (gpu->device.timed && !qn_gpu_stamp(gpu, queue, NULL, cause)) {
        return false;
    }

    bool queued = true;
    if (copy->from->host) {
        queued = gpu->calls->upload(gpu->driver, queue, to, (char *)copy->from->host + from.offset, copy->size, cause);
    } else if (copy->to->host) {
        queued = gpu->calls->download(gpu->driver, queue, (char *)copy->to->host + to.offset, from, copy->size, cause);
    } else if (to.memory != from.memory || to.offset != from.offset) {
        queued = gpu->calls->copy(gpu->driver, queue, to, from, copy->size, cause);
    }
    return queued && (!gpu->device.timed || qn_gpu_stamp(gpu, queue, &gpu->device.copy_time, cause));
}

bool qn_gpu_copy(qn_device *device, const qn_copy *copy, qn_fence *fence, quern_error *error) {
    qn_gpu *gpu = (qn_gpu *)device;
    quern_error cause;
    if (!qn_gpu_begin_work(gpu, *fence, error)) {
        return false;
    }
    if (!copy->from->host || !copy->to->host) {
        return qn_gpu_end_work(gpu, queue_copy(gpu, QN_GPU_COMPUTE, copy, &cause), &cause, fence, error);
    }

    if (!qn_gpu_wait(device, gpu->queued, QN_LOST_AFTER, error)) {
        return false;
    }
    memmove((char *)copy->to->host + copy->to_offset, (char *)copy->from->host + copy->from_offset, copy->size);
    *fence = (qn_fence){device, gpu->queued};
    return true;
}

bool qn_gpu_stream(qn_device *device, const qn_copy *copy, uint64_t after, quern_error *error) {
    qn_gpu *gpu = (qn_gpu *)device;
    quern_error cause;
    if (!is_alive(gpu, error)) {
        return false;
    }

    bool queued = (after <= gpu->passed ||
                   gpu->calls->follow(gpu->driver, QN_GPU_TRANSFER, gpu->fences[after % QN_GPU_FENCES], &cause)) &&
                  queue_copy(gpu, QN_GPU_TRANSFER, copy, &cause);
    if (!gpu->calls->mark(gpu->driver, QN_GPU_TRANSFER, gpu->streamed, queued ? &cause : NULL)) {
        return lose(gpu, &cause, error);
    }
    gpu->has_streamed = true;
    gpu->has_new_streams = true;
    return queued || report_failure(gpu, &cause, error);
}

bool qn_gpu_follow_streams(qn_gpu *gpu, quern_error *cause) {
    if (!gpu->has_new_streams) {
        return true;
    }
    if (!gpu->calls->follow(gpu->driver, QN_GPU_COMPUTE, gpu->streamed, cause)) {
        return false;
    }

    gpu->has_new_streams = false;
    for (size_t i = 0; i < gpu->clock.span_count; i++) {
        qn_gpu_span *span = &gpu->clock.spans[i];
        span->fence = span->fence == UINT64_MAX ? gpu->queued + 1 : span->fence;
    }
    return true;
}
