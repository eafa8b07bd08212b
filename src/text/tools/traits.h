// What a chat template can do, found by rendering small conversations with it.
#ifndef QN_TEXT_TOOLS_TRAITS_H
#define QN_TEXT_TOOLS_TRAITS_H

#include "text/chat_template.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tools/formats.h"

// A template "loses" what it rejects or leaves out. A zeroed one is that of a template which takes every conversation
// without tools as it is, and knows nothing of tools.
typedef struct qn_template_traits {
    bool loses_system;
    bool loses_system_unless_user_is_last;
    bool loses_late_system; // or moves it
    bool needs_alternation;
    bool has_think_tags; // it writes <think>, or asks for it

    bool shows_tools;
    bool shows_calls;
    bool shows_results;
    bool wants_arguments_as_text;
    bool wants_short_ids;         // of 9 letters and digits
    bool wants_one_call;          // in each message
    bool wants_calls_alone;       // text beside them has a place only as reasoning
    const char *reasoning_key;    // if it is not "reasoning_content"
    const qn_call_format *format; // NULL if it has none that is known
} qn_template_traits;

// Fails only for lack of memory: a faulty template is reported when a request renders it.
bool qn_template_probe(const qn_chat_template *chat, const qn_tokenizer *tokenizer, qn_template_traits *traits,
                       quern_error *error);

#endif
