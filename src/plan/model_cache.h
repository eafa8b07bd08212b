// The model cache: a folder with a file of packed matrices for each model, recipe and device.
#ifndef QN_PLAN_MODEL_CACHE_H
#define QN_PLAN_MODEL_CACHE_H

#include "format/cache_entry.h"
#include "plan/plan.h"

// How far a load has come, in bytes of weights on all devices.
typedef struct qn_load_meter {
    qn_load_progress *progress; // may be NULL
    void *context;
    uint64_t done;
    uint64_t total;
} qn_load_meter;

// Tells of `more` bytes than the meter has counted. Fails if the answer is to stop.
static inline bool qn_load_meter_report(const qn_load_meter *meter, uint64_t more, quern_error *error) {
    return !meter->progress || meter->progress(meter->context, meter->done + more, meter->total) ||
           qn_fail(error, QUERN_ERROR_CANCELLED, "loading was cancelled");
}

// One device's share of a model.
typedef struct qn_cache_load {
    const qn_model_cache *cache;
    const qn_graph *graph;
    const qn_device *holder; // of these residents. The entry has its name
    qn_device *device;       // a host with the same layout: the holder itself, unless that is an accelerator
    const qn_residents *residents;
    const qn_buffer *weights;   // the holder's QN_SLOT_WEIGHTS, or for an accelerator host memory in its place
    const qn_load_meter *meter; // as it stood before the entry
} qn_cache_load;

// Maps the device's entry over the start of its weights. One that is missing, stale or damaged is written first, and
// `*written` says so.
bool qn_model_cache_load(const qn_cache_load *load, bool *written, quern_error *error);

// The weight that is a graph's `value` if the entry holds it, or else NULL. Offsets rise with values.
static inline const qn_weight_info *qn_cached_matrix(const qn_graph *graph, const qn_residents *residents,
                                                     qn_value value) {
    qn_home home = residents->homes[value];
    return home.slot == QN_SLOT_WEIGHTS && home.offset < residents->cached_bytes ? graph->values[value].weight : NULL;
}

// Which file is the entry, for qn_free. It depends on nothing that makes an entry stale, so a new one replaces the old.
char *qn_model_cache_path(const qn_model_cache *cache, const qn_device_limits *device, quern_error *error);

// What the entry must hold now.
bool qn_model_cache_key(const qn_cache_load *load, const qn_device_limits *device, qn_cache_key *key,
                        quern_error *error);

#endif
