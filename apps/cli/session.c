// Opening a model and loading it, for every command that takes one.
#include "session.h"

#include <string.h>
#include <strings.h>

#include "commands.h"
#include "downloads.h"
#include "input.h"
#include "output.h"
#include "reports.h"

static void show_log(void *user_data, quern_log_level level, const char *message) {
    const cli_session *session = user_data;
    cli_log(level, session->settings->verbose, message);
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
    return status != QUERN_ERROR_FORMAT || app_fail(error, status, "%s: %s", cli_input_name(path), cause.message);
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
        return app_fail(error, QUERN_ERROR_UNSUPPORTED,
                        "%s is a speech model (%s), which takes audio.\nUse `quern transcribe`, or a language model.",
                        session->argument, info->family);
    }
    if (need == CLI_NEEDS_SPEECH && !info->is_speech && *info->family) {
        return app_fail(error, QUERN_ERROR_UNSUPPORTED,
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

    if (!cli_check_profile_path(settings->profile_path, error) ||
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
