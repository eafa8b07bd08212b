// Describes an engine's setup.
#include "engine/setup/dry_run.h"

#include "base/checked.h"
#include "engine/setup/budget.h"
#include "engine/setup/placement_report.h"

static bool describe_memory(const qn_setup *setup, qn_bytes *text, quern_error *error) {
    const qn_step_limits *limits = &setup->limits;
    if (!qn_bytes_print(text, error, "context: %s tokens\nparallel requests: %u\nlargest step: %s tokens\n\n",
                        qn_grouped(limits->positions).text, setup->capacity.sequences,
                        qn_grouped(limits->rows[QN_AXIS_TOKENS]).text)) {
        return false;
    }

    qn_capacity least = qn_budget_least(setup);
    const char *row = "%-8s %-8s %12s %12s %14s %14s %12s\n";
    bool printed = qn_bytes_print(text, error, row, "device", "kernels", "weights", "working", "KV per token",
                                  "KV, 1 context", "free");
    for (uint32_t device = 0; printed && device < setup->device_count; device++) {
        const qn_device_limits *about = &setup->device_limits[device];
        const qn_runner_needs *needs = &setup->needs[device];
        uint64_t cache = qn_budget_bytes(setup, &least, needs, QN_STORE_PAGES) +
                         qn_budget_bytes(setup, &least, needs, QN_STORE_WINDOW_PAGES);
        printed = qn_bytes_print(text, error, row, about->name, about->kernels, qn_byte_size(needs->weights).text,
                                 qn_byte_size(needs->working).text,
                                 qn_byte_size(needs->unit[QN_STORE_PAGES] / QN_PAGE_POSITIONS).text,
                                 qn_byte_size(cache).text, qn_byte_size(about->memory).text);
    }
    return printed && qn_bytes_print(text, error, "\n");
}

static uint64_t recent_bytes(const qn_setup *setup, qn_capacity capacity, const qn_runner_needs *needs) {
    return qn_budget_bytes(setup, &capacity, needs, QN_STORE_WINDOW_PAGES) +
           qn_budget_bytes(setup, &capacity, needs, QN_STORE_SLOTS);
}

// What does not grow with the context.
static bool describe_recent_state(const qn_setup *setup, qn_bytes *text, quern_error *error) {
    if (!qn_setup_has_recent_state(setup)) {
        return true;
    }

    const qn_capacity one = {.sequences = 1};
    const qn_capacity drafts = {.draft_rows = setup->capacity.draft_rows};
    const qn_capacity checkpoints = {.checkpoints = setup->capacity.checkpoints};
    const char *row = "%-8s %20s %22s %16s %20s\n";
    bool printed = qn_bytes_print(text, error, row, "device", "window, 1 request", "recurrent, 1 request",
                                  "drafts, at most", "checkpoints, at most");
    for (uint32_t device = 0; printed && device < setup->device_count; device++) {
        const qn_runner_needs *needs = &setup->needs[device];
        printed = qn_bytes_print(text, error, row, setup->device_limits[device].name,
                                 qn_byte_size(qn_budget_bytes(setup, &one, needs, QN_STORE_WINDOW_PAGES)).text,
                                 qn_byte_size(qn_budget_bytes(setup, &one, needs, QN_STORE_SLOTS)).text,
                                 qn_byte_size(recent_bytes(setup, drafts, needs)).text,
                                 qn_byte_size(recent_bytes(setup, checkpoints, needs)).text);
    }
    return printed && qn_bytes_print(text, error, "\n");
}

bool qn_setup_describe(const qn_setup *setup, const quern_model *model, bool commands, qn_bytes *text,
                       quern_error *error) {
    return describe_memory(setup, text, error) && describe_recent_state(setup, text, error) &&
           (setup->accelerator_count == 0 || qn_placement_describe(setup, &model->summary, text, error)) &&
           qn_runner_describe(setup->runner, commands, text, error);
}

bool qn_engine_dry_run(const quern_model *model, const quern_engine_options *options, bool commands, qn_bytes *text,
                       quern_error *error) {
    qn_setup setup = {0};
    bool described = qn_setup_init(&setup, model, options, UINT64_MAX, error) &&
                     qn_setup_describe(&setup, model, commands, text, error);
    qn_setup_release(&setup);
    return described;
}
