// Parsing a client's JSON, within the server's limits.
#include "server/fields.h"
#include "json/tree.h"

static bool hold(void *call, uint64_t bytes) {
    return server_hold(call, bytes);
}

bool server_parse_json(server_call *call, const char *what, const char *text, size_t size, json_object **value) {
    const qn_tree_limits limits = {SERVER_JSON_DEPTH, SERVER_JSON_VALUES, SERVER_JSON_OBJECTS, hold, call};
    *value = NULL;
    if (size == 0) {
        return server_fail(call, 400, "invalid_json", "%s is empty, but must be JSON", what);
    }

    quern_error error;
    json_object *parsed = NULL;
    if (qn_tree_parse(text, size, &limits, &parsed, &error)) {
        *value = parsed ? server_keep(call, parsed) : NULL;
        return *value || !parsed;
    }
    if (error.status == QUERN_ERROR_CANCELLED) { // by `hold`, which has failed the call
        return false;
    }
    if (error.status == QUERN_ERROR_MEMORY) {
        return server_out_of_memory(call);
    }
    return error.status == QUERN_ERROR_LIMIT
               ? server_fail(call, 400, "json_too_large", "%s: %s", what, error.message)
               : server_fail(call, 400, "invalid_json", "%s is not valid JSON: %s", what, error.message);
}
