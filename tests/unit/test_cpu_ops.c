// The CPU's ops against `ref`, on every ISA that this processor has.
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "device/cpu/cpu.h"
#include "support/op_results.h"
#include "support/readings.h"
#include "support/testing.h"

static void every_isa_matches_the_reference(void **state) {
    (void)state;
    assert_non_null(qn_device_isa_name(0));
    for (size_t i = 0; qn_device_isa_name(i); i++) {
        assert_ops_pass(qn_device_open("cpu", &(qn_device_options){.threads = 2, .isa = qn_device_isa_name(i)}, NULL),
                        i == 0);
    }
}

static void every_way_of_reading_gives_the_same_bits(void **state) {
    (void)state;
    for (size_t i = 0; qn_device_isa_name(i); i++) {
        assert_readings_agree(qn_cpu_choose_kernels(qn_device_isa_name(i), NULL));
    }
}

// `staged` is one group of each row, or one row of floats.
static void multiply_strip(qn_matmul_kernel kernel, qn_type type, const uint8_t *strip, uint32_t depth,
                           const void *staged, uint32_t rows, float *output) {
    static _Alignas(64) uint8_t panel[QN_PANEL_BYTES];
    kernel.run(&(qn_matmul){.type = type,
                            .strips = strip,
                            .strip_bytes = qn_strip_bytes(type, depth),
                            .strip_count = 1,
                            .depth = depth,
                            .reading = {.streams = 1},
                            .groups = staged,
                            .group_stride = sizeof(float[QN_GROUP_SIZE]),
                            .rows = rows,
                            .output = output,
                            .output_stride = QN_STRIP_ROWS,
                            .panel = panel});
}

static void assert_fault_reaches_its_row(const qn_cpu_kernels *kernels, qn_type type, float fault) {
    static _Alignas(64) uint8_t groups[2 * sizeof(float[QN_GROUP_SIZE])];
    static uint8_t strip[sizeof(float[QN_STRIP_ROWS][QN_GROUP_SIZE]) + 64];
    memset(strip, 0x31, sizeof strip);

    qn_matmul_kernel kernel = kernels->matmul(type);
    const qn_stager *stager = &kernels->stagers[kernel.staging];
    float x[QN_GROUP_SIZE] = {1, 2, 3};
    stager->stage(x, QN_GROUP_SIZE, groups, 0);
    x[200] = fault;
    stager->stage(x, QN_GROUP_SIZE, groups + stager->group_bytes, 0);

    float output[2][QN_STRIP_ROWS];
    multiply_strip(kernel, type, strip, QN_GROUP_SIZE, groups, 2, output[0]);
    for (size_t i = 0; i < QN_STRIP_ROWS; i++) {
        assert_true(isfinite(output[0][i]) && !isfinite(output[1][i]));
    }
}

static void quantizing_an_input_keeps_its_faults(void **state) {
    (void)state;
    for (size_t i = 0; qn_device_isa_name(i); i++) {
        for (uint32_t type = 0; type < QN_TYPE_LIMIT; type++) {
            if (qn_type_info_of(type) && qn_type_info_of(type)->decode) {
                assert_fault_reaches_its_row(qn_cpu_choose_kernels(qn_device_isa_name(i), NULL), type, NAN);
                assert_fault_reaches_its_row(qn_cpu_choose_kernels(qn_device_isa_name(i), NULL), type, -INFINITY);
            }
        }
    }
}

// A profile names only the table of kernels, so it would not show a type that had fallen to its decoder.
static void every_quantized_type_has_an_integer_kernel(void **state) {
    (void)state;
    for (size_t i = 0; qn_device_isa_name(i); i++) {
        const qn_cpu_kernels *kernels = qn_cpu_choose_kernels(qn_device_isa_name(i), NULL);
        for (uint32_t type = 0; type < QN_TYPE_LIMIT; type++) {
            const qn_type_info *info = qn_type_info_of(type);
            if (info && info->decode && info->block_size > 1) {
                assert_int_not_equal(kernels->matmul(type).staging, QN_STAGING_FLOAT);
            }
        }
    }
}

extern qn_matmul_kernel qn_generic_float_matmul(qn_type type);

// Every type has a kernel of its own, so Q8_0 in the file's layout stands for a new one.
static void a_decoder_is_enough_to_multiply(void **state) {
    (void)state;
    enum {
        DEPTH = QN_GROUP_SIZE + 32
    };
    static float weights[QN_STRIP_ROWS * DEPTH];
    static uint8_t blocks[sizeof weights];
    float x[2 * QN_GROUP_SIZE];
    for (size_t i = 0; i < QN_COUNT(weights); i++) {
        weights[i] = sinf((float)i);
        x[i % DEPTH] = cosf((float)(i % DEPTH));
    }
    qn_type_info_of(QN_TYPE_Q8_0)->encode(weights, blocks, QN_COUNT(weights));
    qn_type_info_of(QN_TYPE_Q8_0)->decode(blocks, weights, QN_COUNT(weights));

    float output[QN_STRIP_ROWS];
    multiply_strip(qn_generic_float_matmul(QN_TYPE_Q8_0), QN_TYPE_Q8_0, blocks, DEPTH, x, 1, output);
    for (size_t row = 0; row < QN_STRIP_ROWS; row++) {
        float expected = 0;
        for (size_t k = 0; k < DEPTH; k++) {
            expected += x[k] * weights[row * DEPTH + k];
        }
        assert_true(fabsf(output[row] - expected) < 1e-3F);
    }
}

static void wrong_scale(const float *x, float factor, size_t count, float *y) {
    for (size_t i = 0; i < count; i++) {
        y[i] = x[i] * (i + 1 < count ? factor : factor * 1.01F);
    }
}

static void count_failure(void *context, const qn_op_result *result) {
    *(int *)context += result->supported && !result->passed;
}

static void the_check_finds_one_slightly_wrong_lane(void **state) {
    (void)state;
    qn_cpu_kernels kernels = *qn_cpu_choose_kernels(NULL, NULL);
    qn_row_kernels row = *kernels.row;
    row.scale = wrong_scale;
    kernels.row = &row;

    int failures = 0;
    quern_error error;
    qn_device *device = qn_cpu_open(&kernels, 1, &error);
    assert_succeeded(qn_check_ops(device, "scale", count_failure, &failures, &error), &error);
    assert_int_equal(failures, 1);
    assert_refused(qn_check_ops(device, "scael", count_failure, &failures, &error), &error, "rms_norm");
    qn_device_close(device);
}

static void unknown_names_list_the_known_ones(void **state) {
    (void)state;
    quern_error error;
    assert_refused(qn_device_open("cpu", &(qn_device_options){.isa = "sse"}, &error), &error, "generic");
    assert_refused(qn_device_open("tpu", &(qn_device_options){0}, &error), &error, "cpu, ref");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_isa_matches_the_reference),
        cmocka_unit_test(every_way_of_reading_gives_the_same_bits),
        cmocka_unit_test(quantizing_an_input_keeps_its_faults),
        cmocka_unit_test(a_decoder_is_enough_to_multiply),
        cmocka_unit_test(the_check_finds_one_slightly_wrong_lane),
        cmocka_unit_test(unknown_names_list_the_known_ones),
        cmocka_unit_test(every_quantized_type_has_an_integer_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
