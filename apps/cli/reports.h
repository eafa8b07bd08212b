// The files of --stats and --profile.
#ifndef CLI_REPORTS_H
#define CLI_REPORTS_H

#include "session.h"

// Fails unless the extension names a format. `path` may be NULL.
bool cli_check_profile_path(const char *path, quern_error *error);

// Writes those that were asked for, from a loaded session.
bool cli_write_reports(const cli_session *session, quern_error *error);

#endif
