// Building a setup's graphs and plans, and finding a placement for which they fit.
#ifndef QN_ENGINE_SETUP_PLANS_H
#define QN_ENGINE_SETUP_PLANS_H

#include "engine/setup/setup.h"

// In place of any earlier ones, with the setup's placement. Fills its limits and needs.
bool qn_plans_build(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error);
void qn_plans_release(qn_setup *setup);

// Chooses the placement and the offload, so that the accelerators have room for `context` if the options allow it.
bool qn_plans_place(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error);

#endif
