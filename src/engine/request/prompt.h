// From a request's options to the tokens of its prompt.
#ifndef QN_ENGINE_REQUEST_PROMPT_H
#define QN_ENGINE_REQUEST_PROMPT_H

#include "engine/engine.h"

// A prompt, and what reading its reply needs to know of it. A zeroed one is empty.
typedef struct qn_prompt {
    qn_tokens tokens;
    const qn_chat_template *chat; // that wrote it, or NULL
    bool is_prefilled;            // it ends inside the assistant's message...
    qn_bytes prefill;             // ...after this text

    const qn_call_format *format; // of the calls to look for; NULL if none are
    qn_toolset toolset;
    json_object *tools; // owns the toolset's schemas
} qn_prompt;

// Whether the prompt goes through a chat template.
static inline bool qn_prompt_is_chat(const quern_request_options *options) {
    return options->user_message || options->messages_json;
}

// Fills an empty `prompt`, which the caller releases even after a failure. The toolset goes into `arena`.
bool qn_prompt_encode(const quern_engine *engine, const quern_request_options *options, qn_arena *arena,
                      qn_prompt *prompt, quern_error *error);
void qn_prompt_release(qn_prompt *prompt);

#endif
