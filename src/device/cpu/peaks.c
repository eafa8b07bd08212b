// Measuring what the processor and its memory can do at best, on the device's own threads.
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/cpu/cpu.h"

enum {
    TRIES = 3,
    SUSTAINED_PASSES = 16,
    MOST_STREAMS = 16,
    STREAM_SKEW = 1280, // so that the streams do not all fall in the same cache sets
    MULTIPLIES = 1 << 30,
};

typedef struct probe {
    const qn_peak_kernels *kernels;
    uint8_t *data;
    uint64_t thread_bytes;
    uint64_t stream_bytes;
    qn_reading reading;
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
    atomic_fetch_xor(&p->results, p->kernels->read(share, p->stream_bytes, p->reading));
}

static void multiply(void *context, qn_worker *worker) {
    probe *p = context;
    atomic_fetch_xor(&p->results, p->multiply(MULTIPLIES, worker->index + 1));
}

static double best_rate(const qn_cpu *cpu, probe *p) {
    uint64_t shortest = UINT64_MAX;
    for (uint32_t i = 0; i < TRIES; i++) {
        uint64_t start = qn_os_time();
        qn_pool_run(cpu->pool, multiply, p);
        shortest = qn_min(shortest, qn_os_time() - start);
    }
    return (double)MULTIPLIES * cpu->threads * 1e9 / (double)qn_max(shortest, 1);
}

static double read_rate(const qn_cpu *cpu, probe *p, qn_reading reading, uint32_t passes) {
    p->reading = reading;
    p->stream_bytes = p->thread_bytes / reading.streams - STREAM_SKEW;

    uint64_t start = qn_os_time();
    for (uint32_t pass = 0; pass < passes; pass++) {
        qn_pool_run(cpu->pool, read_memory, p);
    }
    double bytes = (double)p->stream_bytes * reading.streams * cpu->threads * passes;
    return bytes * 1e9 / (double)qn_max(qn_os_time() - start, 1);
}

// Tries many ways of reading, then times the best and the kernels' own for longer. The best of many short trials would
// be that of the luckiest moment, on a machine that shares its memory with others.
static double sustained_reading(const qn_cpu *cpu, probe *p) {
    static const uint32_t prefetches[] = {0, 256, 512, 1024, 2048, 4096};
    qn_reading best = cpu->reading;
    double best_seen = 0;
    for (uint32_t streams = 1; streams <= MOST_STREAMS; streams *= 2) {
        for (size_t i = 0; i < QN_COUNT(prefetches); i++) {
            const qn_reading reading = {.streams = streams, .prefetch = prefetches[i]};
            double rate = read_rate(cpu, p, reading, 1);
            best = rate > best_seen ? reading : best;
            best_seen = fmax(best_seen, rate);
        }
    }
    return fmax(read_rate(cpu, p, best, SUSTAINED_PASSES), read_rate(cpu, p, cpu->reading, SUSTAINED_PASSES));
}

bool qn_cpu_measure_peaks(qn_device *device, uint64_t bytes, qn_device_peaks *peaks, quern_error *error) {
    const qn_cpu *cpu = (const qn_cpu *)device;
    const uint64_t unit = 64 * 1024;

    probe p = {.kernels = cpu->kernels->peak, .thread_bytes = qn_round_up(bytes / cpu->threads + 1, unit)};
    p.data = qn_alloc_pages(p.thread_bytes * cpu->threads, true, error);
    if (!p.data) {
        return false;
    }
    qn_pool_run(cpu->pool, fill_memory, &p);

    *peaks = (qn_device_peaks){.bytes = sustained_reading(cpu, &p)};
    qn_free_pages(p.data, p.thread_bytes * cpu->threads);

    p.multiply = p.kernels->multiply_int8;
    peaks->int8_operations = 2 * best_rate(cpu, &p);
    p.multiply = p.kernels->multiply_floats;
    peaks->float_operations = 2 * best_rate(cpu, &p);
    p.multiply = p.kernels->multiply_bf16;
    peaks->bf16_operations = 2 * best_rate(cpu, &p);
    return true;
}
