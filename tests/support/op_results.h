// Runs the op check within a test.
#ifndef QN_TESTS_OP_RESULTS_H
#define QN_TESTS_OP_RESULTS_H

#include "plan/op_check.h"

// Fails the test unless the device runs every op of the table, and passes every case. Closes the device.
// Under a sanitizer or a count of lines, a device that is not the machine's own best gets only the smaller cases.
void assert_ops_pass(qn_device *device, bool is_best);

#endif
