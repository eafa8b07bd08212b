// Fits a conversation to what a chat template can do, and renders it. What a message becomes depends only on those
// before it, wherever that can be, so that a cached prefix holds in the next turn.
#ifndef QN_TEXT_TOOLS_FIT_H
#define QN_TEXT_TOOLS_FIT_H

#include "text/tools/conversation.h"

typedef struct qn_fitting {
    const qn_chat_template *chat;
    const qn_template_traits *traits;
    bool parses_calls; // so the model must be taught a known format, if its template has none

    // What qn_fit_and_render finds.
    const qn_call_format *format; // that the model was told of; NULL if it is the template's own, and unknown
    bool is_prefilled;            // the reply continues the last message...
    qn_bytes prefill;             // ...which has this text. The caller releases it, even after a failure
} qn_fitting;

// `variables` has the template's `tools`, if any, and the caller's further variables. It and the conversation are
// changed.
bool qn_fit_and_render(qn_fitting *fitting, qn_conversation *conversation, json_object *variables,
                       qn_chat_prompt *prompt, quern_error *error);

#endif
