// One HTTP request and its answer: what a route is written against.
//
// Each connection has a thread of its own, so a route may block. It gets the whole body, once the guards have passed.
// It ends by sending something, or returns false after server_fail. All that it needs to free it gives to the call,
// which lasts until the last byte of the answer has gone or the client has.
#ifndef SERVER_CALL_H
#define SERVER_CALL_H

#include <json.h>

#include "server/text.h"

enum {
    SERVER_STATUS_LEFT = 499, // the client has gone, and nothing is sent
    SERVER_MOST_HEADERS = 8,
};

typedef struct server_call server_call;

typedef struct server_failure {
    unsigned status;  // of HTTP
    const char *code; // such as "context_length_exceeded"; NULL if there is none
    char param[64];   // the field at fault, or ""
    char message[1280];
    size_t prompt_tokens; // of a prompt that does not fit in `context`; otherwise 0
    uint32_t context;
} server_failure;

typedef bool server_handler(server_call *call);

typedef struct server_route {
    const char *method; // GET serves HEAD too
    const char *path;   // one that ends in * takes all that starts so
    server_handler *handle;

    // Zero or NULL means the default.
    server_handler *check; // may refuse the call before its body is read
    size_t body_limit;     // SERVER_BODY_LIMIT
    bool has_raw_body;     // otherwise a POST's body must be a JSON object, which is parsed into call->json
    bool is_public;        // it needs no API key, and is served while the models load
    bool is_page;          // --no-webui leaves it out
    void (*write_error)(server_text *out, const server_failure *failure); // the body of an error: OpenAI's
    const char *ping;                                                     // fills a stream's silence: an SSE comment
} server_route;

// Appends the next part of a streamed answer to `out`, blocking until there is one. Returns false with the last.
typedef bool server_producer(void *state, server_text *out);

struct server_call {
    struct server *server;
    const server_route *route; // NULL only where the failure says that there is none
    struct MHD_Connection *connection;
    const char *path_rest; // what the route's * stands for
    server_text body;      // as it came, for a route with has_raw_body
    json_object *json;     // for the others
    server_text out;       // the body of the answer, for server_send
    server_failure failure;
    server_account account;

    // The rest is for call.c and http.c.
    struct server_connection *peer;
    int bell[2]; // a pipe, or -1
    double start;
    uint64_t received; // bytes of body, kept or not
    bool has_reached_route;
    bool has_more_input;
    bool is_answered;
    bool must_close;
    unsigned status;
    const char *content_type;
    const char *headers[SERVER_MOST_HEADERS][2];
    size_t header_count;
    server_producer *produce; // NULL again once it has ended
    void *producer_state;
    size_t sent; // of `out`
    struct server_cleanup *cleanups;
};

// ---- Failing --------------------------------------------------------------------------------------------------------

// `code` is a constant or NULL. `param` may be NULL.
void server_failure_set(server_call *call, unsigned status, const char *code, const char *param, const char *format,
                        ...) APP_PRINTF(5, 6);

// With the status that suits an error of the library's.
void server_failure_from(server_call *call, const quern_error *error);

// For a failed allocation, or a charge that the call's account refused.
void server_failure_of_memory(server_call *call);

// Macros, so that the static analyzer sees the false.
#define server_fail(call, status, code, ...) (server_failure_set(call, status, code, NULL, __VA_ARGS__), false)
#define server_refuse(call, param, ...) (server_failure_set(call, 400, NULL, param, __VA_ARGS__), false)
#define server_refuse_unsupported(call, param, cause)                                                                  \
    (server_failure_set(call, 400, "unsupported_parameter", param, "`%s` is not supported: %s.", param, cause), false)
#define server_fail_from(call, error) (server_failure_from(call, error), false)
#define server_out_of_memory(call) (server_failure_of_memory(call), false)

// {"error": {...}}, as OpenAI has it.
void server_write_error(server_text *out, const server_failure *failure);

// ---- What the call owns. Each of these fails the call if it returns false or NULL -----------------------------------

// Runs release(object) when the call ends, the latest first; or at once if this fails.
bool server_defer(server_call *call, void (*release)(void *object), void *object);

// Charges the call's account for memory whose size the client decides.
bool server_hold(server_call *call, uint64_t size);

// Zeroed.
void *server_alloc(server_call *call, size_t count, size_t size);

// Takes over a value of json-c's, which is NULL if making it failed, and returns it.
json_object *server_keep(server_call *call, json_object *value);

// ---- The request ----------------------------------------------------------------------------------------------------

// NULL if it is absent.
const char *server_header(const server_call *call, const char *name);

// ---- The answer. Its status is 200 ----------------------------------------------------------------------------------

// Both strings must last as long as the call.
void server_add_header(server_call *call, const char *name, const char *value);

// The answer is call->out. These return true, so that a route can end with one.
bool server_send(server_call *call, const char *content_type);
bool server_send_json(server_call *call);

// The answer is a stream of server-sent events: call->out, then what `produce` gives once the route has returned. It is
// asked for more only when the client has taken the rest.
bool server_send_stream(server_call *call, server_producer *produce, void *state);

// Appends the route's ping.
void server_write_ping(const server_call *call, server_text *out);

// `prefix` and 24 random letters and digits.
typedef struct server_id {
    char text[48];
} server_id;

server_id server_make_id(const char *prefix);

// ---- Waiting --------------------------------------------------------------------------------------------------------

typedef enum server_waking {
    SERVER_RUNG,
    SERVER_TIMED_OUT,
    SERVER_LEFT, // the client has gone, and the call has failed with SERVER_STATUS_LEFT
} server_waking;

// Needed before the next two.
bool server_hang_bell(server_call *call);

// From any thread. It never blocks, and a ring before the wait is not lost.
void server_ring(server_call *call);

// Sleeps until the bell rings, the client leaves or `seconds` pass. Negative seconds are for ever.
server_waking server_wait(server_call *call, double seconds);

// Looks without sleeping, and leaves the bell alone. True has failed the call, as for SERVER_LEFT.
bool server_has_left(server_call *call);

// How long a stream may be silent.
double server_ping_seconds(const server_call *call);

// For http.c.
void server_call_destroy(server_call *call);

#endif
