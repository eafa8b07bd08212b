// The devices of this build.
#include "device/registry.h"

#include <strings.h>

#include "base/checked.h"
#include "device/device.h"

extern const qn_device_class qn_cpu_device;
extern const qn_device_class qn_ref_device;

static const qn_device_class *const classes[] = {&qn_cpu_device, &qn_ref_device};

const char *qn_device_name(size_t index) {
    return index < QN_COUNT(classes) ? classes[index]->name : NULL;
}

qn_device *qn_device_open(const char *name, const qn_device_options *options, quern_error *error) {
    char known[128] = "";
    for (size_t i = 0; i < QN_COUNT(classes); i++) {
        if (strcasecmp(name, classes[i]->name) == 0) {
            return classes[i]->open(options, error);
        }
        qn_list_name(known, sizeof known, classes[i]->name);
    }
    qn_error_set(error, QUERN_ERROR_ARGUMENT, "there is no device \"%s\". This build has: %s", name, known);
    return NULL;
}
