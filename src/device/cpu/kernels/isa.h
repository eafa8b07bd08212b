// What the kernel files of one ISA share.
#ifndef QN_KERNELS_ISA_H
#define QN_KERNELS_ISA_H

#include "base/checked.h"
#include "device/cpu/kernels.h"
#include "device/cpu/kernels/vector.h"

#define QN_QUOTE(name) #name
#define QN_NAME_OF(isa) QN_QUOTE(isa)

enum {
    QN_STRIP_VECTORS = QN_STRIP_ROWS / QN_LANES,
    QN_MOST_TILE_STRIPS = QN_STRIP_VECTORS == 1 ? 2 : 1, // so that a load of inputs can serve two multiplies
    QN_MOST_TILE_VECTORS = QN_MOST_TILE_STRIPS * QN_STRIP_VECTORS,
    QN_CACHE_LINE = 64,
    QN_MOST_BYTES_AHEAD = 8192,
    QN_MOST_IN_16_CODES = 1023, // with wide partials and one scale: the most that their magnitudes add up to
    QN_SECOND_STARTS = 8,
};

// 256 values of a row, staged as int8 between -127 and 127.
typedef struct qn_int_group {
    int8_t codes[QN_GROUP_SIZE];

    // Where dot products start, so as to take a constant offset off unsigned weights for free. Narrow partials have
    // minus the sum of the codes under each scale, or of each 16 under one scale. Wide ones have two sets of 8, for 32
    // values each:
    //   under one scale   minus the sum of the codes; the same with the first 16 counting 65536 times
    //   otherwise         the bits of a float whose last place is worth the block's power of two,
    //                     less 128 times the sum of the codes; the same bits with nothing taken off
    uint32_t starts[16];

    union {
        struct { // with a scale for each 32 values. Under wide partials each is `scale` times a power of two
            float scales[8];
            float sums[8]; // of the values; under wide partials, over `scale`
        };
        struct { // the sums are for one scale. They are of codes, and each four are in the order 0 2 1 3
            float scale;
            int16_t sums_of_32[8];
            int16_t sums_of_16[16];
        };
    };
} qn_int_group;

// A group's values as codes of up to 127 under one scale, which it returns.
float QN_OF_ISA(quantize_group)(const float *x, int8_t *codes);

// The first has no kernel for a type that is not tiled as integers, and the second takes any other.
qn_matmul_kernel QN_OF_ISA(int_matmul)(qn_type type);
qn_matmul_kernel QN_OF_ISA(float_matmul)(qn_type type);

extern const qn_row_kernels QN_OF_ISA(row_kernels);
extern const qn_stager QN_OF_ISA(stagers)[QN_STAGING_COUNT];
extern const qn_attention_kernels QN_OF_ISA(attention_kernels);
extern const qn_recurrent_kernels QN_OF_ISA(recurrent_kernels);
extern const qn_peak_kernels QN_OF_ISA(peak_kernels);
extern const qn_cpu_kernels QN_OF_ISA(kernels);

// Asks for a line to be brought into the second-level cache. The address need not be valid.
QN_INLINE void qn_prefetch(const void *near, ptrdiff_t distance) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the sum may be past the buffer, where pointer arithmetic may not go
    __builtin_prefetch((const void *)((uintptr_t)near + (uintptr_t)distance), 0, 2);
}

QN_INLINE void qn_prefetch_run(const void *near, ptrdiff_t distance, size_t bytes) {
    QN_UNROLL
    for (size_t line = 0; line < bytes; line += QN_CACHE_LINE) {
        qn_prefetch(near, distance + (ptrdiff_t)line);
    }
}

// The same, into the first-level cache alone.
QN_INLINE void qn_prefetch_for_one_use(const void *near, size_t distance, size_t bytes) {
    QN_UNROLL
    for (size_t line = 0; line < bytes; line += QN_CACHE_LINE) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): as above
        __builtin_prefetch((const void *)((uintptr_t)near + distance + line), 0, 0);
    }
}

// How many bytes ahead to ask in each of `abreast` streams. They share the room of the first-level cache.
QN_INLINE uint32_t qn_stream_lead(const qn_matmul *matmul, uint32_t abreast) {
    return (uint32_t)qn_min(matmul->reading.prefetch, QN_MOST_BYTES_AHEAD / abreast);
}

// Asks for the starts of that many streams through the strips: the part that a kernel's own requests are ahead of.
QN_INLINE void qn_start_streams(const qn_matmul *matmul, uint32_t abreast) {
    enum {
        BURST = 4 * QN_CACHE_LINE
    };
    const size_t gap = qn_divide_up(matmul->strip_count, abreast);
    const size_t lead = qn_stream_lead(matmul, abreast);
    for (size_t offset = 0; offset < lead; offset += BURST) {
        for (size_t strip = 0; strip < matmul->strip_count; strip += gap) {
            QN_UNROLL
            for (size_t line = 0; line < BURST; line += QN_CACHE_LINE) {
                qn_prefetch(matmul->strips + strip * matmul->strip_bytes, (ptrdiff_t)(offset + line));
            }
        }
    }
}

// The units in a group of a row. The last group may be short.
QN_INLINE uint32_t qn_units_of(const qn_matmul *m, size_t group) {
    return (uint32_t)qn_min(m->depth - group * QN_GROUP_SIZE, QN_GROUP_SIZE) / QN_UNIT_SIZE;
}

// Whether tiles can take a pass's strips two at a time.
QN_INLINE bool qn_can_pair(uint32_t strips) {
    return QN_MOST_TILE_STRIPS == 2 && strips % 2 == 0;
}

#if !QN_NEON
// Adds a run of inputs times codes to a partial, in a tile with `vectors` for each row. Two strips share one load of
// it.
QN_INLINE qn_ints qn_dot_add_inputs(size_t vectors, qn_ints partial, qn_ints codes, const void *run) {
    return vectors > QN_STRIP_VECTORS ? qn_dot_add(partial, codes, qn_splat_run(run))
                                      : qn_dot_add_run(partial, codes, run);
}
#endif

QN_INLINE void qn_zero_output(const qn_matmul *matmul) {
    for (uint32_t row = 0; row < matmul->rows; row++) {
        memset(matmul->output + row * matmul->output_stride, 0, matmul->strip_count * QN_STRIP_ROWS * sizeof(float));
    }
}

#endif
