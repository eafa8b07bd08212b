// How the memory that the weights leave is shared out among the stores of state.
#ifndef QN_ENGINE_SETUP_BUDGET_H
#define QN_ENGINE_SETUP_BUDGET_H

#include "engine/setup/setup.h"
#include "state/recent.h"

// What one pool of memory must hold, and how many KV pages it then has room for.
typedef struct qn_budget {
    const qn_device_limits *device;
    qn_runner_needs needs;
    uint64_t usable;
    uint64_t pages; // beside one request's window and slots. UINT32_MAX if pages take none of it
} qn_budget;

// That of the pool with room for the fewest. With `leaves_spare`, a part is kept for checkpoints and further requests.
qn_budget qn_budget_tightest(const qn_setup *setup, bool leaves_spare);

// What one request cannot do without.
qn_capacity qn_budget_least(const qn_setup *setup);

// What an accelerator keeps room for before it takes weights: the context, every parallel request, and a few
// checkpoints and rows of drafts.
qn_capacity qn_budget_reserved(const qn_setup *setup);

// The bytes by which an accelerator is over with that.
uint64_t qn_budget_excess(const qn_setup *setup, uint32_t device);

// As much as is of use and fits. The least does.
qn_capacity qn_budget_share_out(const qn_setup *setup);

// All but the callback.
qn_recent_options qn_budget_recent_options(const qn_setup *setup, const qn_capacity *capacity);

// What each store must have for a capacity.
void qn_budget_count_units(const qn_setup *setup, const qn_capacity *capacity, uint64_t units[QN_STORE_COUNT]);

// Of one store, on a device or a pool with these needs.
uint64_t qn_budget_bytes(const qn_setup *setup, const qn_capacity *capacity, const qn_runner_needs *needs,
                         qn_state_store store);

// Fails with the figures of the least that `context` needs.
bool qn_budget_refuse(const qn_setup *setup, const qn_budget *budget, uint32_t context, quern_error *error);

#endif
