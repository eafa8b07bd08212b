// Errors, growing text, figures and spelling suggestions for the program, which cannot use the library's own helpers.
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/common.h"

// Adds a line to the message, for a way out that only the program knows.
void cli_error_advise(quern_error *error, const char *advice);

// It makes the program exit with 2, as any QUERN_ERROR_ARGUMENT does.
#define cli_wrong_usage(error, ...) app_fail(error, QUERN_ERROR_ARGUMENT, __VA_ARGS__)

// A zeroed one is empty and ready. After an append, even of nothing, data[size] is a NUL.
typedef struct cli_text {
    char *data;
    size_t size;
    size_t capacity;
} cli_text;

bool cli_text_append(cli_text *text, const void *data, size_t size, quern_error *error);
bool cli_text_append_string(cli_text *text, const char *string, quern_error *error);

// Appends `string` with \n, \r, \t, \\, \', \" and \xHH replaced, as llama.cpp does. Other backslashes stay.
bool cli_text_append_unescaped(cli_text *text, const char *string, quern_error *error);

void cli_text_release(cli_text *text);

// The length of the character at `text`. A byte that starts none has a length of 1 and the value -1.
size_t cli_read_character(const char *text, size_t size, int32_t *character);

// Returned by value, so that `cli_grouped(n).text` can be an argument of a message.
typedef struct cli_figure {
    char text[32];
} cli_figure;

cli_figure cli_grouped(uint64_t number);  // 8,192
cli_figure cli_byte_size(uint64_t bytes); // 935.8 MiB

enum {
    CLI_ITEM_SIZE = 64 // a flag, a choice or a command. A longer one is cut, and so matches none
};

// The closest of several words to a mistyped one. Start with {.word = WORD}, then offer each candidate.
typedef struct cli_nearest {
    const char *word;
    char best[CLI_ITEM_SIZE]; // "" until one is offered
    size_t distance;
} cli_nearest;

void cli_nearest_offer(cli_nearest *nearest, const char *candidate);

// Copies the next item of a list such as "a, b" or "a|b" and moves `*list` past it. False at the end.
bool cli_next_item(const char **list, char item[CLI_ITEM_SIZE]);

#endif
