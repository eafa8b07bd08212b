// Runs a model with its work split between an accelerator and the CPU in each way, against the CPU alone.
#ifndef QN_TESTS_SPLITS_H
#define QN_TESTS_SPLITS_H

#include "support/engine_testing.h"

// Stand-ins named gpu0 and gpu1, which compute as the CPU does, and then the registry's own devices.
typedef struct stand_ins {
    uint32_t count;
    uint64_t memory[2]; // 0: plenty
    uint64_t missing_ops;
    bool cannot_stream;
    bool named_only;
    bool is_broken; // gpu0 does not open
} stand_ins;

// It lasts until the next call.
const qn_device_source *stand_in_source(stand_ins devices);

// `source` may be NULL for the registry.
quern_engine *create_engine_on(const quern_model *model, const quern_engine_options *options,
                               const qn_device_source *source);

// The tiny "granitemoe", with experts of 32 hidden values.
quern_model *open_moe_model(uint32_t layers, uint32_t experts, uint32_t chosen);

// What `quern plan` would print. It lasts until the next call.
const char *plan_text(const quern_model *model, const quern_engine_options *options, const qn_device_source *source);

// For an engine's options: appends each warning to the `logged` that is their user data.
typedef struct logged {
    char text[2048];
} logged;

void keep_warning(void *user_data, quern_log_level level, const char *message);

void assert_contains(const char *text, const char *part);

// Zeroed if the engine has no such device.
quern_device_stats device_stats_of(quern_engine *engine, const char *name);

// Runs a prompt of `length` tokens and three more that are forced. `record` may be NULL.
void run_prompt(quern_engine *engine, uint32_t length, uint64_t seed, logit_record *record);

// Fails unless each split of a tiny model uses `device` as it should, and has at most this NMSE from the logits of the
// device `baseline`. `quant` may be NULL.
void assert_splits_match(const char *variant, const char *quant, const char *device, const qn_device_source *source,
                         const char *baseline, double tolerance);

#endif
