// `quern template`: the prompt that a chat template makes of its variables.
#include "commands.h"
#include "input.h"
#include "output.h"
#include "template_checks.h"

static bool open_template(const cli_settings *settings, cli_session *session, quern_error *error) {
    if (settings->operands.count == 0) {
        return settings->template_path ? cli_read_chat_template(settings, &session->chat_template, error)
                                       : cli_wrong_usage(error, "`template` needs a MODEL or --chat-template-file");
    }
    return cli_session_open(session, settings, settings->operands.items[0], CLI_NEEDS_TEXT, error) &&
           cli_check_template_exists(session, error);
}

static bool read_variables(cli_text *variables, quern_error *error) {
    if (cli_is_terminal(stdin)) {
        cli_note("Type the variables as a JSON object, then press Ctrl-D. For example:\n"
                 "{\"messages\": [{\"role\": \"user\", \"content\": \"Hello\"}], \"add_generation_prompt\": true}");
    }
    return cli_read_string("-", variables, error);
}

static bool print_prompt(const cli_session *session, const char *variables, quern_error *error) {
    char *prompt = NULL;
    size_t size = 0;
    if (quern_render_template(session->model, session->chat_template.data, variables, &prompt, &size, error) !=
        QUERN_OK) {
        // To the library the variables are an argument. Here they are input, and their faults are not wrong usage.
        error->status = error->status == QUERN_ERROR_ARGUMENT ? QUERN_ERROR_FORMAT : error->status;
        return false;
    }
    cli_write(prompt, size);
    quern_free(prompt);
    return true;
}

bool cli_template(const cli_settings *settings, quern_error *error) {
    cli_session session = {0};
    cli_text variables = {0};
    bool ok = open_template(settings, &session, error) && read_variables(&variables, error) &&
              print_prompt(&session, variables.data, error);

    cli_text_release(&variables);
    cli_session_close(&session);
    return ok;
}
