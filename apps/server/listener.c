// The listening socket. It is made here and not by libmicrohttpd, so that a failure has its cause.
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/state.h"

enum {
    FILES_PER_CONNECTION = 3, // its socket and its bell
    OTHER_FILES = 256,
};

// The usual soft limit of 1,024 is too low. If the hard one is too, calls that get no bell are answered with 503.
static void allow_files(const server_options *options) {
    rlim_t wanted = (rlim_t)FILES_PER_CONNECTION * options->max_connections + SERVER_SPARE_CONNECTIONS + OTHER_FILES;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < wanted) {
        limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

// Returns -1 and leaves errno if it fails.
static int open_socket(const struct addrinfo *address) {
    int listening = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listening < 0) {
        return -1;
    }

    // A restart need not wait for old connections to time out, and :: takes IPv4 too.
    (void)setsockopt(listening, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->ai_family == AF_INET6) {
        (void)setsockopt(listening, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    }
    if (bind(listening, address->ai_addr, address->ai_addrlen) != 0 || listen(listening, SOMAXCONN) != 0) {
        int cause = errno;
        close(listening);
        errno = cause;
        return -1;
    }
    return listening;
}

static void describe(server_listener *listener) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address;
    memset(&address, 0, sizeof address);
    socklen_t size = sizeof address;
    (void)getsockname(listener->socket, &address.any, &size);

    char text[INET6_ADDRSTRLEN] = "";
    if (address.any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address.v6.sin6_addr, text, sizeof text);
        snprintf(listener->url, sizeof listener->url, "http://[%s]:%u", text, ntohs(address.v6.sin6_port));
        listener->is_local = IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
    } else {
        inet_ntop(AF_INET, &address.v4.sin_addr, text, sizeof text);
        snprintf(listener->url, sizeof listener->url, "http://%s:%u", text, ntohs(address.v4.sin_port));
        listener->is_local = ntohl(address.v4.sin_addr.s_addr) >> 24 == 127;
    }
}

// Of a name's addresses, more clients reach the one for IPv4.
static const struct addrinfo *preferred(const struct addrinfo *addresses) {
    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        if (address->ai_family == AF_INET) {
            return address;
        }
    }
    return addresses;
}

bool server_listen(const server_options *options, server_listener *listener, quern_error *error) {
    listener->socket = -1;
    allow_files(options);

    char port[8];
    snprintf(port, sizeof port, "%u", options->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses = NULL;
    int status = getaddrinfo(options->host, port, &hints, &addresses);
    if (status != 0) {
        return app_fail(error, QUERN_ERROR_IO,
                        "cannot listen on '%s': %s.\n--host takes an address of this machine, such as 127.0.0.1 "
                        "or 0.0.0.0, and --port the port.",
                        options->host, gai_strerror(status));
    }
    listener->socket = open_socket(preferred(addresses));
    int cause = errno;
    freeaddrinfo(addresses);

    if (listener->socket >= 0) {
        describe(listener);
        return true;
    }
    if (cause == EADDRINUSE) {
        return app_fail(error, QUERN_ERROR_IO,
                        "port %s of %s is in use.\nStop the program that has it, or choose another with --port.", port,
                        options->host);
    }
    return app_fail(error, QUERN_ERROR_IO, "cannot listen on port %s of %s: %s", port, options->host, strerror(cause));
}
