// An engine's figures and its profile, as the public functions give them.
#include "base/checked.h"
#include "base/os.h"
#include "engine/boundary.h"
#include "engine/engine.h"
#include "engine/speech/speech.h"

static double mean_milliseconds(uint64_t nanoseconds, uint64_t count) {
    return count > 0 ? qn_milliseconds(nanoseconds) / (double)count : 0;
}

void quern_engine_get_stats(quern_engine *engine, quern_engine_stats *stats, size_t size) {
    const qn_engine_totals *totals = &engine->totals;

    pthread_mutex_lock(&engine->lock);
    quern_engine_stats ours = {
        .context = engine->setup.limits.positions,
        .ubatch = (uint32_t)qn_min(engine->setup.limits.rows[QN_AXIS_TOKENS],
                                   engine->setup.is_pipelined ? engine->setup.settings.step_tokens : UINT32_MAX),
        .parallel = engine->setup.capacity.sequences,
        .device_count = engine->setup.device_count,
        .running_requests = engine->running.count,
        .waiting_requests = engine->waiting.count,
        .state_bytes = qn_state_bytes_used(&engine->state) + engine->speech_bytes,
        .prompt_tokens = totals->prompt_tokens,
        .cached_tokens = totals->cached_tokens,
        .generated_tokens = totals->generated_tokens,
        .first_token_ms = mean_milliseconds(totals->first_token_time, totals->replies),
        .next_token_ms = mean_milliseconds(totals->next_token_time, totals->generated_tokens - totals->replies),
        .load_ms = qn_milliseconds(engine->load_time),
        .steps = engine->counts.steps,
        .plans_built = engine->counts.plans_built,
        .initializer_runs = engine->counts.initializer_runs,
        .preemptions = engine->preemptions,
        .quantized_matrices = engine->quantized_matrices,
        .drafted_tokens = engine->drafted_tokens,
        .accepted_tokens = engine->accepted_tokens,
        .model_cache_hits = engine->cache_hits,
        .model_cache_writes = engine->cache_writes,
    };
    pthread_mutex_unlock(&engine->lock);

    qn_export_struct(stats, size, &ours, sizeof ours);
}

bool quern_engine_get_device_stats(quern_engine *engine, size_t index, quern_device_stats *stats, size_t size) {
    if (index >= engine->setup.device_count) {
        return false;
    }

    pthread_mutex_lock(&engine->lock);
    qn_runner_device_counts counts = engine->counts.devices[index];
    pthread_mutex_unlock(&engine->lock);

    const qn_device_limits *limits = &engine->setup.device_limits[index];
    quern_device_stats ours = {
        .name = limits->name,
        .description = limits->description,
        .kernels = limits->kernels,
        .threads = limits->threads,
        .segments = counts.segments,
        .weight_bytes = engine->setup.needs[index].weights,
        .submits = counts.submits,
        .round_trips = counts.round_trips,
        .streamed_bytes = counts.streamed_bytes,
        .is_host = limits->is_host,
    };
    qn_export_struct(stats, size, &ours, sizeof ours);
    return true;
}

static bool report_profile(const qn_profile *profile, quern_profile_format format, qn_bytes *text, quern_error *error) {
    if (!profile) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "the engine has no profile: set `profile` in its options");
    }
    switch (format) {
    case QUERN_PROFILE_SUMMARY:
        return qn_profile_summary(profile, text, error);
    case QUERN_PROFILE_CSV:
        return qn_profile_csv(profile, text, error);
    case QUERN_PROFILE_TIMELINE:
        return qn_profile_timeline(profile, text, error);
    }
    return qn_fail(error, QUERN_ERROR_ARGUMENT, "%d is not a quern_profile_format", (int)format);
}

quern_status quern_engine_get_profile(quern_engine *engine, quern_profile_format format, char **text, size_t *text_size,
                                      quern_error *error) {
    quern_error cause;
    qn_bytes report = {0};
    if (engine->speech) {
        qn_speech_begin_turn(engine->speech);
    }
    pthread_mutex_lock(&engine->lock);
    bool reported = report_profile(engine->profile, format, &report, &cause);
    pthread_mutex_unlock(&engine->lock);
    if (engine->speech) {
        qn_speech_end_turn(engine->speech);
    }

    qn_hand_over_text(reported, &report, text, text_size);
    return qn_report(reported, &cause, error);
}
