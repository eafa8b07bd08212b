// Q8_N's promise: no dot product overflows or saturates, even of inputs that are parallel to the weights.
#include <math.h>

#include "base/checked.h"
#include "device/cpu/cpu.h"
#include "quant/bounded.h"
#include "support/testing.h"

enum {
    DEPTH = 3 * QN_BOUNDED_SIZE,
    SHAPES = QN_STRIP_ROWS,
};

// Runs of 1 to 16 large values in each 32, of one sign or both, at magnitudes that differ from unit to unit.
static float shape_at(size_t shape, size_t at, float size) {
    float sign = shape % 3 == 0 ? -1.0F : shape % 3 == 1 && at % 2 == 1 ? -1.0F : 1.0F;
    float value = at % 32 <= shape * shape / 7 ? 1 + (float)(at % 5) / 64 : 0.01F * sinf((float)at);
    return sign * value * size / (shape % 2 == 0 ? 1 : (float)(1 + at / 32 % 3));
}

static void check_products(const qn_cpu_kernels *kernels, float input_size) {
    static float weights[SHAPES][DEPTH];
    static float inputs[SHAPES][DEPTH];
    static uint8_t blocks[sizeof weights];
    static _Alignas(64) uint8_t strip[sizeof weights];
    static _Alignas(64) uint8_t groups[2 * sizeof(float[SHAPES][QN_GROUP_SIZE])];
    static _Alignas(64) uint8_t panel[QN_PANEL_BYTES];
    const qn_matmul_kernel kernel = kernels->matmul(QN_TYPE_Q8_N);
    const qn_stager *stager = &kernels->stagers[kernel.staging];

    for (size_t shape = 0; shape < SHAPES; shape++) {
        for (size_t at = 0; at < DEPTH; at++) {
            weights[shape][at] = shape_at(shape, at, 0.3F);
            inputs[shape][at] = shape_at(shape, at, input_size);
        }
        qn_encode_q8_n(weights[shape], blocks + shape * qn_row_bytes(QN_TYPE_Q8_N, DEPTH), DEPTH);
        stager->stage(inputs[shape], DEPTH, groups + shape * stager->group_bytes, SHAPES * stager->group_bytes);
    }
    qn_pack_rows(QN_TYPE_Q8_N, DEPTH, blocks, SHAPES, strip);

    float output[SHAPES][SHAPES];
    kernel.run(&(qn_matmul){.type = QN_TYPE_Q8_N,
                            .strips = strip,
                            .strip_bytes = qn_strip_bytes(QN_TYPE_Q8_N, DEPTH),
                            .strip_count = 1,
                            .depth = DEPTH,
                            .reading = {.streams = 1},
                            .groups = groups,
                            .group_stride = SHAPES * stager->group_bytes,
                            .rows = SHAPES,
                            .output = output[0],
                            .output_stride = SHAPES,
                            .panel = panel});

    for (size_t pair = 0; pair < (size_t)SHAPES * SHAPES; pair++) {
        const float *x = inputs[pair / SHAPES];
        const float *w = weights[pair % SHAPES];
        double product = 0;
        double squares[2] = {0};
        for (size_t at = 0; at < DEPTH; at++) {
            product += (double)x[at] * w[at];
            squares[0] += (double)x[at] * x[at];
            squares[1] += (double)w[at] * w[at];
        }
        assert_true(fabs(output[pair / SHAPES][pair % SHAPES] - product) < 0.02 * sqrt(squares[0] * squares[1]));
    }
}

static void parallel_inputs_multiply_rightly_at_any_size(void **state) {
    (void)state;
    const float sizes[] = {1, -1, 1e-9F, 1e12F};
    for (size_t isa = 0; qn_device_isa_name(isa); isa++) {
        for (size_t i = 0; i < QN_COUNT(sizes); i++) {
            check_products(qn_cpu_choose_kernels(qn_device_isa_name(isa), NULL), sizes[i]);
        }
    }
}

// Small weights have subnormal scales, whose rounding is coarse.
static void encoded_halves_keep_their_norm(void **state) {
    (void)state;
    for (size_t shape = 0; shape < (size_t)SHAPES * 40; shape++) {
        float values[QN_BOUNDED_SIZE];
        for (size_t at = 0; at < QN_BOUNDED_SIZE; at++) {
            values[at] = shape_at(shape % SHAPES, at, 100 * powf(0.965F, (float)shape));
        }
        uint8_t block[QN_BOUNDED_BYTES];
        qn_encode_q8_n(values, block, QN_BOUNDED_SIZE);

        int squares[QN_BOUNDED_SIZE / 16] = {0};
        for (size_t at = 0; at < QN_BOUNDED_SIZE; at++) {
            int level = block[2 + at] - QN_BOUNDED_OFFSET;
            squares[at / 32 * 2 + at % 4 / 2] += level * level;
        }
        for (size_t half = 0; half < QN_COUNT(squares); half++) {
            assert_in_range(squares[half], 0, QN_MOST_WEIGHT_NORM * QN_MOST_WEIGHT_NORM);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parallel_inputs_multiply_rightly_at_any_size),
        cmocka_unit_test(encoded_halves_keep_their_norm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
