// A setup's graphs and plans.
#include "engine/setup/plans.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "engine/setup/budget.h"
#include "engine/setup/fit.h"
#include "engine/setup/thresholds.h"
#include "graph/graph.h"

enum {
    ROOM_PARTS = 256, // the search for a device's room is as fine as this
    LOGIT_ROWS = 128, // in a step. More would speed up only a prompt that wants all its logits, and each is large
};

static void release_runners(qn_setup *setup) {
    qn_runner_destroy(setup->runner);
    qn_runner_destroy(setup->draft.runner);
    setup->runner = NULL;
    setup->draft.runner = NULL;
}

void qn_plans_release(qn_setup *setup) {
    release_runners(setup);
    qn_graph_destroy(setup->graph);
    qn_graph_destroy(setup->draft.graph);
    setup->graph = NULL;
    setup->draft.graph = NULL;
}

// Their blocks and values are the same for every context.
static bool build_graphs(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error) {
    qn_plans_release(setup);
    qn_settings *settings = &setup->settings;
    settings->model.context = context;
    setup->graph = qn_model_build(model->file, &settings->model, &setup->quant_counts, error);
    const quern_model *draft = qn_draft_model_of(settings);
    if (!setup->graph || !draft) {
        return setup->graph != NULL;
    }

    setup->draft.graph = qn_model_build(draft->file, &settings->model, NULL, error);
    if (!setup->draft.graph) {
        qn_error_prefix(error, "the draft model");
    }
    return setup->draft.graph != NULL;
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
static bool build_draft_runner(qn_setup *setup, qn_runner_options options, quern_error *error) {
    if (!setup->draft.graph) {
        return true;
    }

    options.weight_budget = 0;
    options.cache = cache_of(&setup->settings, qn_draft_model_of(&setup->settings));
    options.placement = (qn_placement){setup->draft.blocks, NULL, setup->host};
    options.offload = (qn_offload){0};
    setup->draft.runner = qn_runner_create(setup->draft.graph, &options, error);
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
            needs.largest_unit[store] = qn_max(needs.largest_unit[store], draft.largest_unit[store]);
        }
    }
    return needs;
}

// By default a step is long enough to reach the thresholds of what is in RAM.
static uint32_t step_tokens_of(const qn_setup *setup) {
    uint32_t tokens = setup->is_pipelined ? setup->settings.batch_tokens : setup->settings.step_tokens;
    for (qn_weight_kind kind = 0; kind < QN_WEIGHT_KINDS; kind++) {
        if (setup->placement.host_multiplies[kind] && setup->offload.rows[kind] <= setup->settings.most_step_tokens) {
            tokens = (uint32_t)qn_max(tokens, setup->offload.rows[kind]);
        }
    }
    return tokens;
}

static bool build_runners(qn_setup *setup, const quern_model *model, quern_error *error) {
    release_runners(setup);
    const qn_settings *settings = &setup->settings;
    uint32_t context = settings->model.context;
    uint32_t tokens = (uint32_t)qn_min(step_tokens_of(setup), (uint64_t)context * settings->parallel);
    setup->limits = (qn_step_limits){
        .rows[QN_AXIS_TOKENS] = tokens,
        .rows[QN_AXIS_LOGITS] = (uint32_t)qn_min(tokens, qn_max(settings->parallel, LOGIT_ROWS)),
        .sequences = (uint32_t)qn_min(tokens, settings->parallel),
        .positions = context,
    };
    qn_runner_options options = {
        .devices = setup->devices,
        .device_count = setup->device_count,
        .limits = setup->limits,
        .chunk_rows = setup->is_pipelined ? settings->step_tokens : 0,
        .weight_budget = setup->weight_budget,
        .cache = cache_of(settings, model),
        .placement = {setup->placement.blocks, setup->placement.matrices, setup->host},
        .offload = setup->offload,
        .no_fusion = settings->disabled[QN_FEATURE_FUSION],
        .no_reuse = settings->disabled[QN_FEATURE_REUSE],
        .no_state_init = settings->disabled[QN_FEATURE_STATE_INIT],
    };
    setup->runner = qn_runner_create(setup->graph, &options, error);
    if (!setup->runner || !build_draft_runner(setup, options, error)) {
        return false;
    }

    memset(setup->unit_bytes, 0, sizeof setup->unit_bytes);
    for (uint32_t device = 0; device < setup->device_count; device++) {
        setup->needs[device] = needs_of(setup, device);
        for (uint32_t store = 0; store < QN_STORE_COUNT; store++) {
            setup->unit_bytes[store] += setup->needs[device].unit[store];
        }
    }
    return true;
}

bool qn_plans_build(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error) {
    return build_graphs(setup, model, context, error) && build_runners(setup, model, error);
}

// ---- Placing --------------------------------------------------------------------------------------------------------

// A draft model is small and runs several times for each step of the main one, so it is whole on one device.
static bool allocate_placement(qn_setup *setup, quern_error *error) {
    setup->placement.blocks = qn_alloc(setup->graph->block_count, 1, error);
    setup->placement.matrices = qn_alloc(setup->graph->value_count, 1, error);
    if (!setup->placement.blocks || !setup->placement.matrices || !setup->draft.graph) {
        return setup->placement.blocks && setup->placement.matrices;
    }

    uint32_t first = 0;
    while (setup->wishes.has_shares && setup->wishes.shares[setup->accelerators[first]] == 0) {
        first++;
    }
    setup->draft.blocks = qn_alloc(setup->draft.graph->block_count, 1, error);
    if (setup->draft.blocks) {
        memset(setup->draft.blocks, (int)(setup->wishes.gpu_layers > 0 ? setup->accelerators[first] : setup->host),
               setup->draft.graph->block_count);
    }
    return setup->draft.blocks != NULL;
}

static bool try_room(qn_setup *setup, const quern_model *model, qn_fit *fit, quern_error *error) {
    return qn_fit_place(setup, fit, error) && build_runners(setup, model, error);
}

static bool is_over(const qn_setup *setup) {
    bool found = false;
    for (uint32_t i = 0; i < setup->accelerator_count; i++) {
        found = found || qn_budget_excess(setup, setup->accelerators[i]) > 0;
    }
    return found;
}

// Working memory is known only once there are plans, so each try gives back the room by which the last one was over.
// It ends when all fits, or nothing is left that could go.
static bool shrink_room(qn_setup *setup, const quern_model *model, qn_fit *fit, quern_error *error) {
    memcpy(fit->room, setup->usable, sizeof fit->room);
    for (bool shrinks = true; shrinks;) {
        if (!try_room(setup, model, fit, error)) {
            return false;
        }
        shrinks = false;
        for (uint32_t i = 0; i < setup->accelerator_count; i++) {
            uint32_t device = setup->accelerators[i];
            uint64_t excess = qn_budget_excess(setup, device);
            if (excess > 0 && fit->can_shrink[device]) {
                fit->room[device] = fit->taken[device] - qn_min(excess, fit->taken[device]);
                shrinks = true;
            }
        }
    }
    return true;
}

// What went may have taken working memory with it, so some room can often be had back.
static bool regain_room(qn_setup *setup, const quern_model *model, qn_fit *fit, uint32_t device, quern_error *error) {
    uint64_t fitting = fit->room[device];
    for (uint64_t too_much = setup->usable[device]; too_much - fitting > qn_max(too_much / ROOM_PARTS, 1);) {
        fit->room[device] = fitting + (too_much - fitting) / 2;
        if (!try_room(setup, model, fit, error)) {
            return false;
        }
        *(is_over(setup) ? &too_much : &fitting) = fit->room[device];
    }
    fit->room[device] = fitting;
    return try_room(setup, model, fit, error);
}

static bool place_within_memory(qn_setup *setup, const quern_model *model, qn_fit *fit, quern_error *error) {
    bool placed = shrink_room(setup, model, fit, error);
    for (uint32_t i = 0; i < setup->accelerator_count && placed && !is_over(setup); i++) {
        uint32_t device = setup->accelerators[i];
        placed = !setup->placement.is_short[device] || regain_room(setup, model, fit, device, error);
    }
    return placed;
}

// Gives up streaming experts, or else dense weights, if it does not fit, or pushes weights out to take most of a
// device.
static bool gives_up_streaming(qn_setup *setup) {
    uint32_t device = setup->offload.device;
    const qn_runner_needs *needs = &setup->needs[device];
    bool crowds = setup->placement.is_short[device] && needs->working > setup->usable[device] / 2;
    uint64_t largest = setup->device_limits[device].largest_buffer;
    bool fits = qn_budget_excess(setup, device) == 0 && (largest == 0 || needs->streaming <= largest);
    if (needs->streaming == 0 || (fits && !crowds)) {
        return false;
    }
    qn_weight_kind kind =
        qn_runner_most_streamed(setup->runner, QN_WEIGHTS_EXPERTS) > 0 ? QN_WEIGHTS_EXPERTS : QN_WEIGHTS_DENSE;
    setup->offload.rows[kind] = 0;
    setup->thresholds[device][kind] = (qn_threshold){0, QN_THRESHOLD_NO_ROOM};
    return true;
}

// One accelerator is tried alone first, since a step then takes one submit.
static bool search_placement(qn_setup *setup, const quern_model *model, qn_fit *fit, quern_error *error) {
    while (place_within_memory(setup, model, fit, error)) {
        bool needs_more = is_over(setup) || setup->placement.is_short[setup->accelerators[0]];
        if (needs_more && !fit->spreads && setup->accelerator_count > 1) {
            fit->spreads = true;
        } else if (!gives_up_streaming(setup)) {
            return true;
        }
    }
    return false;
}

bool qn_plans_place(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error) {
    if (!build_graphs(setup, model, context, error) || !allocate_placement(setup, error)) {
        return false;
    }

    // Plans with all on the host say which stores of state the model has.
    memset(setup->placement.blocks, (int)setup->host, setup->graph->block_count);
    memset(setup->placement.matrices, QN_WITH_BLOCK, setup->graph->value_count);
    if (!build_runners(setup, model, error) || !qn_thresholds_choose(setup, &model->summary, error)) {
        return false;
    }
    if (setup->tuned_accelerator > 0) {
        uint32_t device = setup->accelerators[setup->tuned_accelerator - 1];
        bool is_able = setup->thresholds[device][QN_WEIGHTS_DENSE].origin != QN_THRESHOLD_UNABLE;
        setup->offload = is_able ? (qn_offload){device, {QN_TUNED_DENSE, QN_TUNED_EXPERTS}} : (qn_offload){device, {0}};
    }

    uint8_t *wished = qn_alloc(setup->graph->value_count, 1, error);
    qn_fit fit = {.wished = wished, .layers = model->summary.layers, .spreads = setup->is_pipelined};
    bool placed = wished && qn_wishes_for_matrices(setup, wished, error) && search_placement(setup, model, &fit, error);
    qn_free(wished);
    return placed;
}
