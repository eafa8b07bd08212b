// What the two halves of /v1/messages share.
#ifndef SERVER_ROUTES_MESSAGES_H
#define SERVER_ROUTES_MESSAGES_H

#include "server/request.h"

// NULL has failed the call.
server_request *server_read_messages_request(server_call *call);

#endif
