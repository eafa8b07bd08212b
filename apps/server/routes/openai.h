// What OpenAI's chat and text completions share in their replies.
#ifndef SERVER_ROUTES_OPENAI_H
#define SERVER_ROUTES_OPENAI_H

#include "server/reply.h"

// One reply of either kind, and the state of its event writer.
typedef struct server_completion {
    server_reply *reply;
    server_id id;
    const char *object; // of the whole reply, or of each chunk
    struct {
        size_t scores; // that have been written
        size_t offset; // in characters, of the next of them in the text
        bool has_echoed;
    } progress[]; // [choices]
} server_completion;

// Starts the request, which may be NULL after a failure. The call owns the result.
server_completion *server_completion_start(const server_request *request, const char *id_prefix, const char *object);

// Appends the members up to 'choices':[
void server_completion_open(const server_completion *completion, server_text *out);

// Closes the choices of a whole reply, and appends the rest.
void server_completion_close(const server_completion *completion, server_text *out);

// The same two for a chunk about an event.
void server_completion_open_chunk(const server_completion *completion, server_text *out);
void server_completion_close_chunk(const server_completion *completion, const server_event *event, server_text *out);

// For SERVER_EVENT_END and SERVER_EVENT_ERROR.
void server_completion_end_stream(const server_completion *completion, const server_event *event, server_text *out);

// For one that has finished.
const char *server_finish_reason(const server_choice *choice);

// A token's own bytes, which need not be UTF-8. Give them to quern_free. NULL has marked `out` as failed.
char *server_token_bytes(const server_model *model, int32_t token, size_t *size, server_text *out);

#endif
