// A call's failure, its belongings, its answer, and waiting on its behalf.
#define _GNU_SOURCE // pipe2 and POLLRDHUP
#include "server/call.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include <microhttpd.h>

#include "server/state.h"

typedef struct server_cleanup {
    struct server_cleanup *earlier;
    void (*release)(void *object);
    void *object;
} server_cleanup;

// ---- Failing --------------------------------------------------------------------------------------------------------

void server_failure_set(server_call *call, unsigned status, const char *code, const char *param, const char *format,
                        ...) {
    server_failure *failure = &call->failure;
    failure->status = status;
    failure->code = code;
    failure->prompt_tokens = 0;
    snprintf(failure->param, sizeof failure->param, "%s", param ? param : "");

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->message, sizeof failure->message, format, arguments);
    va_end(arguments);
}

void server_failure_from(server_call *call, const quern_error *error) {
    static const struct {
        quern_status cause;
        unsigned status;
        const char *code;
    } kinds[] = {
        {QUERN_ERROR_CONTEXT, 400, "context_length_exceeded"},
        {QUERN_ERROR_MEMORY, 503, "out_of_memory"},
        {QUERN_ERROR_DEVICE, 500, "device_error"},
        {QUERN_ERROR_IO, 500, NULL},
        {QUERN_ERROR_CANCELLED, SERVER_STATUS_LEFT, NULL},
    };

    server_failure_set(call, 400, NULL, NULL, "%s", error->message);
    for (size_t i = 0; i < APP_COUNT(kinds); i++) {
        if (kinds[i].cause == error->status) {
            call->failure.status = kinds[i].status;
            call->failure.code = kinds[i].code;
        }
    }
}

void server_failure_of_memory(server_call *call) {
    if (call->account.refused > SERVER_POOL_LIMIT) {
        server_failure_set(call, 413, "request_too_large", NULL,
                           "the request and its reply need more memory than the limit of %d bytes", SERVER_POOL_LIMIT);
    } else if (call->account.refused > 0) {
        server_failure_set(call, 503, "overloaded", NULL, "the %s under way pass the limit of %d bytes",
                           call->route->has_raw_body ? "uploads" : "bodies and replies", SERVER_POOL_LIMIT);
    } else {
        server_failure_set(call, 503, "out_of_memory", NULL, "the server is out of memory");
    }
}

void server_write_error(server_text *out, const server_failure *failure) {
    const char *type = failure->status == 401   ? "authentication_error"
                       : failure->status == 403 ? "permission_error"
                       : failure->status == 503 ? "unavailable_error"
                       : failure->status >= 500 ? "server_error"
                                                : "invalid_request_error";
    server_write(out, "{'error':{'message':%s,'type':%s,'param':%s,'code':%s", failure->message, type,
                 *failure->param ? failure->param : NULL, failure->code);
    if (failure->prompt_tokens > 0) {
        server_write(out, ",'n_prompt_tokens':%zu,'n_ctx':%u", failure->prompt_tokens, failure->context);
    }
    server_write(out, "}}");
}

// ---- What the call owns ---------------------------------------------------------------------------------------------

bool server_defer(server_call *call, void (*release)(void *object), void *object) {
    server_cleanup *cleanup = malloc(sizeof *cleanup);
    if (!cleanup) {
        release(object);
        return server_out_of_memory(call);
    }
    *cleanup = (server_cleanup){call->cleanups, release, object};
    call->cleanups = cleanup;
    return true;
}

bool server_hold(server_call *call, uint64_t size) {
    return server_charge(&call->account, size) || server_out_of_memory(call);
}

void *server_alloc(server_call *call, size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    bool is_kept = memory ? server_defer(call, free, memory) : server_out_of_memory(call);
    return is_kept ? memory : NULL;
}

static void release_json(void *value) {
    json_object_put(value);
}

json_object *server_keep(server_call *call, json_object *value) {
    bool is_kept = value ? server_defer(call, release_json, value) : server_out_of_memory(call);
    return is_kept ? value : NULL;
}

void server_call_destroy(server_call *call) {
    while (call->cleanups) {
        server_cleanup *cleanup = call->cleanups;
        call->cleanups = cleanup->earlier;
        cleanup->release(cleanup->object);
        free(cleanup);
    }
    if (call->bell[0] >= 0) {
        close(call->bell[0]);
        close(call->bell[1]);
    }
    server_text_release(&call->body);
    server_text_release(&call->out);
    server_refund(&call->account);
    free(call);
}

// ---- The request and the answer -------------------------------------------------------------------------------------

const char *server_header(const server_call *call, const char *name) {
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

void server_add_header(server_call *call, const char *name, const char *value) {
    assert(call->header_count < SERVER_MOST_HEADERS);
    call->headers[call->header_count][0] = name;
    call->headers[call->header_count++][1] = value;
}

bool server_send(server_call *call, const char *content_type) {
    call->content_type = content_type;
    return true;
}

bool server_send_json(server_call *call) {
    return server_send(call, "application/json");
}

bool server_send_stream(server_call *call, server_producer *produce, void *state) {
    call->produce = produce;
    call->producer_state = state;
    server_add_header(call, "Cache-Control", "no-cache");
    server_add_header(call, "X-Accel-Buffering", "no"); // or nginx holds the events back
    return server_send(call, "text/event-stream");
}

void server_write_ping(const server_call *call, server_text *out) {
    server_append_string(out, call->route->ping ? call->route->ping : ": ping\n\n");
}

server_id server_make_id(const char *prefix) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    static atomic_uint_fast64_t made;

    // Ids need only differ, so a count serves where the system gives no random bytes.
    unsigned char bytes[24] = {0};
    if (getentropy(bytes, sizeof bytes) != 0) {
        snprintf((char *)bytes, sizeof bytes, "%llu", (unsigned long long)atomic_fetch_add(&made, 1));
    }

    server_id id = {0};
    snprintf(id.text, sizeof id.text - sizeof bytes, "%s", prefix);
    char *end = id.text + strlen(id.text);
    for (size_t i = 0; i < sizeof bytes; i++) {
        end[i] = letters[bytes[i] % (sizeof letters - 1)];
    }
    return id;
}

// ---- Waiting --------------------------------------------------------------------------------------------------------

bool server_hang_bell(server_call *call) {
    return call->bell[0] >= 0 || pipe2(call->bell, O_CLOEXEC | O_NONBLOCK) == 0 ||
           server_fail(call, 503, "overloaded", "the server has too many files open");
}

void server_ring(server_call *call) {
    // It fails only if the pipe is full, which rings loudly enough.
    ssize_t written = write(call->bell[1], "", 1);
    (void)written;
}

// Bytes that come before the answer are the client's next request. They stay unread, so from then on only a hang-up
// is watched for.
static struct pollfd watch_client(const server_call *call) {
    return (struct pollfd){.fd = call->peer->socket, .events = call->has_more_input ? POLLRDHUP : POLLRDHUP | POLLIN};
}

static bool is_hang_up(server_call *call, int events) {
    if (events & (POLLERR | POLLHUP | POLLRDHUP | POLLNVAL)) {
        return true;
    }
    char byte = 0;
    ssize_t size = recv(call->peer->socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    call->has_more_input = size > 0;
    return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

bool server_has_left(server_call *call) {
    struct pollfd client = watch_client(call);
    bool has_left = poll(&client, 1, 0) > 0 && is_hang_up(call, client.revents);
    if (has_left) {
        server_failure_set(call, SERVER_STATUS_LEFT, NULL, NULL, "the client left");
    }
    return has_left;
}

server_waking server_wait(server_call *call, double seconds) {
    double end = app_seconds() + seconds;
    for (;;) {
        struct pollfd watched[] = {watch_client(call), {.fd = call->bell[0], .events = POLLIN}};
        int milliseconds = seconds < 0 ? -1 : (int)fmax(ceil(1000 * (end - app_seconds())), 0);
        if (poll(watched, APP_COUNT(watched), milliseconds) == 0) {
            return SERVER_TIMED_OUT;
        }

        if (watched[0].revents && server_has_left(call)) {
            return SERVER_LEFT;
        }
        char rings[256];
        if (watched[1].revents && read(call->bell[0], rings, sizeof rings) > 0) {
            return SERVER_RUNG;
        }
    }
}

double server_ping_seconds(const server_call *call) {
    return call->server->options.ping_seconds;
}
