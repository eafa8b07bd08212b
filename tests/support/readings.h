// A processor chooses one way of reading weights, so the op check meets no other.
#ifndef QN_TESTS_READINGS_H
#define QN_TESTS_READINGS_H

#include "device/cpu/kernels.h"

// Fails the test unless each type's matmul gives, in every way of reading, the bits that its rows give one at a time.
void assert_readings_agree(const qn_cpu_kernels *kernels);

#endif
