// Prints the tables of commands and options as scripts of completion for bash and zsh.
#include <string.h>

#include "manual.h"
#include "output.h"

typedef enum value_kind {
    VALUE_FREE, // a number or text: nothing can be offered
    VALUE_CHOICE,
    VALUE_FILE,
    VALUE_FOLDER,
    VALUE_MODEL, // a file, a folder or a cached model
} value_kind;

static value_kind kind_of(const cli_option *option) {
    static const struct {
        const char *value;
        value_kind kind;
    } kinds[] = {
        {"FILE", VALUE_FILE},
        {"PATH", VALUE_FILE},
        {"DIR", VALUE_FOLDER},
        {"MODEL", VALUE_MODEL},
        {"ORG/REPO[:QUANT]", VALUE_MODEL},
    };
    for (size_t i = 0; i < APP_COUNT(kinds); i++) {
        if (strcmp(option->value, kinds[i].value) == 0) {
            return kinds[i].kind;
        }
    }
    return option->choices ? VALUE_CHOICE : VALUE_FREE;
}

static void print_items(const char *list, const char *separator) {
    char item[CLI_ITEM_SIZE];
    for (const char *before = ""; cli_next_item(&list, item); before = separator) {
        printf("%s%s", before, item);
    }
}

// Which of the script's functions completes the words that are not options.
static const char *operands_of(const cli_command *command) {
    return command->bit == CLI_HELP                 ? "_quern_commands"
           : command->bit & (CLI_PULL | CLI_REMOVE) ? "_quern_cached"
           : command->most_operands > 0             ? "_quern_models"
                                                    : ":";
}

// The first column of `quern list`, without the title.
#define CACHED_MODELS "list 2>/dev/null | awk '$1 ~ \"/\" { print $1 }'"

// ---- bash -----------------------------------------------------------------------------------------------------------

// It needs no bash-completion. bash splits words at = and :, so the line is split anew.
static const char bash_start[] = "# Completion of quern for bash, as `quern help --completion bash` prints it.\n"
                                 "\n"
                                 "_quern_words() {\n"
                                 "    local word\n"
                                 "    for word in \"$@\"; do\n"
                                 "        [[ $word != \"$current\"* ]] || COMPREPLY+=(\"${word#\"$kept\"}\")\n"
                                 "    done\n"
                                 "}\n"
                                 "\n"
                                 "_quern_files() {\n"
                                 "    compopt -o default\n"
                                 "}\n"
                                 "\n"
                                 "_quern_folders() {\n"
                                 "    compopt -o dirnames\n"
                                 "}\n"
                                 "\n"
                                 "_quern_cached() {\n"
                                 "    local name\n"
                                 "    while read -r name; do\n"
                                 "        _quern_words \"$name\"\n"
                                 "    done < <(\"${words[0]}\" " CACHED_MODELS ")\n"
                                 "}\n"
                                 "\n"
                                 "# Files come only if no cached model fits.\n"
                                 "_quern_models() {\n"
                                 "    [[ -z $current ]] || _quern_cached\n"
                                 "    _quern_files\n"
                                 "}\n"
                                 "\n"
                                 "_quern() {\n"
                                 "    local line=${COMP_LINE:0:COMP_POINT} words current previous kept=\n"
                                 "    read -ra words <<<\"$line\"\n"
                                 "    [[ $line != *' ' ]] || words+=('')\n"
                                 "    current=${words[${#words[@]} - 1]}\n"
                                 "    previous=${words[${#words[@]} - 2]}\n"
                                 "    [[ $current != -* ]] || previous=\n"
                                 "    if [[ $current == -*=* ]]; then\n"
                                 "        previous=${current%%=*}\n"
                                 "        current=${current#*=}\n"
                                 "    fi\n"
                                 "    [[ $current != *:* || $COMP_WORDBREAKS != *:* ]] || kept=${current%:*}:\n"
                                 "\n"
                                 "    COMPREPLY=()\n"
                                 "    if ((${#words[@]} == 2)); then\n"
                                 "        _quern_commands\n"
                                 "        _quern_words --help --version\n"
                                 "        return\n"
                                 "    fi\n"
                                 "    case ${words[1]} in\n";

static void print_bash_command(const cli_command *command) {
    static const char *const actions[] = {
        [VALUE_FREE] = ":",
        [VALUE_CHOICE] = "_quern_words ",
        [VALUE_FILE] = "_quern_files",
        [VALUE_FOLDER] = "_quern_folders",
        [VALUE_MODEL] = "_quern_models",
    };
    printf("    %s)\n        case $previous in\n", command->name);
    for (const cli_option *option = cli_options; option < cli_options + cli_option_count; option++) {
        if (cli_is_offered(option, command) && option->value) {
            printf("        ");
            print_items(option->names, " | ");
            printf(") %s", actions[kind_of(option)]);
            print_items(kind_of(option) == VALUE_CHOICE ? option->choices : "", " ");
            printf(" ;;\n");
        }
    }

    printf("        *)\n            if [[ $current == -* ]]; then\n                _quern_words");
    for (const cli_option *option = cli_options; option < cli_options + cli_option_count; option++) {
        if (cli_is_offered(option, command)) {
            putchar(' ');
            print_items(option->names, " ");
        }
    }
    printf("\n            else\n                %s\n            fi\n            ;;\n        esac\n        ;;\n",
           operands_of(command));
}

void cli_print_bash_completion(void) {
    fputs(bash_start, stdout);
    for (size_t i = 0; i < cli_command_count; i++) {
        print_bash_command(&cli_commands[i]);
    }
    printf("    esac\n}\n\n_quern_commands() {\n    _quern_words");
    for (size_t i = 0; i < cli_command_count; i++) {
        printf(" %s", cli_commands[i].name);
    }
    printf("\n}\n\ncomplete -F _quern quern\n");
}

// ---- zsh ------------------------------------------------------------------------------------------------------------

static const char zsh_start[] = "#compdef quern\n"
                                "# Completion of quern for zsh, as `quern help --completion zsh` prints it.\n"
                                "\n"
                                "_quern_cached() {\n"
                                "    compadd \"$@\" -- ${(f)\"$(${~program} " CACHED_MODELS ")\"}\n"
                                "}\n"
                                "\n"
                                "_quern_models() {\n"
                                "    _alternative 'models:cached model:_quern_cached' 'files:file:_files'\n"
                                "}\n"
                                "\n"
                                "_quern() {\n"
                                "    local program=$words[1]\n"
                                "    if ((CURRENT == 2)); then\n"
                                "        _quern_commands\n"
                                "        return\n"
                                "    fi\n"
                                "    shift words\n"
                                "    ((CURRENT--))\n"
                                "    case $words[1] in\n";

// The file works both from $fpath and when it is sourced.
static const char zsh_end[] = "    )\n"
                              "    _describe command commands\n"
                              "}\n"
                              "\n"
                              "if [[ $funcstack[1] == _quern ]]; then\n"
                              "    _quern \"$@\"\n"
                              "else\n"
                              "    compdef _quern quern\n"
                              "fi\n";

// Its first sentence, for the inside of single quotes in a specification.
static void print_zsh_text(const char *text) {
    for (; *text && !(text[0] == '.' && (text[1] == ' ' || text[1] == '\0')); text++) {
        if (*text == '\'') {
            fputs("'\\''", stdout);
        } else {
            printf("%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
        }
    }
}

static void print_zsh_option(const cli_option *option, const char *name) {
    static const char *const actions[] = {
        [VALUE_FREE] = " ",
        [VALUE_FILE] = "_files",
        [VALUE_FOLDER] = "_files -/",
        [VALUE_MODEL] = "_quern_models",
    };
    bool may_repeat = option->kind == CLI_STRINGS || option->kind == CLI_COUNTS || option->kind == CLI_PAIRS;
    printf("            '%s%s%s[", may_repeat ? "*" : "", name, option->value && name[1] == '-' ? "=" : "");
    print_zsh_text(option->help);
    putchar(']');
    if (option->value) {
        fputs(cli_value_is_optional(option) ? "::" : ":", stdout);
        print_zsh_text(option->value);
        if (kind_of(option) == VALUE_CHOICE) {
            printf(":(");
            print_items(option->choices, " ");
            putchar(')');
        } else {
            printf(":%s", actions[kind_of(option)]);
        }
    }
    printf("' \\\n");
}

static void print_zsh_command(const cli_command *command) {
    printf("    %s)\n        _arguments -S \\\n", command->name);
    for (const cli_option *option = cli_options; option < cli_options + cli_option_count; option++) {
        const char *names = cli_is_offered(option, command) ? option->names : "";
        char name[CLI_ITEM_SIZE];
        while (cli_next_item(&names, name)) {
            print_zsh_option(option, name);
        }
    }
    if (command->most_operands > 0) {
        printf("            '*: :%s'", operands_of(command));
    }
    printf("\n        ;;\n");
}

void cli_print_zsh_completion(void) {
    fputs(zsh_start, stdout);
    for (size_t i = 0; i < cli_command_count; i++) {
        print_zsh_command(&cli_commands[i]);
    }
    printf("    esac\n}\n\n_quern_commands() {\n    local -a commands=(\n");
    for (size_t i = 0; i < cli_command_count; i++) {
        printf("        '%s:", cli_commands[i].name);
        print_zsh_text(cli_commands[i].summary);
        printf("'\n");
    }
    fputs(zsh_end, stdout);
}
