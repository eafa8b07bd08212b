// From a request's options to the tokens of its prompt.
#ifndef QN_ENGINE_PROMPT_H
#define QN_ENGINE_PROMPT_H

#include "engine/model.h"

// Whether the prompt goes through a chat template.
static inline bool qn_prompt_is_chat(const quern_request_options *options) {
    return options->user_message || options->messages_json;
}

// Fills an empty `tokens`, which the caller releases even after a failure. `chat` is NULL for the model's own template.
bool qn_prompt_encode(const quern_model *model, const qn_chat_template *chat, const quern_request_options *options,
                      qn_tokens *tokens, quern_error *error);

#endif
