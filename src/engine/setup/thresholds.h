// From how many rows weights in RAM are streamed to each accelerator, and the files in which `quern tune` keeps that.
#ifndef QN_ENGINE_SETUP_THRESHOLDS_H
#define QN_ENGINE_SETUP_THRESHOLDS_H

#include "engine/setup/setup.h"

// 32 rows; for experts, so many that each of them has 32 on average.
uint32_t qn_default_threshold(const qn_model_summary *summary, qn_weight_kind kind);

// Fills the setup's thresholds, and its offload with those of the accelerator that has the lowest. It has a graph.
bool qn_thresholds_choose(qn_setup *setup, const qn_model_summary *summary, quern_error *error);

// Stores the measured ones among a device's `thresholds`, beside any that are stored for the other kind. Returns the
// file's path, for qn_free.
char *qn_thresholds_store(const qn_setup *setup, const qn_model_summary *summary, uint32_t device,
                          const qn_threshold thresholds[QN_WEIGHT_KINDS], quern_error *error);

#endif
