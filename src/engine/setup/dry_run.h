// What an engine would do, worked out without loading a weight. For `quern plan`.
#ifndef QN_ENGINE_SETUP_DRY_RUN_H
#define QN_ENGINE_SETUP_DRY_RUN_H

#include "engine/setup/setup.h"

// Appends, for a person to read: the context, each device's memory and share, and the plans, with their command lists
// if `commands` is set. Fails as quern_engine_create would.
bool qn_engine_dry_run(const quern_model *model, const quern_engine_options *options, bool commands, qn_bytes *text,
                       quern_error *error);

// The same, for a setup that is at hand.
bool qn_setup_describe(const qn_setup *setup, const quern_model *model, bool commands, qn_bytes *text,
                       quern_error *error);

#endif
