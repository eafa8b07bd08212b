// Renders a template in one call, for the tests of chat templates.
#include "support/rendering.h"

#include <string.h>

bool test_render(const char *source, const char *variables, qn_chat_prompt *prompt, quern_error *error) {
    static const qn_chat_token tokens[] = {{"bos_token", "<s>"}, {"eos_token", NULL}};
    qn_chat_template *chat = qn_chat_template_parse(source, strlen(source), tokens, 2, error);
    bool rendered = chat && qn_chat_template_render_json(chat, variables, strlen(variables), prompt, error);
    qn_chat_template_destroy(chat);
    return rendered;
}
