// Writes an engine's counts as JSON, and its profile.
#include "reports.h"

#include <string.h>
#include <strings.h>

#include "json_values.h"
#include "output.h"
#include "result_file.h"

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool cli_check_profile_path(const char *path, quern_error *error) {
    return !path || has_extension(path, ".csv") || has_extension(path, ".json") ||
           cli_wrong_usage(error, "--profile takes a .csv file for counters or a .json file for a timeline, not '%s'",
                           path);
}

static bool add_device_stats(quern_engine *engine, json_object *root) {
    json_object *list = json_object_new_array();
    bool ok = cli_json_add(root, "devices", list);

    quern_device_stats stats;
    for (size_t i = 0; ok && quern_engine_get_device_stats(engine, i, &stats, sizeof stats); i++) {
        json_object *device = json_object_new_object();
        ok = cli_json_push(list, device) && cli_json_add(device, "name", cli_json_string(stats.name)) &&
             cli_json_add(device, "kernels", cli_json_string(stats.kernels)) &&
             cli_json_add_count(device, "threads", stats.threads) &&
             cli_json_add_count(device, "segments", stats.segments) &&
             cli_json_add_count(device, "submits", stats.submits) &&
             cli_json_add_count(device, "round_trips", stats.round_trips) &&
             cli_json_add_count(device, "streamed_bytes", stats.streamed_bytes);
    }
    return ok;
}

static bool add_stats(quern_engine *engine, json_object *root) {
    quern_engine_stats stats;
    quern_engine_get_stats(engine, &stats, sizeof stats);
    return cli_json_add_count(root, "prompt_tokens", stats.prompt_tokens) &&
           cli_json_add_count(root, "cached_tokens", stats.cached_tokens) &&
           cli_json_add_count(root, "generated_tokens", stats.generated_tokens) &&
           cli_json_add_count(root, "drafted_tokens", stats.drafted_tokens) &&
           cli_json_add_count(root, "accepted_tokens", stats.accepted_tokens) &&
           cli_json_add(root, "load_ms", cli_json_real(stats.load_ms, 3)) &&
           cli_json_add_count(root, "model_cache_hits", stats.model_cache_hits) &&
           cli_json_add_count(root, "model_cache_writes", stats.model_cache_writes) &&
           cli_json_add(root, "first_token_ms", cli_json_real(stats.first_token_ms, 3)) &&
           cli_json_add(root, "next_token_ms", cli_json_real(stats.next_token_ms, 3)) &&
           cli_json_add_count(root, "state_bytes", stats.state_bytes) &&
           cli_json_add_count(root, "steps", stats.steps) &&
           cli_json_add_count(root, "plans_built", stats.plans_built) &&
           cli_json_add_count(root, "initializer_runs", stats.initializer_runs) && add_device_stats(engine, root);
}

static bool add_speech_stats(const quern_transcription_stats *stats, json_object *root) {
    return cli_json_add_count(root, "generated_tokens", stats->generated_tokens) &&
           cli_json_add(root, "audio_seconds", cli_json_real(stats->fed_seconds, 3)) &&
           cli_json_add_count(root, "windows", stats->windows) &&
           cli_json_add_count(root, "silent_windows", stats->silent_windows) &&
           cli_json_add_count(root, "fallbacks", stats->fallbacks) &&
           cli_json_add(root, "encode_ms", cli_json_real(stats->encode_ms, 3)) &&
           cli_json_add(root, "decode_ms", cli_json_real(stats->decode_ms, 3));
}

static bool write_stats(const cli_session *session, const char *path, quern_error *error) {
    json_object *root = json_object_new_object();
    bool is_filled =
        add_stats(session->engine, root) && (!session->info.is_speech || add_speech_stats(&session->speech, root));
    char *text = is_filled ? qn_tree_text(root, true) : NULL;
    cli_text line = {0};
    bool ok = (text || app_out_of_memory(error)) && cli_text_append_string(&line, text, error) &&
              cli_text_append_string(&line, "\n", error) && cli_write_file(path, line.data, line.size, error);
    cli_text_release(&line);
    quern_free(text);
    json_object_put(root);
    return ok;
}

static bool show_profile_summary(const cli_session *session, quern_error *error) {
    char *text = NULL;
    if (quern_engine_get_profile(session->engine, QUERN_PROFILE_SUMMARY, &text, NULL, error) != QUERN_OK) {
        return false;
    }
    for (const char *line = text, *end = NULL; (end = strchr(line, '\n')); line = end + 1) {
        cli_note("%.*s", (int)(end - line), line);
    }
    quern_free(text);
    return true;
}

static bool write_profile(const cli_session *session, const char *path, quern_error *error) {
    quern_profile_format format = has_extension(path, ".csv") ? QUERN_PROFILE_CSV : QUERN_PROFILE_TIMELINE;
    char *text = NULL;
    size_t size = 0;
    bool ok = show_profile_summary(session, error) &&
              quern_engine_get_profile(session->engine, format, &text, &size, error) == QUERN_OK &&
              cli_write_file(path, text, size, error);
    quern_free(text);
    return ok;
}

bool cli_write_reports(const cli_session *session, quern_error *error) {
    const cli_settings *settings = session->settings;
    return (!settings->stats_path || write_stats(session, settings->stats_path, error)) &&
           (!settings->profile_path || write_profile(session, settings->profile_path, error));
}
