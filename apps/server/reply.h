// The reply to a common request, whole or as events. The call owns it, and a client that leaves cancels it.
//
//     server_request *request = server_read_chat(call, json);
//     server_reply *reply = request ? server_reply_start(request) : NULL;
//     ...then server_reply_stream(reply, write_event, state), or server_reply_wait(reply) and write reply->choices.
#ifndef SERVER_REPLY_H
#define SERVER_REPLY_H

#include "server/request.h"

// Choice c answers prompt c / choices_per_prompt.
typedef struct server_choice {
    server_job job;
    quern_result result; // as of the event that is being written, or of the end
    bool has_started;
    quern_tool_call *calls; // copies, once the job has been ended

    // How much has gone out in events.
    size_t sent_reasoning;
    size_t sent_text;
    uint32_t sent_calls;
    size_t sent_arguments; // of the last of those
    bool has_sent_finish;
} server_choice;

// A choice's events come in the order of its reply, and the arguments of a call before any later call.
typedef enum server_event_kind {
    SERVER_EVENT_START,     // first, once. Unless the prompt takes longer than a ping's silence, its counts are known
    SERVER_EVENT_REASONING, // `text`
    SERVER_EVENT_TEXT,      // `text`
    SERVER_EVENT_CALL,      // call `call_index` begins, and `text` is its name
    SERVER_EVENT_ARGUMENTS, // `text` is more of that call's JSON
    SERVER_EVENT_FINISH,    // the choice's last
    SERVER_EVENT_END,       // last, once every choice has finished
    SERVER_EVENT_ERROR,     // last, in its place. See call->failure
} server_event_kind;

typedef struct server_event {
    server_event_kind kind;
    uint32_t choice;
    uint32_t call_index;
    const char *text; // whole characters, with no NUL after them. A lone choice's lasts as long as the call
    size_t size;      // never 0 where there is a text
} server_event;

typedef void server_event_writer(void *state, const server_event *event, server_text *out);

typedef struct server_reply {
    const server_request *request;
    server_choice *choices;
    uint32_t choice_count;
    int64_t created; // seconds since 1970

    // For reply.c and events.c.
    uint32_t unstarted_count;
    int32_t scored_tokens; // the most that SERVER_MOST_SCORES leaves each choice
    server_event_writer *write;
    void *writer_state;
} server_reply;

// Queues the request. NULL has failed the call, as for a prompt that does not fit or a full queue.
server_reply *server_reply_start(const server_request *request);

// Blocks until every choice has finished. False has failed the call.
bool server_reply_wait(server_reply *reply);

// Makes the call's answer a stream of what `write` appends for each event, with pings in long silences. It first waits
// for the first token, so that an early failure has its proper status. `state` must last as long as the call.
bool server_reply_stream(server_reply *reply, server_event_writer *write, void *state);

// For an index below the choice's result.tool_call_count.
quern_tool_call server_reply_tool_call(const server_choice *choice, uint32_t index);

// Whether a finished choice reached a limit of tokens, or has a call that is incomplete. The APIs have only their word
// for the first to keep a client from running the second.
bool server_reply_is_cut(const server_choice *choice);

// [1 + top_count] for a token of the choice's. With `echo`, they count from the prompt's second token.
const server_score *server_reply_scores(const server_reply *reply, uint32_t choice, size_t index);

// Sums over the choices, where each prompt counts once.
typedef struct server_usage {
    uint32_t prompt_tokens;
    uint32_t cached_tokens; // of those
    uint32_t generated_tokens;
    uint32_t reasoning_tokens; // of those
} server_usage;

server_usage server_reply_usage(const server_reply *reply);

// Appends llama-server's 'timings':{...}, of the first choice.
void server_write_timings(server_text *out, const server_reply *reply);

// For events.c. The first takes the news from the jobs, and starts those that are due. False has failed the call.
bool server_reply_refresh(server_reply *reply);
bool server_reply_has_finished(const server_reply *reply);

#endif
