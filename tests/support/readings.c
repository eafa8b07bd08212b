// Compares a matmul's ways of reading its weights.
#include "support/readings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "support/testing.h"

enum {
    ROWS = 129,         // enough for any panel
    DISTINCT_ROWS = 33, // the others repeat these
    STRIPS = 7,         // so that there are passes over even and odd counts of them
    COLUMNS = STRIPS * QN_STRIP_ROWS,
    MOST_DEPTH = 2 * QN_GROUP_SIZE,
    FINITE_BITS = 0xbb, // of each byte: no exponent is then all ones
};

typedef struct problem {
    _Alignas(64) uint8_t staged[sizeof(float[ROWS][MOST_DEPTH])];
    _Alignas(64) uint8_t panel[QN_PANEL_BYTES];
    uint8_t *strips; // of the exact size, for the sanitizer
    uint32_t depth;  // with a short last group, where the type allows one
    float expected[DISTINCT_ROWS][COLUMNS];
    qn_type type;
    qn_matmul_kernel kernel;
    size_t group_bytes;
} problem;

static void multiply(problem *p, qn_reading reading, uint32_t first_row, uint32_t rows, uint32_t strips,
                     float *output) {
    p->kernel.run(&(qn_matmul){.type = p->type,
                               .strips = p->strips,
                               .strip_bytes = qn_strip_bytes(p->type, p->depth),
                               .strip_count = strips,
                               .depth = p->depth,
                               .reading = reading,
                               .groups = p->staged + first_row * p->group_bytes,
                               .group_stride = ROWS * p->group_bytes,
                               .rows = rows,
                               .output = output,
                               .output_stride = COLUMNS,
                               .panel = p->panel});
}

static void pose(problem *p, const qn_cpu_kernels *kernels, qn_type type) {
    p->type = type;
    p->kernel = kernels->matmul(type);
    p->group_bytes = kernels->stagers[p->kernel.staging].group_bytes;
    assert_true(p->group_bytes <= sizeof(float[QN_GROUP_SIZE]));
    p->depth = QN_GROUP_SIZE + (uint32_t)qn_max(qn_type_info_of(type)->block_size, QN_UNIT_SIZE);

    const size_t bytes = STRIPS * qn_strip_bytes(type, p->depth);
    p->strips = malloc(bytes);
    assert_non_null(p->strips);
    for (size_t i = 0; i < bytes; i++) {
        p->strips[i] = (i * 2654435761U >> 13) & FINITE_BITS;
    }

    for (size_t row = 0; row < ROWS; row++) {
        float x[MOST_DEPTH];
        for (size_t i = 0; i < MOST_DEPTH; i++) {
            x[i] = sinf((float)(row % DISTINCT_ROWS * MOST_DEPTH + i));
        }
        kernels->stagers[p->kernel.staging].stage(x, p->depth, p->staged + row * p->group_bytes, ROWS * p->group_bytes);
    }
}

static void assert_case_agrees(problem *p, qn_reading reading, uint32_t rows, uint32_t strips) {
    static float found[ROWS][COLUMNS];
    memset(found, 0xff, sizeof found);
    multiply(p, reading, 0, rows, strips, found[0]);

    for (size_t row = 0; row < ROWS; row++) {
        if (row < rows) {
            assert_memory_equal(found[row], p->expected[row % DISTINCT_ROWS], strips * sizeof(float[QN_STRIP_ROWS]));
        } else {
            assert_true(isnan(found[row][0]));
        }
    }
}

static void assert_type_agrees(const qn_cpu_kernels *kernels, qn_type type) {
    static const uint32_t row_counts[] = {1, 9, 14, 12 + 12 + 8 + 1};
    const qn_reading paired = {.streams = 1, .prefetch = 8192, .bypasses_caches = true, .pairs_strips = true};
    static problem p;

    pose(&p, kernels, type);
    for (uint32_t row = 0; row < DISTINCT_ROWS; row++) {
        multiply(&p, (qn_reading){.streams = 1}, row, 1, STRIPS, p.expected[row]);
        assert_true(isfinite(p.expected[row][row]) && p.expected[row][row] != 0);
    }
    for (size_t i = 0; i < QN_COUNT(row_counts); i++) {
        assert_case_agrees(&p, (qn_reading){.streams = 4, .prefetch = 256}, row_counts[i], STRIPS);
        assert_case_agrees(&p, (qn_reading){.streams = 8, .prefetch = 1024}, row_counts[i], STRIPS);
        assert_case_agrees(&p, paired, row_counts[i], STRIPS);
    }
    assert_case_agrees(&p, paired, ROWS, STRIPS - 1);
    free(p.strips);
}

void assert_readings_agree(const qn_cpu_kernels *kernels) {
    for (uint32_t type = 0; type < QN_TYPE_LIMIT; type++) {
        if (qn_type_info_of(type) && qn_type_info_of(type)->decode) {
            assert_type_agrees(kernels, type);
        }
    }
}
