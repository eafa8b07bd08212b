// The warnings of a setup, and the errors that `strict` makes of some.
#include "engine/setup/notices.h"

#include "base/checked.h"
#include "plan/draft.h"

bool qn_setup_fall_back(const qn_setup *setup, quern_status status, quern_error *error, const char *format, ...) {
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    qn_vprint(message, sizeof message, format, arguments);
    va_end(arguments);

    if (setup->settings.options.strict && !(setup->host_is_named && setup->accelerator_count > 0)) {
        return qn_fail(error, status, "--strict refuses a fallback: %s", message);
    }
    qn_settings_log(&setup->settings, QUERN_LOG_WARNING, "%s", message);
    return true;
}

static bool announce_lack_of_room(const qn_setup *setup, quern_error *error) {
    const qn_chosen_placement *placement = &setup->placement;
    const char *host = setup->device_limits[setup->host].name;
    char full[128] = "";
    uint64_t held = 0;
    for (uint32_t i = 0; i < setup->accelerator_count; i++) {
        held += setup->needs[setup->accelerators[i]].weights;
        if (placement->is_short[setup->accelerators[i]]) {
            qn_list_name(full, sizeof full, setup->device_limits[setup->accelerators[i]].name);
        }
    }

    const qn_runner_needs *rest = &setup->needs[setup->host];
    bool accepted =
        !*full || qn_setup_fall_back(setup, QUERN_ERROR_MEMORY, error,
                                     "the model does not fit in %s with a context of %s tokens: %s of its "
                                     "weights are in GPU memory, and %s on %s",
                                     full, qn_grouped(setup->limits.positions).text, qn_byte_size(held).text,
                                     qn_byte_size(rest->weights + rest->mapped + rest->paged).text, host);
    const qn_threshold *thresholds = setup->thresholds[setup->offload.device];
    for (qn_weight_kind kind = 0; kind < QN_WEIGHT_KINDS && accepted; kind++) {
        accepted =
            thresholds[kind].origin != QN_THRESHOLD_NO_ROOM ||
            qn_setup_fall_back(setup, QUERN_ERROR_MEMORY, error,
                               "%s has no room to stream %s through, so %s multiplies by them in prompts too",
                               setup->device_limits[setup->offload.device].name, qn_weight_kind_name(kind), host);
    }
    return accepted;
}

static bool announce_unable(const qn_setup *setup, const qn_runner *runner, const qn_graph *graph, quern_error *error) {
    uint32_t count = 0;
    while (runner && qn_runner_fallback(runner, count)) {
        count++;
    }
    return count == 0 ||
           qn_setup_fall_back(setup, QUERN_ERROR_UNSUPPORTED, error, "%s, so %u of the %smodel's blocks run on %s",
                              qn_fallback_describe(qn_runner_fallback(runner, 0), graph, setup->devices).text, count,
                              runner == setup->runner ? "" : "draft ", setup->device_limits[setup->host].name);
}

static bool announce_fallbacks(const qn_setup *setup, quern_error *error) {
    return setup->accelerator_count == 0 ||
           (announce_lack_of_room(setup, error) && announce_unable(setup, setup->runner, setup->graph, error) &&
            announce_unable(setup, setup->draft.runner, setup->draft.graph, error));
}

static void log_shortages(const qn_setup *setup) {
    const qn_settings *settings = &setup->settings;
    if (setup->capacity.sequences < settings->parallel) {
        qn_settings_log(settings, QUERN_LOG_WARNING,
                        "memory has room for the state of %u of the %u parallel requests: the rest will wait",
                        setup->capacity.sequences, settings->parallel);
    }
    if (setup->capacity.checkpoints == 0 && !settings->disabled[QN_FEATURE_PREFIX_CACHE]) {
        qn_settings_log(settings, QUERN_LOG_WARNING,
                        "memory has no room for a checkpoint, so every prompt is read from its start. A smaller "
                        "context or model would leave some");
    }
}

static void log_surprises(const qn_setup *setup, const quern_model *model) {
    const qn_settings *settings = &setup->settings;
    uint32_t context = setup->limits.positions;

    if (context > model->summary.trained_context) {
        qn_settings_log(settings, QUERN_LOG_WARNING,
                        "the context of %s tokens is longer than the %s that the model was trained for",
                        qn_grouped(context).text, qn_grouped(model->summary.trained_context).text);
    }
    if (!settings->options.context && context < model->summary.default_context) {
        qn_settings_log(settings, QUERN_LOG_WARNING, "the context is %s tokens: the model's %s do not fit in memory",
                        qn_grouped(context).text, qn_grouped(model->summary.default_context).text);
    }
    for (uint32_t device = 0; device < setup->device_count; device++) {
        uint64_t memory = qn_min(setup->device_limits[device].memory, setup->wishes.memory_caps[device]);
        if (setup->needs[device].mapped > 0) {
            qn_settings_log(settings, QUERN_LOG_WARNING,
                            "the model is larger than the %s of free memory, so %s of it is read from its file for "
                            "every token. That is very slow: a smaller or further quantized model would fit",
                            qn_byte_size(memory).text, qn_byte_size(setup->needs[device].mapped).text);
        }
        if (setup->needs[device].paged > 0) {
            qn_settings_log(settings, QUERN_LOG_WARNING,
                            "the model is larger than the %s of free memory, so it is read from the model cache for "
                            "every token. That is very slow: a smaller or further quantized model would fit",
                            qn_byte_size(memory).text);
        }
    }
    if (setup->quant_counts.unaligned > 0) {
        qn_settings_log(settings, QUERN_LOG_WARNING,
                        "%u matrices keep their type, since their rows are no whole number of %s blocks",
                        setup->quant_counts.unaligned, settings->model.recipe->name);
    }
    if (setup->quant_counts.already_small > 0) {
        qn_settings_log(settings, QUERN_LOG_WARNING, "%u matrices keep their type, which is no larger than %s",
                        setup->quant_counts.already_small, settings->model.recipe->name);
    }
    if (model->sampling_error.status != QUERN_OK) {
        qn_settings_log(settings, QUERN_LOG_WARNING, "the model's own sampling settings are not used: %s",
                        model->sampling_error.message);
    }
}

bool qn_setup_announce(const qn_setup *setup, const quern_model *model, quern_error *error) {
    if (!announce_fallbacks(setup, error)) {
        return false;
    }
    log_surprises(setup, model);
    log_shortages(setup);
    return true;
}
