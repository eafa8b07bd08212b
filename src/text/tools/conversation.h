// A conversation in one plain form: read from any that clients send, and written in the one that a template takes.
#ifndef QN_TEXT_TOOLS_CONVERSATION_H
#define QN_TEXT_TOOLS_CONVERSATION_H

#include "base/arena.h"
#include "base/json.h"
#include "text/tools/traits.h"

typedef enum qn_role {
    QN_ROLE_SYSTEM,
    QN_ROLE_USER,
    QN_ROLE_ASSISTANT,
    QN_ROLE_TOOL,
    QN_ROLE_OTHER, // one that only the template may know
    QN_ROLE_GONE,  // the message has become part of another
} qn_role;

typedef struct qn_past_call {
    const char *id;
    const char *name;
    json_object *arguments; // an object
    bool has_result;
} qn_past_call;

typedef struct qn_message {
    qn_role role;
    json_object *source; // whose other members the template gets too; NULL if the client did not send it
    qn_bytes content;
    qn_bytes reasoning;
    size_t marker_start; // these bytes of the content are a marker of ours, and so may become a control token
    size_t marker_size;

    qn_past_call *calls;
    size_t call_count;
    const qn_past_call *answered; // by a tool's result; NULL if no call is known
} qn_message;

// A zeroed one is empty.
typedef struct qn_conversation {
    qn_message *messages;
    size_t count;
    size_t capacity;
    qn_arena arena;
    json_object *arguments; // an array that owns the calls'
} qn_conversation;

// `messages` is an array that outlives the conversation. Release that even after a failure.
bool qn_conversation_read(qn_conversation *conversation, json_object *messages, quern_error *error);
void qn_conversation_release(qn_conversation *conversation);

// A new last message with nothing in it. The others may move.
qn_message *qn_conversation_add(qn_conversation *conversation, qn_role role, quern_error *error);

// Appends `text` to `whole`, with `separator` between them if neither is empty.
bool qn_join(qn_bytes *whole, const char *separator, const char *text, size_t size, quern_error *error);

// Sets the variable "messages".
bool qn_conversation_write(const qn_conversation *conversation, const qn_template_traits *traits,
                           json_object *variables, quern_error *error);

#endif
