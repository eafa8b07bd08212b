// Opens the devices, builds the plans, and finds a context that fits in memory.
#include "engine/setup.h"

#include <string.h>

#include "audio/mel.h"
#include "base/checked.h"
#include "engine/budget.h"
#include "engine/draft_model.h"

enum {
    SMALLEST_DEFAULT_CONTEXT = 256,
    MAPPED_DEFAULT_CONTEXT = 4096, // when the weights do not fit, a longer one would only push more of them out
    SPEECH_PARALLEL = 10,          // two windows of five beams
    LOGIT_ROWS = 128, // in a step. More would speed up only a prompt that wants all its logits, and each is large
};

static bool open_devices(qn_setup *setup, uint64_t memory_cap, quern_error *error) {
    const qn_settings *settings = &setup->settings;
    const char *isa = settings->options.isa;
    qn_device_options options = {.threads = settings->options.threads, .isa = isa && *isa ? isa : NULL};

    for (uint32_t device = 0; device < settings->device_count; device++) {
        setup->devices[device] = qn_device_open(settings->devices[device], &options, error);
        if (!setup->devices[device]) {
            return false;
        }
        qn_device_limits *limits = &setup->device_limits[device];
        qn_device_read_limits(setup->devices[device], limits);
        limits->memory = qn_min(limits->memory, memory_cap);
    }
    return true;
}

static void release_plans(qn_setup *setup) {
    qn_runner_destroy(setup->runner);
    qn_graph_destroy(setup->graph);
    setup->runner = NULL;
    setup->graph = NULL;

    qn_runner_destroy(setup->draft.runner);
    qn_graph_destroy(setup->draft.graph);
    setup->draft.runner = NULL;
    setup->draft.graph = NULL;
}

static const quern_model *draft_model_of(const qn_settings *settings) {
    return settings->disabled[QN_FEATURE_SPECULATION] ? NULL : settings->options.draft_model;
}

static qn_model_cache cache_of(const qn_settings *settings, const quern_model *model) {
    return (qn_model_cache){
        .folder = settings->options.model_cache,
        .model_path = qn_model_file_path(model->file),
        .quant = settings->model.recipe ? settings->model.recipe->name : NULL,
        .on_log = settings->options.on_log,
        .user_data = settings->options.user_data,
    };
}

// On the main model's devices and within its limits. A draft model that had to be read from its file would be no use.
static bool build_draft_plans(qn_setup *setup, qn_runner_options options, quern_error *error) {
    const quern_model *model = draft_model_of(&setup->settings);
    if (!model) {
        return true;
    }

    qn_quant_counts counts = {0};
    options.weight_budget = 0;
    options.cache = cache_of(&setup->settings, model);
    setup->draft.graph = qn_model_build(model->file, &setup->settings.model, &counts, error);
    setup->draft.runner = setup->draft.graph ? qn_runner_create(setup->draft.graph, &options, error) : NULL;
    if (!setup->draft.runner) {
        qn_error_prefix(error, "the draft model");
    }
    return setup->draft.runner != NULL;
}

static qn_runner_needs needs_of(const qn_setup *setup, uint32_t device) {
    qn_runner_needs needs = qn_runner_needs_of(setup->runner, device);
    if (setup->draft.runner) {
        qn_runner_needs draft = qn_runner_needs_of(setup->draft.runner, device);
        needs.weights = qn_saturating_add(needs.weights, draft.weights);
        needs.working = qn_saturating_add(needs.working, draft.working);
        for (uint32_t store = 0; store < QN_STORE_COUNT; store++) {
            needs.unit[store] += draft.unit[store];
        }
    }
    return needs;
}

static bool build_plans(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error) {
    release_plans(setup);
    qn_settings *settings = &setup->settings;
    settings->model.context = context;
    setup->graph = qn_model_build(model->file, &settings->model, &setup->quant_counts, error);
    if (!setup->graph) {
        return false;
    }

    uint32_t tokens = (uint32_t)qn_min(settings->step_tokens, (uint64_t)context * settings->parallel);
    setup->limits = (qn_step_limits){
        .rows[QN_AXIS_TOKENS] = tokens,
        .rows[QN_AXIS_LOGITS] = (uint32_t)qn_min(tokens, qn_max(settings->parallel, LOGIT_ROWS)),
        .sequences = (uint32_t)qn_min(tokens, settings->parallel),
        .positions = context,
    };
    qn_runner_options options = {
        .devices = setup->devices,
        .device_count = settings->device_count,
        .limits = setup->limits,
        .weight_budget = setup->weight_budget,
        .cache = cache_of(settings, model),
        .no_fusion = settings->disabled[QN_FEATURE_FUSION],
        .no_reuse = settings->disabled[QN_FEATURE_REUSE],
        .no_state_init = settings->disabled[QN_FEATURE_STATE_INIT],
    };
    setup->runner = qn_runner_create(setup->graph, &options, error);
    if (!setup->runner || !build_draft_plans(setup, options, error)) {
        return false;
    }

    memset(setup->unit_bytes, 0, sizeof setup->unit_bytes);
    for (uint32_t device = 0; device < settings->device_count; device++) {
        setup->needs[device] = needs_of(setup, device);
        for (uint32_t store = 0; store < QN_STORE_COUNT; store++) {
            setup->unit_bytes[store] += setup->needs[device].unit[store];
        }
    }
    return true;
}

// Working memory and even the graph depend on the context, so each context that is tried gets plans of its own.
// If it is the weights that leave no room, those past half of the memory stay in their files.
static bool fit_context(qn_setup *setup, const quern_model *model, quern_error *error) {
    uint32_t asked = setup->settings.options.context;
    uint32_t context = asked ? asked : (uint32_t)qn_min(model->summary.default_context, QN_MAX_CONTEXT);

    while (build_plans(setup, model, (uint32_t)qn_min(context, QN_MAX_CONTEXT), error)) {
        qn_budget memory = qn_budget_tightest(setup, !asked && context > SMALLEST_DEFAULT_CONTEXT);
        uint64_t pages = qn_divide_up(context, QN_PAGE_POSITIONS);
        if (pages <= memory.pages) {
            setup->capacity = qn_budget_share_out(setup);
            return context <= QN_MAX_CONTEXT ||
                   qn_fail(error, QUERN_ERROR_LIMIT, "a context of %s tokens was asked for, and the limit is %s",
                           qn_grouped(context).text, qn_grouped(QN_MAX_CONTEXT).text);
        }

        if (setup->weight_budget == 0 && memory.device->is_host && memory.needs.weights > memory.usable / 10 * 9 &&
            (memory.pages == 0 || context <= SMALLEST_DEFAULT_CONTEXT)) {
            setup->weight_budget = qn_max(memory.usable / 2, 1);
            uint32_t longest = setup->unit_bytes[QN_STORE_PAGES] > 0 ? MAPPED_DEFAULT_CONTEXT : QN_MAX_CONTEXT;
            context = asked ? asked : (uint32_t)qn_min(model->summary.default_context, longest);
            continue;
        }
        if (asked || context <= SMALLEST_DEFAULT_CONTEXT) {
            return qn_budget_refuse(setup, &memory, context, error);
        }
        context = (uint32_t)qn_max(qn_max(memory.pages, pages / 2) * QN_PAGE_POSITIONS, SMALLEST_DEFAULT_CONTEXT);
    }
    return false;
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
    for (uint32_t device = 0; device < settings->device_count; device++) {
        if (setup->needs[device].mapped > 0) {
            qn_settings_log(settings, QUERN_LOG_WARNING,
                            "the model is larger than the %s of free memory, so %s of it is read from its file for "
                            "every token. That is very slow: a smaller or further quantized model would fit",
                            qn_byte_size(setup->device_limits[device].memory).text,
                            qn_byte_size(setup->needs[device].mapped).text);
        }
        if (setup->needs[device].paged > 0) {
            qn_settings_log(settings, QUERN_LOG_WARNING,
                            "the model is larger than the %s of free memory, so it is read from the model cache for "
                            "every token. That is very slow: a smaller or further quantized model would fit",
                            qn_byte_size(setup->device_limits[device].memory).text);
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

static bool settle_for_speech(qn_settings *settings, const quern_model *model, quern_error *error) {
    const qn_model_summary *summary = &model->summary;
    const char *path = qn_model_file_path(model->file);
    if (draft_model_of(settings)) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "%s is a speech model, which takes no draft model", path);
    }
    if (summary->mel_frames > QN_MEL_FRAMES) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "%s hears windows of %u frames, and the limit is %d", path,
                       summary->mel_frames, QN_MEL_FRAMES);
    }
    if (settings->options.context > summary->trained_context) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "%s is a speech model (%s), whose context is at most %u tokens", path,
                       summary->family, summary->trained_context);
    }

    settings->parallel = settings->options.parallel ? settings->parallel : SPEECH_PARALLEL;
    settings->model.alignment = true;
    settings->disabled[QN_FEATURE_SPECULATION] = settings->disabled[QN_FEATURE_PREFIX_CACHE] = true;
    return true;
}

bool qn_setup_init(qn_setup *setup, const quern_model *model, const quern_engine_options *options, uint64_t memory_cap,
                   quern_error *error) {
    if (!qn_settings_read(&setup->settings, options, error)) {
        return false;
    }
    if (qn_model_is_speech(model)) {
        if (!settle_for_speech(&setup->settings, model, error)) {
            return false;
        }
    } else if (model->summary_error.status != QUERN_OK) {
        *error = model->summary_error;
        return false;
    }
    const quern_model *draft = draft_model_of(&setup->settings);
    if (draft && !qn_draft_model_check(draft, model, error)) {
        return false;
    }
    if (!open_devices(setup, memory_cap, error) || !fit_context(setup, model, error)) {
        return false;
    }

    log_surprises(setup, model);
    log_shortages(setup);
    return true;
}

void qn_setup_release(qn_setup *setup) {
    release_plans(setup);
    for (uint32_t device = 0; device < setup->settings.device_count; device++) {
        qn_device_close(setup->devices[device]);
        setup->devices[device] = NULL;
    }
}
