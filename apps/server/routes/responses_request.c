// The request of OpenAI's Responses API, translated to a chat.
#include <stdio.h>
#include <string.h>

#include "server/routes/responses.h"
#include "server/routes/translation.h"

enum {
    NAME_SIZE = 512
};

#define NO_STATE "this server stores nothing. Send the whole conversation as `input`"

// ---- What cannot be done --------------------------------------------------------------------------------------------

static bool check_supported(server_call *call) {
    static const char *const stateful[] = {"previous_response_id", "conversation", "prompt", "background"};
    for (size_t i = 0; i < APP_COUNT(stateful); i++) {
        json_object *value = server_member(call->json, stateful[i]);
        if (json_object_is_type(value, json_type_object) || json_object_get_boolean(value)) {
            return server_refuse_unsupported(call, stateful[i], NO_STATE);
        }
    }

    json_object *extras = NULL;
    if (!server_get_array(call, call->json, "include", &extras)) {
        return false;
    }
    bool wants_scores = json_object_get_boolean(server_member(call->json, "top_logprobs"));
    for (size_t i = 0; i < server_length(extras); i++) {
        wants_scores |= server_is_string(json_object_array_get_idx(extras, i), "message.output_text.logprobs");
    }
    return !wants_scores || server_refuse_unsupported(call, "top_logprobs",
                                                      "only /v1/chat/completions and /v1/completions have logprobs");
}

// ---- Tools ----------------------------------------------------------------------------------------------------------

// False if it does not fit. `space` may be NULL.
static bool join_names(const char *space, const char *name, char joined[NAME_SIZE]) {
    space = space ? space : "";
    bool has_end = !*space || space[strlen(space) - 1] == '_';
    return snprintf(joined, NAME_SIZE, "%s%s%s", space, has_end ? "" : "__", name) < NAME_SIZE;
}

static bool read_name(server_translation *self, json_object *object, const char *space, char joined[NAME_SIZE]) {
    const char *name = NULL;
    return server_need_string(self, object, "name", &name) &&
           server_get_string(self->call, object, "namespace", &space) &&
           (join_names(space, name, joined) ||
            server_refuse(self->call, self->place, "the name in %s passes the limit of %d bytes", self->place,
                          NAME_SIZE - 1));
}

const char *server_split_tool_name(json_object *tools, const char **name) {
    for (size_t i = 0; i < server_length(tools); i++) {
        json_object *group = json_object_array_get_idx(tools, i);
        json_object *members = server_has_type(group, "namespace") ? server_member(group, "tools") : NULL;
        const char *space = json_object_get_string(server_member(group, "name"));
        for (size_t j = 0; j < server_length(members); j++) {
            const char *own = json_object_get_string(server_member(json_object_array_get_idx(members, j), "name"));
            char joined[NAME_SIZE];
            if (own && join_names(space, own, joined) && strcmp(joined, *name) == 0) {
                *name = own;
                return space;
            }
        }
    }
    return NULL;
}

static bool read_function(server_translation *self, json_object *tool, const char *space) {
    const char *type = NULL;
    char name[NAME_SIZE];
    return server_need_string(self, tool, "type", &type) &&
           (strcmp(type, "function") != 0 ||
            (read_name(self, tool, space, name) && server_add_function(self, name, tool, "parameters")));
}

// Codex puts the tools of each MCP server in a namespace.
static bool read_namespace(server_translation *self, json_object *group) {
    const char *space = NULL;
    json_object *members = NULL;
    bool is_read =
        server_need_string(self, group, "name", &space) && server_get_array(self->call, group, "tools", &members);
    for (size_t i = 0; is_read && i < server_length(members); i++) {
        is_read = read_function(self, json_object_array_get_idx(members, i), space);
    }
    return is_read;
}

static bool read_tool(server_translation *self, json_object *tool) {
    return server_has_type(tool, "namespace") ? read_namespace(self, tool) : read_function(self, tool, NULL);
}

static bool read_tools(server_translation *self) {
    json_object *tools = NULL;
    return server_get_array(self->call, self->call->json, "tools", &tools) &&
           server_read_items(self, tools, "tools", read_tool);
}

static bool write_chosen(server_translation *self, json_object *chosen, server_text *out) {
    char name[NAME_SIZE] = "";
    bool is_read = read_name(self, chosen, NULL, name);
    server_separate(out);
    server_write(out, "{'type':'function','function':{'name':%s}}", name);
    return is_read;
}

static bool write_allowed(server_translation *self, json_object *choice, server_text *out) {
    const char *mode = "auto";
    json_object *tools = NULL;
    bool is_read =
        server_get_string(self->call, choice, "mode", &mode) && server_get_array(self->call, choice, "tools", &tools);
    server_write(out, "{'allowed_tools':{'mode':%s,'tools':[", mode);
    for (size_t i = 0; is_read && i < server_length(tools); i++) {
        json_object *tool = json_object_array_get_idx(tools, i);
        is_read = !server_has_type(tool, "function") || write_chosen(self, tool, out);
    }
    server_write(out, "]}}");
    return is_read;
}

// Any other form is the chat's own, or is refused there.
static bool read_tool_choice(server_translation *self) {
    json_object *choice = server_member(self->call->json, "tool_choice");
    bool is_one = server_has_type(choice, "function");
    if (!is_one && !server_has_type(choice, "allowed_tools")) {
        return true;
    }
    server_text text = {0};
    snprintf(self->place, sizeof self->place, "tool_choice");
    bool is_read =
        (is_one ? write_chosen : write_allowed)(self, choice, &text) && server_write_member(self, "tool_choice", &text);
    server_text_release(&text);
    return is_read;
}

// ---- Input ----------------------------------------------------------------------------------------------------------

static bool read_content(server_translation *self, json_object *item, const char *key) {
    json_object *content = server_member(item, key);
    bool is_read = json_object_is_type(content, json_type_array) || server_add_text(self, content, key);
    for (size_t i = 0; is_read && i < server_length(content); i++) {
        json_object *part = json_object_array_get_idx(content, i);
        bool is_text = server_has_type(part, "input_text") || server_has_type(part, "output_text") ||
                       server_has_type(part, "text");
        const char *text_key = is_text ? "text" : server_has_type(part, "refusal") ? "refusal" : NULL;
        is_read =
            text_key ? server_add_text(self, server_member(part, text_key), text_key) : server_refuse_type(self, part);
    }
    return is_read;
}

static bool read_message(server_translation *self, json_object *item) {
    const char *role = NULL;
    if (!server_need_string(self, item, "role", &role)) {
        return false;
    }
    server_open_message(self, role);
    return read_content(self, item, "content");
}

// A summary serves where a client kept no more. What another provider encrypted cannot be read.
static bool read_reasoning(server_translation *self, json_object *item) {
    json_object *parts = server_member(item, "content");
    parts = server_length(parts) > 0 ? parts : server_member(item, "summary");
    bool is_read = true;
    for (size_t i = 0; is_read && i < server_length(parts); i++) {
        server_open_message(self, "assistant");
        is_read = server_add_reasoning(self, server_member(json_object_array_get_idx(parts, i), "text"), "text");
    }
    return is_read;
}

static bool read_call(server_translation *self, json_object *item) {
    const char *id = NULL;
    const char *arguments = NULL;
    char name[NAME_SIZE];
    if (!server_need_string(self, item, "call_id", &id) || !read_name(self, item, NULL, name) ||
        !server_need_string(self, item, "arguments", &arguments)) {
        return false;
    }
    server_open_message(self, "assistant");
    server_add_call(self, id, name, arguments);
    return true;
}

static bool read_result(server_translation *self, json_object *item) {
    const char *id = NULL;
    if (!server_need_string(self, item, "call_id", &id)) {
        return false;
    }
    server_open_result(self, id);
    return read_content(self, item, "output");
}

static bool read_reference(server_translation *self, json_object *item) {
    (void)item;
    return server_refuse(self->call, self->place, "%s refers to an earlier item, but " NO_STATE ".", self->place);
}

static bool read_item(server_translation *self, json_object *item) {
    static const struct {
        const char *type;
        bool (*read)(server_translation *self, json_object *item);
    } kinds[] = {
        {"message", read_message},          {"reasoning", read_reasoning},
        {"function_call", read_call},       {"function_call_output", read_result},
        {"item_reference", read_reference},
    };

    if (!server_member(item, "type")) {
        return (server_member(item, "id") && !server_member(item, "role") ? read_reference : read_message)(self, item);
    }
    for (size_t i = 0; i < APP_COUNT(kinds); i++) {
        if (server_has_type(item, kinds[i].type)) {
            return kinds[i].read(self, item);
        }
    }
    return server_refuse_type(self, item);
}

static bool read_input(server_translation *self) {
    server_call *call = self->call;
    const char *instructions = "";
    if (!server_get_string(call, call->json, "instructions", &instructions)) {
        return false;
    }
    server_open_message(self, "system");
    server_add_string(self, instructions, strlen(instructions));

    json_object *input = server_member(call->json, "input");
    if (json_object_is_type(input, json_type_string)) {
        server_open_message(self, "user");
        return server_add_text(self, input, "input");
    }
    bool is_read = server_length(input) > 0 ||
                   server_refuse(call, "input", "`input` must be a string, or an array of at least one item");
    return is_read && server_read_items(self, input, "input", read_item);
}

// ---- The whole ------------------------------------------------------------------------------------------------------

// The common request also takes a schema where this API has it, directly in the format.
static bool read_settings(server_translation *self) {
    server_call *call = self->call;
    json_object *text = NULL;
    json_object *format = NULL;
    json_object *reasoning = NULL;
    json_object *metadata = NULL;
    int32_t limit = 0;
    if (!server_get_object(call, call->json, "text", &text) || !server_get_object(call, text, "format", &format) ||
        !server_get_object(call, call->json, "reasoning", &reasoning) ||
        !server_get_object(call, call->json, "metadata", &metadata) ||
        !server_get_int32(call, call->json, "max_output_tokens", 1, INT32_MAX, &limit)) {
        return false;
    }
    if (server_has_type(format, "json_schema") && !server_member(format, "schema")) {
        return server_refuse(call, "text.format", "`text.format` of type json_schema needs a `schema`");
    }
    return (!format || server_pass_member(self, "response_format", format)) &&
           (limit == 0 || server_pass_member(self, "max_tokens", server_member(call->json, "max_output_tokens")));
}

// In this API, a last message of the assistant's is a finished one.
static bool open_turn(server_translation *self) {
    static const char key[] = "continue_final_message";
    return server_member(self->chat, key) ||
           server_set_member(self->call, self->chat, key, json_object_new_boolean(false));
}

server_request *server_read_responses_request(server_call *call) {
    server_translation *self = check_supported(call) ? server_translation_create(call) : NULL;
    bool is_read = self && read_input(self) && read_tools(self) && read_tool_choice(self) && read_settings(self) &&
                   open_turn(self);
    return is_read ? server_translation_finish(self) : NULL;
}
