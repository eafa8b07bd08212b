// The one table of options, which drives the parser, --help, the man page, completion and docs/options.md.
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <string.h>

#include "commands.h"

typedef enum cli_option_kind {
    CLI_HEADING, // not an option: `help` is the title of the rows below it

    // These fill a field of cli_settings.
    CLI_SWITCH,  // bool
    CLI_STRING,  // const char *. With a range, it is one of `choices` or a whole number
    CLI_STRINGS, // cli_strings: an item each time that it is given
    CLI_INTEGER, // int32_t or int64_t
    CLI_AMOUNT,  // uint32_t. Where the range allows -1, that is stored as 0: the library's default
    CLI_REAL,    // float
    CLI_COUNTS,  // cli_counts, from lists such as 1,2,8-64*2
    CLI_PAIRS,   // cli_counts, two numbers each time

    // These fill nothing.
    CLI_NEEDLESS,    // asks for what Quern does anyway, or for what makes no difference to it
    CLI_UNAVAILABLE, // is refused, and `help` names the feature
    CLI_REPLACED,    // is refused, and `help` says what to do in its place
} cli_option_kind;

typedef struct cli_option {
    const char *names; // separated by commas
    const char *value; // what help calls it; NULL if there is none. In [brackets], it is one of `choices` or absent
    unsigned commands;
    cli_option_kind kind;
    size_t offset;
    size_t size;
    double minimum;
    double maximum;
    const char *choices; // separated by bars; NULL allows anything
    const char *help;
} cli_option;

extern const cli_option cli_options[];
extern const size_t cli_option_count;

// Whether the command takes it, and it does something there.
static inline bool cli_is_offered(const cli_option *option, const cli_command *command) {
    return (option->commands & command->bit) && option->kind < CLI_NEEDLESS;
}

static inline bool cli_value_is_optional(const cli_option *option) {
    return option->value[0] == '[' && option->value[strlen(option->value) - 1] == ']';
}

static inline int64_t cli_greatest_integer(const cli_option *option) {
    return option->maximum < (double)INT64_MAX ? (int64_t)option->maximum : INT64_MAX;
}

#endif
