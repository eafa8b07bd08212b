// The checks of Host, Origin and the API key.
#include "server/guards.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "server/state.h"

// A final slash does not count, since people paste an origin from the address bar.
static bool is_listed(server_strings list, const char *name) {
    size_t size = strlen(name);
    for (size_t i = 0; i < list.count; i++) {
        const char *item = list.items[i];
        if (strcmp(item, "*") == 0 ||
            (strncasecmp(item, name, size) == 0 && (!item[size] || !strcmp(item + size, "/")))) {
            return true;
        }
    }
    return false;
}

// Its time depends on the length of `given`, and not on where the two differ.
static bool is_same_secret(const char *given, const char *secret) {
    size_t given_size = strlen(given);
    size_t secret_size = strlen(secret);
    volatile size_t difference = given_size ^ secret_size;
    for (size_t at = 0; at < given_size; at++) {
        difference |= (unsigned char)(given[at] ^ secret[at % (secret_size + 1)]);
    }
    return difference == 0;
}

static bool is_key(server_strings keys, const char *given) {
    unsigned matches = 0;
    for (size_t i = 0; given && i < keys.count; i++) {
        matches += is_same_secret(given, keys.items[i]);
    }
    return matches > 0;
}

static bool has_key(const server_call *call) {
    server_strings keys = call->server->options.api_keys;
    const char *bearer = server_header(call, "Authorization");
    if (bearer && strncasecmp(bearer, "Bearer ", 7) == 0) {
        bearer += 7 + strspn(bearer + 7, " ");
    }
    return is_key(keys, bearer) || is_key(keys, server_header(call, "X-Api-Key"));
}

// No public name server answers for an address or for these domains, so no page can borrow one.
static bool is_beyond_dns(const char *name) {
    struct in6_addr address;
    const char *domain = strrchr(name, '.');
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1 ||
           strcasecmp(domain ? domain + 1 : name, "localhost") == 0 || (domain && strcasecmp(domain, ".internal") == 0);
}

// Whole, or its first label, alone or as multicast DNS has it.
static bool is_machine_name(const char *name) {
    char own[256] = "";
    if (gethostname(own, sizeof own - 1) != 0) {
        return false;
    }
    size_t label = strcspn(own, ".");
    return strcasecmp(name, own) == 0 ||
           (strncasecmp(name, own, label) == 0 && (!name[label] || strcasecmp(name + label, ".local") == 0));
}

// Every browser sends a Host, and a page that knows the key has no need to borrow a name.
bool server_check_host(server_call *call) {
    const char *host = server_header(call, "Host");
    if (!host || has_key(call)) {
        return true;
    }

    char name[256];
    bool has_brackets = host[0] == '[';
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host + has_brackets, has_brackets ? "]" : ":"),
             host + has_brackets);

    const server_options *options = &call->server->options;
    return is_beyond_dns(name) || is_machine_name(name) || strcasecmp(name, options->host) == 0 ||
           is_listed(options->allowed_hosts, name) || is_listed(options->allowed_hosts, host) ||
           server_fail(call, 403, "host_not_allowed",
                       "this server does not answer to the name '%s'. To allow it, start the server with --allow-host "
                       "and that name.",
                       name);
}

// It is https behind a proxy that keeps Host.
static bool is_own_origin(const char *origin, const char *host) {
    size_t scheme = strncmp(origin, "http://", 7) == 0 ? 7 : strncmp(origin, "https://", 8) == 0 ? 8 : 0;
    return host && scheme > 0 && strcasecmp(origin + scheme, host) == 0;
}

bool server_check_origin(server_call *call) {
    const char *origin = server_header(call, "Origin");
    if (!origin || is_own_origin(origin, server_header(call, "Host"))) {
        return true;
    }
    if (!is_listed(call->server->options.allowed_origins, origin)) {
        return server_fail(call, 403, "origin_not_allowed",
                           "pages from '%.255s' may not call this server. To allow them, start the server with "
                           "--allow-origin and that origin.",
                           origin);
    }
    server_add_header(call, "Access-Control-Allow-Origin", origin);
    return true;
}

bool server_check_key(server_call *call) {
    if (call->server->options.api_keys.count == 0 || has_key(call)) {
        return true;
    }

    server_add_header(call, "WWW-Authenticate", "Bearer");
    return server_fail(call, 401, "invalid_api_key", "%s",
                       server_header(call, "Authorization") || server_header(call, "X-Api-Key")
                           ? "the API key is wrong"
                           : "this server needs an API key, as `Authorization: Bearer KEY` or `x-api-key: KEY`");
}
