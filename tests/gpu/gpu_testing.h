// What the tests of GPUs share.
#ifndef QN_TESTS_GPU_TESTING_H
#define QN_TESTS_GPU_TESTING_H

#include "device/registry.h"
#include "support/testing.h"

// The name of the GPU under test: opencl0, or the one in QUERN_TEST_GPU.
const char *tested_gpu(void);

// Skips the test if the machine has no such device.
void require_gpu(const char *name);
qn_device *open_gpu(const char *name);

#endif
