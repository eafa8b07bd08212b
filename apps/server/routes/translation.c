// The messages and tools of a chat are written as text, and parsed once at the end.
#include "server/routes/translation.h"

#include <stdio.h>
#include <string.h>

// They would ask for what neither API's reply has a place for.
static const char *const left_out[] = {"n", "n_cmpl", "logprobs", "top_logprobs", "stream_options"};

static void release(void *object) {
    server_translation *self = object;
    server_text_release(&self->messages);
    server_text_release(&self->tools);
    server_text_release(&self->parts);
    server_text_release(&self->calls);
    server_text_release(&self->reasoning);
}

bool server_pass_member(server_translation *self, const char *key, json_object *value) {
    if (!value) {
        json_object_object_del(self->chat, key);
        return true;
    }
    return server_set_member(self->call, self->chat, key, json_object_get(value));
}

server_translation *server_translation_create(server_call *call) {
    server_translation *self = server_alloc(call, 1, sizeof *self);
    if (!self || !server_defer(call, release, self)) {
        return NULL;
    }
    self->call = call;
    self->chat = server_keep(call, json_object_new_object());
    if (!self->chat || !server_copy_members(call, call->json, self->chat)) {
        return NULL;
    }
    for (size_t i = 0; i < APP_COUNT(left_out); i++) {
        json_object_object_del(self->chat, left_out[i]);
    }
    server_write(&self->messages, "[");
    server_write(&self->tools, "[");
    return self;
}

// ---- Messages -------------------------------------------------------------------------------------------------------

static void move_list(server_text *out, const char *key, server_text *items) {
    if (items->size > 0) {
        server_write(out, ",%s:[", key);
        server_append(out, items->data, items->size);
        server_write(out, "]");
    }
    out->has_failed |= items->has_failed;
    items->size = 0;
}

static void end_message(server_translation *self) {
    server_text *out = &self->messages;
    bool is_empty = self->parts.size == 0 && self->calls.size == 0 && self->reasoning.size == 0;
    out->has_failed |= self->parts.has_failed || self->calls.has_failed || self->reasoning.has_failed;
    if (!self->role || (is_empty && strcmp(self->role, "system") == 0)) {
        return;
    }

    server_separate(out);
    server_write(out, "{'role':%s", self->role);
    if (self->answered_id) {
        server_write(out, ",'tool_call_id':%s", self->answered_id);
    }
    if (self->reasoning.size > 0) {
        server_write(out, ",'reasoning_content':%.*s", (int)self->reasoning.size, self->reasoning.data);
        self->reasoning.size = 0;
    }
    if (self->parts.size == 0) {
        server_write(out, ",'content':''");
    }
    move_list(out, "content", &self->parts);
    move_list(out, "tool_calls", &self->calls);
    server_write(out, "}");
}

void server_open_message(server_translation *self, const char *role) {
    if (!self->role || strcmp(self->role, "assistant") != 0 || strcmp(role, "assistant") != 0) {
        end_message(self);
        self->role = role;
        self->answered_id = NULL;
    }
}

void server_open_result(server_translation *self, const char *call_id) {
    server_open_message(self, "tool");
    self->answered_id = call_id;
}

void server_add_string(server_translation *self, const char *text, size_t size) {
    if (size > 0) {
        server_separate(&self->parts);
        server_write(&self->parts, "{'type':'text','text':%.*s}", (int)size, text);
    }
}

static bool check_string(server_translation *self, json_object *value, const char *key) {
    return json_object_is_type(value, json_type_string) ||
           server_refuse(self->call, self->place, "%s needs a string as `%s`", self->place, key);
}

bool server_read_items(server_translation *self, json_object *items, const char *key,
                       bool (*read)(server_translation *self, json_object *item)) {
    for (size_t i = 0; i < server_length(items); i++) {
        snprintf(self->place, sizeof self->place, "%s[%zu]", key, i);
        if (!read(self, json_object_array_get_idx(items, i))) {
            return false;
        }
    }
    return true;
}

bool server_need_string(server_translation *self, json_object *object, const char *key, const char **value) {
    json_object *member = server_member(object, key);
    return check_string(self, member, key) && server_as_string(self->call, member, key, value);
}

bool server_add_text(server_translation *self, json_object *text, const char *key) {
    server_add_string(self, json_object_get_string(text), (size_t)json_object_get_string_len(text));
    return check_string(self, text, key);
}

bool server_add_reasoning(server_translation *self, json_object *text, const char *key) {
    server_append_string(&self->reasoning, self->reasoning.size > 0 ? "\n\n" : "");
    server_append(&self->reasoning, json_object_get_string(text), (size_t)json_object_get_string_len(text));
    return check_string(self, text, key);
}

void server_add_call(server_translation *self, const char *id, const char *name, const char *arguments) {
    server_separate(&self->calls);
    server_write(&self->calls, "{'id':%s,'type':'function','function':{'name':%s,'arguments':%s}}", id, name,
                 arguments);
}

bool server_refuse_type(server_translation *self, json_object *part) {
    const char *type = NULL;
    if (server_need_string(self, part, "type", &type)) {
        server_failure_set(self->call, 400, "unsupported_content", self->place,
                           "%s holds something of type '%.64s', but the model takes only text, reasoning, and the "
                           "calls and results of functions: no image, audio or file",
                           self->place, type);
    }
    return false;
}

// ---- Tools and the rest ---------------------------------------------------------------------------------------------

bool server_add_function(server_translation *self, const char *name, json_object *tool, const char *schema_key) {
    server_call *call = self->call;
    const char *description = NULL;
    json_object *schema = NULL;
    bool is_strict = false;
    if (!server_get_string(call, tool, "description", &description) ||
        !server_get_object(call, tool, schema_key, &schema) || !server_get_bool(call, tool, "strict", &is_strict)) {
        return false;
    }

    server_text *out = &self->tools;
    server_separate(out);
    server_write(out, "{'type':'function','function':{'name':%s", name);
    if (description) {
        server_write(out, ",'description':%s", description);
    }
    if (schema) {
        server_write(out, ",'parameters':");
        server_write_json(out, schema);
    }
    server_append_string(out, is_strict ? ",\"strict\":true}}" : "}}");
    return true;
}

bool server_write_member(server_translation *self, const char *key, server_text *text) {
    json_object *value = NULL;
    bool is_parsed = text->has_failed ? server_out_of_memory(self->call)
                                      : server_parse_json(self->call, key, text->data, text->size, &value);
    server_text_release(text);
    return is_parsed && server_pass_member(self, key, value);
}

server_request *server_translation_finish(server_translation *self) {
    end_message(self);
    server_write(&self->messages, "]");
    server_write(&self->tools, "]");
    bool is_whole =
        server_write_member(self, "messages", &self->messages) && server_write_member(self, "tools", &self->tools);
    return is_whole ? server_read_chat(self->call, self->chat) : NULL;
}
