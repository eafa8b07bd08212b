// `quern logits`: the logits after each of some tokens, as a NumPy file.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "interrupt.h"
#include "output.h"
#include "reports.h"
#include "result_file.h"
#include "session.h"

typedef struct token_list {
    int32_t *items;
    size_t count;
} token_list;

// 1,2,3 or [1, 2, 3].
static bool parse_tokens(const char *list, token_list *tokens, quern_error *error) {
    tokens->items = calloc(strlen(list) + 1, sizeof *tokens->items);
    if (!tokens->items) {
        return app_out_of_memory(error);
    }

    bool is_bracketed = *list == '[';
    const char *next = list + is_bracketed;
    while (true) {
        next += strspn(next, " ");
        char *end = NULL;
        long long token = isdigit((unsigned char)*next) ? strtoll(next, &end, 10) : -1;
        if (token < 0 || token > INT32_MAX) {
            break;
        }
        tokens->items[tokens->count++] = (int32_t)token;

        next = end + strspn(end, " ");
        if (strcmp(next, is_bracketed ? "]" : "") == 0) {
            return true;
        }
        if (*next != ',') {
            break;
        }
        next++;
    }
    return cli_wrong_usage(error, "--tokens takes ids such as 1,2,3, and goes wrong at '%.20s'", *next ? next : list);
}

// Version 1.0 of the format: a magic string, the length of a Python dictionary, then that, padded with spaces.
static void write_header(FILE *file, size_t rows, uint32_t columns) {
    enum {
        HEADER_SIZE = 128,
        PREFIX_SIZE = 10,
    };
    static const unsigned char prefix[PREFIX_SIZE] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER_SIZE - PREFIX_SIZE,
                                                      0};

    fwrite(prefix, 1, sizeof prefix, file);
    int length = fprintf(file, "{'descr': '<f4', 'fortran_order': False, 'shape': (%zu, %u), }", rows, columns);
    fprintf(file, "%*s\n", HEADER_SIZE - PREFIX_SIZE - 1 - length, "");
}

static void write_row(void *user_data, uint32_t position, const float *logits, uint32_t count) {
    (void)position;
    const cli_result_file *file = user_data;
    fwrite(logits, sizeof *logits, count, file->stream);
}

static bool compute(cli_session *session, const token_list *tokens, const char *path, quern_error *error) {
    cli_result_file file = {0};
    quern_request_options options;
    quern_request_options_init(&options, sizeof options);
    options.tokens = tokens->items;
    options.token_count = tokens->count;
    options.max_tokens = 0;
    options.prompt_logits = UINT32_MAX;
    options.on_logits = write_row;
    options.user_data = &file;

    // The file is touched only once the request is accepted.
    quern_request *request = NULL;
    if (quern_engine_submit(session->engine, &options, &request, error) != QUERN_OK) {
        return false;
    }
    bool ok = cli_result_file_open(&file, path, error);
    if (ok) {
        if (file.draft[0]) { // which Ctrl-C must not leave behind
            cli_catch_interrupts();
            cli_interrupt_cancels(request);
        }
        write_header(file.stream, tokens->count, session->info.vocabulary_size);
        while (!ferror(file.stream) && quern_engine_step(session->engine)) {
        }
        cli_interrupt_cancels(NULL);

        quern_result result;
        ok = (!cli_is_interrupted() || app_fail(error, QUERN_ERROR_CANCELLED, "interrupted")) &&
             quern_request_get_result(request, &result, sizeof result, error) == QUERN_OK &&
             cli_result_file_commit(&file, error);
    }
    cli_result_file_abandon(&file, false);
    quern_request_release(request);
    return ok;
}

bool cli_logits(const cli_settings *settings, quern_error *error) {
    if (!settings->tokens || !settings->output_path) {
        return cli_wrong_usage(error, "`logits` needs %s. For example:\n%s", settings->tokens ? "-o" : "--tokens",
                               settings->command->example);
    }
    if (strcmp(settings->output_path, "-") == 0 && cli_is_terminal(stdout)) {
        return cli_wrong_usage(error, "logits are binary, so they do not go to a terminal: give -o a file");
    }

    cli_session session = {0};
    token_list tokens = {0};
    bool ok = parse_tokens(settings->tokens, &tokens, error) &&
              cli_session_open(&session, settings, settings->operands.items[0], CLI_NEEDS_WEIGHTS, error) &&
              cli_session_load(&session, error) && compute(&session, &tokens, settings->output_path, error) &&
              cli_write_reports(&session, error);

    cli_session_close(&session);
    free(tokens.items);
    return ok;
}
