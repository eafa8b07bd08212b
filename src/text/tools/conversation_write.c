// Writes messages as a template's variable, with the keys and types that it takes.
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/hash.h"
#include "text/tools/conversation.h"
#include "text/tools/json_edits.h"

// A short id depends on the long one alone, so it is the same in every turn.
static bool write_id(json_object *object, const char *key, const char *id, const qn_template_traits *traits,
                     quern_error *error) {
    static const char digits[] = QN_SHORT_ID_DIGITS;
    size_t size = strlen(id);
    if (!traits->wants_short_ids || (size == QN_SHORT_ID_SIZE && strspn(id, digits) == size)) {
        return qn_json_set_text(object, key, id, error);
    }

    char short_id[QN_SHORT_ID_SIZE + 1] = "";
    uint64_t hash = qn_hash(id, size, 0);
    for (size_t i = 0; i < QN_SHORT_ID_SIZE; i++, hash /= strlen(digits)) {
        short_id[i] = digits[hash % strlen(digits)];
    }
    return qn_json_set_text(object, key, short_id, error);
}

static bool write_arguments(json_object *function, json_object *arguments, const qn_template_traits *traits,
                            quern_error *error) {
    if (!traits->wants_arguments_as_text) {
        return qn_json_set(function, "arguments", json_object_get(arguments), error);
    }
    qn_bytes text = {0};
    bool written = qn_json_append(&text, arguments, error) && qn_json_set_bytes(function, "arguments", &text, error);
    qn_bytes_release(&text);
    return written;
}

static bool write_call(json_object *calls, const qn_past_call *call, const qn_template_traits *traits,
                       quern_error *error) {
    json_object *entry = json_object_new_object();
    if (!qn_json_push(calls, entry, error) || !write_id(entry, "id", call->id, traits, error) ||
        !qn_json_set_text(entry, "type", "function", error)) {
        return false;
    }
    json_object *function = json_object_new_object();
    return qn_json_set(entry, "function", function, error) && qn_json_set_text(function, "name", call->name, error) &&
           write_arguments(function, call->arguments, traits, error);
}

static bool write_calls(json_object *object, const qn_message *message, const qn_template_traits *traits,
                        quern_error *error) {
    json_object *calls = json_object_new_array();
    bool written = qn_json_set(object, "tool_calls", calls, error);
    for (size_t i = 0; written && i < message->call_count; i++) {
        written = write_call(calls, &message->calls[i], traits, error);
    }
    return written;
}

static bool write_result(json_object *object, const qn_message *message, const qn_template_traits *traits,
                         quern_error *error) {
    const qn_past_call *call = message->answered;
    const char *id = call ? call->id : qn_json_text_of(message->source, "tool_call_id");
    return write_id(object, "tool_call_id", qn_or_empty(id), traits, error) &&
           (!call || qn_json_set_text(object, "name", call->name, error));
}

static void free_origins(json_object *text, void *origins) {
    (void)text;
    qn_free(origins);
}

static bool write_content(json_object *object, const qn_message *message, quern_error *error) {
    if (!qn_json_set_bytes(object, "content", &message->content, error)) {
        return false;
    }
    if (message->marker_size == 0) {
        return true;
    }

    uint8_t *origins = qn_alloc(message->content.size, 1, error);
    if (origins) {
        memset(origins, QN_ORIGIN_INPUT, message->content.size);
        memset(origins + message->marker_start, QN_ORIGIN_TEMPLATE, message->marker_size);
        json_object_set_userdata(qn_json_member(object, "content"), origins, free_origins);
    }
    return origins != NULL;
}

static bool is_written_anew(const char *key) {
    static const char *const keys[] = {"role",      "content", "tool_calls", "tool_call_id", "reasoning_content",
                                       "reasoning", "thinking"};
    for (size_t i = 0; i < QN_COUNT(keys); i++) {
        if (strcmp(key, keys[i]) == 0) {
            return true;
        }
    }
    return false;
}

static bool copy_other_members(json_object *object, json_object *source, quern_error *error) {
    struct json_object_iterator end = json_object_iter_end(source);
    for (struct json_object_iterator at = json_object_iter_begin(source); !json_object_iter_equal(&at, &end);
         json_object_iter_next(&at)) {
        const char *key = json_object_iter_peek_name(&at);
        json_object *value = json_object_iter_peek_value(&at);
        if (value && !is_written_anew(key) && !qn_json_set(object, key, json_object_get(value), error)) {
            return false;
        }
    }
    return true;
}

static bool write_message(json_object *messages, const qn_message *message, const qn_template_traits *traits,
                          quern_error *error) {
    static const char *const roles[QN_ROLE_OTHER] = {"system", "user", "assistant", "tool"};
    const char *role = message->role < QN_ROLE_OTHER ? roles[message->role] : qn_json_text_of(message->source, "role");
    const char *reasoning_key = traits->reasoning_key ? traits->reasoning_key : "reasoning_content";

    json_object *object = json_object_new_object();
    return qn_json_push(messages, object, error) && qn_json_set_text(object, "role", role, error) &&
           write_content(object, message, error) &&
           (!message->source || copy_other_members(object, message->source, error)) &&
           (message->reasoning.size == 0 || qn_json_set_bytes(object, reasoning_key, &message->reasoning, error)) &&
           (message->call_count == 0 || write_calls(object, message, traits, error)) &&
           (message->role != QN_ROLE_TOOL || write_result(object, message, traits, error));
}

bool qn_conversation_write(const qn_conversation *conversation, const qn_template_traits *traits,
                           json_object *variables, quern_error *error) {
    json_object *messages = json_object_new_array();
    bool written = qn_json_set(variables, "messages", messages, error);
    for (const qn_message *message = conversation->messages;
         written && message < conversation->messages + conversation->count; message++) {
        written = message->role == QN_ROLE_GONE || write_message(messages, message, traits, error);
    }
    return written;
}
