// The devices of this build.
#include "device/registry.h"

#include <pthread.h>
#include <string.h>

#include "base/checked.h"
#include "base/strings.h"
#include "device/device.h"
#include "device/gpu/driver.h"
#include "device/hexagon/hexagon.h"
#include "device/opencl/opencl.h"
#include "device/remote/remote.h"

extern const qn_device_class qn_cpu_device;
extern const qn_device_class qn_ref_device;
extern const qn_gpu_driver_class qn_cuda_driver;

static const qn_device_class *const classes[] = {&qn_cpu_device, &qn_ref_device};

// Best first. A back end that is not in this build has only its name.
static const struct {
    const char *name;
    const qn_gpu_driver_class *driver;
    bool (*needs_no_name)(uint32_t index); // NULL: every device that is not the CPU
} back_ends[] = {
#ifdef QN_HAS_CUDA
    {.name = "cuda", .driver = &qn_cuda_driver},
#else
    {.name = "cuda"},
#endif
#ifdef QN_HAS_OPENCL
    {"opencl", &qn_opencl_driver, qn_opencl_needs_no_name},
#else
    {.name = "opencl"},
#endif
#ifndef QN_HAS_HEXAGON
    {.name = QN_HEXAGON_NAME},
#endif
};

enum {
    MOST_GPUS = 64
};

static char gpu_names[MOST_GPUS][32];
static size_t gpu_count;
static const char *automatic_names[MOST_GPUS];
static size_t automatic_count;
static pthread_once_t listed = PTHREAD_ONCE_INIT;

static void list_gpus(void) {
    for (size_t i = 0; i < QN_COUNT(back_ends); i++) {
        uint32_t count = back_ends[i].driver ? back_ends[i].driver->count(NULL) : 0;
        for (uint32_t index = 0; index < count && gpu_count < MOST_GPUS; index++) {
            qn_print(gpu_names[gpu_count++], sizeof *gpu_names, "%s%u", back_ends[i].name, index);
            bool is_cpu = back_ends[i].driver->is_cpu && back_ends[i].driver->is_cpu(index);
            if (back_ends[i].needs_no_name ? back_ends[i].needs_no_name(index) : !is_cpu) {
                automatic_names[automatic_count++] = gpu_names[gpu_count - 1];
            }
        }
    }
}

const char *qn_device_name(size_t index) {
    if (index < QN_COUNT(classes)) {
        return classes[index]->name;
    }
    (void)pthread_once(&listed, list_gpus);
#ifdef QN_HAS_HEXAGON
    if (index - QN_COUNT(classes) == gpu_count && qn_hexagon_is_present()) {
        return QN_HEXAGON_NAME;
    }
#endif
    return index - QN_COUNT(classes) < gpu_count ? gpu_names[index - QN_COUNT(classes)] : NULL;
}

const char *qn_device_automatic_name(size_t index) {
    (void)pthread_once(&listed, list_gpus);
    return index < automatic_count ? automatic_names[index] : NULL;
}

static qn_device *refuse_name(const char *name, quern_error *error) {
    char known[256] = "";
    for (size_t i = 0; qn_device_name(i); i++) {
        qn_list_name(known, sizeof known, qn_device_name(i));
    }
    qn_error_set(error, QUERN_ERROR_ARGUMENT, "there is no device \"%s\". This machine has: %s", name, known);
    return NULL;
}

// `name` starts with that of the back end. No other back end's driver is loaded.
static qn_device *open_gpu(const qn_gpu_driver_class *driver, const char *name, const qn_device_options *options,
                           quern_error *error) {
    uint32_t count = driver->count(error);
    if (count == 0) {
        qn_error_prefix(error, "there is no device \"%s\"", name);
        return NULL;
    }

    for (uint32_t index = 0; index < count; index++) {
        char number[16];
        qn_print(number, sizeof number, "%u", index);
        if (strcmp(name + strlen(driver->name), number) == 0) {
            return qn_gpu_open(driver, index, options, error);
        }
    }
    return refuse_name(name, error);
}

qn_device *qn_device_open(const char *name, const qn_device_options *options, quern_error *error) {
    for (size_t i = 0; i < QN_COUNT(classes); i++) {
        if (qn_equals_any_case(name, classes[i]->name)) {
            return classes[i]->open(options, error);
        }
    }
#ifdef QN_HAS_HEXAGON
    if (qn_equals_any_case(name, QN_HEXAGON_NAME)) {
        return qn_hexagon_open(options, error);
    }
#endif
    if (qn_names_far_side(name)) {
        return qn_far_side_open(name, options, error);
    }

    for (size_t i = 0; i < QN_COUNT(back_ends); i++) {
        if (!qn_starts_with_any_case(name, back_ends[i].name)) {
            continue;
        }
        if (back_ends[i].driver) {
            return open_gpu(back_ends[i].driver, name, options, error);
        }
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED, "there is no device \"%s\": Quern was built without %s", name,
                     back_ends[i].name);
        return NULL;
    }
    return refuse_name(name, error);
}
