// The flags for GPUs.
#include "placement.h"

#include <string.h>

#include "output.h"

// A flag that was given several times is one list.
static bool join(const cli_strings *items, cli_text *list, const char **option, quern_error *error) {
    for (size_t i = 0; i < items->count; i++) {
        if (!cli_text_append_string(list, i > 0 ? "," : "", error) ||
            !cli_text_append_string(list, items->items[i], error)) {
            return false;
        }
    }
    *option = list->data;
    return true;
}

static bool apply_split_mode(cli_placement *placement, const cli_settings *settings, quern_engine_options *options,
                             quern_error *error) {
    const char *mode = settings->split_mode ? settings->split_mode : "layer";
    if (strcmp(mode, "none") == 0) {
        for (uint32_t gpu = 0; gpu <= settings->main_gpu; gpu++) {
            memcpy(placement->tensor_split + (size_t)2 * gpu, gpu < settings->main_gpu ? "0," : "1", 2);
        }
        options->tensor_split = placement->tensor_split;
    } else if (strcmp(mode, "layer") != 0 && options->strict) {
        return app_fail(error, QUERN_ERROR_UNSUPPORTED, "--strict refuses -sm %s: Quern splits only by layers", mode);
    } else if (strcmp(mode, "layer") != 0) {
        cli_warn("ignoring -sm %s: Quern splits only by layers", mode);
    }
    return true;
}

bool cli_placement_complete(cli_placement *placement, const cli_settings *settings, quern_engine_options *options,
                            quern_error *error) {
    // With no home folder there is nothing stored, and only `tune` needs one.
    if (!options->tuning_dir && qn_hub_own_folder(placement->tuning_dir, "tuning", &(quern_error){0})) {
        options->tuning_dir = placement->tuning_dir;
    }
    if (!options->program_cache && !options->model_cache &&
        qn_hub_own_folder(placement->program_cache, "programs", &(quern_error){0})) {
        options->program_cache = placement->program_cache;
    }
    return join(&settings->tensor_rules, &placement->tensor_rules, &options->override_tensor, error) &&
           join(&settings->memory_caps, &placement->memory_caps, &options->device_memory, error) &&
           join(&settings->offload_thresholds, &placement->offload_thresholds, &options->offload_min_batch, error) &&
           apply_split_mode(placement, settings, options, error);
}

void cli_placement_release(cli_placement *placement) {
    cli_text_release(&placement->tensor_rules);
    cli_text_release(&placement->memory_caps);
    cli_text_release(&placement->offload_thresholds);
}

cli_device_list cli_devices_in_use(quern_engine *engine) {
    cli_device_list list = {""};
    quern_device_stats device;
    for (size_t i = 0; quern_engine_get_device_stats(engine, i, &device, sizeof device); i++) {
        size_t length = strlen(list.text);
        const char *separator = length > 0 ? " and " : "";
        if (!device.is_host) {
            snprintf(list.text + length, sizeof list.text - length, "%s%s (%s)", separator, device.name,
                     device.description);
        } else if (device.segments > 0) {
            snprintf(list.text + length, sizeof list.text - length, "%s%s (%s, %u thread%s)", separator, device.name,
                     device.kernels, device.threads, device.threads == 1 ? "" : "s");
        }
    }
    return list;
}
