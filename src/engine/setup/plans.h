// Building a setup's graphs and plans.
#ifndef QN_ENGINE_SETUP_PLANS_H
#define QN_ENGINE_SETUP_PLANS_H

#include "engine/setup/setup.h"

// In place of any earlier ones, with the setup's placement. Fills its limits and needs.
bool qn_plans_build(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error);
void qn_plans_release(qn_setup *setup);

// The two halves of a build. A graph's blocks and values are the same for every context, so a placement outlasts it.
bool qn_plans_build_graphs(qn_setup *setup, const quern_model *model, uint32_t context, quern_error *error);
bool qn_plans_build_runners(qn_setup *setup, const quern_model *model, quern_error *error);

#endif
