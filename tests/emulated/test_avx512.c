// The AVX-512 kernels' own source against `ref`, with emulated intrinsics, so that any x86 machine can check it.
#include <string.h>

#include "device/cpu/cpu.h"
#include "support/op_results.h"
#include "support/readings.h"
#include "support/testing.h"

extern const qn_cpu_kernels qn_emulated_kernels;

static void the_avx512_kernels_match_the_reference(void **state) {
    (void)state;
    if (strcmp(qn_device_isa_name(0), "generic") == 0) {
        print_message("skipped: the emulation needs AVX2\n");
        skip();
    }
    assert_ops_pass(qn_cpu_open(&qn_emulated_kernels, 2, NULL), false);
    assert_readings_agree(&qn_emulated_kernels);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_avx512_kernels_match_the_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
