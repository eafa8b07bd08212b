// Opening a model, loading it and reporting on it, for every command that takes one.
#include "session.h"

#include <string.h>
#include <strings.h>

#include "clock.h"
#include "commands.h"
#include "input.h"
#include "output.h"

// ---- Downloads ------------------------------------------------------------------------------------------------------

typedef struct download {
    bool is_announced;
    double start;
    uint64_t start_bytes;
} download;

static void draw_download(const download *state, const qn_hub_progress *progress) {
    char detail[96];
    int length = snprintf(detail, sizeof detail, "%s", cli_byte_size(progress->done).text);

    double seconds = cli_seconds() - state->start;
    if (seconds > 0.5 && progress->done > state->start_bytes && progress->total >= progress->done) {
        double rate = (double)(progress->done - state->start_bytes) / seconds;
        uint64_t left = (uint64_t)((double)(progress->total - progress->done) / rate);
        snprintf(detail + length, sizeof detail - (size_t)length, ", %s/s, %u:%02u left",
                 cli_byte_size((uint64_t)rate).text, (unsigned)(left / 60), (unsigned)(left % 60));
    }
    cli_status_bar("", progress->done, progress->total, detail);
}

static void show_download(void *context, const qn_hub_progress *progress) {
    download *state = context;
    if (!state->is_announced) {
        cli_note("%s %s (%s)", progress->resumed > 0 ? "Resuming" : "Downloading", progress->file,
                 cli_byte_size(progress->total).text);
    }
    if (!state->is_announced || progress->done < state->start_bytes) {
        *state = (download){.is_announced = true, .start = cli_seconds(), .start_bytes = progress->done};
    }

    if (progress->finished) {
        state->is_announced = false;
        cli_status_clear();
    } else {
        draw_download(state, progress);
    }
}

static void show_notice(void *context, const char *line) {
    (void)context;
    cli_note("%s", line);
}

qn_hub_options cli_hub_options(const cli_settings *settings) {
    static download state; // there is one terminal, so one download is shown at a time
    return (qn_hub_options){
        .offline = settings->offline, .progress = show_download, .notice = show_notice, .context = &state};
}

// ---- Opening and loading --------------------------------------------------------------------------------------------

static void show_log(void *user_data, quern_log_level level, const char *message) {
    const cli_session *session = user_data;
    if (level == QUERN_LOG_WARNING) {
        cli_warn("%s", message);
    } else if (session->settings->verbose) {
        cli_note("%s", message);
    }
}

static bool show_load(void *user_data, uint64_t done, uint64_t total) {
    cli_session *session = user_data;
    int percent = done < total ? (int)(100 * (double)done / (double)total) : 100;
    if (percent != session->shown_percent) {
        session->shown_percent = percent;
        cli_status_bar("Loading", done, total, "");
    }
    return true;
}

bool cli_read_chat_template(const cli_settings *settings, cli_text *source, quern_error *error) {
    const char *path = settings->template_path;
    if (!path) {
        return true;
    }
    if (!cli_read_string(path, source, error)) {
        return false;
    }

    // A trial finds a file that is no template, before any download. Other faults may come from the lack of variables.
    quern_error cause;
    char *prompt = NULL;
    quern_status status = quern_render_template(NULL, source->data ? source->data : "", "{}", &prompt, NULL, &cause);
    quern_free(prompt);
    return status != QUERN_ERROR_FORMAT || cli_fail(error, status, "%s: %s", cli_input_name(path), cause.message);
}

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static bool check_profile_path(const char *path, quern_error *error) {
    return !path || has_extension(path, ".csv") || has_extension(path, ".json") ||
           cli_wrong_usage(error, "--profile takes a .csv file for counters or a .json file for a timeline, not '%s'",
                           path);
}

static bool complete_options(cli_session *session, quern_error *error) {
    quern_engine_options *options = &session->options;
    *options = session->settings->engine;
    options->chat_template = session->chat_template.data;
    options->on_log = show_log;
    options->on_progress = show_load;
    options->user_data = session;
    options->profile = session->settings->profile_path != NULL;

    // llama.cpp's word for "no GPU".
    if (options->devices && strcasecmp(options->devices, "none") == 0) {
        options->devices = "cpu";
    }

    const char *quant = session->source.quant;
    if (*quant && options->quant && strcasecmp(quant, options->quant) != 0) {
        return cli_wrong_usage(error, "%s asks for %s, but --quant for %s: give only one", session->argument, quant,
                               options->quant);
    }
    if (*quant) {
        options->quant = quant;
    }
    return cli_placement_complete(&session->placement, session->settings, options, error);
}

static bool open_draft_model(cli_session *session, const qn_hub_options *hub, quern_error *error) {
    const char *argument = session->settings->draft_model;
    qn_hub_model source;
    if (!qn_hub_resolve(argument, hub, &source, error)) {
        return false;
    }

    const char *quant = session->options.quant;
    if (*source.quant && (!quant || strcasecmp(source.quant, quant) != 0)) {
        return cli_wrong_usage(error,
                               "%s would be quantized while loading, and the draft model can only be quantized as the "
                               "main model is.\nGive --quant %s, or a GGUF file.",
                               argument, source.quant);
    }
    quern_status status = quern_model_open(source.path, &session->draft_model, error);
    session->options.draft_model = session->draft_model;
    return status == QUERN_OK;
}

// A model of no known family is left to the load, which says what is wrong with it.
static bool check_kind(const cli_session *session, cli_need need, quern_error *error) {
    const quern_model_info *info = &session->info;
    if (need == CLI_NEEDS_WEIGHTS && info->is_speech) {
        return cli_fail(error, QUERN_ERROR_UNSUPPORTED,
                        "%s is a speech model (%s), which takes audio.\nUse `quern transcribe`, or a language model.",
                        session->argument, info->family);
    }
    if (need == CLI_NEEDS_SPEECH && !info->is_speech && *info->family) {
        return cli_fail(error, QUERN_ERROR_UNSUPPORTED,
                        "%s is a language model (%s), which takes no audio.\n"
                        "Name a Whisper model, such as " CLI_DEFAULT_SPEECH_MODEL ".",
                        session->argument, info->family);
    }
    return true;
}

bool cli_session_open(cli_session *session, const cli_settings *settings, const char *argument, cli_need need,
                      quern_error *error) {
    *session = (cli_session){.settings = settings, .argument = argument};
    qn_hub_options hub = cli_hub_options(settings);
    hub.text_only = need == CLI_NEEDS_TEXT;

    if (!check_profile_path(settings->profile_path, error) ||
        !cli_read_chat_template(settings, &session->chat_template, error) ||
        !qn_hub_resolve(argument, &hub, &session->source, error) || !complete_options(session, error) ||
        quern_model_open(session->source.path, &session->model, error) != QUERN_OK) {
        return false;
    }
    quern_model_get_info(session->model, &session->info, sizeof session->info);
    return check_kind(session, need, error) && (!settings->draft_model || open_draft_model(session, &hub, error));
}

static void advise_keeping(cli_session *session) {
    quern_engine_stats stats;
    quern_engine_get_stats(session->engine, &stats, sizeof stats);
    if (stats.quantized_matrices == 0 || session->options.model_cache || session->has_advised) {
        return;
    }
    session->has_advised = true;
    if (session->info.is_speech || strcasecmp(session->options.quant, "Q8_N") == 0) { // no GGUF can hold these
        cli_note("Quantized while loading. To keep the result, add --model-cache DIR.");
    } else {
        cli_note("Quantized while loading. To keep the result, add --model-cache DIR, or run: "
                 "quern quantize %s OUT.gguf %s",
                 session->argument, session->options.quant);
    }
}

bool cli_session_load(cli_session *session, quern_error *error) {
    quern_engine_destroy(session->engine);
    session->engine = NULL;
    session->shown_percent = -1;

    quern_status status = quern_engine_create(session->model, &session->options, &session->engine, error);
    cli_status_clear();
    if (status == QUERN_OK) {
        advise_keeping(session);
    }
    return status == QUERN_OK;
}

uint32_t cli_session_context(const cli_session *session) {
    quern_engine_stats stats;
    quern_engine_get_stats(session->engine, &stats, sizeof stats);
    return stats.context;
}

void cli_session_close(cli_session *session) {
    quern_engine_destroy(session->engine);
    quern_model_close(session->model);
    quern_model_close(session->draft_model);
    cli_text_release(&session->chat_template);
    cli_placement_release(&session->placement);
    *session = (cli_session){0};
}

// ---- --stats and --profile ------------------------------------------------------------------------------------------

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
    bool ok = text || cli_out_of_memory(error);
    FILE *file = ok ? cli_create_file(path, error) : NULL;
    if (file) {
        fprintf(file, "%s\n", text);
    }
    ok = file && cli_finish_file(file, path, error);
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
              quern_engine_get_profile(session->engine, format, &text, &size, error) == QUERN_OK;

    FILE *file = ok ? cli_create_file(path, error) : NULL;
    if (file) {
        fwrite(text, 1, size, file);
    }
    ok = file && cli_finish_file(file, path, error);
    quern_free(text);
    return ok;
}

bool cli_session_write_reports(const cli_session *session, quern_error *error) {
    const cli_settings *settings = session->settings;
    return (!settings->stats_path || write_stats(session, settings->stats_path, error)) &&
           (!settings->profile_path || write_profile(session, settings->profile_path, error));
}
