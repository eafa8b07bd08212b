// Prints the tables of commands and options, as --help and as the page docs/options.md.
#include <string.h>

#include "manual.h"
#include "output.h"

enum {
    PAGE_WIDTH = 100,
    HELP_COLUMN = 34,
};

static bool is_described(const cli_option *option, const cli_command *command, bool markdown) {
    bool is_said_once = markdown && option->commands == CLI_EVERY_COMMAND;
    return cli_is_offered(option, command) && !is_said_once;
}

// Writes words from `*column` on, and starts each new line at `indent`.
static void print_wrapped(const char *text, int indent, int *column) {
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (*column > indent && *column + 1 + length > PAGE_WIDTH) {
            printf("\n%*s", indent, "");
            *column = indent;
        }
        *column += printf("%s%.*s", *column > indent ? " " : "", length, text);
        text += length;
        text += strspn(text, " ");
    }
}

static void print_option(const cli_option *option) {
    int column = printf("  %s%s%s", option->names, option->value ? " " : "", option->value ? option->value : "");
    if (column + 2 > HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    column += printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(option->help, HELP_COLUMN, &column);
    putchar('\n');
}

static void print_markdown_option(const cli_option *option) {
    printf("| `%s%s%s` | %s |\n", option->names, option->value ? " " : "", option->value ? option->value : "",
           option->help);
}

static void print_described_options(const cli_command *command, bool markdown) {
    const char *heading = NULL;
    for (size_t i = 0; i < cli_option_count; i++) {
        const cli_option *option = &cli_options[i];
        if (option->kind == CLI_HEADING) {
            heading = option->help;
        }
        if (!is_described(option, command, markdown)) {
            continue;
        }
        if (heading) {
            printf(markdown ? "\n%s:\n\n| option | meaning |\n|---|---|\n" : "\n%s:\n", heading);
            heading = NULL;
        }
        (markdown ? print_markdown_option : print_option)(option);
    }
}

// Rows that fill no setting are listed by name alone.
static void print_needless_options(const cli_command *command, bool markdown) {
    const char *title = "Accepted from llama.cpp's command lines, with nothing to do here";
    int column = 0;
    for (size_t i = 0; i < cli_option_count; i++) {
        const cli_option *option = &cli_options[i];
        const char *names = option->kind == CLI_NEEDLESS && (option->commands & command->bit) ? option->names : "";
        char name[CLI_ITEM_SIZE];
        while (cli_next_item(&names, name)) {
            if (column == 0) {
                printf("\n%s:\n%s", title, markdown ? "" : "  ");
                column = 2;
            }
            char word[sizeof name + 2];
            snprintf(word, sizeof word, markdown ? "`%s`" : "%s", name);
            print_wrapped(word, 2, &column);
        }
    }
    if (column > 0) {
        putchar('\n');
    }
}

static void print_command(const cli_command *command, bool markdown) {
    printf(markdown ? "\n## quern %s%s%s\n\n%s\n\n    %s\n" : "Usage: quern %s%s%s [OPTIONS]\n\n%s\n\n  %s\n",
           command->name, *command->usage ? " " : "", command->usage, command->summary, command->example);
    print_described_options(command, markdown);
    print_needless_options(command, markdown);
}

static void print_overview(void) {
    printf("Quern runs generative models on your own machine.\n\nUsage: quern COMMAND [OPTIONS]\n\n");
    for (size_t i = 0; i < cli_command_count; i++) {
        printf("  %-11s %s\n", cli_commands[i].name, cli_commands[i].summary);
    }
    printf("\nMODEL is a GGUF file, a Hugging Face folder, a hub name ORG/REPO[:QUANT] or a hub URL.\n"
           "With none, `run` uses " CLI_DEFAULT_MODEL ", and `transcribe` " CLI_DEFAULT_SPEECH_MODEL ".\n\n"
           "`quern COMMAND --help` shows a command's options, and `quern --version` the version.\n");
}

void cli_print_help(const cli_command *command) {
    if (command) {
        print_command(command, false);
    } else {
        print_overview();
    }
}

static void print_page(void) {
    printf("# Options\n\n"
           "<!-- Written by `quern help --markdown > docs/options.md` from the table in apps/cli/options.c. -->\n\n"
           "Every command and its options. [The command line](cli.md) shows how to use them. A value follows its "
           "option,\nor is joined to it as in `--temp=0`. Every command also takes `--help` and `--version`.\n");
    for (size_t i = 0; i < cli_command_count; i++) {
        print_command(&cli_commands[i], true);
    }
}

bool cli_help(const cli_settings *settings, quern_error *error) {
    if (settings->markdown) {
        print_page();
        return true;
    }
    if (settings->man_page) {
        cli_print_man_page();
        return true;
    }
    if (settings->completion) {
        (strcmp(settings->completion, "zsh") == 0 ? cli_print_zsh_completion : cli_print_bash_completion)();
        return true;
    }
    if (settings->json) {
        return cli_print_options_json(error);
    }

    const cli_command *command = NULL;
    if (settings->operands.count > 0) {
        command = cli_find_command(settings->operands.items[0], error);
        if (!command) {
            return false;
        }
    }
    cli_print_help(command);
    return true;
}
