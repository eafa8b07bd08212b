// Chooses what the accelerators hold, given the room on each.
#ifndef QN_ENGINE_SETUP_FIT_H
#define QN_ENGINE_SETUP_FIT_H

#include "engine/setup/setup.h"

// The arrays go by the index of a device.
typedef struct qn_fit {
    const uint8_t *wished; // as from qn_wishes_for_matrices
    uint32_t layers;
    bool spreads;                    // the layers over all accelerators. Otherwise the first has them all
    uint64_t room[QN_MAX_DEVICES];   // for weights and state
    uint64_t taken[QN_MAX_DEVICES];  // the result, in the same terms
    bool can_shrink[QN_MAX_DEVICES]; // it has something that the options did not demand
} qn_fit;

// Fills the setup's placement, whose arrays are there already, for its graph and limits.
bool qn_fit_place(qn_setup *setup, qn_fit *fit, quern_error *error);

#endif
