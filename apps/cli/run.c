// `quern run`: gathers the prompt and the settings, then gives one answer or starts a chat.
#include <string.h>

#include "chat.h"
#include "commands.h"
#include "common/common.h"
#include "input.h"
#include "interrupt.h"
#include "output.h"
#include "reply.h"
#include "reports.h"
#include "template_checks.h"

// How long -p waits for the first byte from a pipe. Scripts and editors often leave one open and never write to it.
static const double pipe_patience_seconds = 1;

typedef struct run {
    const cli_settings *settings;
    double start;
    cli_session session;
    bool is_raw; // by --raw, or for want of a chat template
    cli_text prompt;
    cli_text system_prompt;
    cli_text schema; // of -jf
    cli_text stop_texts[CLI_MAX_LIST];
    const char *stop_strings[CLI_MAX_LIST];
    quern_sampling sampling;
    quern_request_options request; // all but the prompt
} run;

static bool has_prompt_flag(const cli_settings *settings) {
    return settings->prompt || settings->prompt_path;
}

static bool wants_chat(const cli_settings *settings) {
    return cli_is_terminal(stdin) && (!has_prompt_flag(settings) || settings->conversation);
}

// NULL if none was given.
static const char *flag_that_needs_template(const cli_settings *settings) {
    return settings->system_prompt        ? "-sys"
           : settings->system_prompt_path ? "-sysf"
           : settings->template_path      ? "--chat-template-file"
           : settings->template_kwargs    ? "--chat-template-kwargs"
           : settings->conversation       ? "-cnv"
                                          : NULL;
}

static bool check_flags(const cli_settings *settings, quern_error *error) {
    if (settings->system_prompt && settings->system_prompt_path) {
        return cli_wrong_usage(error, "give the system message with -sys or with -sysf, not both");
    }
    if (settings->json_schema && settings->json_schema_path) {
        return cli_wrong_usage(error, "give the schema with -j or with -jf, not both");
    }
    const char *needs_template = flag_that_needs_template(settings);
    if (settings->raw && needs_template) {
        return cli_wrong_usage(error, "%s needs the chat template, which --raw skips", needs_template);
    }
    if (settings->raw && wants_chat(settings)) {
        return cli_wrong_usage(error, "--raw needs a prompt to continue, from -p, -f or a pipe");
    }
    return true;
}

// ---- The prompt -----------------------------------------------------------------------------------------------------

// Adds a file after a blank line. The line end that closes a file is no part of a chat message; --raw keeps it.
static bool append_file(const run *state, const char *path, cli_text *message, quern_error *error) {
    cli_text file = {0};
    bool ok = cli_read_string(path, &file, error);
    if (ok && !state->settings->raw && file.size > 0 && file.data[file.size - 1] == '\n') {
        file.size -= file.size > 1 && file.data[file.size - 2] == '\r' ? 2 : 1;
    }
    if (ok && message->size > 0 && file.size > 0) {
        ok = cli_text_append_string(message, "\n\n", error);
    }
    ok = ok && cli_text_append(message, file.data, file.size, error);
    cli_text_release(&file);
    return ok;
}

static bool read_message(const run *state, const char *flag, const char *value, const char *path, cli_text *message,
                         quern_error *error) {
    bool escape = state->settings->escape && !state->settings->no_escape;
    return (!value || cli_read_argument(flag, value, escape, message, error)) &&
           (!path || append_file(state, path, message, error));
}

static bool read_prompts(run *state, quern_error *error) {
    const cli_settings *settings = state->settings;
    const char *path = has_prompt_flag(settings) || wants_chat(settings) ? settings->prompt_path : "-";
    if (!read_message(state, "-sys", settings->system_prompt, settings->system_prompt_path, &state->system_prompt,
                      error) ||
        !read_message(state, "-p", settings->prompt, path, &state->prompt, error)) {
        return false;
    }

    // An empty raw prompt is the model's BOS token alone, which the engine accepts or refuses.
    if (state->prompt.size > 0 || wants_chat(settings) || (settings->raw && settings->prompt)) {
        return true;
    }
    if (has_prompt_flag(settings)) {
        return cli_wrong_usage(error, "the prompt from %s is empty", path ? cli_input_name(path) : "-p");
    }
    return cli_wrong_usage(error, "no prompt: standard input is empty, and a chat needs a terminal.\n"
                                  "Give a prompt with -p TEXT or -f FILE.");
}

// For `cat notes.txt | quern run -p "Sum this up"`. It comes after the load, which hides most of the wait.
static bool add_piped_text(run *state, quern_error *error) {
    if (!state->settings->prompt || state->settings->prompt_path || cli_is_terminal(stdin)) {
        return true;
    }
    double seconds_left = state->start + pipe_patience_seconds - app_seconds();
    if (cli_input_is_ready(seconds_left > 0 ? (int)(seconds_left * 1000) : 0)) {
        return append_file(state, "-", &state->prompt, error);
    }
    cli_note("Nothing has come from standard input, so the prompt is -p alone. `-f -` waits for a slow pipe.");
    return true;
}

// ---- The request ----------------------------------------------------------------------------------------------------

static bool read_stop_strings(run *state, quern_error *error) {
    const cli_strings *given = &state->settings->stop_strings;
    for (size_t i = 0; i < given->count; i++) {
        if (!cli_read_argument("--stop", given->items[i], !state->settings->no_escape, &state->stop_texts[i], error)) {
            return false;
        }
        if (state->stop_texts[i].size == 0) {
            return cli_wrong_usage(error, "a stop string cannot be empty");
        }
        state->stop_strings[i] = state->stop_texts[i].data;
    }
    return true;
}

static bool read_schema(run *state, quern_error *error) {
    const char *given = state->settings->json_schema;
    const char *extension = given ? strrchr(given, '.') : NULL;
    if (extension && strcmp(extension, ".json") == 0) {
        return cli_wrong_usage(error, "-j takes the schema itself. For a file, use -jf %s", given);
    }

    const char *path = state->settings->json_schema_path;
    return !path ||
           (cli_read_string(path, &state->schema, error) &&
            (state->schema.size > 0 || cli_wrong_usage(error, "the schema in %s is empty", cli_input_name(path))));
}

static void prepare_request(run *state) {
    const cli_settings *settings = state->settings;
    quern_model_get_sampling(state->session.model, &state->sampling, sizeof state->sampling);
    cli_override_sampling(settings, &state->sampling);

    quern_request_options *request = &state->request;
    quern_request_options_init(request, sizeof *request);
    request->sampling = &state->sampling;
    request->stop_strings = state->stop_strings;
    request->stop_string_count = settings->stop_strings.count;
    request->max_tokens = settings->max_tokens < 0 ? -1 : settings->max_tokens;
    request->ignore_eos = settings->ignore_eos;
    request->show_special = settings->show_special;
    request->split_reasoning = !state->is_raw;
    request->json_schema = settings->json_schema_path ? state->schema.data : settings->json_schema;
    request->template_kwargs_json = settings->template_kwargs;
}

// ---- The model ------------------------------------------------------------------------------------------------------

// A base model continues the prompt, unless a flag asks for more than that.
static bool check_template(run *state, quern_error *error) {
    const cli_session *session = &state->session;
    state->is_raw = state->settings->raw || (cli_is_base_model(session) && !flag_that_needs_template(state->settings));
    if (state->is_raw || cli_check_template_exists(session, error)) {
        return true;
    }
    cli_error_advise(error, "With --raw the model continues a prompt, and needs no template.");

    // A model that cannot run at all has a worse fault to report.
    quern_error worse;
    if (quern_model_check(session->source.path, NULL, &worse) == QUERN_ERROR_UNSUPPORTED) {
        *error = worse;
    }
    return false;
}

static bool load_model(run *state, quern_error *error) {
    const cli_strings *operands = &state->settings->operands;
    if (operands->count == 0) {
        cli_note("No model was named, so this is a small one. For better answers, name a larger one:\n"
                 "  quern run HuggingFaceTB/SmolLM2-1.7B-Instruct:Q8_0");
    }

    cli_session *session = &state->session;
    const char *argument = operands->count > 0 ? operands->items[0] : CLI_DEFAULT_MODEL;
    if (!cli_session_open(session, state->settings, argument, CLI_NEEDS_WEIGHTS, error)) {
        if (strchr(argument, ' ') && !strchr(argument, '/') && !has_prompt_flag(state->settings)) {
            cli_error_advise(error, "If that was the prompt, put -p before it.");
        }
        return false;
    }
    if (!check_template(state, error) || !cli_session_load(session, error)) {
        return false;
    }

    cli_note("%s\ncontext of %s tokens, on %s", argument, cli_grouped(cli_session_context(session)).text,
             cli_devices_in_use(session->engine).text);
    if (state->is_raw && !state->settings->raw) {
        cli_note("This model has no chat template, so it continues your text and does not answer it, as with --raw.\n"
                 "-n limits how far it goes, and --chat-template-file gives it a template.");
    }
    return true;
}

// ---- Running --------------------------------------------------------------------------------------------------------

static bool answer(run *state, quern_finish *finish, quern_error *error) {
    if (!add_piped_text(state, error)) {
        return false;
    }
    quern_request_options request = state->request;
    *(state->is_raw ? &request.raw_prompt : &request.user_message) = state->prompt.data;
    request.system_message = state->system_prompt.data;

    cli_replied reply = {0};
    cli_catch_interrupts();
    bool ok = cli_reply(&state->session, &request, &reply, error);
    if (!ok && error->status == QUERN_ERROR_CONTEXT) {
        cli_error_advise(error, "-c sets the size of the context.");
    }
    *finish = reply.finish;
    cli_replied_release(&reply);
    return ok;
}

static bool converse(run *state, quern_error *error) {
    prepare_request(state);
    if (!state->is_raw && !cli_check_template_keeps_messages(&state->session, &state->request, error)) {
        return false;
    }

    quern_finish finish = QUERN_FINISH_NONE;
    bool ok = wants_chat(state->settings) ? cli_chat(&state->session, &state->request, state->is_raw,
                                                     state->system_prompt.data, state->prompt.data, error)
                                          : answer(state, &finish, error);

    return ok && cli_write_reports(&state->session, error) &&
           (finish != QUERN_FINISH_CANCELLED || app_fail(error, QUERN_ERROR_CANCELLED, "interrupted"));
}

bool cli_run(const cli_settings *settings, quern_error *error) {
    run state = {.settings = settings, .start = app_seconds()};
    bool ok = check_flags(settings, error) && read_stop_strings(&state, error) && read_schema(&state, error) &&
              read_prompts(&state, error) && load_model(&state, error) && converse(&state, error);

    cli_session_close(&state.session);
    cli_text_release(&state.prompt);
    cli_text_release(&state.system_prompt);
    cli_text_release(&state.schema);
    for (size_t i = 0; i < settings->stop_strings.count; i++) {
        cli_text_release(&state.stop_texts[i]);
    }
    return ok;
}
