// From a request's options to the tokens of its prompt.
#include "engine/request/prompt.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "text/tools/fit.h"
#include "text/tools/json_edits.h"

static const qn_encode_options whole_prompt = {.add_bos = true, .parse_special = true};

static bool add_message(json_object *messages, const char *role, const char *content, quern_error *error) {
    size_t size = strlen(content);
    if (size >= INT_MAX) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "the %s message is %s, and the limit is 2 GiB", role,
                       qn_byte_size(size).text);
    }
    size_t valid = qn_utf8_valid_length(content, size);
    if (valid < size) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "the %s message is not UTF-8, at byte %s", role,
                       qn_grouped(valid).text);
    }

    json_object *message = json_object_new_object();
    return qn_json_push(messages, message, error) && qn_json_set_text(message, "role", role, error) &&
           qn_json_set_text(message, "content", content, error);
}

// The caller releases `*array` even after a failure.
static bool parse_array(const char *json, const char *name, json_object **array, quern_error *error) {
    if (!qn_json_parse(json, strlen(json), array, error)) {
        qn_error_prefix(error, "the %s", name);
        return false;
    }
    return json_object_is_type(*array, json_type_array) ||
           qn_fail(error, QUERN_ERROR_ARGUMENT, "the %s must be a JSON array", name);
}

static bool read_messages(const quern_request_options *options, json_object **messages, quern_error *error) {
    if (options->messages_json) {
        return parse_array(options->messages_json, "messages", messages, error);
    }

    *messages = json_object_new_array();
    return (*messages || qn_fail(error, QUERN_ERROR_MEMORY, "out of memory for the conversation")) &&
           (!options->system_message || add_message(*messages, "system", options->system_message, error)) &&
           add_message(*messages, "user", options->user_message, error);
}

static bool read_variables(const quern_request_options *options, json_object **variables, quern_error *error) {
    const char *further = options->template_kwargs_json ? options->template_kwargs_json : "{}";
    *variables = qn_json_parse_object(further, strlen(further), 0, error);
    if (!*variables) {
        qn_error_prefix(error, "the template's further variables");
        return false;
    }
    return !qn_json_member(*variables, "messages") ||
           qn_fail(error, QUERN_ERROR_ARGUMENT, "the template's further variables may not set \"messages\"");
}

// Some templates take an empty list for one with tools, so they get none.
static bool read_tools(const quern_request_options *options, json_object *variables, qn_arena *arena, qn_prompt *prompt,
                       quern_error *error) {
    return !options->tools_json ||
           (parse_array(options->tools_json, "tools", &prompt->tools, error) &&
            qn_toolset_read(&prompt->toolset, prompt->tools, arena, error) &&
            (prompt->toolset.count == 0 || qn_json_set(variables, "tools", json_object_get(prompt->tools), error)));
}

static bool encode_chat(const quern_engine *engine, const quern_request_options *options, qn_arena *arena,
                        qn_prompt *prompt, quern_error *error) {
    qn_fitting fitting = {
        .chat = engine->chat ? engine->chat : qn_model_template(engine->model, error),
        .traits = &engine->traits,
        .parses_calls = options->parse_tool_calls,
    };
    if (!fitting.chat) {
        return false;
    }

    json_object *variables = NULL;
    json_object *messages = NULL;
    qn_conversation conversation = {0};
    bool is_read = read_variables(options, &variables, error) && read_messages(options, &messages, error) &&
                   qn_conversation_read(&conversation, messages, error) &&
                   read_tools(options, variables, arena, prompt, error);
    if (!is_read && error->status == QUERN_ERROR_FORMAT) {
        error->status = QUERN_ERROR_ARGUMENT; // it is the caller's JSON that is at fault, not a file
    }

    qn_chat_prompt text = {0};
    bool encoded =
        is_read && qn_fit_and_render(&fitting, &conversation, variables, &text, error) &&
        qn_tokenizer_encode(engine->model->tokenizer, qn_chat_prompt_view(&text), whole_prompt, &prompt->tokens, error);
    prompt->chat = fitting.chat;
    prompt->is_prefilled = fitting.is_prefilled;
    prompt->prefill = fitting.prefill;
    prompt->format = options->parse_tool_calls && prompt->toolset.count > 0 ? fitting.format : NULL;

    qn_chat_prompt_release(&text);
    qn_conversation_release(&conversation);
    json_object_put(messages);
    json_object_put(variables);
    return encoded;
}

static bool check_form(const quern_request_options *options, quern_error *error) {
    int forms = !!options->raw_prompt + !!options->tokens + !!options->user_message + !!options->messages_json;
    if (forms != 1) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT,
                       "a request needs exactly one of raw_prompt, tokens, user_message and messages_json");
    }
    if (options->system_message && !options->user_message) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "a system message goes only with a user message");
    }
    if ((options->tools_json || options->template_kwargs_json) && !qn_prompt_is_chat(options)) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT,
                       "tools and template variables need messages: a raw prompt skips the chat template");
    }
    return true;
}

bool qn_prompt_encode(const quern_engine *engine, const quern_request_options *options, qn_arena *arena,
                      qn_prompt *prompt, quern_error *error) {
    qn_tokens *tokens = &prompt->tokens;
    if (!check_form(options, error)) {
        return false;
    }
    if (qn_prompt_is_chat(options)) {
        return encode_chat(engine, options, arena, prompt, error);
    }
    if (options->raw_prompt) {
        qn_marked_text text = {.text = options->raw_prompt, .size = strlen(options->raw_prompt)};
        return qn_tokenizer_encode(engine->model->tokenizer, text, whole_prompt, tokens, error);
    }

    if (!qn_reserve(&tokens->ids, &tokens->capacity, options->token_count, sizeof *tokens->ids, error)) {
        return false;
    }
    for (; tokens->count < options->token_count; tokens->count++) {
        tokens->ids[tokens->count] = options->tokens[tokens->count];
    }
    return true;
}

void qn_prompt_release(qn_prompt *prompt) {
    qn_tokens_release(&prompt->tokens);
    qn_bytes_release(&prompt->prefill);
    json_object_put(prompt->tools);
    *prompt = (qn_prompt){0};
}
