// The table of routes.
#include "server/routes.h"

#include <string.h>

#include "server/state.h"

// Each is also served with /v1 before its path, which is how the APIs' own documents have most of them.
static const server_route routes[] = {
    {"POST", "/chat/completions", .handle = server_chat_completions},
    {"POST", "/completions", .handle = server_completions},
    {"POST", "/responses", .handle = server_responses},
    {"POST", "/messages", .handle = server_messages, .write_error = server_write_anthropic_error,
     .ping = "event: ping\ndata: {\"type\":\"ping\"}\n\n"},
    {"POST", "/messages/count_tokens", .handle = server_count_message_tokens,
     .write_error = server_write_anthropic_error},
    {"POST", "/audio/transcriptions", .handle = server_audio_transcriptions, .check = server_check_speech,
     .body_limit = SERVER_UPLOAD_LIMIT, .has_raw_body = true},
    {"POST", "/audio/translations", .handle = server_audio_translations, .check = server_check_speech,
     .body_limit = SERVER_UPLOAD_LIMIT, .has_raw_body = true},
    {"POST", "/tokenize", .handle = server_tokenize},
    {"POST", "/detokenize", .handle = server_detokenize},
    {"GET", "/models", .handle = server_list_models},
    {"GET", "/models/*", .handle = server_show_model},
    {"GET", "/props", .handle = server_props},
    {"GET", "/health", .handle = server_health, .is_public = true},
    {"GET", "/metrics", .handle = server_metrics},
    {"GET", "/", .handle = server_page, .is_public = true, .is_page = true},
    {"GET", "/page/*", .handle = server_page, .is_public = true, .is_page = true},
};

// A browser asks this before it lets a page of another origin call. The guard has judged the origin by now.
static bool allow_preflight(server_call *call) {
    const char *headers = server_header(call, "Access-Control-Request-Headers");
    server_add_header(call, "Access-Control-Allow-Methods", "GET, POST");
    server_add_header(call, "Access-Control-Allow-Headers", headers && *headers ? headers : "*");
    server_add_header(call, "Access-Control-Max-Age", "600");
    return server_send(call, "text/plain");
}

static const server_route preflight = {"OPTIONS", "*", .handle = allow_preflight, .is_public = true};

// Returns what the pattern's * stands for, or NULL if the path does not fit.
static const char *match(const char *pattern, const char *path) {
    size_t size = strcspn(pattern, "*");
    return strncmp(pattern, path, size) == 0 && (pattern[size] == '*') == (path[size] != '\0') ? path + size : NULL;
}

bool server_find_route(server_call *call, const char *method, const char *path) {
    if (strcmp(method, preflight.method) == 0) {
        call->route = &preflight;
        return true;
    }

    const char *wanted = strcmp(method, "HEAD") == 0 ? "GET" : method;
    const char *short_path = strncmp(path, "/v1/", 4) == 0 ? path + 3 : path;
    for (const server_route *route = routes; route < routes + APP_COUNT(routes); route++) {
        const char *rest = route->is_page && call->server->options.no_page ? NULL : match(route->path, short_path);
        if (rest) {
            call->route = route;
            call->path_rest = rest;
        }
        if (rest && strcmp(route->method, wanted) == 0) {
            return true;
        }
    }

    if (!call->route) {
        return server_fail(call, 404, "unknown_url", "this server has no %.16s %.200s", method, path);
    }
    server_add_header(call, "Allow", call->route->method);
    return server_fail(call, 405, "method_not_allowed", "%.200s takes %s, not %.16s", path, call->route->method,
                       method);
}
