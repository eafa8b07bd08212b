// Opens the devices, builds the plans, and finds a context that fits in memory.
#include "engine/setup/setup.h"

#include "audio/mel.h"
#include "base/alloc.h"
#include "base/checked.h"
#include "engine/setup/budget.h"
#include "engine/setup/device_choice.h"
#include "engine/setup/notices.h"
#include "engine/setup/placement.h"
#include "engine/setup/plans.h"
#include "engine/speculation/draft_model.h"
#include "plan/draft.h"

enum {
    SMALLEST_DEFAULT_CONTEXT = 256,
    MAPPED_DEFAULT_CONTEXT = 4096, // when the weights do not fit, a longer one would only push more of them out
    SPEECH_PARALLEL = 10,          // two windows of five beams
    PLACED_DEFAULT_CONTEXT = 8192, // what accelerators keep room for before they take weights

    MARGIN_DIVISOR = 16,
    DESKTOP_BYTES = 512 << 20,
};

// The margin is for requests, the host program and the system, or on an accelerator for the desktop and the driver.
static void measure_memory(qn_setup *setup, uint64_t memory_cap) {
    for (uint32_t device = 0; device < setup->device_count; device++) {
        qn_device_limits *limits = &setup->device_limits[device];
        limits->memory = qn_min(limits->memory, memory_cap);
        uint64_t margin =
            qn_max(limits->memory / MARGIN_DIVISOR, limits->is_host ? 0 : qn_min(DESKTOP_BYTES, limits->memory / 4));
        setup->usable[device] = qn_min(limits->memory - margin, setup->wishes.memory_caps[device]);
    }
}

uint32_t qn_setup_device_of(const qn_setup *setup, const qn_node *node) {
    uint8_t device = setup->placement.matrices[qn_node_matrix(setup->graph->values, node)];
    return device == QN_WITH_BLOCK ? setup->placement.blocks[node->block] : device;
}

// Working memory and even the graph depend on the context, so each context that is tried gets plans of its own.
// If it is the weights that leave no room, those past half of the memory stay in their files.
static bool fit_context(qn_setup *setup, const quern_model *model, quern_error *error) {
    uint32_t asked = setup->settings.options.context;
    uint32_t context = asked ? asked : (uint32_t)qn_min(model->summary.default_context, QN_MAX_CONTEXT);

    uint32_t placed = SMALLEST_DEFAULT_CONTEXT;
    if (setup->accelerator_count > 0) {
        placed = (uint32_t)qn_min(context, asked ? QN_MAX_CONTEXT : PLACED_DEFAULT_CONTEXT);
        if (!qn_placement_choose(setup, model, placed, error)) {
            return false;
        }
    }

    while (qn_plans_build(setup, model, (uint32_t)qn_min(context, QN_MAX_CONTEXT), error)) {
        qn_budget memory = qn_budget_tightest(setup, !asked && context > placed);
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
        context = (uint32_t)qn_max(qn_max(memory.pages, pages / 2) * QN_PAGE_POSITIONS,
                                   context > placed ? placed : SMALLEST_DEFAULT_CONTEXT);
    }
    return false;
}

static bool settle_for_speech(qn_settings *settings, const quern_model *model, quern_error *error) {
    const qn_model_summary *summary = &model->summary;
    const char *path = qn_model_file_path(model->file);
    if (qn_draft_model_of(settings)) {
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
    const quern_model *draft = qn_draft_model_of(&setup->settings);
    if (draft && !qn_draft_model_check(draft, model, error)) {
        return false;
    }
    if (!qn_open_devices(setup, error) || !qn_wishes_read(setup, error)) {
        return false;
    }
    measure_memory(setup, memory_cap);
    return fit_context(setup, model, error) && qn_setup_announce(setup, model, error);
}

void qn_setup_release(qn_setup *setup) {
    qn_plans_release(setup);
    qn_free(setup->placement.blocks);
    qn_free(setup->placement.matrices);
    qn_free(setup->draft.blocks);
    setup->placement = (qn_chosen_placement){0};
    setup->draft.blocks = NULL;
    for (uint32_t device = 0; device < setup->device_count; device++) {
        qn_device_close(setup->devices[device]);
        setup->devices[device] = NULL;
    }
}
