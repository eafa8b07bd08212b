// Reads chat messages from the terminal, with line editing and history. There is one terminal, so one editor.
#ifndef CLI_EDITOR_H
#define CLI_EDITOR_H

#include "text.h"

// Until it is closed, what is typed between two reads waits unseen for the next.
bool cli_editor_open(quern_error *error);

// Fills an empty `message` with UTF-8 that may span lines, or sets `*has_ended` at the end of input.
bool cli_editor_read(cli_text *message, bool *has_ended, quern_error *error);

// Gives the terminal back as it was. Does nothing if the editor is not open.
void cli_editor_close(void);

// Whether a line is a slash and one word, as /clear is and /etc/hosts is not.
bool cli_is_chat_command(const char *line, size_t size);

#endif
