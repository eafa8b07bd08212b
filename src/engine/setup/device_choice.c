// Opens an engine's devices.
#include "engine/setup/device_choice.h"

#include <string.h>

#include "device/remote/remote.h"
#include "engine/setup/notices.h"

static const char default_host[] = "cpu";

static const qn_device_source registry = {qn_device_automatic_name, qn_device_open};

static qn_device *open_device(const qn_setup *setup, const char *name, qn_device_limits *limits, quern_error *error) {
    const quern_engine_options *given = &setup->settings.options;
    qn_device_options options = {.threads = given->threads, .isa = qn_is_given(given->isa) ? given->isa : NULL};
    options.no_fp16 = given->no_fp16;
    options.cache_folder = given->program_cache ? given->program_cache : given->model_cache;
    options.on_log = given->on_log;
    options.user_data = given->user_data;
    qn_device *device = setup->source->open(name, &options, error);
    if (device) {
        qn_device_read_limits(device, limits);
    }
    return device;
}

static void keep(qn_setup *setup, qn_device *device, const qn_device_limits *limits) {
    uint32_t index = setup->device_count++;
    setup->devices[index] = device;
    setup->device_limits[index] = *limits;
    if (!limits->is_host) {
        setup->accelerators[setup->accelerator_count++] = index;
    } else if (setup->accelerator_count == index) {
        setup->host = index;
    }
}

static bool open_named(qn_setup *setup, const char *name, quern_error *error) {
    if (setup->device_count == QN_MAX_DEVICES) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "an engine can use at most %d devices, the CPU included",
                       QN_MAX_DEVICES);
    }
    qn_device_limits limits;
    qn_device *device = open_device(setup, name, &limits, error);
    if (device) {
        keep(setup, device, &limits);
    }
    return device != NULL;
}

// One name stands for all the ranks of an MPI job.
static bool open_all_named(qn_setup *setup, const char *name, quern_error *error) {
    uint32_t ranks = qn_ranks_named(name);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        char own[16];
        qn_print(own, sizeof own, "mpi%u", rank);
        if (!open_named(setup, own, error)) {
            return false;
        }
    }
    return ranks > 0 || open_named(setup, name, error);
}

// Whether two names differ only in their numbers.
static bool have_one_driver(const char *name, const char *other) {
    size_t length = strcspn(name, "0123456789");
    return length == strcspn(other, "0123456789") && strncmp(name, other, length) == 0;
}

// Only those of one driver: two drivers may show the same hardware.
static bool open_best_accelerators(qn_setup *setup, quern_error *error) {
    const char *name = NULL;
    for (size_t i = 0; (name = setup->source->automatic_name(i)); i++) {
        if (setup->device_count == QN_MAX_DEVICES - 1 ||
            (setup->device_count > 0 && !have_one_driver(name, setup->device_limits[0].name))) {
            continue;
        }

        quern_error cause;
        qn_device_limits limits;
        qn_device *device = open_device(setup, name, &limits, &cause);
        if (device && !limits.named_only) {
            keep(setup, device, &limits);
            continue;
        }
        qn_device_close(device);
        if (!device && !qn_setup_fall_back(setup, cause.status, error, "%s is left out: %s", name, cause.message)) {
            return false;
        }
    }
    return true;
}

bool qn_open_devices(qn_setup *setup, quern_error *error) {
    const qn_settings *settings = &setup->settings;
    setup->source = setup->source ? setup->source : &registry;
    bool opened = settings->device_count > 0 || open_best_accelerators(setup, error);
    for (uint32_t i = 0; i < settings->device_count && opened; i++) {
        opened = open_all_named(setup, settings->devices[i], error);
    }

    setup->is_pipelined = setup->accelerator_count > 1;
    for (uint32_t i = 0; i < setup->accelerator_count; i++) {
        setup->is_pipelined &= qn_device_is_remote(setup->devices[setup->accelerators[i]]);
    }
    setup->host_is_named = setup->device_count > setup->accelerator_count;
    return opened && (setup->host_is_named || open_named(setup, default_host, error));
}
