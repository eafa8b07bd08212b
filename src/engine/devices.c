// The public list of devices.
#include "device/registry.h"
#include "engine/boundary.h"

size_t quern_device_count(void) {
    size_t count = 0;
    while (qn_device_name(count)) {
        count++;
    }
    return count;
}

static bool describe_device(size_t index, quern_device_info *info, quern_error *error) {
    if (index >= quern_device_count()) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "there is no device %zu: there are %zu", index,
                       quern_device_count());
    }

    qn_device *device = qn_device_open(qn_device_name(index), &(qn_device_options){0}, error);
    if (!device) {
        return false;
    }
    qn_device_limits limits;
    qn_device_read_limits(device, &limits);
    qn_device_close(device);

    *info = (quern_device_info){.memory = limits.memory, .threads = limits.threads, .is_host = limits.is_host};
    qn_print(info->name, sizeof info->name, "%s", limits.name);
    qn_print(info->description, sizeof info->description, "%s", limits.description);
    qn_print(info->kernels, sizeof info->kernels, "%s", limits.kernels);
    return true;
}

quern_status quern_device_get_info(size_t index, quern_device_info *info, size_t size, quern_error *error) {
    quern_error cause;
    quern_device_info ours = {0};
    bool described = describe_device(index, &ours, &cause);
    qn_export_struct(info, size, &ours, sizeof ours);
    return qn_report(described, &cause, error);
}

const char *quern_isa_name(size_t index) {
    return qn_device_isa_name(index);
}
