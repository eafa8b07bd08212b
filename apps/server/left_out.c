// What stands in for the server in a build with QUERN_SERVER=OFF.
#include <stdio.h>

#include "server/server.h"

static bool refuse(quern_error *error) {
    error->status = QUERN_ERROR_UNSUPPORTED;
    snprintf(error->message, sizeof error->message,
             "this build has no server: it was made with QUERN_SERVER=OFF.\n"
             "On Linux, install libmicrohttpd, and build again with -DQUERN_SERVER=ON.");
    return false;
}

bool server_create(const server_options *options, server **created, quern_error *error) {
    (void)options;
    *created = NULL;
    return refuse(error);
}

const char *server_url(const server *self) {
    (void)self;
    return "";
}

bool server_is_local(const server *self) {
    (void)self;
    return true;
}

bool server_open(server *self, const server_model_options *models, size_t count, quern_error *error) {
    (void)self;
    (void)models;
    (void)count;
    return refuse(error);
}

void server_destroy(server *self) {
    (void)self;
}
