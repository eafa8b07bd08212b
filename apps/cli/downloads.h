// What the user sees of the hub's work.
#ifndef CLI_DOWNLOADS_H
#define CLI_DOWNLOADS_H

#include "hub/hub.h"
#include "settings.h"

// Options for the hub that show its progress and notices.
qn_hub_options cli_hub_options(const cli_settings *settings);

#endif
