// Between libmicrohttpd and the routes: a request is admitted, its body gathered, its route run and its answer sent.
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <microhttpd.h>

#include "server/fields.h"
#include "server/guards.h"
#include "server/routes.h"
#include "server/state.h"

enum {
    // A client that is cut off while it sends sees a reset and not the answer. So a refused body is read and dropped,
    // for a short time, and if it passes its limit by no more than this.
    DRAIN_LIMIT = 256 << 20,
    DRAIN_SECONDS = 10,
    SLOWEST_BODY = 1 << 10,        // bytes a second
    CONNECTION_MEMORY = 128 << 10, // holds the headers, and the buffers for reading and writing
    STREAM_BLOCK = 16 << 10,
    STACK_SIZE = 8 << 20, // templates and schemas recurse
};

// ---- Connections ----------------------------------------------------------------------------------------------------

static double idle_deadline(const server *self) {
    return app_seconds() + self->options.idle_seconds;
}

// A request's headers must be whole within the idle time: from here, or from the end of the call before it.
static void note_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                            enum MHD_ConnectionNotificationCode event) {
    server *self = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *socket_context = server_connection_add(&self->connections, socket, idle_deadline(self));
    } else {
        server_connection_remove(&self->connections, *socket_context);
    }
}

// The idle time is the client's alone: its clock stops while the server works, and starts again from zero.
static void time_client(const server_call *call, bool is_timed) {
    unsigned seconds = is_timed ? call->server->options.idle_seconds : 0;
    MHD_set_connection_option(call->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

// ---- Admitting ------------------------------------------------------------------------------------------------------

static bool check_connection(server_call *call) {
    if (!call->peer->is_spare) {
        return true;
    }
    call->must_close = true;
    return server_fail(call, 503, "overloaded", "the server has its limit of %u connections (--max-connections)",
                       call->server->options.max_connections);
}

static bool check_phase(server_call *call) {
    server_phase phase = call->server->phase;
    if (phase == SERVER_CLOSING) {
        return server_fail(call, 503, "shutting_down", "the server is shutting down");
    }
    return phase == SERVER_OPEN || call->route->is_public || server_fail(call, 503, "loading", "Loading model");
}

static uint64_t body_limit(const server_call *call) {
    return call->route && call->route->body_limit ? call->route->body_limit : SERVER_BODY_LIMIT;
}

static uint64_t stated_size(const server_call *call) {
    const char *length = server_header(call, "Content-Length");
    return length ? strtoull(length, NULL, 10) : 0;
}

static bool check_size(server_call *call, uint64_t size) {
    return size <= body_limit(call) ||
           server_fail(call, 413, "request_too_large", "the request's body is larger than the limit of %llu bytes",
                       (unsigned long long)body_limit(call));
}

static bool check_encoding(server_call *call) {
    const char *encoding = server_header(call, "Content-Encoding");
    return !encoding || !*encoding || strcasecmp(encoding, "identity") == 0 ||
           server_fail(call, 415, NULL, "the body may not be compressed, but its Content-Encoding is %.32s", encoding);
}

static bool takes_body(const server_call *call) {
    return strcmp(call->route->method, "POST") == 0;
}

// Nothing is set aside yet, or a client could use up the pool with headers alone.
static bool check_room(server_call *call) {
    if (call->route->has_raw_body) {
        call->account.pool = &call->server->upload_bytes;
    }
    return !takes_body(call) || server_has_room(&call->account, stated_size(call)) || server_out_of_memory(call);
}

// The route comes first, since it decides the shape of any error.
static bool admit(server_call *call, const char *method, const char *path) {
    bool is_found = server_find_route(call, method, path);
    return server_check_host(call) && server_check_origin(call) && check_connection(call) && is_found &&
           (call->route->is_public || server_check_key(call)) && check_phase(call) &&
           (!call->route->check || call->route->check(call)) && check_size(call, stated_size(call)) &&
           check_encoding(call) && check_room(call);
}

static server_call *begin_call(server *self, struct MHD_Connection *connection) {
    server_connection *peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    server_call *call = peer ? calloc(1, sizeof *call) : NULL;
    if (!call) {
        return NULL;
    }
    call->server = self;
    call->connection = connection;
    call->peer = peer;
    call->account.pool = &self->body_bytes;
    call->bell[0] = -1;
    call->start = app_seconds();
    peer->deadline = idle_deadline(self);
    return call;
}

static void end_call(void *context, struct MHD_Connection *connection, void **call_context,
                     enum MHD_RequestTerminationCode reason) {
    server *self = context;
    server_call *call = *call_context;
    (void)connection;
    if (!call) {
        return;
    }
    *call_context = NULL;

    // A stream may fail after its 200. The path is the table's, and never the client's.
    bool is_whole = reason == MHD_REQUEST_TERMINATED_COMPLETED_OK && call->is_answered;
    unsigned status = call->failure.status ? call->failure.status : is_whole ? call->status : SERVER_STATUS_LEFT;
    const char *path = call->route ? call->route->path : "(no route)";
    self->answers[status]++;
    server_log(self, QUERN_LOG_INFO, "%u %s, %.3f s", status, path, app_seconds() - call->start);
    if (status == 500) {
        server_log(self, QUERN_LOG_WARNING, "%s: %s", path, call->failure.message);
    }

    bool is_counted = call->has_reached_route;
    call->peer->deadline = idle_deadline(self);
    server_call_destroy(call);
    pthread_mutex_lock(&self->lock);
    if (is_counted && --self->call_count == 0) {
        pthread_cond_signal(&self->no_calls);
    }
    pthread_mutex_unlock(&self->lock);
}

// ---- The body -------------------------------------------------------------------------------------------------------

// A route that takes none may be public, and a client with no key must not use up the pool or the connections.
static bool wants_body(const server_call *call) {
    return !call->failure.status && takes_body(call);
}

static void drop_body(server_call *call) {
    server_text_release(&call->body);
    server_refund(&call->account);
    call->peer->deadline = fmin(call->peer->deadline, app_seconds() + DRAIN_SECONDS);
}

// Each byte earns time, but no more than the idle time can be saved up.
static bool keep_part(server_call *call, const char *data, size_t size) {
    if (!check_size(call, call->received) || !server_hold(call, size)) {
        return false;
    }
    call->peer->deadline = fmin(call->peer->deadline + (double)size / SLOWEST_BODY, idle_deadline(call->server));
    server_append(&call->body, data, size);
    return !call->body.has_failed || server_out_of_memory(call);
}

// Returns false to drop the connection.
static bool receive(server_call *call, const char *data, size_t size) {
    call->received += size;
    if (wants_body(call) && !keep_part(call, data, size)) {
        drop_body(call);
    }
    return call->received <= body_limit(call) + DRAIN_LIMIT;
}

// ---- The answer -----------------------------------------------------------------------------------------------------

static ssize_t read_stream(void *context, uint64_t position, char *buffer, size_t capacity) {
    server_call *call = context;
    server_text *out = &call->out;
    (void)position;
    while (call->sent == out->size && call->produce && !out->has_failed) {
        call->sent = 0;
        out->size = 0;
        time_client(call, false);
        if (!call->produce(call->producer_state, out)) {
            call->produce = NULL;
        }
        time_client(call, true);
    }
    if (out->has_failed || call->failure.status == SERVER_STATUS_LEFT) {
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    if (call->sent == out->size) {
        return MHD_CONTENT_READER_END_OF_STREAM;
    }

    size_t size = out->size - call->sent < capacity ? out->size - call->sent : capacity;
    memcpy(buffer, out->data + call->sent, size);
    call->sent += size;
    return (ssize_t)size;
}

static void answer_with_failure(server_call *call) {
    bool has_own_shape = call->route && call->route->write_error;
    server_text_release(&call->out);
    (has_own_shape ? call->route->write_error : server_write_error)(&call->out, &call->failure);
    call->status = call->failure.status;
    call->produce = NULL;
    server_send_json(call);
}

// False if memory ran out. libmicrohttpd also refuses some values, such as an empty one, which can be left out.
static bool add_header(struct MHD_Response *response, const char *name, const char *value) {
    errno = 0;
    return MHD_add_response_header(response, name, value) == MHD_YES || errno != ENOMEM;
}

static bool add_headers(const server_call *call, struct MHD_Response *response) {
    for (size_t i = 0; i < call->header_count; i++) {
        if (!add_header(response, call->headers[i][0], call->headers[i][1])) {
            return false;
        }
    }
    bool closes = call->must_close || call->server->phase == SERVER_CLOSING;
    return add_header(response, "Content-Type", call->content_type) &&
           add_header(response, "X-Content-Type-Options", "nosniff") && add_header(response, "Vary", "Origin") &&
           (call->status != 503 || add_header(response, "Retry-After", "1")) &&
           (!closes || add_header(response, "Connection", "close"));
}

static enum MHD_Result answer(server_call *call) {
    call->status = 200;
    if (call->failure.status) {
        answer_with_failure(call);
    }
    if (call->status == SERVER_STATUS_LEFT || call->out.has_failed) {
        return MHD_NO;
    }

    struct MHD_Response *response =
        call->produce ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, read_stream, call, NULL)
                      : MHD_create_response_from_buffer(call->out.size, call->out.data, MHD_RESPMEM_PERSISTENT);
    if (!response) {
        return MHD_NO;
    }
    call->is_answered = add_headers(call, response);
    enum MHD_Result result = call->is_answered ? MHD_queue_response(call->connection, call->status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static bool parse_body(server_call *call) {
    if (call->route->has_raw_body || !takes_body(call)) {
        return true;
    }
    bool is_parsed = server_parse_json(call, "the body", call->body.data, call->body.size, &call->json);
    server_text_release(&call->body);
    return is_parsed && (json_object_is_type(call->json, json_type_object) ||
                         server_refuse(call, NULL, "the body must be a JSON object"));
}

// A server that is closing waits for the calls that are counted. One that it may have missed sees that it is closing.
static void run_route(server_call *call) {
    pthread_mutex_lock(&call->server->lock);
    call->server->call_count++;
    pthread_mutex_unlock(&call->server->lock);
    call->has_reached_route = true;
    call->out.account = &call->account;

    time_client(call, false);
    if (check_phase(call) && parse_body(call) && call->route->handle(call) && call->out.has_failed) {
        (void)server_out_of_memory(call);
    }
    time_client(call, true);
}

// libmicrohttpd calls it with the headers, with each part of the body, and once more at the end.
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path, const char *method,
                              const char *version, const char *data, size_t *size, void **call_context) {
    (void)version;
    server_call *call = *call_context;
    if (!call) {
        *call_context = call = begin_call(context, connection);
        if (!call) {
            return MHD_NO;
        }
        bool is_refused = !admit(call, method, path);
        if (!wants_body(call)) {
            drop_body(call);
        }
        bool skips_body = server_header(call, "Expect") || stated_size(call) > body_limit(call) + DRAIN_LIMIT;
        return is_refused && skips_body ? answer(call) : MHD_YES;
    }

    if (*size > 0) {
        bool goes_on = receive(call, data, *size);
        *size = 0;
        return goes_on ? MHD_YES : MHD_NO;
    }
    call->peer->deadline = INFINITY;
    if (!call->failure.status) {
        run_route(call);
    }
    return answer(call);
}

// ---- The daemon -----------------------------------------------------------------------------------------------------

bool server_http_start(server *self, quern_error *error) {
    const server_options *options = &self->options;
    unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL | MHD_USE_ITC;

    // clang-format off
    self->daemon = MHD_start_daemon(flags, 0, NULL, NULL, handle, self,
        MHD_OPTION_LISTEN_SOCKET, self->listener.socket,
        MHD_OPTION_NOTIFY_CONNECTION, note_connection, self,
        MHD_OPTION_NOTIFY_COMPLETED, end_call, self,
        MHD_OPTION_CONNECTION_LIMIT, options->max_connections + SERVER_SPARE_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, options->idle_seconds,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_SIZE,
        MHD_OPTION_END);
    // clang-format on
    return self->daemon || app_fail(error, QUERN_ERROR_IO, "libmicrohttpd could not start on %s", self->listener.url);
}

void server_http_stop(server *self) {
    if (!self->daemon) {
        return;
    }

    // The socket may not be closed while the daemon runs, but shutting it down refuses connections just as well.
    MHD_quiesce_daemon(self->daemon);
    shutdown(self->listener.socket, SHUT_RDWR);

    pthread_mutex_lock(&self->lock);
    while (self->call_count > 0) {
        pthread_cond_wait(&self->no_calls, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    MHD_stop_daemon(self->daemon);
}
