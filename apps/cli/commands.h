// The commands. Each returns false after filling `error`, which main then prints.
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "settings.h"

#define CLI_DEFAULT_MODEL "HuggingFaceTB/SmolLM2-360M-Instruct"
#define CLI_DEFAULT_SPEECH_MODEL "openai/whisper-base"
#define CLI_DEFAULT_SPEECH_QUANT "Q8_N"

// One bit each, so that an option can list the commands that take it.
enum {
    CLI_RUN = 1 << 0,
    CLI_PULL = 1 << 1,
    CLI_LIST = 1 << 2,
    CLI_REMOVE = 1 << 3,
    CLI_INSPECT = 1 << 4,
    CLI_DEVICES = 1 << 5,
    CLI_PLAN = 1 << 6,
    CLI_BENCH = 1 << 7,
    CLI_OPS = 1 << 8,
    CLI_TOKENIZE = 1 << 9,
    CLI_TEMPLATE = 1 << 10,
    CLI_LOGITS = 1 << 11,
    CLI_HELP = 1 << 12,
    CLI_PERPLEXITY = 1 << 13,
    CLI_QUANTIZE = 1 << 14,
    CLI_TRANSCRIBE = 1 << 15,
    CLI_TUNE = 1 << 16,
    CLI_SERVE = 1 << 17,
    CLI_EVERY_COMMAND = INT32_MAX,
};

typedef bool cli_action(const cli_settings *settings, quern_error *error);

typedef struct cli_command {
    const char *name;
    unsigned bit;
    cli_action *action;
    size_t least_operands;
    size_t most_operands;
    const char *usage; // what follows the name
    const char *summary;
    const char *example;
} cli_command;

extern const cli_command cli_commands[];
extern const size_t cli_command_count;

// For an unknown name, fails with the nearest one.
const cli_command *cli_find_command(const char *name, quern_error *error);

cli_action cli_run;
cli_action cli_transcribe;
cli_action cli_serve;
cli_action cli_pull;
cli_action cli_list;
cli_action cli_remove;
cli_action cli_inspect;
cli_action cli_quantize;
cli_action cli_devices;
cli_action cli_plan;
cli_action cli_bench;
cli_action cli_tune;
cli_action cli_ops;
cli_action cli_perplexity;
cli_action cli_tokenize;
cli_action cli_template;
cli_action cli_logits;
cli_action cli_help;

// For the whole program if `command` is NULL.
void cli_print_help(const cli_command *command);

#endif
