// The server's life: listening, taking its models, and ending.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "server/state.h"

void server_log(const server *self, quern_log_level level, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    self->options.on_log(self->options.user_data, level, message);
}

bool server_create(const server_options *options, server **created, quern_error *error) {
    server *self = calloc(1, sizeof *self);
    *created = NULL;
    if (!self) {
        return app_fail(error, QUERN_ERROR_MEMORY, "out of memory");
    }
    self->options = *options;
    self->start_time = time(NULL);
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->no_calls, NULL);
    server_turns_init(&self->turns);

    self->listener.socket = -1;
    if (!server_connections_start(&self->connections, options->max_connections, error) ||
        !server_listen(options, &self->listener, error) || !server_http_start(self, error)) {
        server_destroy(self);
        return false;
    }
    *created = self;
    return true;
}

const char *server_url(const server *self) {
    return self->listener.url;
}

bool server_is_local(const server *self) {
    return self->listener.is_local;
}

// 0 if an accelerator does the work.
static uint32_t threads_of(quern_engine *engine) {
    uint32_t threads = 0;
    quern_device_stats device;
    for (size_t i = 0; quern_engine_get_device_stats(engine, i, &device, sizeof device); i++) {
        if (!device.is_host) {
            return 0;
        }
        threads = device.threads > threads ? device.threads : threads;
    }
    return threads;
}

static bool lack_cores(const server_model_options *models, size_t count) {
    uint32_t threads = 0;
    for (size_t i = 0; i < count; i++) {
        threads += threads_of(models[i].engine);
    }
    quern_device_info cpu;
    return count > 1 && quern_device_get_info(0, &cpu, sizeof cpu, NULL) == QUERN_OK && threads > cpu.threads;
}

bool server_open(server *self, const server_model_options *models, size_t count, quern_error *error) {
    self->models = calloc(count, sizeof *self->models);
    if (!self->models) {
        return app_fail(error, QUERN_ERROR_MEMORY, "out of memory");
    }

    bool takes_turns = lack_cores(models, count);
    for (size_t i = 0; i < count; i++) {
        server_turns *turns = takes_turns && threads_of(models[i].engine) > 0 ? &self->turns : NULL;
        self->model_count++;
        if (!server_model_start(&self->models[i], self, &models[i], turns, error)) {
            return false;
        }
    }
    self->phase = SERVER_OPEN;
    return true;
}

void server_destroy(server *self) {
    if (!self) {
        return;
    }
    self->phase = SERVER_CLOSING;
    server_http_stop(self);
    server_connections_stop(&self->connections);
    if (self->listener.socket >= 0) {
        close(self->listener.socket);
    }

    for (size_t i = 0; i < self->model_count; i++) {
        server_model_stop(&self->models[i]);
    }
    server_turns_release(&self->turns);
    pthread_cond_destroy(&self->no_calls);
    pthread_mutex_destroy(&self->lock);
    free(self->models);
    free(self);
}
