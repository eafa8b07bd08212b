// Who may call: the checks of Host, Origin and the API key. Each fails the call if it returns false.
#ifndef SERVER_GUARDS_H
#define SERVER_GUARDS_H

#include "server/call.h"

// Stops a web page whose own name has been made to resolve to this machine.
bool server_check_host(server_call *call);

// Stops a web page of another site. One that is allowed gets the header that lets it read the answer.
bool server_check_origin(server_call *call);

bool server_check_key(server_call *call);

#endif
