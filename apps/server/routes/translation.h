// Turns a request of another API into OpenAI's chat shape, from which the common request is read.
//
// Those APIs list texts, thoughts and calls one by one, where a chat has a message with all three. So they are gathered
// here until the role changes. A function that returns false or NULL has failed the call.
#ifndef SERVER_ROUTES_TRANSLATION_H
#define SERVER_ROUTES_TRANSLATION_H

#include "server/fields.h"
#include "server/request.h"

typedef struct server_translation {
    server_call *call;
    json_object *chat; // starts with the request's own members, so those that the APIs share need no code
    char place[48];    // of what is being read, for messages: such as "input[3]"

    // For translation.c. Each text but `reasoning` holds the items of a JSON array.
    server_text messages;
    server_text tools;
    const char *role; // of the message that is open, or NULL
    const char *answered_id;
    server_text parts;
    server_text calls;
    server_text reasoning;
} server_translation;

// The call owns it.
server_translation *server_translation_create(server_call *call);

// Ends the open message and opens another. The assistant's next one only goes on with its last.
void server_open_message(server_translation *self, const char *role);

// The same for a tool's result.
void server_open_result(server_translation *self, const char *call_id);

// These add to the open message. A `text` that is not a string is refused, by the name `key`.
void server_add_string(server_translation *self, const char *text, size_t size);
bool server_add_text(server_translation *self, json_object *text, const char *key);
bool server_add_reasoning(server_translation *self, json_object *text, const char *key);
void server_add_call(server_translation *self, const char *id, const char *name, const char *arguments);

// `tool` may have a `description` and `strict`, and has its schema under `schema_key`.
bool server_add_function(server_translation *self, const char *name, json_object *tool, const char *schema_key);

// Reads each of `items`, which may be NULL, with the place set to `key` and its index.
bool server_read_items(server_translation *self, json_object *items, const char *key,
                       bool (*read)(server_translation *self, json_object *item));

// A string that `object` must have.
bool server_need_string(server_translation *self, json_object *object, const char *key, const char **value);

// For a part, block or item of a type that cannot be given to the model. Returns false.
bool server_refuse_type(server_translation *self, json_object *part);

// Sets a member of the chat to a value that stays the caller's, or to null.
bool server_pass_member(server_translation *self, const char *key, json_object *value);

// Sets one to the JSON in `text`, which it releases.
bool server_write_member(server_translation *self, const char *key, server_text *text);

server_request *server_translation_finish(server_translation *self);

#endif
