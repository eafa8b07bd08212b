// The HTTP server, as the program sees it. One thread makes these calls, in the order that they are declared.
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "quern.h"

typedef struct server server;

typedef struct server_strings {
    const char *const *items;
    size_t count;
} server_strings;

// Strings must outlive the server.
typedef struct server_options {
    const char *host; // an address or a name to listen on
    uint16_t port;    // 0: any that is free

    server_strings api_keys;        // with none, no key is asked for
    server_strings allowed_hosts;   // names in Host, beside those that cannot be rebound. "*" is all
    server_strings allowed_origins; // beside the server's own. "*" is all
    bool no_page;                   // the chat page is not served

    uint32_t max_connections;
    uint32_t max_queue;    // requests that may wait for each model, beside those that run
    uint32_t idle_seconds; // that a client may send or take nothing, or spend on its headers
    uint32_t ping_seconds; // of silence in a stream

    quern_log_callback *on_log; // from any thread. A line for each request is QUERN_LOG_INFO
    void *user_data;
} server_options;

// The template's enable_thinking.
typedef enum server_thinking {
    SERVER_THINKING_AUTO, // it is not set
    SERVER_THINKING_ON,
    SERVER_THINKING_OFF,
} server_thinking;

// All of it must outlive the server.
typedef struct server_model_options {
    server_strings names; // the first is the one that replies carry
    const quern_model *model;
    quern_engine *engine;

    // For requests that do not say.
    quern_sampling sampling;
    int32_t max_tokens;
    bool ignore_eos;
    server_thinking thinking;
    bool splits_reasoning;
    bool prefills;                    // a last message of the assistant's is continued
    const char *template_kwargs_json; // an object, or NULL
} server_model_options;

// Starts to listen. Until server_open, all that needs a model is answered with 503.
bool server_create(const server_options *options, server **created, quern_error *error);

// Such as "http://127.0.0.1:8080".
const char *server_url(const server *self);

// Whether only this machine can connect.
bool server_is_local(const server *self);

// Starts to serve the models.
bool server_open(server *self, const server_model_options *models, size_t count, quern_error *error);

// Refuses new requests, waits for those that have arrived whole, and frees all. Accepts NULL.
void server_destroy(server *self);

#endif
