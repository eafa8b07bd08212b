// `quern plan`: what a run would do, without loading a weight.
#include "commands.h"
#include "engine/setup/dry_run.h"
#include "output.h"
#include "session.h"

bool cli_plan(const cli_settings *settings, quern_error *error) {
    cli_session session;
    qn_bytes text = {0};
    bool ok = cli_session_open(&session, settings, settings->operands.items[0], CLI_NEEDS_ANY_WEIGHTS, error) &&
              qn_engine_dry_run(session.model, &session.options, settings->show_commands, &text, error);
    if (ok) {
        cli_write(text.data, text.size);
    }
    qn_bytes_release(&text);
    cli_session_close(&session);
    return ok;
}
