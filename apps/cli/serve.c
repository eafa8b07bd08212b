// `quern serve`: listens, loads the models, and serves them until a signal comes.
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "input.h"
#include "output.h"
#include "reports.h"
#include "server/server.h"
#include "signals.h"
#include "template_checks.h"

enum {
    DEFAULT_PARALLEL = 16,
    SIGNAL_CHECK_MS = 1000, // bounds the delay for a signal that comes just before a wait
};

// Strings that were cut out of texts of their own. A zeroed one is empty.
typedef struct word_list {
    cli_strings words;
    cli_text copies[CLI_MAX_LIST];
} word_list;

typedef struct served {
    cli_session session;
    word_list names;
} served;

typedef struct serving {
    const cli_settings *settings;
    word_list keys;
    word_list hosts;
    word_list origins;
    server *server;
    served *models; // [operands]
    server_model_options *options;
} serving;

// ---- Lists ----------------------------------------------------------------------------------------------------------

static bool add_word(word_list *list, const char *flag, const char *word, size_t size, quern_error *error) {
    if (list->words.count == CLI_MAX_LIST) {
        return cli_wrong_usage(error, "%s takes at most %d values", flag, CLI_MAX_LIST);
    }
    cli_text *copy = &list->copies[list->words.count];
    bool ok = cli_text_append(copy, word, size, error);
    list->words.items[list->words.count++] = copy->data;
    return ok;
}

// Adds the words between `separators`, without the spaces around them. In a file, a line that starts with # is none.
// There must be one at least: an unset variable in `--api-key "$KEY"` must not open the server to all.
static bool add_words(word_list *list, const char *flag, const char *text, const char *separators, quern_error *error) {
    size_t before = list->words.count;
    bool ok = true;
    while (ok && *text) {
        text += strspn(text, " \t");
        size_t whole = strcspn(text, separators);
        size_t size = *text == '#' && *separators != ',' ? 0 : whole;
        while (size > 0 && strchr(" \t", text[size - 1])) {
            size--;
        }
        ok = size == 0 || add_word(list, flag, text, size, error);
        text += whole + (text[whole] != '\0');
    }
    return ok && (list->words.count > before || cli_wrong_usage(error, "what %s gives is empty", flag));
}

static bool add_lists(word_list *list, const char *flag, const cli_strings *given, quern_error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < given->count; i++) {
        ok = add_words(list, flag, given->items[i], ",", error);
    }
    return ok;
}

static server_strings strings_of(const word_list *list) {
    return (server_strings){list->words.items, list->words.count};
}

static void release_words(word_list *list) {
    for (size_t i = 0; i < list->words.count; i++) {
        cli_text_release(&list->copies[i]);
    }
}

// ---- Listening ------------------------------------------------------------------------------------------------------

static bool read_keys(serving *state, quern_error *error) {
    const cli_serve_settings *flags = &state->settings->serve;
    cli_text file = {0};
    bool ok = add_lists(&state->keys, "--api-key", &flags->api_keys, error) &&
              (!flags->api_key_path ||
               (cli_read_string(flags->api_key_path, &file, error) &&
                add_words(&state->keys, "--api-key-file", file.data ? file.data : "", "\r\n", error)));
    cli_text_release(&file);
    return ok;
}

static void show_log(void *user_data, quern_log_level level, const char *message) {
    const serving *state = user_data;
    cli_log(level, state->settings->verbose, message);
}

static bool start_listening(serving *state, quern_error *error) {
    const cli_serve_settings *flags = &state->settings->serve;
    if (!read_keys(state, error) || !add_lists(&state->hosts, "--allow-host", &flags->allowed_hosts, error) ||
        !add_lists(&state->origins, "--allow-origin", &flags->allowed_origins, error)) {
        return false;
    }

    server_options options = {
        .host = flags->host ? flags->host : "127.0.0.1",
        .port = (uint16_t)flags->port,
        .api_keys = strings_of(&state->keys),
        .allowed_hosts = strings_of(&state->hosts),
        .allowed_origins = strings_of(&state->origins),
        .no_page = flags->no_page,
        .max_connections = flags->max_connections,
        .max_queue = flags->max_queue,
        .idle_seconds = flags->idle_seconds,
        .ping_seconds = flags->ping_seconds,
        .on_log = show_log,
        .user_data = state,
    };
    if (!server_create(&options, &state->server, error)) {
        return false;
    }
    if (!server_is_local(state->server) && options.api_keys.count == 0) {
        cli_warn("other machines can reach %s, and it asks for no key. Set one with --api-key or --api-key-file.",
                 server_url(state->server));
    }
    printf("%s\n", server_url(state->server));
    return cli_flush(error);
}

// ---- Models ---------------------------------------------------------------------------------------------------------

// The hub's name for it, or else the last part of its path.
static bool add_own_name(served *model, quern_error *error) {
    const cli_session *session = &model->session;
    if (*session->source.name) {
        return add_word(&model->names, "--alias", session->source.name, strlen(session->source.name), error);
    }

    const char *end = session->argument + strlen(session->argument);
    while (end > session->argument + 1 && end[-1] == '/') {
        end--;
    }
    const char *start = end - 1;
    while (start > session->argument && start[-1] != '/') {
        start--;
    }
    return add_word(&model->names, "--alias", start, (size_t)(end - start), error);
}

static bool check_names(const serving *state, size_t index, quern_error *error) {
    const cli_strings *names = &state->models[index].names.words;
    for (size_t earlier = 0; earlier < index; earlier++) {
        const cli_strings *taken = &state->models[earlier].names.words;
        for (size_t pair = 0; pair < names->count * taken->count; pair++) {
            const char *name = names->items[pair % names->count];
            if (strcmp(name, taken->items[pair / names->count]) == 0) {
                return cli_wrong_usage(error, "two models would be called '%s'. Give each its own --alias.", name);
            }
        }
    }
    return true;
}

static bool open_model(serving *state, size_t index, quern_error *error) {
    const cli_settings *settings = state->settings;
    const cli_strings *aliases = &settings->serve.aliases;
    served *model = &state->models[index];
    return cli_session_open(&model->session, settings, settings->operands.items[index], CLI_NEEDS_ANY_WEIGHTS, error) &&
           (index < aliases->count ? add_words(&model->names, "--alias", aliases->items[index], ",", error)
                                   : add_own_name(model, error)) &&
           check_names(state, index, error);
}

// Beside a language model, the flags that suit only one kind or the other are the language model's.
static void fit_options(cli_session *session, bool is_alone) {
    quern_engine_options *options = &session->options;
    if (!session->info.is_speech) {
        options->parallel = options->parallel ? options->parallel : DEFAULT_PARALLEL;
    } else if (!is_alone) {
        options->parallel = 0;
        options->context = 0;
        options->chat_template = NULL;
        options->draft_model = NULL;
        options->cache_type_k = NULL;
        options->cache_type_v = NULL;
    }
}

// A fault that every chat would meet is better shown now. Text completions need no template.
static bool check_template(const cli_session *session, quern_error *error) {
    quern_error missing;
    if (!cli_check_template_exists(session, &missing)) {
        cli_warn("%s\nUntil then it serves only /v1/completions.", missing.message);
        return true;
    }
    quern_request_options request;
    quern_request_options_init(&request, sizeof request);
    request.template_kwargs_json = session->settings->template_kwargs;
    return cli_check_template_keeps_messages(session, &request, error);
}

static bool load_model(serving *state, size_t index, quern_error *error) {
    const cli_settings *settings = state->settings;
    served *model = &state->models[index];
    cli_session *session = &model->session;
    fit_options(session, settings->operands.count == 1);
    if (!cli_session_load(session, error) || (!session->info.is_speech && !check_template(session, error))) {
        return false;
    }

    const char *thinking = settings->serve.reasoning;
    const char *format = settings->serve.reasoning_format;
    server_model_options *options = &state->options[index];
    *options = (server_model_options){
        .names = strings_of(&model->names),
        .model = session->model,
        .engine = session->engine,
        .max_tokens = settings->max_tokens < 0 ? -1 : settings->max_tokens,
        .ignore_eos = settings->ignore_eos,
        .thinking = !thinking || strcmp(thinking, "auto") == 0 ? SERVER_THINKING_AUTO
                    : strcmp(thinking, "on") == 0              ? SERVER_THINKING_ON
                                                               : SERVER_THINKING_OFF,
        .splits_reasoning = !format || strcmp(format, "none") != 0,
        .prefills = !settings->serve.no_prefill,
        .template_kwargs_json = settings->template_kwargs,
    };
    quern_model_get_sampling(session->model, &options->sampling, sizeof options->sampling);
    cli_override_sampling(settings, &options->sampling);

    quern_engine_stats stats;
    quern_engine_get_stats(session->engine, &stats, sizeof stats);
    if (session->info.is_speech) {
        cli_note("%s: speech, on %s", options->names.items[0], cli_devices_in_use(session->engine).text);
    } else {
        cli_note("%s: context of %s tokens, %u at once, on %s", options->names.items[0],
                 cli_grouped(stats.context).text, stats.parallel, cli_devices_in_use(session->engine).text);
    }
    return true;
}

// All are opened first, so that a mistake in the last name shows before the first load.
static bool load_models(serving *state, quern_error *error) {
    size_t count = state->settings->operands.count;
    state->models = calloc(count, sizeof *state->models);
    state->options = calloc(count, sizeof *state->options);
    bool ok = (state->models && state->options) || app_out_of_memory(error);
    for (size_t i = 0; ok && i < count; i++) {
        ok = open_model(state, i, error);
    }
    for (size_t i = 0; ok && i < count; i++) {
        ok = load_model(state, i, error);
    }
    return ok;
}

// ---- Serving --------------------------------------------------------------------------------------------------------

static volatile sig_atomic_t is_told_to_stop;

// The next one ends the program at once.
static void on_signal(int number) {
    (void)number;
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    is_told_to_stop = true;
}

static bool serve(serving *state, quern_error *error) {
    cli_catch_signal(SIGINT, on_signal);
    cli_catch_signal(SIGTERM, on_signal);
    if (!server_open(state->server, state->options, state->settings->operands.count, error)) {
        return false;
    }

    cli_note("Serving at %s", server_url(state->server));
    while (!is_told_to_stop) {
        poll(NULL, 0, SIGNAL_CHECK_MS);
    }
    cli_note("Stopping once the running replies have finished. Another signal stops at once.");
    return true;
}

static bool check_flags(const cli_settings *settings, quern_error *error) {
    if (settings->serve.aliases.count > settings->operands.count) {
        return cli_wrong_usage(error, "there is more than one --alias for each model. Give a model's names as one "
                                      "list: --alias first,second");
    }

    // Any template will do to find out whether they are a JSON object.
    quern_error cause;
    char *text = NULL;
    bool ok = !settings->template_kwargs ||
              quern_render_template(NULL, "{{ 1 }}", settings->template_kwargs, &text, NULL, &cause) == QUERN_OK ||
              cli_wrong_usage(error, "--chat-template-kwargs: %s", cause.message);
    quern_free(text);
    return ok;
}

bool cli_serve(const cli_settings *settings, quern_error *error) {
    serving state = {.settings = settings};
    bool ok = check_flags(settings, error) && start_listening(&state, error) && load_models(&state, error) &&
              serve(&state, error);
    server_destroy(state.server);
    ok = ok && cli_write_reports(&state.models[0].session, error);

    for (size_t i = 0; state.models && i < settings->operands.count; i++) {
        cli_session_close(&state.models[i].session);
        release_words(&state.models[i].names);
    }
    free(state.models);
    free(state.options);
    release_words(&state.keys);
    release_words(&state.hosts);
    release_words(&state.origins);
    return ok;
}
