// `quern tokenize`: text to token ids.
#include <inttypes.h>

#include "commands.h"
#include "input.h"
#include "output.h"
#include "session.h"

static bool read_input(const cli_settings *settings, cli_text *text, quern_error *error) {
    if (settings->prompt) {
        return cli_read_argument("-p", settings->prompt, settings->escape && !settings->no_escape, text, error);
    }
    if (!settings->prompt_path && cli_is_terminal(stdin)) {
        cli_note("Type the text, then press Ctrl-D.");
    }
    return cli_read_text(settings->prompt_path ? settings->prompt_path : "-", text, error);
}

bool cli_tokenize(const cli_settings *settings, quern_error *error) {
    if (settings->prompt && settings->prompt_path) {
        return cli_wrong_usage(error, "`tokenize` takes -p or -f, not both");
    }

    uint32_t flags = (settings->no_bos ? QUERN_TOKENIZE_NO_BOS : 0) |
                     (settings->no_parse_special ? QUERN_TOKENIZE_NO_PARSE_SPECIAL : 0);
    cli_session session;
    cli_text text = {0};
    int32_t *tokens = NULL;
    size_t count = 0;

    bool ok = cli_session_open(&session, settings, settings->operands.items[0], CLI_NEEDS_TEXT, error) &&
              read_input(settings, &text, error) &&
              quern_tokenize(session.model, text.data, text.size, flags, &tokens, &count, error) == QUERN_OK;
    if (ok) {
        putchar('[');
        for (size_t i = 0; i < count; i++) {
            printf("%s%" PRId32, i > 0 ? ", " : "", tokens[i]);
        }
        puts("]");
    }

    quern_free(tokens);
    cli_text_release(&text);
    cli_session_close(&session);
    return ok;
}
