// A setup's graphs and plans.
#include "engine/setup/plans.h"

#include <string.h>

#include "base/checked.h"
#include "graph/graph.h"

enum {
    LOGIT_ROWS = 128 // in a step. More would speed up only a prompt that wants all its logits, and each is large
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

bool qn_plans_build_graphs(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error) {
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

bool qn_plans_build_runners(qn_setup *setup, const quern_model *model, quern_error *error) {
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
    return qn_plans_build_graphs(setup, model, context, error) && qn_plans_build_runners(setup, model, error);
}
