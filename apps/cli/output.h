// Standard output for results, standard error for all else. Text from a model or a file cannot drive a terminal:
// its control characters are shown as escapes.
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <stdio.h>

#include "text.h"
#include "json/tree.h"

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
void cli_note(const char *format, ...) CLI_PRINTF(1, 2);

// Part of a longer text on standard error, in the style of a note and with no line end of its own.
void cli_write_aside(const char *text, size_t size);

// "quern: MESSAGE" on standard error.
void cli_warn(const char *format, ...) CLI_PRINTF(1, 2);
void cli_report(const quern_error *error);

// A line on standard error that the next one replaces, and that any other output clears. Only on a terminal.
void cli_status(const char *format, ...) CLI_PRINTF(1, 2);
void cli_status_bar(const char *label, uint64_t done, uint64_t total, const char *detail);
void cli_status_clear(void);

// Files of results. The path "-" is standard output.
FILE *cli_create_file(const char *path, quern_error *error);

// Fails now if cli_create_file would fail later, and changes no file. `path` may be NULL.
bool cli_check_writable(const char *path, quern_error *error);

// Closes the file, and fails if any write to it did.
bool cli_finish_file(FILE *file, const char *path, quern_error *error);

// Adds a member, and takes `value` over. False if either is NULL, as after a failed allocation.
bool cli_json_add(json_object *object, const char *key, json_object *value);
bool cli_json_add_count(json_object *object, const char *key, uint64_t count);
bool cli_json_push(json_object *array, json_object *value);

// Bytes that are not UTF-8, which a path may hold, become U+FFFD.
json_object *cli_json_string(const char *text);

// With `digits` after the point.
json_object *cli_json_real(double value, int digits);

#endif
