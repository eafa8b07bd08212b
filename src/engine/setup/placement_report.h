// A placement as text, for `quern plan`.
#ifndef QN_ENGINE_SETUP_PLACEMENT_REPORT_H
#define QN_ENGINE_SETUP_PLACEMENT_REPORT_H

#include "engine/setup/setup.h"

// Appends what each device holds and why, and the thresholds of streaming. The setup has an accelerator.
bool qn_placement_describe(const qn_setup *setup, const qn_model_summary *summary, qn_bytes *text, quern_error *error);

#endif
