// What the two halves of /v1/responses share.
#ifndef SERVER_ROUTES_RESPONSES_H
#define SERVER_ROUTES_RESPONSES_H

#include "server/request.h"

// NULL has failed the call.
server_request *server_read_responses_request(server_call *call);

// A model knows a function in a namespace by one joined name. Given that, and the request's `tools`, this returns the
// namespace and leaves the function's own name in `*name`. It returns NULL for any other function.
const char *server_split_tool_name(json_object *tools, const char **name);

#endif
