// The CPU's ops against `ref`, on every ISA that this processor has.
#include "device/cpu/cpu.h"
#include "support/op_results.h"
#include "support/testing.h"

static void every_isa_matches_the_reference(void **state) {
    (void)state;
    assert_non_null(qn_device_isa_name(0));
    for (size_t i = 0; qn_device_isa_name(i); i++) {
        assert_ops_pass(qn_device_open("cpu", &(qn_device_options){.threads = 2, .isa = qn_device_isa_name(i)}, NULL));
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
        cmocka_unit_test(the_check_finds_one_slightly_wrong_lane),
        cmocka_unit_test(unknown_names_list_the_known_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
