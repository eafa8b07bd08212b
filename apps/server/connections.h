// The open connections, and a thread that cuts off those that pass their deadline. libmicrohttpd times only silences,
// and shows nothing of a request until its headers are whole, so a byte now and then would hold a connection for ever.
#ifndef SERVER_CONNECTIONS_H
#define SERVER_CONNECTIONS_H

#include <pthread.h>
#include <stdatomic.h>

#include "common/common.h"

typedef struct server_connection {
    int socket;
    bool is_spare;           // it came past the limit, and is only told so
    _Atomic double deadline; // in app_seconds, or INFINITY. It is kept to within a second

    struct server_connection *next;
    struct server_connection **link; // that points to it
} server_connection;

typedef struct server_connections {
    uint32_t limit;
    atomic_uint count; // without the spare ones

    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    pthread_cond_t stirred;
    bool is_stopping;
    server_connection *first;
} server_connections;

// For a zeroed one. Stop it even after a failure.
bool server_connections_start(server_connections *all, uint32_t limit, quern_error *error);

// Once all are removed.
void server_connections_stop(server_connections *all);

// NULL if memory ran out, and then the socket is cut off at once.
server_connection *server_connection_add(server_connections *all, int socket, double deadline);

// Before its socket is closed. Accepts NULL.
void server_connection_remove(server_connections *all, server_connection *connection);

#endif
