// The options on placement, streaming and device memory, read against the devices that are open.
#ifndef QN_ENGINE_SETUP_WISHES_H
#define QN_ENGINE_SETUP_WISHES_H

#include "plan/runner.h"

typedef struct qn_setup qn_setup;

#define QN_FIT_LAYERS UINT32_MAX
#define QN_NEVER_STREAM UINT32_MAX

// The arrays go by the index of a device.
typedef struct qn_wishes {
    uint32_t gpu_layers;     // or QN_FIT_LAYERS
    uint32_t cpu_moe_layers; // from the first
    bool has_shares;
    double shares[QN_MAX_DEVICES];
    uint32_t offload_rows[QN_MAX_DEVICES]; // 0 for `auto`, or QN_NEVER_STREAM
    uint64_t memory_caps[QN_MAX_DEVICES];
} qn_wishes;

// Fills the setup's. With no accelerator, options that need one are a fallback.
bool qn_wishes_read(qn_setup *setup, quern_error *error);

// For each value of the setup's graph, the device that override_tensor or the options for experts give to that matrix,
// or QN_WITH_BLOCK.
bool qn_wishes_for_matrices(const qn_setup *setup, uint8_t *devices, quern_error *error);

enum {
    QN_OUTSIDE_LAYERS = -1
};

// The number in a name such as blk.3.attn, or QN_OUTSIDE_LAYERS.
int32_t qn_layer_in_name(const char *name);

#endif
