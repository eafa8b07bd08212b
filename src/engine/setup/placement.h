// Finds a placement on accelerators for which a setup's plans fit.
#ifndef QN_ENGINE_SETUP_PLACEMENT_H
#define QN_ENGINE_SETUP_PLACEMENT_H

#include "engine/setup/setup.h"

// Chooses the placement and the offload, so that the accelerators have room for `context` if the options allow it.
bool qn_placement_choose(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error);

#endif
