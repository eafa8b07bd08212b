// Renders a template in one call, for the tests of chat templates.
#ifndef QN_TESTS_RENDERING_H
#define QN_TESTS_RENDERING_H

#include "text/chat_template.h"

// The model's bos_token is "<s>". `variables` is JSON text.
bool test_render(const char *source, const char *variables, qn_chat_prompt *prompt, quern_error *error);

#endif
