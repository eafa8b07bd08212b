// Calls that work on any open device.
#include "device/device.h"

#include <string.h>

bool qn_fence_wait(qn_fence fence, quern_error *error) {
    if (!fence.device) {
        return true;
    }
    fence.device->waits++;
    return fence.device->class->wait(fence.device, fence.sequence, QN_LOST_AFTER, error);
}

bool qn_device_copy_now(qn_device *device, const qn_copy *copy, quern_error *error) {
    qn_fence fence = {0};
    return device->class->copy(device, copy, &fence, error) &&
           device->class->wait(device, fence.sequence, QN_LOST_AFTER, error);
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

bool qn_device_takes_streams(const qn_device *device, const qn_device *host) {
    qn_device_limits own;
    qn_device_limits hosts;
    qn_device_read_limits(device, &own);
    qn_device_read_limits(host, &hosts);
    return device->class->stream && *own.layout && strcmp(own.layout, hosts.layout) == 0 &&
           own.layout_version == hosts.layout_version;
}

bool qn_device_measure_peaks(qn_device *device, uint64_t bytes, qn_device_peaks *peaks, quern_error *error) {
    if (!device->class->measure_peaks) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "the device %s cannot measure its limits", device->class->name);
    }
    return device->class->measure_peaks(device, bytes, peaks, error);
}
