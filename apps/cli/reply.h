// One reply: its answer streamed to standard output, and its reasoning to standard error.
#ifndef CLI_REPLY_H
#define CLI_REPLY_H

#include "session.h"

// A zeroed one is empty.
typedef struct cli_replied {
    cli_text answer;
    cli_text reasoning;
    quern_finish finish;
} cli_replied;

// Streams the reply, then says how it ended and how fast it was. Ctrl-C ends it with QUERN_FINISH_CANCELLED, which is
// not a failure. Release `replied` either way.
bool cli_reply(cli_session *session, const quern_request_options *options, cli_replied *replied, quern_error *error);

void cli_replied_release(cli_replied *replied);

#endif
