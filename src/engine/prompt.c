// From a request's options to the tokens of its prompt.
#include "engine/prompt.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

static const qn_encode_options whole_prompt = {.add_bos = true, .parse_special = true};

static bool out_of_memory(quern_error *error) {
    return qn_fail(error, QUERN_ERROR_MEMORY, "out of memory for the conversation");
}

// Takes over `value`, which is NULL if making it failed.
static bool set_member(json_object *object, const char *key, json_object *value, quern_error *error) {
    if (!value || json_object_object_add(object, key, value) != 0) {
        json_object_put(value);
        return out_of_memory(error);
    }
    return true;
}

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
    if (!message || json_object_array_add(messages, message) != 0) {
        json_object_put(message);
        return out_of_memory(error);
    }
    return set_member(message, "role", json_object_new_string(role), error) &&
           set_member(message, "content", json_object_new_string(content), error);
}

static bool set_array(json_object *variables, const char *key, const char *json, quern_error *error) {
    json_object *array = NULL;
    if (!qn_json_parse(json, strlen(json), &array, error)) {
        qn_error_prefix(error, "the %s", key);
        return false;
    }
    if (!json_object_is_type(array, json_type_array)) {
        json_object_put(array);
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "the %s must be a JSON array", key);
    }
    return set_member(variables, key, array, error);
}

static bool set_messages(json_object *variables, const quern_request_options *options, quern_error *error) {
    if (options->messages_json) {
        return set_array(variables, "messages", options->messages_json, error);
    }

    json_object *messages = json_object_new_array();
    return set_member(variables, "messages", messages, error) &&
           (!options->system_message || add_message(messages, "system", options->system_message, error)) &&
           add_message(messages, "user", options->user_message, error);
}

static bool fill_variables(json_object *variables, const quern_request_options *options, quern_error *error) {
    if (qn_json_member(variables, "messages")) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "the template's further variables may not set \"messages\"");
    }
    return set_messages(variables, options, error) &&
           (!options->tools_json || set_array(variables, "tools", options->tools_json, error)) &&
           (qn_json_member(variables, "add_generation_prompt") ||
            set_member(variables, "add_generation_prompt", json_object_new_boolean(true), error));
}

static json_object *make_variables(const quern_request_options *options, quern_error *error) {
    const char *further = options->template_kwargs_json ? options->template_kwargs_json : "{}";
    json_object *variables = qn_json_parse_object(further, strlen(further), 0, error);
    if (!variables) {
        qn_error_prefix(error, "the template's further variables");
    } else if (!fill_variables(variables, options, error)) {
        json_object_put(variables);
        variables = NULL;
    }

    // It is the caller's JSON that is at fault, not a file.
    if (!variables && error->status == QUERN_ERROR_FORMAT) {
        error->status = QUERN_ERROR_ARGUMENT;
    }
    return variables;
}

static bool encode_chat(const quern_model *model, const qn_chat_template *chat, const quern_request_options *options,
                        qn_tokens *tokens, quern_error *error) {
    chat = chat ? chat : qn_model_template(model, error);
    json_object *variables = chat ? make_variables(options, error) : NULL;

    qn_chat_prompt prompt = {0};
    bool encoded = variables && qn_chat_template_render(chat, variables, &prompt, error) &&
                   qn_tokenizer_encode(model->tokenizer, qn_chat_prompt_view(&prompt), whole_prompt, tokens, error);
    qn_chat_prompt_release(&prompt);
    json_object_put(variables);
    return encoded;
}

static bool check_form(const quern_request_options *options, quern_error *error) {
    int forms = !!options->raw_prompt + !!options->tokens + !!options->user_message + !!options->messages_json;
    if (forms != 1) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT,
                       "a request needs exactly one of raw_prompt, tokens, user_message and messages_json");
    }
    if (options->parse_tool_calls && options->tools_json) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "tool calls cannot be parsed");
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

bool qn_prompt_encode(const quern_model *model, const qn_chat_template *chat, const quern_request_options *options,
                      qn_tokens *tokens, quern_error *error) {
    if (!check_form(options, error)) {
        return false;
    }
    if (qn_prompt_is_chat(options)) {
        return encode_chat(model, chat, options, tokens, error);
    }
    if (options->raw_prompt) {
        qn_marked_text text = {.text = options->raw_prompt, .size = strlen(options->raw_prompt)};
        return qn_tokenizer_encode(model->tokenizer, text, whole_prompt, tokens, error);
    }

    if (!qn_reserve(&tokens->ids, &tokens->capacity, options->token_count, sizeof *tokens->ids, error)) {
        return false;
    }
    for (; tokens->count < options->token_count; tokens->count++) {
        tokens->ids[tokens->count] = options->tokens[tokens->count];
    }
    return true;
}
