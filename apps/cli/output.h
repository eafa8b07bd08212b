// Standard output for results, standard error for all else. Text from a model or a file cannot drive a terminal:
// its control characters are shown as escapes.
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <stdio.h>

#include "text.h"

typedef enum cli_style {
    CLI_PLAIN,
    CLI_FAINT,
    CLI_PROMPT,
    CLI_ALARM,
} cli_style;

bool cli_is_terminal(FILE *stream);

// A terminal that understands escape sequences.
bool cli_can_redraw(FILE *stream);

void cli_turn_colour_off(void);

// The sequence that starts a style; "" off a terminal, under NO_COLOR, and once colour is turned off.
const char *cli_style_code(FILE *stream, cli_style style);

// Results. A pipe or a file gets the exact bytes. A failure to write shows at the next cli_flush.
void cli_write(const char *text, size_t size);

// A name or a value in a row of results, padded to `width` characters. It stays on one line wherever it goes.
void cli_write_cell(const char *text, size_t width);

// The characters that cli_write_cell would write with no padding.
size_t cli_cell_width(const char *text);

bool cli_flush(quern_error *error);

// Whether the reader of standard output has gone, as `head` does. That needs no message.
bool cli_output_is_closed(void);

// A line of figures or advice on standard error.
void cli_note(const char *format, ...) APP_PRINTF(1, 2);

// Part of a longer text on standard error, in the style of a note and with no line end of its own.
void cli_write_aside(const char *text, size_t size);

// "quern: MESSAGE" on standard error.
void cli_warn(const char *format, ...) APP_PRINTF(1, 2);
void cli_report(const quern_error *error);

// A message of the library or the server, from any thread. Only a warning is shown without -v.
void cli_log(quern_log_level level, bool is_verbose, const char *message);

// A line on standard error that the next one replaces, and that any other output clears. Only on a terminal.
void cli_status(const char *format, ...) APP_PRINTF(1, 2);
void cli_status_bar(const char *label, uint64_t done, uint64_t total, const char *detail);
void cli_status_clear(void);

#endif
