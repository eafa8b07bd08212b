// A conversation on the terminal.
#ifndef CLI_CHAT_H
#define CLI_CHAT_H

#include "session.h"

// Runs until the user leaves. `request` holds all but the prompt. The two messages may be NULL. With `is_raw`,
// each message skips the template and is continued by itself.
bool cli_chat(cli_session *session, const quern_request_options *request, bool is_raw, const char *system_message,
              const char *first_message, quern_error *error);

#endif
