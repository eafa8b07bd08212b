// Checks that a chat template exists, and that it passes on what the user says.
#ifndef CLI_TEMPLATE_CHECKS_H
#define CLI_TEMPLATE_CHECKS_H

#include "session.h"

// It has no chat template, and no file that would hold one is missing.
bool cli_is_base_model(const cli_session *session);

// For an open session. Fails, with the likely cause, if neither the model nor the flags give a template.
bool cli_check_template_exists(const cli_session *session, quern_error *error);

// For a loaded session. Fails if the template leaves out the user's message. `request` has no prompt.
bool cli_check_template_keeps_messages(const cli_session *session, const quern_request_options *request,
                                       quern_error *error);

#endif
