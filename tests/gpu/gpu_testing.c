// What the tests of GPUs share.
#include "gpu_testing.h"

#include <stdlib.h>
#include <string.h>

const char *tested_gpu(void) {
    const char *named = getenv("QUERN_TEST_GPU");
    return named ? named : "opencl0";
}

void require_gpu(const char *name) {
    test_show_gpus();
    for (size_t i = 0; qn_device_name(i); i++) {
        if (strcmp(qn_device_name(i), name) == 0) {
            return;
        }
    }
    print_message("skipped: there is no device %s. For OpenCL without a GPU, install PoCL\n", name);
    skip();
}

qn_device *open_gpu(const char *name) {
    require_gpu(name);
    quern_error error;
    qn_device *device = qn_device_open(name, &(qn_device_options){.threads = 1}, &error);
    assert_succeeded(device != NULL, &error);
    return device;
}
