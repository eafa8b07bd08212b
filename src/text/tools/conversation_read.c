// Reads messages in the shapes that OpenAI's clients send.
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "text/tools/conversation.h"
#include "text/tools/json_edits.h"

enum {
    MOST_CALLS_OF_MESSAGE = 1024 // each result searches them
};

qn_message *qn_conversation_add(qn_conversation *conversation, qn_role role, quern_error *error) {
    if (!qn_reserve(&conversation->messages, &conversation->capacity, conversation->count + 1, sizeof(qn_message),
                    error)) {
        return NULL;
    }
    conversation->messages[conversation->count] = (qn_message){.role = role};
    return &conversation->messages[conversation->count++];
}

void qn_conversation_release(qn_conversation *conversation) {
    for (size_t i = 0; i < conversation->count; i++) {
        qn_bytes_release(&conversation->messages[i].content);
        qn_bytes_release(&conversation->messages[i].reasoning);
    }
    qn_free(conversation->messages);
    qn_arena_release(&conversation->arena);
    json_object_put(conversation->arguments);
    *conversation = (qn_conversation){0};
}

bool qn_join(qn_bytes *whole, const char *separator, const char *text, size_t size, quern_error *error) {
    return size == 0 || ((whole->size == 0 || qn_bytes_append(whole, separator, strlen(separator), error)) &&
                         qn_bytes_append(whole, text, size, error));
}

static bool is_text(const json_object *json) {
    return json_object_is_type(json, json_type_string);
}

static bool join_text(qn_bytes *whole, json_object *text, quern_error *error) {
    return qn_join(whole, "\n", json_object_get_string(text), (size_t)json_object_get_string_len(text), error);
}

static qn_role role_of(const char *name) {
    static const struct {
        const char *name;
        qn_role role;
    } roles[] = {
        {"system", QN_ROLE_SYSTEM},       {"developer", QN_ROLE_SYSTEM}, {"user", QN_ROLE_USER},
        {"assistant", QN_ROLE_ASSISTANT}, {"tool", QN_ROLE_TOOL},        {"function", QN_ROLE_TOOL},
    };
    for (size_t i = 0; i < QN_COUNT(roles); i++) {
        if (strcmp(name, roles[i].name) == 0) {
            return roles[i].role;
        }
    }
    return QN_ROLE_OTHER;
}

// ---- Text -----------------------------------------------------------------------------------------------------------

static bool read_part(qn_message *message, json_object *part, quern_error *error) {
    json_object *thinking = qn_json_member(part, "thinking");
    json_object *text = is_text(part) ? part : qn_json_member(part, "text");
    text = text ? text : qn_json_member(part, "refusal");
    if (is_text(text)) {
        return join_text(&message->content, text, error);
    }
    if (is_text(thinking)) {
        return join_text(&message->reasoning, thinking, error);
    }

    const char *type = qn_json_text_of(part, "type");
    if (type && strcmp(type, "text") != 0) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "its content has a part of type \"%s\", and only text is supported", type);
    }
    return qn_fail(error, QUERN_ERROR_ARGUMENT, "its content has a part with no \"text\"");
}

static bool read_content(qn_message *message, json_object *content, quern_error *error) {
    if (!content || is_text(content)) {
        return !content || join_text(&message->content, content, error);
    }
    if (!json_object_is_type(content, json_type_array)) {
        return message->role == QN_ROLE_TOOL
                   ? qn_json_append(&message->content, content, error)
                   : qn_fail(error, QUERN_ERROR_ARGUMENT, "its content must be a string, a list of parts or null");
    }

    for (size_t i = 0; i < qn_json_length(content); i++) {
        if (!read_part(message, json_object_array_get_idx(content, i), error)) {
            return false;
        }
    }
    return true;
}

// Some clients send the same text under two of the keys.
static bool read_reasoning(qn_message *message, quern_error *error) {
    static const char *const keys[] = {"reasoning_content", "reasoning", "thinking"};
    for (size_t i = 0; message->reasoning.size == 0 && i < QN_COUNT(keys); i++) {
        json_object *text = qn_json_member(message->source, keys[i]);
        if (is_text(text) && !join_text(&message->reasoning, text, error)) {
            return false;
        }
    }
    return true;
}

// ---- Calls ----------------------------------------------------------------------------------------------------------

// Templates take the members of an object. Text that is none, as when max_tokens cut it, becomes the one member.
static bool read_arguments(qn_conversation *conversation, qn_past_call *call, json_object *given, quern_error *error) {
    size_t size = (size_t)json_object_get_string_len(given);
    if (json_object_is_type(given, json_type_object)) {
        call->arguments = given;
        return true;
    }

    quern_error cause = {0};
    call->arguments =
        size > 0 ? qn_json_parse_object(json_object_get_string(given), size, QN_JSON_HUGE_AS_FLOAT, &cause) : NULL;
    bool is_unreadable = !call->arguments && given && (size > 0 || !is_text(given));
    if (!call->arguments && cause.status != QUERN_ERROR_MEMORY) {
        call->arguments = json_object_new_object();
    }
    return qn_json_push(conversation->arguments, call->arguments, error) &&
           (!is_unreadable || qn_json_set(call->arguments, "invalid_json", json_object_get(given), error));
}

static bool read_call(qn_conversation *conversation, qn_past_call *call, json_object *entry, size_t index,
                      quern_error *error) {
    json_object *function = entry;
    if (!qn_json_get_object(entry, "function", &function, error) || !qn_json_require(function, "name", error) ||
        !qn_json_get_string(function, "name", &call->name, error) ||
        !qn_json_get_string(entry, "id", &call->id, error)) {
        return false;
    }

    if (!call->id || !*call->id) {
        char id[64];
        size_t size = qn_print(id, sizeof id, "call_%zu_%zu", conversation->count - 1, index);
        call->id = qn_arena_text(&conversation->arena, id, size, error);
    }
    return call->id && read_arguments(conversation, call, qn_json_member(function, "arguments"), error);
}

static bool read_calls(qn_conversation *conversation, qn_message *message, quern_error *error) {
    json_object *calls = NULL;
    if (!qn_json_get_array(message->source, "tool_calls", &calls, error)) {
        return false;
    }
    size_t count = qn_json_length(calls);
    if (count == 0) {
        return true;
    }
    if (count > MOST_CALLS_OF_MESSAGE) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "it has %zu tool calls, and the limit is %d", count,
                       MOST_CALLS_OF_MESSAGE);
    }

    message->calls = qn_arena_alloc(&conversation->arena, count, sizeof *message->calls, error);
    for (size_t i = 0; message->calls && i < count; i++) {
        if (!read_call(conversation, &message->calls[i], json_object_array_get_idx(calls, i), i, error)) {
            qn_error_prefix(error, "tool_calls[%zu]", i);
            return false;
        }
        message->call_count++;
    }
    return message->calls != NULL;
}

// The first call that still waits and has the result's id. A result with no id goes by its name, or else by its order.
static void find_call(qn_message *result, const qn_message *caller) {
    const char *id = qn_json_text_of(result->source, "tool_call_id");
    const char *name = qn_json_text_of(result->source, "name");
    for (qn_past_call *call = caller->calls; !result->answered && call < caller->calls + caller->call_count; call++) {
        if (!call->has_result && (id && *id ? strcmp(id, call->id) == 0 : !name || strcmp(name, call->name) == 0)) {
            call->has_result = true;
            result->answered = call;
        }
    }
}

static bool read_message(qn_conversation *conversation, json_object *source, quern_error *error) {
    const char *role = NULL;
    if (!qn_json_require(source, "role", error) || !qn_json_get_string(source, "role", &role, error)) {
        return false;
    }
    qn_message *message = qn_conversation_add(conversation, role_of(role), error);
    if (!message) {
        return false;
    }
    message->source = source;
    return read_content(message, qn_json_member(source, "content"), error) && read_reasoning(message, error) &&
           (message->role != QN_ROLE_ASSISTANT || read_calls(conversation, message, error));
}

bool qn_conversation_read(qn_conversation *conversation, json_object *messages, quern_error *error) {
    conversation->arguments = json_object_new_array();
    if (!conversation->arguments) {
        return qn_fail(error, QUERN_ERROR_MEMORY, "out of memory for the conversation");
    }

    size_t caller = SIZE_MAX;
    for (size_t i = 0; i < qn_json_length(messages); i++) {
        if (!read_message(conversation, json_object_array_get_idx(messages, i), error)) {
            qn_error_prefix(error, "messages[%zu]", i);
            return false;
        }
        qn_message *message = &conversation->messages[i];
        caller = message->call_count > 0 ? i : caller;
        if (message->role == QN_ROLE_TOOL && caller != SIZE_MAX) {
            find_call(message, &conversation->messages[caller]);
        }
    }
    return true;
}
