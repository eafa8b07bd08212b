// Calls that work on any open device.
#include "device/device.h"

// Far longer than any step takes on working hardware.
static const uint64_t lost_after = 600ULL * 1000 * 1000 * 1000;

bool qn_fence_wait(qn_fence fence, quern_error *error) {
    return !fence.device || fence.device->class->wait(fence.device, fence.sequence, lost_after, error);
}

void qn_device_close(qn_device *device) {
    if (device) {
        device->class->close(device);
    }
}

void qn_device_read_limits(const qn_device *device, qn_device_limits *limits) {
    *limits = (qn_device_limits){0};
    device->class->limits(device, limits);
    limits->is_host = device->class->is_host;
}
