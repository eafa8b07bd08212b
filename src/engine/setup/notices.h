// Tells the user where a setup differs from what was asked for.
#ifndef QN_ENGINE_SETUP_NOTICES_H
#define QN_ENGINE_SETUP_NOTICES_H

#include "engine/setup/setup.h"

// Warns of work that the CPU takes over. With `strict` it fails with `status` instead, unless the options name a host
// beside an accelerator.
bool qn_setup_fall_back(const qn_setup *setup, quern_status status, quern_error *error, const char *format, ...)
    QN_PRINTF(4, 5);

// Once the setup is decided: its fallbacks, which may fail as above, then what else falls short.
bool qn_setup_announce(const qn_setup *setup, const quern_model *model, quern_error *error);

#endif
