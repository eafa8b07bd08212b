// Everything about an engine that is decided before a weight is read: its devices, plans, context and memory.
#ifndef QN_ENGINE_SETUP_SETUP_H
#define QN_ENGINE_SETUP_SETUP_H

#include "engine/model.h"
#include "engine/setup/settings.h"
#include "engine/setup/wishes.h"
#include "graph/graph.h"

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

// The registry, or stand-ins for it.
typedef struct qn_device_source {
    const char *(*automatic_name)(size_t index);
    qn_device *(*open)(const char *name, const qn_device_options *options, quern_error *error);
} qn_device_source;

// It owns the arrays of a qn_placement, which are NULL if there is no accelerator.
typedef struct qn_chosen_placement {
    uint8_t *blocks;
    uint8_t *matrices;
    bool is_short[QN_MAX_DEVICES];         // something is on the host because this device has no room for it
    bool host_multiplies[QN_WEIGHT_KINDS]; // by matrices of this kind
} qn_chosen_placement;

typedef enum qn_threshold_origin {
    QN_THRESHOLD_DEFAULT,
    QN_THRESHOLD_MEASURED,
    QN_THRESHOLD_GIVEN,
    QN_THRESHOLD_UNABLE, // the device takes no streams
    QN_THRESHOLD_NO_ROOM,
} qn_threshold_origin;

typedef struct qn_threshold {
    uint32_t rows; // 0: never
    qn_threshold_origin origin;
} qn_threshold;

// The thresholds of an accelerator that is being tuned, which qn_runner_limit_streaming can then tell apart.
enum {
    QN_TUNED_DENSE = 1,
    QN_TUNED_EXPERTS = 2,
};

struct qn_setup {
    const qn_device_source *source; // may be set before init, as may the next
    uint32_t tuned_accelerator;     // 1 + its place among the accelerators, or 0

    qn_settings settings;
    qn_wishes wishes;
    uint32_t device_count;
    uint32_t accelerators[QN_MAX_DEVICES]; // indexes of devices
    uint32_t accelerator_count;
    uint32_t host;      // the index of the first device that is none
    bool host_is_named; // by the options
    bool is_pipelined;  // its accelerators are several far sides, which share the layers and take a step in chunks
    qn_device *devices[QN_MAX_DEVICES];
    qn_device_limits device_limits[QN_MAX_DEVICES];
    qn_runner_needs needs[QN_MAX_DEVICES]; // with the draft model's
    uint64_t usable[QN_MAX_DEVICES];       // bytes of its free memory that the engine may take

    qn_chosen_placement placement;
    qn_threshold thresholds[QN_MAX_DEVICES][QN_WEIGHT_KINDS];
    qn_offload offload;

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
        uint8_t *blocks;   // its placement
    } draft;
};

static inline const quern_model *qn_draft_model_of(const qn_settings *settings) {
    return settings->disabled[QN_FEATURE_SPECULATION] ? NULL : settings->options.draft_model;
}

static inline const char *qn_weight_kind_name(qn_weight_kind kind) {
    return kind == QN_WEIGHTS_EXPERTS ? "experts" : "dense weights";
}

// Whether either model has window pages or slots.
static inline bool qn_setup_has_recent_state(const qn_setup *setup) {
    return setup->unit_bytes[QN_STORE_WINDOW_PAGES] > 0 || setup->unit_bytes[QN_STORE_SLOTS] > 0;
}

// Fills a zeroed `setup`, which the caller releases even after a failure. No device is taken to have more free memory
// than `memory_cap`.
bool qn_setup_init(qn_setup *setup, const quern_model *model, const quern_engine_options *options, uint64_t memory_cap,
                   quern_error *error);
void qn_setup_release(qn_setup *setup);

// Where the placement puts a node's matrix, or else its block.
uint32_t qn_setup_device_of(const qn_setup *setup, const qn_node *node);

#endif
