// Small things that all of the server uses: errors and the clock.
#ifndef SERVER_SUPPORT_H
#define SERVER_SUPPORT_H

#include "quern.h"

#define SERVER_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SERVER_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

void server_error_set(quern_error *error, quern_status status, const char *format, ...) SERVER_PRINTF(3, 4);

// A macro, so that the static analyzer sees the false.
#define server_error(...) (server_error_set(__VA_ARGS__), false)

// From an arbitrary start. It never goes back.
double server_seconds(void);

#endif
