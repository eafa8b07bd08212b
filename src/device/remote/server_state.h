// A server's insides, shared by its conversation (server.c) and its requests (serve_requests.c, serve_weights.c).
#ifndef QN_DEVICE_REMOTE_SERVER_STATE_H
#define QN_DEVICE_REMOTE_SERVER_STATE_H

#include "base/bytes.h"
#include "device/device.h"
#include "device/remote/check.h"
#include "device/remote/server.h"

typedef struct qn_served_buffer {
    qn_buffer buffer;
    bool is_live;
} qn_served_buffer;

typedef struct qn_served_list {
    qn_prepared *prepared; // NULL: its number is free
    qn_command *commands;
    uint32_t command_count;
    uint32_t slot_count;
    qn_buffer *slots;
    uint32_t *numbers; // of the slots' buffers
    qn_step_bounds bounds;
} qn_served_list;

typedef struct qn_server {
    const qn_server_options *options;
    qn_device *device; // NULL until it is opened

    // By their numbers, less 1.
    qn_served_buffer *buffers;
    size_t buffer_count;
    size_t buffer_capacity;
    qn_served_list *lists;
    size_t list_count;
    size_t list_capacity;

    // The request under way. Its body has at least the size of its head.
    const void *head;
    const void *tail;
    uint64_t tail_size;
    qn_bytes reply;
    uint64_t computing;
    atomic_bool cancel;
} qn_server;

// Runs a request, and fills the server's reply.
bool qn_server_handle(qn_server *server, uint32_t kind, const qn_bytes *body, quern_error *error);

// Frees all that requests have made.
void qn_server_release(qn_server *server);

// Fails a request. `what` is such as "a list".
bool qn_server_refuse(quern_error *error, const char *what, const char *fault);

// The buffer, if there is one of that number and the range lies within it.
const qn_buffer *qn_server_range(const qn_server *server, const qn_wire_range *range, quern_error *error);

// As qn_check_memory has it. `device` is a qn_device.
uint64_t qn_server_weight_bytes(const void *device, const qn_wire_shape *shape);

bool qn_server_find(qn_server *server, quern_error *error);
bool qn_server_load(qn_server *server, quern_error *error);

#endif
