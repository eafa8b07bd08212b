// Describes an engine's setup.
#include "engine/dry_run.h"

#include "base/checked.h"
#include "engine/setup.h"

static bool describe_memory(const qn_setup *setup, qn_bytes *text, quern_error *error) {
    const qn_step_limits *limits = &setup->limits;
    if (!qn_bytes_print(text, error, "context: %s tokens\nparallel requests: %u\nlargest step: %s tokens\n\n",
                        qn_grouped(limits->positions).text, setup->settings.parallel,
                        qn_grouped(limits->rows[QN_AXIS_TOKENS]).text)) {
        return false;
    }

    const char *row = "%-8s %-8s %12s %12s %14s %14s %12s\n";
    bool printed = qn_bytes_print(text, error, row, "device", "kernels", "weights", "working", "KV per token",
                                  "KV, 1 context", "free");
    for (uint32_t device = 0; printed && device < setup->settings.device_count; device++) {
        const qn_device_limits *about = &setup->device_limits[device];
        const qn_runner_needs *needs = &setup->needs[device];
        uint64_t cache = qn_divide_up(limits->positions, QN_PAGE_POSITIONS) * needs->unit[QN_STORE_PAGES];
        printed = qn_bytes_print(text, error, row, about->name, about->kernels, qn_byte_size(needs->weights).text,
                                 qn_byte_size(needs->working).text,
                                 qn_byte_size(needs->unit[QN_STORE_PAGES] / QN_PAGE_POSITIONS).text,
                                 qn_byte_size(cache).text, qn_byte_size(about->memory).text);
    }
    return printed && qn_bytes_print(text, error, "\n");
}

bool qn_engine_dry_run(const quern_model *model, const quern_engine_options *options, bool commands, qn_bytes *text,
                       quern_error *error) {
    qn_setup setup = {0};
    bool described = qn_setup_init(&setup, model, options, UINT64_MAX, error) && describe_memory(&setup, text, error) &&
                     qn_runner_describe(setup.runner, commands, text, error);
    qn_setup_release(&setup);
    return described;
}
