// A model's chat template: turns a conversation into the text of a prompt, as transformers does.
#ifndef QN_TEXT_CHAT_TEMPLATE_H
#define QN_TEXT_CHAT_TEMPLATE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/bytes.h"
#include "base/error.h"
#include "text/marked.h"

struct json_object;
struct qn_gguf_writer;
struct qn_model_file;

// Immutable once made: any number of threads may render with one.
typedef struct qn_chat_template qn_chat_template;

// A special token of the model, as the variable that templates know it by: {"bos_token", "<s>"}. Both are copied.
// One whose text is NULL stays undefined.
typedef struct qn_chat_token {
    const char *name;
    const char *text;
} qn_chat_token;

// What a render yields. A zeroed one is empty and ready.
typedef struct qn_chat_prompt {
    qn_bytes text;    // UTF-8, with a NUL after it; it may hold NULs too
    qn_bytes origins; // a qn_origin for each byte of the text
} qn_chat_prompt;

// Finds and parses the template that comes with a model. For a model that has none, succeeds and sets `*chat` to NULL.
// The result does not refer to `file`.
bool qn_chat_template_load(const struct qn_model_file *file, const qn_chat_token *tokens, size_t token_count,
                           qn_chat_template **chat, quern_error *error);

// Parses UTF-8 source, which may have a byte order mark and any line ends. It takes any text for Jinja, so it suits
// only tests of the language.
qn_chat_template *qn_chat_template_parse(const char *source, size_t size, const qn_chat_token *tokens,
                                         size_t token_count, quern_error *error);

// The same for the content of a file that someone gave as a template: Jinja source, or JSON with a "chat_template".
// What is neither, such as a web page or text with no Jinja tag, gives QUERN_ERROR_FORMAT.
qn_chat_template *qn_chat_template_parse_file(const char *content, size_t size, const qn_chat_token *tokens,
                                              size_t token_count, quern_error *error);

// Whether its source has this text.
bool qn_chat_template_mentions(const qn_chat_template *chat, const char *text);

void qn_chat_template_write_gguf(const qn_chat_template *chat, struct qn_gguf_writer *writer);

void qn_chat_template_destroy(qn_chat_template *chat);

// Renders an object of variables (messages, tools, add_generation_prompt and any others), which is only read, and
// replaces what `prompt` held. As in transformers, `tools` and `documents` are none and `add_generation_prompt` is
// false unless given, and a model's "tool_use" template is preferred when there are tools.
//
// All text in the variables is QN_ORIGIN_INPUT, but for a message's role if that is a well-known one. A template that
// is faulty or rejects the conversation gives QUERN_ERROR_TEMPLATE, and one that runs away QUERN_ERROR_LIMIT.
bool qn_chat_template_render(const qn_chat_template *chat, struct json_object *variables, qn_chat_prompt *prompt,
                             quern_error *error);

// The same, for the JSON text of the object.
bool qn_chat_template_render_json(const qn_chat_template *chat, const char *json, size_t size, qn_chat_prompt *prompt,
                                  quern_error *error);

// Valid until `prompt` is rendered into again or released.
static inline qn_marked_text qn_chat_prompt_view(const qn_chat_prompt *prompt) {
    return (qn_marked_text){prompt->text.data, (const uint8_t *)prompt->origins.data, prompt->text.size};
}

// Frees the text and leaves `prompt` empty.
void qn_chat_prompt_release(qn_chat_prompt *prompt);

#endif
