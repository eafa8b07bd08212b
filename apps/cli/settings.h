// What the command line asked for. The table in options.c says which flag fills which field.
#ifndef CLI_SETTINGS_H
#define CLI_SETTINGS_H

#include "text.h"

enum {
    CLI_MAX_LIST = 256, // items given to one option
    CLI_MAX_OPTIONS = 256,
    CLI_MAX_GPUS = 16,
};

typedef struct cli_strings {
    const char *items[CLI_MAX_LIST];
    size_t count;
} cli_strings;

typedef struct cli_counts {
    uint32_t items[CLI_MAX_LIST];
    size_t count;
} cli_counts;

// Every combination of these is a test.
typedef struct cli_bench_settings {
    cli_counts prompts;
    cli_counts generations;
    cli_counts pairs; // a prompt, then a generation, and so on
    cli_counts depths;
    cli_counts threads;
    cli_counts batches;
    cli_counts ubatches;
    cli_counts parallels;
    uint32_t repetitions;
    const char *format;
    bool no_warmup;
    bool progress;
} cli_bench_settings;

typedef struct cli_serve_settings {
    const char *host;
    uint32_t port;
    cli_strings aliases;
    cli_strings api_keys;
    const char *api_key_path;
    cli_strings allowed_hosts;
    cli_strings allowed_origins;
    bool no_page;
    bool no_prefill;
    uint32_t max_connections;
    uint32_t max_queue;
    uint32_t idle_seconds;
    uint32_t ping_seconds;
    const char *reasoning;
    const char *reasoning_format;
} cli_serve_settings;

// Strings point into the arguments, and are NULL unless given.
typedef struct cli_settings {
    const struct cli_command *command; // NULL for `quern --help` and `quern --version`
    cli_strings operands;              // models, for every command but `help`
    const char **inputs;               // for `transcribe`, all that is no flag. Only -m gives it an operand
    size_t input_count;
    bool given[CLI_MAX_OPTIONS]; // by row of the table

    bool help;
    bool version;
    bool verbose;
    bool offline;
    const char *colour;

    const char *hub_file;
    char model_with_file[1024]; // the operand that -hff completes

    quern_engine_options engine;
    cli_strings tensor_rules; // these three are joined into lists for `engine`
    cli_strings memory_caps;
    cli_strings offload_thresholds;
    const char *split_mode;
    const char *draft_model;
    const char *stats_path;
    const char *profile_path;

    const char *prompt;
    const char *prompt_path;
    const char *system_prompt;
    const char *system_prompt_path;
    const char *template_path;
    const char *template_kwargs;
    bool raw;
    bool conversation;
    bool single_turn;
    bool escape;
    bool no_escape;

    quern_sampling sampling; // only the fields that were given count: see cli_override_sampling
    cli_strings stop_strings;
    const char *json_schema;
    const char *json_schema_path;
    int32_t max_tokens;
    bool ignore_eos;
    bool show_special;

    quern_transcription_options transcription;
    const char *transcript_format;

    bool no_bos;
    bool no_parse_special;
    const char *tokens;
    const char *output_path;
    bool show_metadata;
    bool show_tensors;
    bool show_commands;
    const char *op;
    const char *type;
    bool quick;
    bool perf;
    uint32_t chunks;
    uint32_t main_gpu;
    bool json;
    bool markdown;
    bool man_page;
    const char *completion; // a shell

    cli_bench_settings bench;
    cli_serve_settings serve;
} cli_settings;

// `arguments` leaves out the program's name, and must outlive `settings`. Release those even after a failure.
bool cli_parse(int count, char *const *arguments, cli_settings *settings, quern_error *error);
void cli_settings_release(cli_settings *settings);

// Puts the sampling flags that were given over the model's own settings.
void cli_override_sampling(const cli_settings *settings, quern_sampling *sampling);

#endif
