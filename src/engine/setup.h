// Everything about an engine that is decided before a weight is read: its devices, plans, context and memory.
#ifndef QN_ENGINE_SETUP_H
#define QN_ENGINE_SETUP_H

#include "engine/model.h"
#include "engine/settings.h"

enum {
    QN_MAX_CONTEXT = 1 << 24
};

// What the stores of state have room for.
typedef struct qn_capacity {
    uint32_t pages;
    uint32_t sequences;  // that run at once
    uint32_t draft_rows; // in a step. Each takes a slot
    uint32_t checkpoints;
} qn_capacity;

typedef struct qn_setup {
    qn_settings settings;
    qn_device *devices[QN_MAX_DEVICES];
    qn_device_limits device_limits[QN_MAX_DEVICES];
    qn_runner_needs needs[QN_MAX_DEVICES]; // with the draft model's

    qn_graph *graph;
    qn_quant_counts quant_counts;
    qn_runner *runner;                   // not loaded yet
    qn_step_limits limits;               // its positions are the context
    uint64_t weight_budget;              // 0 unless the weights are larger than memory
    uint64_t unit_bytes[QN_STORE_COUNT]; // over all devices
    qn_capacity capacity;

    struct {
        qn_graph *graph;
        qn_runner *runner; // NULL without a draft model
    } draft;
} qn_setup;

// Whether either model has window pages or slots.
static inline bool qn_setup_has_recent_state(const qn_setup *setup) {
    return setup->unit_bytes[QN_STORE_WINDOW_PAGES] > 0 || setup->unit_bytes[QN_STORE_SLOTS] > 0;
}

// Fills a zeroed `setup`, which the caller releases even after a failure. No device is taken to have more free memory
// than `memory_cap`.
bool qn_setup_init(qn_setup *setup, const quern_model *model, const quern_engine_options *options, uint64_t memory_cap,
                   quern_error *error);
void qn_setup_release(qn_setup *setup);

#endif
