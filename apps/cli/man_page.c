// Prints the tables of commands and options as the man page quern(1).
#include <string.h>

#include "manual.h"
#include "output.h"

static const char start[] = ".SH NAME\n"
                            "quern \\- run generative models on your own machine\n"
                            ".SH SYNOPSIS\n"
                            ".B quern\n"
                            ".I COMMAND\n"
                            ".RI [ OPTIONS ]\n"
                            ".SH DESCRIPTION\n"
                            "Quern chats with language models, transcribes speech, and serves both over HTTP.\n"
                            ".I MODEL\n"
                            "is a GGUF file, a Hugging Face folder, a hub name ORG/REPO[:QUANT] or a hub URL.\n"
                            ".PP\n"
                            "Results go to standard output, and progress to standard error.\n"
                            "A value follows its option, or is joined to it as in\n"
                            ".BR \\-\\-temp=0 .\n"
                            "Every command also takes\n"
                            ".B \\-\\-help\n"
                            "and\n"
                            ".BR \\-\\-version .\n";

static const char end[] = ".SH EXIT STATUS\n"
                          "0 when done, 1 after a failure, and 2 for wrong usage.\n"
                          ".SH ENVIRONMENT\n"
                          ".TP\n"
                          ".BR HF_HUB_CACHE \", \" HF_HOME \", \" XDG_CACHE_HOME\n"
                          "Where downloaded models are kept. Default: \\(ti/.cache/huggingface/hub.\n"
                          ".TP\n"
                          ".B HF_TOKEN\n"
                          "The token for gated and private repos.\n"
                          ".TP\n"
                          ".B HF_ENDPOINT\n"
                          "A mirror of the hub.\n"
                          ".TP\n"
                          ".B HF_HUB_OFFLINE\n"
                          "With 1, the network is never used.\n"
                          ".TP\n"
                          ".B NO_COLOR\n"
                          "Turns colour off.\n";

// Otherwise roff would make typographer's signs of these, and a command that is copied from the page would not run.
static void print_text(const char *text) {
    static const char signs[] = "-\\'`\"~^";
    static const char *const escapes[] = {"\\-", "\\e", "\\(aq", "\\(ga", "\\(dq", "\\(ti", "\\(ha"};
    fputs(*text == '.' ? "\\&" : "", stdout);
    for (; *text; text++) {
        const char *sign = strchr(signs, *text);
        if (sign) {
            fputs(escapes[sign - signs], stdout);
        } else {
            putchar(*text);
        }
    }
}

static void print_between(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    print_text(text);
    fputs(after, stdout);
}

static void print_options(const cli_command *command) {
    const cli_option *heading = NULL;
    for (const cli_option *option = cli_options; option < cli_options + cli_option_count; option++) {
        heading = option->kind == CLI_HEADING ? option : heading;
        if (!cli_is_offered(option, command) || option->commands == CLI_EVERY_COMMAND) {
            continue;
        }
        if (heading) {
            print_between(".SS ", heading->help, "\n");
            heading = NULL;
        }
        print_between(".TP\n\\fB", option->names, "\\fR");
        if (option->value) {
            print_between(" \\fI", option->value, "\\fR");
        }
        print_between("\n", option->help, "\n");
    }
}

void cli_print_man_page(void) {
    fputs(".nr HY 0\n", stdout); // groff's macros would turn hyphenation back on
    printf(".TH QUERN 1 \"\" \"Quern %s\"\n.nh\n.ad l\n%s.SH COMMANDS\n", quern_version(), start);
    for (const cli_command *command = cli_commands; command < cli_commands + cli_command_count; command++) {
        print_between(".TP 12\n.B ", command->name, "\n");
        print_between("", command->summary, "\n");
    }
    for (const cli_command *command = cli_commands; command < cli_commands + cli_command_count; command++) {
        printf(".SH quern %s", command->name);
        print_between(*command->usage ? " " : "", command->usage, "\n");
        print_between("", command->summary, "\n");
        print_between(".IP\n.EX\n", command->example, "\n.EE\n");
        print_options(command);
    }
    fputs(end, stdout);
}
