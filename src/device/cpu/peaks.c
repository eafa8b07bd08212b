// Measuring what the processor and its memory can do at best, on the device's own threads.
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/cpu/cpu.h"

enum {
    TRIES = 3,
    MOST_STREAMS = 16,
    STREAM_SKEW = 1280, // so that the streams do not all fall in the same cache sets
    MULTIPLIES = 1 << 30,
};

typedef struct probe {
    const qn_peak_kernels *kernels;
    uint8_t *data;
    uint64_t thread_bytes;
    uint64_t stream_bytes;
    uint32_t streams;
    uint32_t prefetch;
    uint32_t (*multiply)(uint64_t multiplies, uint32_t seed);
    atomic_uint results; // kept, so that the work has an effect
} probe;

static void fill_memory(void *context, qn_worker *worker) {
    const probe *p = context;
    memset(p->data + worker->index * p->thread_bytes, 1, p->thread_bytes);
}

static void read_memory(void *context, qn_worker *worker) {
    probe *p = context;
    const uint8_t *share = p->data + worker->index * p->thread_bytes;
    atomic_fetch_xor(&p->results, p->kernels->read(share, p->stream_bytes, p->streams, p->prefetch));
}

static void multiply(void *context, qn_worker *worker) {
    probe *p = context;
    atomic_fetch_xor(&p->results, p->multiply(MULTIPLIES, worker->index + 1));
}

// `work` is each thread's.
static double best_rate(const qn_cpu *cpu, qn_pool_job *job, probe *p, uint64_t work) {
    uint64_t shortest = UINT64_MAX;
    for (uint32_t i = 0; i < TRIES; i++) {
        uint64_t start = qn_os_time();
        qn_pool_run(cpu->pool, job, p);
        shortest = qn_min(shortest, qn_os_time() - start);
    }
    return (double)work * cpu->threads * 1e9 / (double)qn_max(shortest, 1);
}

bool qn_cpu_measure_peaks(qn_device *device, uint64_t bytes, qn_device_peaks *peaks, quern_error *error) {
    static const uint32_t prefetches[] = {0, 256, 512, 1024};
    const qn_cpu *cpu = (const qn_cpu *)device;
    const uint64_t unit = 64 * 1024;

    probe p = {.kernels = cpu->kernels->peak, .thread_bytes = qn_round_up(bytes / cpu->threads + 1, unit)};
    p.data = qn_alloc_pages(p.thread_bytes * cpu->threads, true, error);
    if (!p.data) {
        return false;
    }
    qn_pool_run(cpu->pool, fill_memory, &p);

    *peaks = (qn_device_peaks){0};
    for (p.streams = 1; p.streams <= MOST_STREAMS; p.streams *= 2) {
        p.stream_bytes = p.thread_bytes / p.streams - STREAM_SKEW;
        for (size_t i = 0; i < QN_COUNT(prefetches); i++) {
            p.prefetch = prefetches[i];
            peaks->bytes = fmax(peaks->bytes, best_rate(cpu, read_memory, &p, p.streams * p.stream_bytes));
        }
    }
    qn_free_pages(p.data, p.thread_bytes * cpu->threads);

    p.multiply = p.kernels->multiply_int8;
    peaks->int8_operations = 2 * best_rate(cpu, multiply, &p, MULTIPLIES);
    p.multiply = p.kernels->multiply_floats;
    peaks->float_operations = 2 * best_rate(cpu, multiply, &p, MULTIPLIES);
    p.multiply = p.kernels->multiply_bf16;
    peaks->bf16_operations = 2 * best_rate(cpu, multiply, &p, MULTIPLIES);
    return true;
}
