// An engine's options, checked and with their defaults filled in.
#ifndef QN_ENGINE_SETUP_SETTINGS_H
#define QN_ENGINE_SETUP_SETTINGS_H

#include "base/pool.h"
#include "models/model.h"
#include "plan/runner.h"

enum {
    QN_MAX_PARALLEL = 1024,
    QN_MAX_STEP_TOKENS = 65536,
};

typedef enum qn_feature {
    QN_FEATURE_REUSE,
    QN_FEATURE_FUSION,
    QN_FEATURE_STATE_INIT,
    QN_FEATURE_SPECULATION,
    QN_FEATURE_PREFIX_CACHE,
    QN_FEATURE_COUNT,
} qn_feature;

typedef char qn_list_item[32];

typedef struct qn_settings {
    quern_engine_options options; // its strings are the caller's, and last only while the engine is made
    qn_model_options model;
    qn_list_item devices[QN_MAX_DEVICES]; // that the options name
    uint32_t device_count;
    bool disabled[QN_FEATURE_COUNT];
    uint32_t batch_tokens; // in a pipelined step, whose chunks then have `step_tokens`
    uint32_t step_tokens;
    uint32_t most_step_tokens; // that it may grow to, for streaming
    uint32_t parallel;
} qn_settings;

// An empty option means the default, as NULL does.
static inline bool qn_is_given(const char *text) {
    return text && *text;
}

// `options` may be NULL.
bool qn_settings_read(qn_settings *settings, const quern_engine_options *options, quern_error *error);

void qn_settings_log(const qn_settings *settings, quern_log_level level, const char *format, ...) QN_PRINTF(3, 4);

#endif
