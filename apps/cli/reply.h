// One reply, streamed to standard output.
#ifndef CLI_REPLY_H
#define CLI_REPLY_H

#include "session.h"

// Streams the reply, then says how it ended and how fast it was. Ctrl-C ends it with `*finish` set to
// QUERN_FINISH_CANCELLED, which is not a failure. Appends the reply to `text`.
bool cli_reply(cli_session *session, const quern_request_options *options, cli_text *text, quern_finish *finish,
               quern_error *error);

#endif
