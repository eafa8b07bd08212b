// Signal handlers that run on the main thread, whichever thread the system picks.
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

#include <signal.h>

typedef void cli_signal_handler(int number);

// Call it on the main thread. A signal that the parent ignores, as for a background job, stays ignored. Blocking calls
// are restarted, except poll.
void cli_catch_signal(int number, cli_signal_handler *handler);

#endif
