// Finds out, before the first message, whether a chat template is missing or would lose a message.
#include "template_checks.h"

#include <string.h>
#include <unistd.h>

#include "input.h"
#include "output.h"

// `path` is a model's folder, or its config.json or a safetensors file in it.
static bool folder_has(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    const char *extension = strrchr(path, '.');
    char file[2 * QN_HUB_PATH_SIZE];
    if (extension && (strcmp(extension, ".safetensors") == 0 || strcmp(extension, ".json") == 0)) {
        snprintf(file, sizeof file, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
    } else {
        snprintf(file, sizeof file, "%s/%s", path, name);
    }
    return access(file, F_OK) == 0;
}

static bool is_partial_copy(const char *path) {
    return folder_has(path, "tokenizer.json") && !folder_has(path, "tokenizer_config.json");
}

bool cli_is_base_model(const cli_session *session) {
    return !session->info.has_chat_template && !is_partial_copy(session->source.path);
}

bool cli_check_template_exists(const cli_session *session, quern_error *error) {
    if (session->settings->template_path || session->info.has_chat_template) {
        return true;
    }
    if (is_partial_copy(session->source.path)) {
        return app_fail(error, QUERN_ERROR_TEMPLATE,
                        "%s has no chat template: tokenizer_config.json is missing.\n"
                        "Copy it, and any chat_template.jinja, from the model's repository, or give a template with "
                        "--chat-template-file.",
                        session->argument);
    }
    return app_fail(error, QUERN_ERROR_TEMPLATE,
                    "%s has no chat template, so it is probably a base model and not made for chat.\n"
                    "Give a template with --chat-template-file.",
                    session->argument);
}

// Whether the prompt stays the same when the user's message changes. A template that fails is not
// judged: the real request will report that.
static bool is_left_out(quern_engine *engine, quern_request_options *request) {
    static const char *const trials[] = {"Hello", "Answer in 3 words."};
    int32_t *tokens[2] = {NULL, NULL};
    size_t counts[2] = {0, 0};
    bool is_same = true;
    for (size_t i = 0; is_same && i < APP_COUNT(trials); i++) {
        request->user_message = trials[i];
        is_same = quern_engine_tokenize(engine, request, &tokens[i], &counts[i], NULL) == QUERN_OK;
    }

    is_same = is_same && counts[0] == counts[1] &&
              (counts[0] == 0 || memcmp(tokens[0], tokens[1], counts[0] * sizeof *tokens[0]) == 0);
    quern_free(tokens[0]);
    quern_free(tokens[1]);
    return is_same;
}

bool cli_check_template_keeps_messages(const cli_session *session, const quern_request_options *request,
                                       quern_error *error) {
    const char *path = session->settings->template_path;
    const char *owner = path ? cli_input_name(path) : session->argument;

    quern_request_options trial = *request;
    if (is_left_out(session->engine, &trial)) {
        return app_fail(error, QUERN_ERROR_TEMPLATE,
                        "%s: the chat template leaves out the user's message.\n"
                        "Give a Jinja template that reads `messages` with --chat-template-file, or use --raw.",
                        owner);
    }
    return true;
}
