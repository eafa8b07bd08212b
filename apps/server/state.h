// The server's own state and limits, as the files of this folder share them.
#ifndef SERVER_STATE_H
#define SERVER_STATE_H

#include <stdatomic.h>

#include "server/connections.h"
#include "server/model.h"

enum {
    SERVER_BODY_LIMIT = 32 << 20,    // of one request, unless its route has its own
    SERVER_UPLOAD_LIMIT = 512 << 20, // of one with a recording
    SERVER_SPARE_CONNECTIONS = 64,   // past the limit, that are told so. Further ones are closed unanswered
    SERVER_LAST_STATUS = 599,
};

typedef enum server_phase {
    SERVER_LOADING,
    SERVER_OPEN,
    SERVER_CLOSING,
} server_phase;

typedef struct server_listener {
    int socket;
    bool is_local;
    char url[96];
} server_listener;

struct server {
    server_options options;
    server_listener listener;
    struct MHD_Daemon *daemon;
    int64_t start_time; // seconds since 1970

    // Fixed from when the phase is SERVER_OPEN, and not to be read before.
    server_model *models;
    size_t model_count;
    server_turns turns;

    _Atomic server_phase phase;
    server_connections connections;
    atomic_uint_fast64_t upload_bytes;                    // the pool of the routes with has_raw_body...
    atomic_uint_fast64_t body_bytes;                      // ...and that of the others
    atomic_uint_fast64_t answers[SERVER_LAST_STATUS + 1]; // by status

    pthread_mutex_t lock;
    pthread_cond_t no_calls;
    size_t call_count; // of those that have reached their route
};

// In listener.c. A failure leaves the socket at -1.
bool server_listen(const server_options *options, server_listener *listener, quern_error *error);

// In http.c.
bool server_http_start(server *self, quern_error *error);

// Stops accepting, waits for the calls that have reached their route, and closes all connections.
void server_http_stop(server *self);

// In server.c. Users' text must stay out of it.
void server_log(const server *self, quern_log_level level, const char *format, ...) APP_PRINTF(3, 4);

#endif
