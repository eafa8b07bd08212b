// Drives the engine for one request, and shows its text and figures.
#include "reply.h"

#include "common/common.h"
#include "interrupt.h"
#include "output.h"

// A prompt that is read sooner gets no bar, which would only flicker.
static const double quiet_seconds = 0.3;

// Reasoning has a line before it and one after, so that it stands apart where there is no colour too.
typedef struct display {
    bool is_thinking;
    bool is_mid_line; // of whichever came last
} display;

static void end_thinking(display *shown) {
    if (shown->is_thinking) {
        cli_write_aside("\n", shown->is_mid_line);
        cli_note("[end of thinking]");
        *shown = (display){0};
    }
}

static void show_piece(display *shown, const quern_piece *piece) {
    if (piece->reasoning_size > 0) {
        if (!shown->is_thinking) {
            cli_write_aside("\n", shown->is_mid_line && cli_is_terminal(stdout));
            cli_note("[thinking]");
        }
        cli_write_aside(piece->reasoning, piece->reasoning_size);
        *shown = (display){true, piece->reasoning[piece->reasoning_size - 1] != '\n'};
    }
    if (piece->text_size > 0) {
        end_thinking(shown);
        cli_write(piece->text, piece->text_size);
        shown->is_mid_line = piece->text[piece->text_size - 1] != '\n';
    }
}

static bool stream(quern_engine *engine, quern_request *request, display *shown, quern_result *result,
                   quern_error *error) {
    double start = app_seconds();
    do {
        quern_engine_step(engine);
        if (quern_request_get_result(request, result, sizeof *result, error) != QUERN_OK) {
            return false;
        }

        quern_piece piece;
        while (quern_request_poll(request, &piece, sizeof piece)) {
            show_piece(shown, &piece);
        }
        if (!cli_flush(error)) {
            return false;
        }
        if (result->processed_tokens < result->prompt_tokens && app_seconds() - start > quiet_seconds) {
            cli_status_bar("Reading the prompt", result->processed_tokens, result->prompt_tokens, "");
        }
    } while (result->finish == QUERN_FINISH_NONE);
    return true;
}

// A pipe always gets one newline, so that a script can tell it from the reply's own.
static void end_line(const display *shown) {
    if (shown->is_mid_line || !cli_is_terminal(stdout)) {
        cli_write("\n", 1);
    }
    fflush(stdout);
}

static void explain_finish(const cli_session *session, const quern_request_options *options,
                           const quern_result *result) {
    if (result->finish == QUERN_FINISH_CANCELLED) {
        cli_note("Stopped.");
    } else if (result->finish == QUERN_FINISH_LENGTH && (int64_t)result->generated_tokens == options->max_tokens) {
        bool only_thought = result->text_size == 0 && result->reasoning_size > 0;
        cli_note("The reply reached the limit of -n%s.",
                 only_thought ? " before any answer, since thinking counts too" : "");
    } else if (result->finish == QUERN_FINISH_LENGTH) {
        cli_warn("the reply was cut short, because the context of %s tokens is full. -c sets its size.",
                 cli_grouped(cli_session_context(session)).text);
    }
}

static void show_figures(const quern_result *result) {
    if (result->generated_tokens == 0) {
        return;
    }
    char cached[48] = "";
    if (result->cached_tokens > 0) {
        snprintf(cached, sizeof cached, " (%s cached)", cli_grouped(result->cached_tokens).text);
    }
    char rate[48] = "";
    if (result->generated_tokens > 1 && result->generation_ms > 0) {
        snprintf(rate, sizeof rate, " at %.1f tokens/s", (result->generated_tokens - 1) * 1000 / result->generation_ms);
    }
    cli_note("prompt %s%s, first token in %.0f ms, reply %s%s", cli_grouped(result->prompt_tokens).text, cached,
             result->first_token_ms, cli_grouped(result->generated_tokens).text, rate);
}

bool cli_reply(cli_session *session, const quern_request_options *options, cli_replied *replied, quern_error *error) {
    quern_request *request = NULL;
    if (quern_engine_submit(session->engine, options, &request, error) != QUERN_OK) {
        return false;
    }

    quern_result result = {0};
    display shown = {0};
    cli_interrupt_cancels(request);
    bool ok = stream(session->engine, request, &shown, &result, error);
    cli_interrupt_cancels(NULL);
    cli_take_interrupt();

    end_thinking(&shown);
    if (ok || result.text_size > 0) {
        end_line(&shown);
    }
    ok = ok && cli_flush(error) && cli_text_append(&replied->answer, result.text, result.text_size, error) &&
         cli_text_append(&replied->reasoning, result.reasoning, result.reasoning_size, error);
    if (ok) {
        explain_finish(session, options, &result);
        show_figures(&result);
        if (session->settings->verbose) {
            cli_note("seed %lld", (long long)result.seed);
        }
    }
    replied->finish = result.finish;
    quern_request_release(request);
    return ok;
}

void cli_replied_release(cli_replied *replied) {
    cli_text_release(&replied->answer);
    cli_text_release(&replied->reasoning);
}
