// Probes a chat template. Each part of a probe has a word of its own, which is then looked for in the text.
#include "text/tools/traits.h"

#include <string.h>

#include "base/checked.h"

#define MESSAGE(role, content) "{\"role\": \"" role "\", \"content\": \"" content "\"}"
#define SYSTEM MESSAGE("system", "qSystem")
#define QUESTION MESSAGE("user", "qQuestion")
#define ANSWER MESSAGE("assistant", "qAnswer")
#define FOLLOW_UP MESSAGE("user", "qFollowUp")

#define TOOL                                                                                                           \
    "{\"type\": \"function\", \"function\": {\"name\": \"qTool\", \"description\": \"A tool.\", \"parameters\": "      \
    "{\"type\": \"object\", \"properties\": {\"key\": {\"type\": \"string\", \"description\": \"A key.\"}}, "          \
    "\"required\": [\"key\"]}}}"
#define SETTINGS "\"add_generation_prompt\": true, \"enable_thinking\": true, \"thinking\": true"
#define SHORT_ID "qCallId01"
#define ARGUMENTS "{\"key\": \"qValue\"}"
#define ARGUMENTS_AS_TEXT "\"{\\\"key\\\": \\\"qValue\\\"}\""

typedef struct prober {
    const qn_chat_template *chat;
    qn_bytes variables;
    qn_chat_prompt prompt;
    const char *text;  // of the last probe; "" if the template rejected it
    quern_error error; // a lack of memory, or a template that runs away. After it nothing renders
} prober;

// A question, a call and its result. Zeroed, it is the form that most templates take.
typedef struct call_probe {
    bool has_second_call;
    bool has_long_id;
    const char *remark;
    const char *reasoning_key;
} call_probe;

static const char *render(prober *probe, const char *messages, bool has_tools) {
    quern_error error;
    probe->text = "";
    probe->variables.size = 0;
    if (probe->error.status != QUERN_OK) {
        return probe->text;
    }

    if (qn_bytes_print(&probe->variables, &error, "{\"messages\": [%s], %s" SETTINGS "}", messages,
                       has_tools ? "\"tools\": [" TOOL "], " : "") &&
        qn_chat_template_render_json(probe->chat, probe->variables.data, probe->variables.size, &probe->prompt,
                                     &error)) {
        probe->text = probe->prompt.text.data;
    } else if (error.status == QUERN_ERROR_MEMORY || error.status == QUERN_ERROR_LIMIT) {
        probe->error = error;
    }
    return probe->text;
}

static const char *render_call(prober *probe, const qn_template_traits *traits, call_probe form) {
    static const char call[] =
        "{\"id\": \"%s\", \"type\": \"function\", \"function\": {\"name\": \"%s\", \"arguments\": %s}}";
    const char *arguments = traits->wants_arguments_as_text ? ARGUMENTS_AS_TEXT : ARGUMENTS;
    const char *id = form.has_long_id ? "call_" SHORT_ID : SHORT_ID;
    char first[256];
    char second[256];
    qn_print(first, sizeof first, call, id, "qFirst", arguments);
    qn_print(second, sizeof second, call, "qCallId02", "qSecond", arguments);

    char messages[2048];
    qn_print(messages, sizeof messages,
             QUESTION
             ", {\"role\": \"assistant\", \"content\": \"%s\", \"%s\": \"qThought\", \"tool_calls\": [%s%s%s]}, "
             "{\"role\": \"tool\", \"name\": \"qTool\", \"tool_call_id\": \"%s\", \"content\": \"qResult\"}",
             qn_or_empty(form.remark), form.reasoning_key ? form.reasoning_key : "unused", first,
             form.has_second_call ? ", " : "", form.has_second_call ? second : "", id);
    return render(probe, messages, true);
}

static bool has_in_order(const char *text, const char *earlier, const char *later) {
    const char *found = strstr(text, earlier);
    return found && strstr(found, later);
}

static void probe_roles(prober *probe, qn_template_traits *traits) {
    if (!has_in_order(render(probe, QUESTION ", " ANSWER ", " FOLLOW_UP, false), "qQuestion", "qFollowUp")) {
        // It has no place for a history, so nothing would be gained by rearranging one.
        traits->loses_system = strstr(render(probe, QUESTION, false), "qQuestion") &&
                               !strstr(render(probe, SYSTEM ", " QUESTION, false), "qSystem");
        return;
    }

    traits->has_think_tags = strstr(probe->text, "<think>") != NULL;
    traits->loses_system = !strstr(render(probe, SYSTEM ", " QUESTION, false), "qSystem");
    traits->loses_system_unless_user_is_last =
        !strstr(render(probe, SYSTEM ", " QUESTION ", " ANSWER, false), "qSystem");
    traits->loses_late_system =
        !has_in_order(render(probe, QUESTION ", " ANSWER ", " SYSTEM ", " FOLLOW_UP, false), "qQuestion", "qSystem");
    traits->needs_alternation = !has_in_order(render(probe, QUESTION ", " FOLLOW_UP, false), "qQuestion", "qFollowUp");
}

static bool writes_format(const char *text, const qn_call_format *format) {
    char start[256];
    qn_print(start, sizeof start, "%s%s%sqFirst%s%s%s%s", format->is_opener_optional ? "" : qn_or_empty(format->opener),
             qn_or_empty(format->list_start), qn_or_empty(format->before_name), qn_or_empty(format->before_id),
             format->before_id ? SHORT_ID : "", qn_or_empty(format->after_name),
             format->syntax == QN_SYNTAX_TAGS ? QN_TAG_PARAMETER : "{");
    return strstr(text, start) != NULL;
}

// A template that writes no calls may still tell the model how to, or the model may have a token for it. Earlier calls
// are then written for it, which only JSON allows.
static bool asks_for_format(const char *text, const qn_call_format *format) {
    return format->syntax == QN_SYNTAX_JSON && strstr(text, format->opener);
}

static bool has_token(const qn_tokenizer *tokenizer, const char *spelling) {
    return qn_tokenizer_find_added(tokenizer, spelling) != QN_NO_TOKEN;
}

static const qn_call_format *find_format(const char *text, const qn_tokenizer *tokenizer, bool shows_calls) {
    const qn_call_format *format = NULL;
    for (size_t i = 0; (format = qn_call_format_at(i)); i++) {
        if (shows_calls ? writes_format(text, format) : asks_for_format(text, format)) {
            return format->syntax != QN_SYNTAX_MESSAGE || has_token(tokenizer, "<|channel|>") ? format : NULL;
        }
    }
    for (size_t i = 0; !shows_calls && (format = qn_call_format_at(i)); i++) {
        if (format->syntax == QN_SYNTAX_JSON && has_token(tokenizer, format->opener)) {
            return format;
        }
    }
    return NULL;
}

static void probe_reasoning(prober *probe, qn_template_traits *traits) {
    static const char *const keys[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < QN_COUNT(keys); i++) {
        if (strstr(render_call(probe, traits, (call_probe){.reasoning_key = keys[i]}), "qThought")) {
            traits->has_think_tags |= strstr(probe->text, "<think>") != NULL;
            const char *text = render_call(probe, traits, (call_probe){.reasoning_key = keys[i], .remark = "qRemark"});
            traits->wants_calls_alone = !has_in_order(text, "qRemark", "qResult");
            traits->reasoning_key = i > 0 ? keys[i] : NULL;
            return;
        }
    }
}

static void probe_tools(prober *probe, const qn_tokenizer *tokenizer, qn_template_traits *traits) {
    traits->shows_tools = strstr(render(probe, QUESTION, true), "qTool") != NULL;
    if (!*render_call(probe, traits, (call_probe){0})) {
        traits->wants_arguments_as_text = true;
        render_call(probe, traits, (call_probe){0});
    }
    traits->shows_calls = has_in_order(probe->text, "qFirst", "qValue");
    traits->shows_results = strstr(probe->text, "qResult") != NULL;
    if (traits->shows_tools) {
        const char *text = traits->shows_calls ? probe->text : render(probe, QUESTION, true);
        traits->format = find_format(text, tokenizer, traits->shows_calls);
    }

    if (traits->shows_calls) {
        traits->wants_short_ids = !*render_call(probe, traits, (call_probe){.has_long_id = true});
        traits->wants_one_call = !strstr(render_call(probe, traits, (call_probe){.has_second_call = true}), "qSecond");
        probe_reasoning(probe, traits);
    }
}

bool qn_template_probe(const qn_chat_template *chat, const qn_tokenizer *tokenizer, qn_template_traits *traits,
                       quern_error *error) {
    prober probe = {.chat = chat};
    *traits = (qn_template_traits){0};
    probe_roles(&probe, traits);
    probe_tools(&probe, tokenizer, traits);
    qn_bytes_release(&probe.variables);
    qn_chat_prompt_release(&probe.prompt);
    return probe.error.status != QUERN_ERROR_MEMORY || qn_fail(error, QUERN_ERROR_MEMORY, "%s", probe.error.message);
}
