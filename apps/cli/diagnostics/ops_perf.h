// `quern ops --perf`.
#ifndef CLI_OPS_PERF_H
#define CLI_OPS_PERF_H

#include "device/registry.h"
#include "settings.h"

bool cli_time_ops(const cli_settings *settings, qn_device *device, quern_error *error);

#endif
