// Reads the command line into cli_settings, as the table of options directs.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "options.h"
#include "output.h"

// One flag, as it was typed.
typedef struct flag {
    const cli_option *option;
    char name[CLI_ITEM_SIZE];
    const char *value; // "" if it has none
    bool has_value;
} flag;

typedef struct parser {
    char *const *arguments;
    int count;
    int next;
    cli_settings *settings;
} parser;

// `list` may be NULL.
static bool is_listed(const char *list, const char *word) {
    char item[CLI_ITEM_SIZE];
    while (list && cli_next_item(&list, item)) {
        if (strcmp(item, word) == 0) {
            return true;
        }
    }
    return false;
}

// ---- Values ---------------------------------------------------------------------------------------------------------

// Reads a number within the option's range, and moves `*text` past it.
static bool read_integer(const cli_option *option, const char **text, int64_t *number) {
    if (!isdigit((unsigned char)(*text)[**text == '-'])) {
        return false;
    }
    char *end = NULL;
    errno = 0;
    *number = strtoll(*text, &end, 10);
    *text = end;
    return errno == 0 && *number >= (int64_t)option->minimum && *number <= cli_greatest_integer(option);
}

static bool refuse_integer(const flag *given, const char *form, quern_error *error) {
    return cli_wrong_usage(error, "%s takes %s from %" PRId64 " to %s, not '%s'", given->name, form,
                           (int64_t)given->option->minimum,
                           cli_grouped((uint64_t)cli_greatest_integer(given->option)).text, given->value);
}

static bool parse_integer(const flag *given, int64_t *number, quern_error *error) {
    const char *text = given->value;
    return (read_integer(given->option, &text, number) && *text == '\0') ||
           refuse_integer(given, "a whole number", error);
}

static bool store_integer(const flag *given, void *field, quern_error *error) {
    int64_t number = 0;
    if (!parse_integer(given, &number, error)) {
        return false;
    }
    if (given->option->kind == CLI_AMOUNT) {
        *(uint32_t *)field = number < 0 ? 0 : (uint32_t)number;
    } else if (given->option->size == sizeof(int32_t)) {
        *(int32_t *)field = (int32_t)number;
    } else {
        *(int64_t *)field = number;
    }
    return true;
}

static bool store_real(const flag *given, float *field, quern_error *error) {
    const cli_option *option = given->option;
    char *end = NULL;
    double number = strtod(given->value, &end);
    bool is_decimal =
        end != given->value && *end == '\0' && end == given->value + strspn(given->value, "0123456789.eE+-");
    if (!is_decimal || number < option->minimum || number > option->maximum) {
        return cli_wrong_usage(error, "%s takes a number from %g to %g, not '%s'", given->name, option->minimum,
                               option->maximum, given->value);
    }
    *field = (float)number;
    return true;
}

static bool store_string(const flag *given, const char **field, quern_error *error) {
    const char *choices = given->option->choices;
    bool is_chosen = !choices || !given->has_value || is_listed(choices, given->value);
    if (!is_chosen && given->option->maximum == 0) {
        return cli_wrong_usage(error, "%s takes one of %s, not '%s'", given->name, choices, given->value);
    }
    if (!is_chosen && !parse_integer(given, &(int64_t){0}, error)) {
        return false;
    }
    if (strcmp(given->option->value, "DIR") == 0 && strncmp(given->value, "~/", 2) == 0) {
        return cli_wrong_usage(error, "the shell did not expand the ~ in '%s': write %s %s, with a space and no quotes",
                               given->value, given->name, given->value);
    }
    *field = given->value;
    return true;
}

static bool add_string(cli_strings *list, const char *name, const char *value, quern_error *error) {
    if (list->count == CLI_MAX_LIST) {
        return cli_wrong_usage(error, "%s takes at most %d values", name, CLI_MAX_LIST);
    }
    list->items[list->count++] = value;
    return true;
}

typedef struct range {
    int64_t first;
    int64_t last;
    int64_t addend;
    int64_t factor;
} range;

// FIRST, FIRST-LAST, FIRST-LAST+STEP or FIRST-LAST*FACTOR.
static bool read_range(const cli_option *option, const char **text, range *found) {
    *found = (range){.addend = 1, .factor = 1};
    if (!read_integer(option, text, &found->first)) {
        return false;
    }
    found->last = found->first;
    if (**text != '-') {
        return true;
    }

    (*text)++;
    if (!read_integer(option, text, &found->last)) {
        return false;
    }
    if (**text == '+' || **text == '*') {
        bool multiplies = *(*text)++ == '*';
        found->addend = 0;
        if (!read_integer(option, text, multiplies ? &found->factor : &found->addend)) {
            return false;
        }
    }
    return found->first <= found->last && found->first * found->factor + found->addend > found->first;
}

static bool store_counts(const flag *given, cli_counts *list, quern_error *error) {
    size_t before = list->count;
    const char *text = given->value;
    do {
        range found;
        if (!read_range(given->option, &text, &found) || (*text != ',' && *text != '\0')) {
            return refuse_integer(given, "a list, such as 1,2 or 1-8*2, of whole numbers", error);
        }
        for (int64_t number = found.first; number <= found.last; number = number * found.factor + found.addend) {
            if (list->count == CLI_MAX_LIST) {
                return cli_wrong_usage(error, "%s takes at most %d values", given->name, CLI_MAX_LIST);
            }
            list->items[list->count++] = (uint32_t)number;
        }
    } while (*text++ == ',');

    if (given->option->kind == CLI_PAIRS && list->count != before + 2) {
        return refuse_integer(given, "two numbers, such as 512,128,", error);
    }
    return true;
}

static bool store(parser *state, const flag *given, quern_error *error) {
    const cli_option *option = given->option;
    void *field = (char *)state->settings + option->offset;
    state->settings->given[option - cli_options] = true;

    switch (option->kind) {
    case CLI_SWITCH:
        *(bool *)field = true;
        return true;
    case CLI_STRING:
        return store_string(given, field, error);
    case CLI_STRINGS:
        return add_string(field, given->name, given->value, error);
    case CLI_INTEGER:
    case CLI_AMOUNT:
        return store_integer(given, field, error);
    case CLI_REAL:
        return store_real(given, field, error);
    case CLI_COUNTS:
    case CLI_PAIRS:
        return store_counts(given, field, error);
    default:
        return true;
    }
}

// ---- Flags ----------------------------------------------------------------------------------------------------------

static const cli_option *find_option(const char *name, unsigned commands) {
    for (size_t i = 0; i < cli_option_count; i++) {
        if ((cli_options[i].commands & commands) && is_listed(cli_options[i].names, name)) {
            return &cli_options[i];
        }
    }
    return NULL;
}

static const cli_command *first_command_with(const char *name) {
    for (size_t i = 0; i < cli_command_count; i++) {
        const cli_option *option = find_option(name, cli_commands[i].bit);
        if (option && option->kind < CLI_UNAVAILABLE) {
            return &cli_commands[i];
        }
    }
    return NULL;
}

static bool refuse_unknown(const cli_command *command, const char *name, quern_error *error) {
    const cli_command *owner = first_command_with(name);
    if (owner) {
        return cli_wrong_usage(error, "%s is an option of `%s`, not of `%s`.\n`quern %s --help` lists its options.",
                               name, owner->name, command->name, command->name);
    }

    cli_nearest nearest = {.word = name};
    for (size_t i = 0; i < cli_option_count; i++) {
        const char *names = cli_options[i].names;
        char item[CLI_ITEM_SIZE];
        bool is_valid = (cli_options[i].commands & command->bit) && cli_options[i].kind < CLI_UNAVAILABLE;
        while (is_valid && cli_next_item(&names, item)) {
            cli_nearest_offer(&nearest, item);
        }
    }
    return cli_wrong_usage(error, "unknown option '%s'. The nearest is '%s'.\n`quern %s --help` lists the options.",
                           name, nearest.best, command->name);
}

// As in llama.cpp, --top_k means --top-k.
static void split_flag(const char *argument, flag *given) {
    size_t length = strcspn(argument, "=");
    given->has_value = argument[length] == '=';
    given->value = argument + length + given->has_value;
    snprintf(given->name, sizeof given->name, "%.*s", (int)length, argument);
    for (char *letter = given->name; *letter; letter++) {
        if (*letter == '_') {
            *letter = '-';
        }
    }
}

static bool take_value(parser *state, flag *given, quern_error *error) {
    const cli_option *option = given->option;
    if (!option->value) {
        return !given->has_value || cli_wrong_usage(error, "%s takes no value", given->name);
    }

    const char *next = state->next < state->count ? state->arguments[state->next] : NULL;
    bool is_optional = cli_value_is_optional(option);
    if (!given->has_value && next && (!is_optional || is_listed(option->choices, next))) {
        given->value = next;
        given->has_value = true;
        state->next++;
    }
    if (is_optional) {
        const char *unused = NULL;
        return !given->has_value || store_string(given, &unused, error);
    }
    return given->has_value ||
           cli_wrong_usage(error, "%s needs a value: %s %s", given->name, given->name, option->value);
}

static bool parse_flag(parser *state, const char *argument, quern_error *error) {
    const cli_command *command = state->settings->command;
    flag given = {0};
    split_flag(argument, &given);

    given.option = find_option(given.name, command->bit);
    if (!given.option) {
        return refuse_unknown(command, given.name, error);
    }
    if (given.option->kind == CLI_UNAVAILABLE) {
        return cli_wrong_usage(error, "%s is not available: this version of Quern has no %s", given.name,
                               given.option->help);
    }
    if (given.option->kind == CLI_REPLACED) {
        return cli_wrong_usage(error, "%s is not available.\n%s", given.name, given.option->help);
    }
    return take_value(state, &given, error) && store(state, &given, error);
}

// ---- The whole line -------------------------------------------------------------------------------------------------

// Recordings come from a shell's patterns, in any number.
static bool add_operand(const parser *state, const char *argument, quern_error *error) {
    cli_settings *settings = state->settings;
    if (settings->command->bit != CLI_TRANSCRIBE) {
        return add_string(&settings->operands, settings->command->name, argument, error);
    }
    settings->inputs = settings->inputs ? settings->inputs : calloc((size_t)state->count, sizeof *settings->inputs);
    if (!settings->inputs) {
        return app_out_of_memory(error);
    }
    settings->inputs[settings->input_count++] = argument;
    return true;
}

static bool parse_arguments(parser *state, quern_error *error) {
    bool flags_ended = false;
    bool ok = true;
    while (ok && state->next < state->count) {
        const char *argument = state->arguments[state->next++];
        if (flags_ended || argument[0] != '-' || argument[1] == '\0') {
            ok = add_operand(state, argument, error);
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
        } else {
            ok = parse_flag(state, argument, error);
        }
    }
    return ok;
}

static bool check_operands(const cli_settings *settings, quern_error *error) {
    const cli_command *command = settings->command;
    if (settings->operands.count < command->least_operands) {
        return cli_wrong_usage(error, "`%s` needs a MODEL. For example:\n%s", command->name, command->example);
    }
    if (settings->operands.count > command->most_operands) {
        bool has_prompt = find_option("--prompt", command->bit) != NULL;
        return cli_wrong_usage(error, "unexpected argument '%s'.%s\nUsage: quern %s %s",
                               settings->operands.items[command->most_operands],
                               has_prompt ? " A prompt goes after -p, in quotes." : "", command->name, command->usage);
    }
    return true;
}

// As in llama.cpp, the file takes the place of any quant.
static bool join_hub_file(cli_settings *settings, quern_error *error) {
    const char *file = settings->hub_file;
    if (!file) {
        return true;
    }
    const char *extension = strrchr(file, '.');
    if (settings->operands.count != 1 || !extension || strcmp(extension, ".gguf") != 0) {
        return cli_wrong_usage(error, "-hff names a GGUF file of one repo, as in -hf ORG/REPO -hff FILE.gguf");
    }

    const char *repo = settings->operands.items[0];
    const char *colon = strrchr(repo, ':');
    int length = (int)(colon && !strchr(colon, '/') ? (size_t)(colon - repo) : strlen(repo));
    int size = snprintf(settings->model_with_file, sizeof settings->model_with_file, "%.*s:%s", length, repo, file);
    settings->operands.items[0] = settings->model_with_file;
    return (size_t)size < sizeof settings->model_with_file ||
           cli_wrong_usage(error, "the repo and the file of -hff make too long a name");
}

static bool parse_command(const char *word, cli_settings *settings, quern_error *error) {
    settings->help = is_listed("-h, --help, -help", word);
    settings->version = is_listed("--version, version, -v, -V", word);
    if (settings->help || settings->version) {
        return true;
    }
    if (word[0] == '-') {
        const cli_command *owner = first_command_with(word);
        cli_nearest nearest = {.word = word};
        cli_nearest_offer(&nearest, "--help");
        cli_nearest_offer(&nearest, "--version");
        return owner ? cli_wrong_usage(error, "a command comes first, as in `quern %s %s ...`", owner->name, word)
                     : cli_wrong_usage(error, "unknown option '%s'. The nearest is '%s'.", word, nearest.best);
    }
    settings->command = cli_find_command(word, error);
    return settings->command != NULL;
}

bool cli_parse(int count, char *const *arguments, cli_settings *settings, quern_error *error) {
    *settings = (cli_settings){
        .max_tokens = -1,
        .bench = {.repetitions = 5, .format = "md"},
        .serve = {.port = 8080, .max_connections = 512, .max_queue = 256, .idle_seconds = 60, .ping_seconds = 10},
    };
    quern_engine_options_init(&settings->engine, sizeof settings->engine);
    quern_transcription_options_init(&settings->transcription, sizeof settings->transcription);

    if (count < 1) {
        return cli_wrong_usage(error, "a command is needed. `quern run` starts a chat; `quern --help` lists the rest.");
    }
    if (!parse_command(arguments[0], settings, error)) {
        return false;
    }
    if (!settings->command) {
        return true;
    }

    parser state = {.arguments = arguments, .count = count, .next = 1, .settings = settings};
    bool ok = parse_arguments(&state, error);
    if (settings->colour && strcmp(settings->colour, "off") == 0) {
        cli_turn_colour_off();
    }
    if (ok && !settings->help && !settings->version) {
        ok = check_operands(settings, error) && join_hub_file(settings, error);
    }
    return ok;
}

void cli_settings_release(cli_settings *settings) {
    free(settings->inputs);
    settings->inputs = NULL;
}

void cli_override_sampling(const cli_settings *settings, quern_sampling *sampling) {
    size_t start = offsetof(cli_settings, sampling);
    for (size_t i = 0; i < cli_option_count; i++) {
        const cli_option *option = &cli_options[i];
        if (settings->given[i] && option->offset >= start && option->offset < start + sizeof *sampling) {
            memcpy((char *)sampling + (option->offset - start), (const char *)settings + option->offset, option->size);
        }
    }
}
