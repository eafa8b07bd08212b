// `quern tune`: the offload sweep.
#include "engine/setup/tune.h"

#include <string.h>

#include "commands.h"
#include "output.h"
#include "session.h"

static void print_line(void *context, const char *line) {
    (void)context;
    cli_status_clear();
    cli_write(line, strlen(line));
    cli_write("\n", 1);
    fflush(stdout);
}

bool cli_tune(const cli_settings *settings, quern_error *error) {
    cli_session session;
    bool ok = cli_session_open(&session, settings, settings->operands.items[0], CLI_NEEDS_ANY_WEIGHTS, error) &&
              qn_tune(session.model, &session.options, &(qn_tune_options){.print = print_line}, error);
    cli_status_clear();
    cli_session_close(&session);
    return ok;
}
