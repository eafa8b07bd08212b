// Searches for the most room that fit.c can be given on each accelerator, by building the plans for each try.
#include "engine/setup/placement.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "engine/setup/budget.h"
#include "engine/setup/fit.h"
#include "engine/setup/plans.h"
#include "engine/setup/thresholds.h"

enum {
    ROOM_PARTS = 256 // the search for a device's room is as fine as this
};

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
    return qn_fit_place(setup, fit, error) && qn_plans_build_runners(setup, model, error);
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

bool qn_placement_choose(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error) {
    if (!qn_plans_build_graphs(setup, model, context, error) || !allocate_placement(setup, error)) {
        return false;
    }

    // Plans with all on the host say which stores of state the model has.
    memset(setup->placement.blocks, (int)setup->host, setup->graph->block_count);
    memset(setup->placement.matrices, QN_WITH_BLOCK, setup->graph->value_count);
    if (!qn_plans_build_runners(setup, model, error) || !qn_thresholds_choose(setup, &model->summary, error)) {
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
