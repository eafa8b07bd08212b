// Renders a chat template with the variables that transformers gives one.
#include "base/checked.h"
#include "base/json.h"
#include "text/chat_template_parts.h"
#include "text/jinja/collections.h"
#include "text/jinja/json.h"
#include "text/jinja/text.h"

// Templates build markers from these, as in '<|' + message.role + '|>'. Any other role stays the caller's text.
static const char *const known_roles[] = {"system", "developer", "user",    "assistant",  "model",
                                          "tool",   "function",  "ipython", "observation"};

static void trust_known_roles(jinja_run *run, jinja_value messages) {
    for (size_t i = 0; messages.kind == JINJA_LIST && i < messages.count; i++) {
        jinja_value message = qn_jinja_at(messages, i);
        jinja_value role =
            message.kind == JINJA_DICT ? qn_jinja_dict_get(run, message, qn_jinja_literal("role")) : qn_jinja_none();
        for (size_t j = 0; role.kind == JINJA_STRING && j < QN_COUNT(known_roles); j++) {
            if (qn_jinja_text_is(role, known_roles[j])) {
                qn_jinja_dict_set(run, message, qn_jinja_literal("role"), qn_jinja_literal(known_roles[j]));
            }
        }
    }
}

static void set_default(jinja_run *run, jinja_value variables, const char *name, jinja_value value) {
    if (qn_jinja_dict_get(run, variables, qn_jinja_literal(name)).kind == JINJA_ABSENT) {
        qn_jinja_dict_set(run, variables, qn_jinja_literal(name), value);
    }
}

static jinja_value render(jinja_run *run, const qn_chat_template *chat, json_object *json) {
    if (!json_object_is_type(json, json_type_object)) {
        return qn_jinja_fail_with(run, QUERN_ERROR_ARGUMENT, "the variables must be a JSON object");
    }
    jinja_value variables = qn_jinja_from_json(run, json);
    trust_known_roles(run, qn_jinja_dict_get(run, variables, qn_jinja_literal("messages")));
    set_default(run, variables, "tools", qn_jinja_none());
    set_default(run, variables, "documents", qn_jinja_none());
    set_default(run, variables, "add_generation_prompt", qn_jinja_boolean(false));
    for (size_t i = 0; i < chat->token_count; i++) {
        set_default(run, variables, chat->tokens[i].name, qn_jinja_literal(chat->tokens[i].text));
    }

    qn_purpose use =
        chat->templates[QN_PURPOSE_TOOLS] && qn_json_member(json, "tools") ? QN_PURPOSE_TOOLS : QN_PURPOSE_DEFAULT;
    if (!chat->templates[use]) {
        return qn_jinja_fail(run, "the model has one only for conversations with tools");
    }
    return qn_jinja_render(run, chat->templates[use], variables);
}

static bool store(qn_chat_prompt *prompt, jinja_value text, quern_error *error) {
    if (!qn_bytes_reserve(&prompt->origins, text.size, error) ||
        !qn_bytes_append(&prompt->text, text.text, text.size, error)) {
        return false;
    }
    for (size_t i = 0; i < text.size; i++) {
        prompt->origins.data[i] = (char)qn_jinja_origin_at(text, i);
    }
    prompt->origins.size = text.size;
    prompt->origins.data[text.size] = '\0';
    return true;
}

bool qn_chat_template_render(const qn_chat_template *chat, json_object *variables, qn_chat_prompt *prompt,
                             quern_error *error) {
    prompt->text.size = 0;
    prompt->origins.size = 0;

    jinja_run run = qn_jinja_begin_run(error);
    jinja_value text = render(&run, chat, variables);
    bool succeeded = !run.failed && store(prompt, text, error);
    qn_jinja_end_run(&run);

    if (!succeeded) {
        qn_error_prefix(error, "chat template");
    }
    return succeeded;
}

bool qn_chat_template_render_json(const qn_chat_template *chat, const char *json, size_t size, qn_chat_prompt *prompt,
                                  quern_error *error) {
    json_object *variables = NULL;
    if (!qn_json_parse(json, size, &variables, error)) {
        qn_error_prefix(error, "the variables of the chat template");
        if (error && error->status == QUERN_ERROR_FORMAT) {
            error->status = QUERN_ERROR_ARGUMENT; // they are the caller's, not a file's
        }
        return false;
    }
    bool succeeded = qn_chat_template_render(chat, variables, prompt, error);
    json_object_put(variables);
    return succeeded;
}

void qn_chat_prompt_release(qn_chat_prompt *prompt) {
    qn_bytes_release(&prompt->text);
    qn_bytes_release(&prompt->origins);
}
