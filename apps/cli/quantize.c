// `quern quantize`: writes a model as a quantized GGUF file.
#include <stdatomic.h>
#include <string.h>
#include <strings.h>

#include "commands.h"
#include "output.h"
#include "session.h"
#include "signals.h"

static atomic_int ending_signal;

typedef struct progress {
    int shown_percent;
    uint64_t total;
} progress;

static void note_signal(int number) {
    ending_signal = number;
}

static void show_warning(void *user_data, quern_log_level level, const char *message) {
    (void)user_data;
    cli_log(level, false, message);
}

static bool show_progress(void *user_data, uint64_t done, uint64_t total) {
    progress *state = user_data;
    int percent = (int)(100 * (double)done / (double)total);
    if (percent != state->shown_percent) {
        *state = (progress){percent, total};
        cli_status_bar("Quantizing", done, total, "");
    }
    return ending_signal == 0;
}

// Before anything is downloaded.
static bool check_quant(const char *quant, quern_error *error) {
    char choices[128] = "";
    for (size_t i = 0; quern_quant_name(i); i++) {
        if (strcasecmp(quant, quern_quant_name(i)) == 0) {
            return true;
        }
        snprintf(choices + strlen(choices), sizeof choices - strlen(choices), " %s", quern_quant_name(i));
    }
    return cli_wrong_usage(error, "cannot quantize to \"%.64s\". The choices:%s", quant, choices);
}

static bool write_model(const cli_session *session, const char *path, const char *quant, quern_error *error) {
    if (*session->source.quant && strcasecmp(session->source.quant, quant) != 0) {
        return cli_wrong_usage(error, "%s asks for %s, but TYPE is %s: give only one", session->argument,
                               session->source.quant, quant);
    }

    progress state = {.shown_percent = -1};
    quern_quantize_options options;
    quern_quantize_options_init(&options, sizeof options);
    options.threads = session->settings->engine.threads;
    options.on_log = show_warning;
    options.on_progress = show_progress;
    options.user_data = &state;

    // The signals that end a program wait until the unfinished file is deleted.
    cli_catch_signal(SIGINT, note_signal);
    cli_catch_signal(SIGTERM, note_signal);
    cli_catch_signal(SIGHUP, note_signal);
    quern_status status = quern_model_quantize(session->model, path, quant, &options, error);
    cli_status_clear();
    if (ending_signal != 0) {
        signal(ending_signal, SIG_DFL);
        raise(ending_signal);
    }

    if (status == QUERN_OK) {
        cli_note("Wrote %s (%s)", path, cli_byte_size(state.total).text);
    }
    return status == QUERN_OK;
}

bool cli_quantize(const cli_settings *settings, quern_error *error) {
    const char *const *operands = settings->operands.items;
    if (settings->operands.count < 3) {
        return cli_wrong_usage(error, "`quantize` needs %s. For example:\n%s", settings->command->usage,
                               settings->command->example);
    }

    cli_session session = {0};
    bool ok = check_quant(operands[2], error) &&
              cli_session_open(&session, settings, operands[0], CLI_NEEDS_WEIGHTS, error) &&
              write_model(&session, operands[1], operands[2], error);
    cli_session_close(&session);
    return ok;
}
