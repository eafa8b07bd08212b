// Which devices an engine uses.
#ifndef QN_ENGINE_SETUP_DEVICE_CHOICE_H
#define QN_ENGINE_SETUP_DEVICE_CHOICE_H

#include "engine/setup/setup.h"

// Opens those that the settings name, or else the best that there are, and a host if they are all accelerators.
bool qn_open_devices(qn_setup *setup, quern_error *error);

#endif
