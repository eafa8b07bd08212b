// What a chat template is made of, as the files that load and render it share it.
#ifndef QN_TEXT_CHAT_TEMPLATE_PARTS_H
#define QN_TEXT_CHAT_TEMPLATE_PARTS_H

#include "text/chat_template.h"
#include "text/jinja/jinja.h"

// A model may have one template for conversations with tools, and one for the rest.
typedef enum qn_purpose {
    QN_PURPOSE_DEFAULT,
    QN_PURPOSE_TOOLS,
    QN_PURPOSE_COUNT,
} qn_purpose;

struct qn_chat_template {
    qn_jinja_template *templates[QN_PURPOSE_COUNT]; // either may be NULL
    const char *sources[QN_PURPOSE_COUNT];
    qn_arena arena;
    qn_chat_token *tokens;
    size_t token_count;
};

#endif
