// The fields of a chat: messages, tools and the template's variables. The library reads the messages, and fits them to
// the template.
#include <stdio.h>
#include <string.h>

#include "server/fields.h"
#include "server/request.h"

// ---- Messages -------------------------------------------------------------------------------------------------------

// The library would refuse these too, but with no code for a client to go by.
static bool check_media(server_call *call, json_object *message, size_t index) {
    static const char *const media[] = {"image", "audio", "video", "file"};
    json_object *content = server_member(message, "content");
    for (size_t i = 0; i < server_length(content); i++) {
        const char *type = json_object_get_string(server_member(json_object_array_get_idx(content, i), "type"));
        for (size_t kind = 0; type && kind < APP_COUNT(media); kind++) {
            if (strstr(type, media[kind])) {
                char place[48];
                snprintf(place, sizeof place, "messages[%zu]", index);
                server_failure_set(
                    call, 400, "unsupported_content", place,
                    "%s has a part of type '%.64s', but the model takes only text: no image, audio or file", place,
                    type);
                return false;
            }
        }
    }
    return true;
}

static bool read_messages(server_request *request, json_object *json) {
    server_call *call = request->call;
    json_object *messages = server_member(json, "messages");
    if (server_length(messages) == 0) {
        return server_refuse(call, "messages", "`messages` must be an array of at least one message");
    }
    for (size_t i = 0; i < json_object_array_length(messages); i++) {
        if (!check_media(call, json_object_array_get_idx(messages, i), i)) {
            return false;
        }
    }
    request->options.messages_json = server_json_text(call, messages);
    return request->options.messages_json != NULL;
}

// ---- Tools ----------------------------------------------------------------------------------------------------------

static json_object *name_of(json_object *tool) {
    return server_member(server_member(tool, "function"), "name");
}

// An object whose keys are the names in `tools`. Both lists may be long, so neither is searched for each of the other.
static json_object *gather_names(server_call *call, json_object *tools) {
    json_object *names = server_keep(call, json_object_new_object());
    for (size_t i = 0; names && i < server_length(tools); i++) {
        const char *name = NULL;
        if (!server_get_string(call, server_member(json_object_array_get_idx(tools, i), "function"), "name", &name) ||
            (name && !server_set_member(call, names, name, json_object_new_boolean(true)))) {
            return NULL;
        }
    }
    return names;
}

// Other kinds than functions are left out: clients offer those that some provider would run itself. `allowed` has
// the names of an allowed_tools choice, or is NULL for all.
static bool add_tool(server_call *call, json_object *tool, size_t index, json_object *allowed, json_object *functions) {
    json_object *type = server_member(tool, "type");
    if (type && !server_is_string(type, "function")) {
        return true;
    }
    if (!json_object_is_type(name_of(tool), json_type_string)) {
        return server_refuse(call, "tools", "tools[%zu] must have a `function` with a `name`", index);
    }
    bool is_allowed = !allowed || server_member(allowed, json_object_get_string(name_of(tool)));
    if (is_allowed && json_object_array_add(functions, json_object_get(tool)) != 0) {
        json_object_put(tool);
        return server_out_of_memory(call);
    }
    return true;
}

static bool read_tool_choice(server_request *request, json_object *choice, json_object **allowed) {
    static const char *const modes[] = {[QUERN_TOOL_CHOICE_AUTO] = "auto",
                                        [QUERN_TOOL_CHOICE_NONE] = "none",
                                        [QUERN_TOOL_CHOICE_REQUIRED] = "required"};
    quern_request_options *options = &request->options;
    if (name_of(choice)) {
        options->tool_choice = QUERN_TOOL_CHOICE_REQUIRED;
        return server_as_string(request->call, name_of(choice), "tool_choice.function.name", &options->tool_name);
    }

    json_object *subset = server_member(choice, "allowed_tools");
    json_object *mode = subset ? server_member(subset, "mode") : choice;
    for (size_t i = 0; i < APP_COUNT(modes); i++) {
        if (server_is_string(mode, modes[i])) {
            options->tool_choice = (quern_tool_choice)i;
            return server_get_array(request->call, subset, "tools", allowed);
        }
    }
    return !choice || server_refuse(request->call, "tool_choice",
                                    "`tool_choice` must be auto, none, required, a function or allowed_tools");
}

static bool read_tools(server_request *request, json_object *json) {
    server_call *call = request->call;
    quern_request_options *options = &request->options;
    json_object *tools = NULL;
    json_object *allowed = NULL;
    bool may_be_parallel = true;
    json_object *functions = server_keep(call, json_object_new_array());
    bool is_read = functions && server_get_array(call, json, "tools", &tools) &&
                   server_get_bool(call, json, "parallel_tool_calls", &may_be_parallel) &&
                   read_tool_choice(request, server_member(json, "tool_choice"), &allowed);
    if (is_read && allowed) {
        allowed = gather_names(call, allowed);
        is_read = allowed != NULL;
    }
    for (size_t i = 0; is_read && i < server_length(tools); i++) {
        is_read = add_tool(call, json_object_array_get_idx(tools, i), i, allowed, functions);
    }
    if (!is_read) {
        return false;
    }

    if (json_object_array_length(functions) == 0) {
        bool needs_tool = options->tool_choice == QUERN_TOOL_CHOICE_REQUIRED;
        options->tool_choice = QUERN_TOOL_CHOICE_AUTO;
        return !needs_tool ||
               server_refuse(call, "tool_choice", "`tool_choice` needs a call, but `tools` has no function");
    }
    options->parse_tool_calls = true;
    options->single_tool_call = !may_be_parallel;
    options->tools_json = server_json_text(call, functions);
    return options->tools_json != NULL;
}

// ---- The template's variables ---------------------------------------------------------------------------------------

// Templates know an effort by that name, or have only the switch. `reasoning` is OpenRouter's, and the Responses API's.
static bool add_thinking(const server_request *request, json_object *json, json_object *variables) {
    server_call *call = request->call;
    json_object *reasoning = server_member(json, "reasoning");
    const char *effort = NULL;
    bool is_enabled = false;
    if (!server_get_bool(call, reasoning, "enabled", &is_enabled) ||
        !server_get_string(call, reasoning, "effort", &effort) ||
        !server_get_string(call, json, "reasoning_effort", &effort)) {
        return false;
    }

    server_thinking thinking = request->model->options.thinking;
    if (server_member(reasoning, "enabled")) {
        thinking = is_enabled ? SERVER_THINKING_ON : SERVER_THINKING_OFF;
    }
    if (!effort && thinking == SERVER_THINKING_AUTO) {
        return true;
    }
    bool thinks = effort ? strcmp(effort, "none") != 0 : thinking == SERVER_THINKING_ON;
    return server_set_member(call, variables, "enable_thinking", json_object_new_boolean(thinks)) &&
           (!thinks || !effort ||
            server_set_member(call, variables, "reasoning_effort", json_object_new_string(effort)));
}

// The library continues a last message of the assistant's, unless add_generation_prompt is set. A request that
// demands JSON or a call wants a reply of its own.
static bool add_turn(const server_request *request, json_object *json, json_object *variables) {
    server_call *call = request->call;
    bool is_turn_given = server_member(json, "add_generation_prompt") != NULL;
    bool is_constrained = request->options.json_schema || request->options.tool_choice == QUERN_TOOL_CHOICE_REQUIRED;
    bool continues = request->model->options.prefills && !is_turn_given && !is_constrained;
    bool opens_turn = true;
    if (!server_get_bool(call, json, "continue_final_message", &continues) ||
        !server_get_bool(call, json, "add_generation_prompt", &opens_turn)) {
        return false;
    }
    if (!continues) {
        return server_set_member(call, variables, "add_generation_prompt", json_object_new_boolean(opens_turn));
    }

    json_object *messages = server_member(json, "messages");
    json_object *last = json_object_array_get_idx(messages, json_object_array_length(messages) - 1);
    bool can_continue = server_is_string(server_member(last, "role"), "assistant") && !(is_turn_given && opens_turn);
    return can_continue || !server_member(json, "continue_final_message") ||
           server_refuse(call, "continue_final_message",
                         "`continue_final_message` needs a last message of the assistant's, and no generation prompt");
}

// The server's own come first, and chat_template_kwargs has the last word.
static bool read_variables(server_request *request, json_object *json) {
    server_call *call = request->call;
    const char *defaults = request->model->options.template_kwargs_json;
    defaults = defaults ? defaults : "{}";
    json_object *variables = NULL;
    json_object *given = NULL;

    bool is_read = server_parse_json(call, "--chat-template-kwargs", defaults, strlen(defaults), &variables) &&
                   add_thinking(request, json, variables) && add_turn(request, json, variables) &&
                   server_get_object(call, json, "chat_template_kwargs", &given) &&
                   (!given || server_copy_members(call, given, variables));
    request->options.template_kwargs_json = is_read ? server_json_text(call, variables) : NULL;
    return request->options.template_kwargs_json != NULL;
}

// ---- The whole ------------------------------------------------------------------------------------------------------

static bool check_modalities(server_call *call, json_object *json) {
    json_object *list = NULL;
    bool is_valid = server_get_array(call, json, "modalities", &list);
    for (size_t i = 0; is_valid && i < server_length(list); i++) {
        is_valid = server_is_string(json_object_array_get_idx(list, i), "text") ||
                   server_refuse(call, "modalities", "`modalities` may hold only text: no model here makes audio");
    }
    return is_valid;
}

static bool read_scoring(server_request *request, json_object *json) {
    server_call *call = request->call;
    int32_t count = 0;
    bool is_read = server_get_bool(call, json, "logprobs", &request->has_scores) &&
                   server_get_int32(call, json, "top_logprobs", 0, SERVER_MOST_TOP_SCORES, &count);
    request->top_count = (uint32_t)count;
    return is_read && (request->has_scores || count == 0 ||
                       server_refuse(call, "top_logprobs", "`top_logprobs` needs `logprobs` to be true"));
}

static bool check_echo(server_call *call, json_object *json) {
    bool echoes = false;
    return server_get_bool(call, json, "echo", &echoes) &&
           (!echoes || server_refuse(call, "echo", "`echo` is not supported in a chat: only /v1/completions has it"));
}

static bool read_reasoning_format(server_request *request, json_object *json) {
    const char *format = request->model->options.splits_reasoning ? "auto" : "none";
    if (!server_get_string(request->call, json, "reasoning_format", &format)) {
        return false;
    }
    request->options.split_reasoning = strcmp(format, "auto") == 0 || strcmp(format, "deepseek") == 0;
    return request->options.split_reasoning || strcmp(format, "none") == 0 ||
           server_refuse(request->call, "reasoning_format",
                         "`reasoning_format` must be auto, deepseek or none, not '%.64s'", format);
}

server_request *server_read_chat(server_call *call, json_object *json) {
    server_request *request = server_read_common(call, json);
    bool is_read = request && read_messages(request, json) && read_tools(request, json) &&
                   read_variables(request, json) && read_reasoning_format(request, json) &&
                   check_modalities(call, json) && check_echo(call, json) && read_scoring(request, json);
    return is_read ? request : NULL;
}

bool server_count_tokens(const server_request *request, size_t *count) {
    quern_error error;
    int32_t *tokens = NULL;
    quern_status status =
        quern_engine_tokenize(request->model->options.engine, &request->options, &tokens, count, &error);
    quern_free(tokens);
    return status == QUERN_OK || server_fail_from(request->call, &error);
}
