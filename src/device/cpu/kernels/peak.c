// Loops that do nothing but read memory or multiply, to measure the limits that real kernels are held against.
#include "device/cpu/kernels/isa.h"

enum {
    BURST_BYTES = 4 * QN_CACHE_LINE,
    CHAINS = 12, // independent sums: enough to hide any multiplier's latency
};

#ifndef QN_DOT_MULTIPLIES
#define QN_DOT_MULTIPLIES sizeof(qn_ints)
#endif

static uint32_t fold(qn_ints vector) {
    uint32_t folded = 0;
    for (uint32_t i = 0; i < QN_LANES; i++) {
        folded ^= vector[i];
    }
    return folded;
}

static uint32_t read_streams(const uint8_t *data, size_t stream_bytes, qn_reading reading) {
    qn_ints seen = {0};
    for (size_t offset = 0; offset + BURST_BYTES <= stream_bytes; offset += BURST_BYTES) {
        for (uint32_t stream = 0; stream < reading.streams; stream++) {
            const uint8_t *burst = data + stream * stream_bytes + offset;
            if (reading.bypasses_caches) {
                qn_prefetch_for_one_use(burst, reading.prefetch, BURST_BYTES);
            } else if (reading.prefetch > 0) {
                qn_prefetch_run(burst, reading.prefetch, BURST_BYTES);
            }
            QN_UNROLL
            for (size_t i = 0; i < BURST_BYTES; i += sizeof seen) {
                seen ^= qn_load_ints(burst + i);
            }
        }
    }
    return fold(seen);
}

// The weights pass through qn_pin each time, so that the compiler cannot compute a product once for all.
static uint32_t multiply_int8(uint64_t multiplies, uint32_t seed) {
    qn_ints sums[CHAINS] = {{0}};
    qn_ints codes = seed + (qn_ints){0};
    const qn_ints x = codes * 3;
    for (uint64_t done = 0; done < multiplies; done += CHAINS * QN_DOT_MULTIPLIES) {
        QN_UNROLL
        for (uint32_t i = 0; i < CHAINS; i++) {
            codes = QN_LANES > 4 || QN_NEON > 0 ? qn_pin(codes) : codes + 1;
            sums[i] = qn_dot_add(sums[i], codes, x);
        }
    }

    QN_UNROLL
    for (uint32_t i = 1; i < CHAINS; i++) {
        sums[0] += sums[i];
    }
    return fold(sums[0]);
}

QN_INLINE uint32_t fold_sums(qn_floats *sums) {
    QN_UNROLL
    for (uint32_t i = 1; i < CHAINS; i++) {
        sums[0] += sums[i];
    }
    return fold((qn_ints)sums[0]);
}

static uint32_t multiply_floats(uint64_t multiplies, uint32_t seed) {
    qn_floats sums[CHAINS];
    QN_UNROLL
    for (uint32_t i = 0; i < CHAINS; i++) {
        sums[i] = qn_splat((float)(seed + i));
    }

    const qn_floats factor = qn_splat(1 / (float)(seed + 2));
    for (uint64_t done = 0; done < multiplies; done += CHAINS * QN_LANES) {
        QN_UNROLL
        for (uint32_t i = 0; i < CHAINS; i++) {
            // NEON adds into its last operand, and any other order would need a copy.
            sums[i] = QN_NEON ? qn_fma(factor, factor, sums[i]) : qn_fma(sums[i], factor, factor);
        }
    }
    return fold_sums(sums);
}

static uint32_t multiply_bf16(uint64_t multiplies, uint32_t seed) {
#if QN_HAS_BF16_DOT
    qn_floats sums[CHAINS];
    QN_UNROLL
    for (uint32_t i = 0; i < CHAINS; i++) {
        sums[i] = qn_splat((float)(seed + i));
    }

    const qn_ints pairs = 0x3f803f80 + seed + (qn_ints){0};
    for (uint64_t done = 0; done < multiplies; done += CHAINS * 2 * QN_LANES) {
        QN_UNROLL
        for (uint32_t i = 0; i < CHAINS; i++) {
            sums[i] = qn_bf16_dot_add(sums[i], pairs, pairs);
        }
    }
    return fold_sums(sums);
#else
    return multiply_floats(multiplies, seed);
#endif
}

const qn_peak_kernels QN_OF_ISA(peak_kernels) = {read_streams, multiply_int8, multiply_floats, multiply_bf16};
