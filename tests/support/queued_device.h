// A stand-in for an accelerator. The host cannot address its memory, and it does no work until it is waited for. It
// computes with the `ref` device's ops, and claims to be much faster than any other.
#ifndef QN_TESTS_QUEUED_DEVICE_H
#define QN_TESTS_QUEUED_DEVICE_H

#include "device/device.h"

// It cannot run the ops whose bits are set in `missing_ops`. Close it with qn_device_close.
qn_device *queued_device_open(uint64_t missing_ops);

// Makes its next wait fail, dropping what is queued.
void queued_device_lose_work(qn_device *device);

#endif
