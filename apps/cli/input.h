// Text from files and standard input, as people save it.
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "text.h"

enum {
    CLI_INPUT_LIMIT = 256 << 20 // bytes
};

// What to call `path` in a message. "-" is standard input.
const char *cli_input_name(const char *path);

// Appends a file as UTF-8. A byte order mark is dropped, UTF-16 is converted, and line ends are kept. Anything that is
// not text in those encodings is an error.
bool cli_read_text(const char *path, cli_text *text, quern_error *error);

// The same for text that will be passed as a C string, and so must hold no NUL.
bool cli_read_string(const char *path, cli_text *text, quern_error *error);

// Appends the value of a flag such as -p, which must be UTF-8. `escape` reads escapes such as \n in it.
bool cli_read_argument(const char *flag, const char *value, bool escape, cli_text *text, quern_error *error);

// Whether a read of standard input would return, with data or at its end, within that time.
bool cli_input_is_ready(int milliseconds);

#endif
