// The list of connections, and its thread.
#include "server/connections.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

// The connection's own thread then sees the end of its input, and closes it. Needs the lock.
static void cut_off_late(server_connections *all) {
    double now = app_seconds();
    for (server_connection *connection = all->first; connection; connection = connection->next) {
        if (connection->deadline < now) {
            shutdown(connection->socket, SHUT_RDWR);
        }
    }
}

static void *watch(void *argument) {
    server_connections *all = argument;
    pthread_mutex_lock(&all->lock);
    while (!all->is_stopping) {
        if (!all->first) {
            pthread_cond_wait(&all->stirred, &all->lock);
            continue;
        }
        cut_off_late(all);
        struct timespec next = {0};
        clock_gettime(CLOCK_MONOTONIC, &next);
        next.tv_sec++;
        pthread_cond_timedwait(&all->stirred, &all->lock, &next);
    }
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

bool server_connections_start(server_connections *all, uint32_t limit, quern_error *error) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&all->stirred, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&all->lock, NULL);
    all->limit = limit;

    int cause = pthread_create(&all->thread, NULL, watch, all);
    all->has_thread = cause == 0;
    return all->has_thread || app_fail(error, QUERN_ERROR_MEMORY, "cannot start a thread: %s", strerror(cause));
}

void server_connections_stop(server_connections *all) {
    pthread_mutex_lock(&all->lock);
    all->is_stopping = true;
    pthread_cond_signal(&all->stirred);
    pthread_mutex_unlock(&all->lock);

    if (all->has_thread) {
        pthread_join(all->thread, NULL);
    }
    pthread_cond_destroy(&all->stirred);
    pthread_mutex_destroy(&all->lock);
}

server_connection *server_connection_add(server_connections *all, int socket, double deadline) {
    server_connection *connection = malloc(sizeof *connection);
    if (!connection) {
        shutdown(socket, SHUT_RDWR);
        return NULL;
    }

    pthread_mutex_lock(&all->lock);
    *connection = (server_connection){socket, all->count >= all->limit, deadline, all->first, &all->first};
    all->count += !connection->is_spare;
    if (all->first) {
        all->first->link = &connection->next;
    } else {
        pthread_cond_signal(&all->stirred);
    }
    all->first = connection;
    pthread_mutex_unlock(&all->lock);
    return connection;
}

void server_connection_remove(server_connections *all, server_connection *connection) {
    if (!connection) {
        return;
    }
    pthread_mutex_lock(&all->lock);
    all->count -= !connection->is_spare;
    *connection->link = connection->next;
    if (connection->next) {
        connection->next->link = connection->link;
    }
    pthread_mutex_unlock(&all->lock);
    free(connection);
}
