// Where this program is, and the modules that came with it.
#ifndef QUERN_APPS_WORKER_PROGRAM_H
#define QUERN_APPS_WORKER_PROGRAM_H

#include <limits.h>
#include <stdbool.h>

// Call it first, with the name that the program was run by.
void program_locate(const char *name);

// Its full path where the system tells that, and otherwise the name that it was run by.
const char *program_path(void);

// A module lies beside the program in a build, and among the libraries once installed. If it is in neither place,
// `path` is the second.
bool program_find_module(const char *name, char path[PATH_MAX]);

#endif
