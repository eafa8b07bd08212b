// The request of Anthropic's Messages API, translated to a chat.
#include <stdio.h>
#include <string.h>

#include "server/routes/messages.h"
#include "server/routes/translation.h"

// ---- Content --------------------------------------------------------------------------------------------------------

static bool read_content(server_translation *self, json_object *content, const char *key);

static bool read_titled(server_translation *self, json_object *block, json_object *content, const char *key) {
    json_object *title = server_member(block, "title");
    return (!title || server_add_text(self, title, "title")) && read_content(self, content, key);
}

// It recurses no deeper than the JSON is nested.
static bool read_text_block(server_translation *self, json_object *block) {
    json_object *source = server_member(block, "source");
    if (server_has_type(block, "text")) {
        return server_add_text(self, server_member(block, "text"), "text");
    }
    if (server_has_type(block, "search_result")) {
        return server_add_text(self, source, "source") &&
               read_titled(self, block, server_member(block, "content"), "content");
    }
    if (server_has_type(block, "tool_reference")) {
        return server_add_text(self, server_member(block, "tool_name"), "tool_name");
    }
    const char *key = server_has_type(source, "text") ? "data" : server_has_type(source, "content") ? "content" : NULL;
    if (server_has_type(block, "document") && key) {
        return read_titled(self, block, server_member(source, key), key);
    }
    return server_refuse_type(self, block);
}

static bool read_content(server_translation *self, json_object *content, const char *key) {
    bool is_read = json_object_is_type(content, json_type_array) || server_add_text(self, content, key);
    for (size_t i = 0; is_read && i < server_length(content); i++) {
        is_read = read_text_block(self, json_object_array_get_idx(content, i));
    }
    return is_read;
}

// Claude Code starts its system message with "x-anthropic-billing-header: KEY=VALUE; ...". One value is new in each
// request, so no prefix could ever be cached behind it, and it says nothing to a model.
static size_t billing_stamp_size(const char *text) {
    static const char start[] = "x-anthropic-billing-header:";
    if (strncmp(text, start, strlen(start)) != 0) {
        return 0;
    }
    for (size_t size = strlen(start);;) {
        size += strspn(text + size, " \n");
        size_t pair = strcspn(text + size, "; \n");
        if (text[size + pair] != ';' || !memchr(text + size, '=', pair)) {
            return size;
        }
        size += pair + 1;
    }
}

static bool read_system_text(server_translation *self, json_object *text, const char *key) {
    if (!json_object_is_type(text, json_type_string)) {
        return server_add_text(self, text, key);
    }
    const char *string = json_object_get_string(text);
    size_t skipped = billing_stamp_size(string);
    server_add_string(self, string + skipped, (size_t)json_object_get_string_len(text) - skipped);
    return true;
}

static bool read_system(server_translation *self) {
    json_object *system = server_member(self->call->json, "system");
    snprintf(self->place, sizeof self->place, "system");
    server_open_message(self, "system");
    bool is_read = !system || json_object_is_type(system, json_type_array) || read_system_text(self, system, "system");
    for (size_t i = 0; is_read && i < server_length(system); i++) {
        json_object *block = json_object_array_get_idx(system, i);
        is_read = server_has_type(block, "text") ? read_system_text(self, server_member(block, "text"), "text")
                                                 : server_refuse_type(self, block);
    }
    return is_read;
}

// ---- Messages -------------------------------------------------------------------------------------------------------

static bool read_call(server_translation *self, json_object *block) {
    const char *id = NULL;
    const char *name = NULL;
    json_object *input = NULL;
    if (!server_need_string(self, block, "id", &id) || !server_need_string(self, block, "name", &name) ||
        !server_get_object(self->call, block, "input", &input)) {
        return false;
    }
    const char *arguments = input ? server_json_text(self->call, input) : "{}";
    server_add_call(self, id, name, arguments);
    return arguments != NULL;
}

// No template has a place for `is_error`, so it is said in words.
static bool read_result(server_translation *self, json_object *block) {
    static const char failure[] = "The tool failed.";
    const char *id = NULL;
    bool is_error = false;
    if (!server_need_string(self, block, "tool_use_id", &id) ||
        !server_get_bool(self->call, block, "is_error", &is_error)) {
        return false;
    }
    server_open_result(self, id);
    server_add_string(self, failure, is_error ? strlen(failure) : 0);
    json_object *content = server_member(block, "content");
    return !content || read_content(self, content, "content");
}

static bool read_assistant_block(server_translation *self, json_object *block) {
    if (server_has_type(block, "tool_use")) {
        return read_call(self, block);
    }
    if (server_has_type(block, "thinking")) {
        return server_add_reasoning(self, server_member(block, "thinking"), "thinking");
    }
    return server_has_type(block, "redacted_thinking") || read_text_block(self, block);
}

// Each result is a message of its own, and must follow its call. So they go first, and the user's own words after.
static bool read_user_blocks(server_translation *self, json_object *blocks) {
    size_t result_count = 0;
    bool is_read = true;
    for (size_t i = 0; is_read && i < server_length(blocks); i++) {
        json_object *block = json_object_array_get_idx(blocks, i);
        if (server_has_type(block, "tool_result")) {
            is_read = read_result(self, block);
            result_count++;
        }
    }

    if (result_count == 0 || result_count < server_length(blocks)) {
        server_open_message(self, "user");
    }
    for (size_t i = 0; is_read && i < server_length(blocks); i++) {
        json_object *block = json_object_array_get_idx(blocks, i);
        is_read = server_has_type(block, "tool_result") || read_text_block(self, block);
    }
    return is_read;
}

static bool read_message(server_translation *self, json_object *message) {
    const char *role = NULL;
    if (!server_need_string(self, message, "role", &role)) {
        return false;
    }
    bool is_user = strcmp(role, "user") == 0;
    bool is_assistant = strcmp(role, "assistant") == 0;
    if (!is_user && !is_assistant && strcmp(role, "system") != 0) {
        return server_refuse(self->call, self->place, "the `role` of %s must be user, assistant or system",
                             self->place);
    }

    json_object *content = server_member(message, "content");
    bool has_blocks = json_object_is_type(content, json_type_array);
    if (is_user && has_blocks) {
        return read_user_blocks(self, content);
    }
    server_open_message(self, role);
    if (!is_assistant || !has_blocks) {
        return read_content(self, content, "content");
    }
    bool is_read = true;
    for (size_t i = 0; is_read && i < server_length(content); i++) {
        is_read = read_assistant_block(self, json_object_array_get_idx(content, i));
    }
    return is_read;
}

static bool read_messages(server_translation *self) {
    json_object *messages = server_member(self->call->json, "messages");
    bool is_read = server_length(messages) > 0 ||
                   server_refuse(self->call, "messages", "`messages` must be an array of at least one message");
    return is_read && server_read_items(self, messages, "messages", read_message);
}

// ---- Tools ----------------------------------------------------------------------------------------------------------

// A tool of any other type is one that Anthropic runs, or whose schema only its models know.
static bool read_tool(server_translation *self, json_object *tool) {
    if (server_member(tool, "type") && !server_has_type(tool, "custom")) {
        return true;
    }
    const char *name = NULL;
    return server_need_string(self, tool, "name", &name) && server_add_function(self, name, tool, "input_schema");
}

static bool read_tools(server_translation *self) {
    json_object *tools = NULL;
    return server_get_array(self->call, self->call->json, "tools", &tools) &&
           server_read_items(self, tools, "tools", read_tool);
}

static bool read_tool_choice(server_translation *self) {
    static const char *const modes[][2] = {{"auto", "auto"}, {"any", "required"}, {"none", "none"}};
    server_call *call = self->call;
    json_object *choice = server_member(call->json, "tool_choice");
    bool is_single = false;
    if (!server_get_bool(call, choice, "disable_parallel_tool_use", &is_single) ||
        !server_set_member(call, self->chat, "parallel_tool_calls", json_object_new_boolean(!is_single))) {
        return false;
    }

    for (size_t i = 0; i < APP_COUNT(modes); i++) {
        if (server_has_type(choice, modes[i][0])) {
            return server_set_member(call, self->chat, "tool_choice", json_object_new_string(modes[i][1]));
        }
    }
    if (!server_has_type(choice, "tool")) {
        return !choice ||
               server_refuse(call, "tool_choice", "the `type` of `tool_choice` must be auto, any, tool or none");
    }

    const char *name = NULL;
    snprintf(self->place, sizeof self->place, "tool_choice");
    if (!server_need_string(self, choice, "name", &name)) {
        return false;
    }
    server_text text = {0};
    server_write(&text, "{'type':'function','function':{'name':%s}}", name);
    return server_write_member(self, "tool_choice", &text);
}

// ---- The whole ------------------------------------------------------------------------------------------------------

// For a request with no effort, which leaves that to the server's own settings.
static bool switch_thinking_on(server_translation *self) {
    server_call *call = self->call;
    json_object *given = NULL;
    json_object *variables = server_keep(call, json_object_new_object());
    return variables && server_set_member(call, variables, "enable_thinking", json_object_new_boolean(true)) &&
           server_get_object(call, call->json, "chat_template_kwargs", &given) &&
           (!given || server_copy_members(call, given, variables)) &&
           server_pass_member(self, "chat_template_kwargs", variables);
}

// In this API a model thinks only if it is asked to. `--reasoning on` asks on behalf of all.
static bool switch_thinking_off(server_translation *self) {
    server_call *call = self->call;
    const char *name = NULL;
    const server_model *model =
        server_get_string(call, call->json, "model", &name) ? server_find_model(call, name, false) : NULL;
    return model && (model->options.thinking == SERVER_THINKING_ON ||
                     server_set_member(call, self->chat, "reasoning_effort", json_object_new_string("none")));
}

// No template knows an effort above "high".
static bool read_thinking(server_translation *self, json_object *output) {
    server_call *call = self->call;
    json_object *thinking = NULL;
    const char *effort = NULL;
    if (!server_get_object(call, call->json, "thinking", &thinking) ||
        !server_get_string(call, output, "effort", &effort)) {
        return false;
    }
    if (!thinking && !effort) {
        return switch_thinking_off(self);
    }
    if (server_has_type(thinking, "disabled")) {
        effort = "none";
    } else if (!effort) {
        return switch_thinking_on(self);
    } else if (strcmp(effort, "xhigh") == 0 || strcmp(effort, "max") == 0) {
        effort = "high";
    }
    return server_set_member(call, self->chat, "reasoning_effort", json_object_new_string(effort));
}

// `output_format` is where the format was while it was in beta.
static bool read_settings(server_translation *self) {
    server_call *call = self->call;
    json_object *output = NULL;
    json_object *format = NULL;
    json_object *stops = NULL;
    if (!server_get_object(call, call->json, "output_config", &output) ||
        !server_get_object(call, call->json, "output_format", &format) ||
        !server_get_object(call, output, "format", &format) ||
        !server_get_array(call, call->json, "stop_sequences", &stops)) {
        return false;
    }
    if (format && (!server_has_type(format, "json_schema") || !server_member(format, "schema"))) {
        return server_refuse(call, "output_config",
                             "`output_config.format` needs the type json_schema, and a `schema`");
    }
    return (!format || server_pass_member(self, "response_format", format)) &&
           (!stops || server_pass_member(self, "stop", stops)) && read_thinking(self, output);
}

server_request *server_read_messages_request(server_call *call) {
    server_translation *self = server_translation_create(call);
    bool is_read = self && read_system(self) && read_messages(self) && read_tools(self) && read_tool_choice(self) &&
                   read_settings(self);
    return is_read ? server_translation_finish(self) : NULL;
}
