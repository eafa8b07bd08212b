// The tags are Hermes's, which many models have met even if their own template has no tools.
#include "text/tools/as_text.h"

#include <string.h>

#include "text/tools/json_edits.h"

// NULL is nothing.
static bool append(qn_bytes *whole, const char *text, quern_error *error) {
    return !text || qn_bytes_append(whole, text, strlen(text), error);
}

bool qn_describe_tools(qn_message *system, json_object *tools, quern_error *error) {
    // Naming the tags of results here made SmolLM2-1.7B write its calls in those.
    static const char before[] = "You have access to these functions:\n<tools>\n";
    static const char after[] =
        "</tools>\n\n"
        "If no function is needed, or you have been given its result, answer the user in plain words. "
        "To call a function, write exactly this form, once for each call:\n"
        "<tool_call>\n{\"name\": \"function_name\", \"arguments\": {\"argument_name\": \"value\"}}\n</tool_call>";

    qn_bytes *text = &system->content;
    bool written = qn_join(text, "\n\n", before, strlen(before), error);
    for (size_t i = 0; written && i < qn_json_length(tools); i++) {
        written = qn_json_append(text, json_object_array_get_idx(tools, i), error) && append(text, "\n", error);
    }
    return written && append(text, after, error);
}

bool qn_write_calls_as_text(qn_message *message, const qn_call_format *format, quern_error *error) {
    qn_bytes *text = &message->content;
    bool written = qn_join(text, "\n", format->opener, strlen(format->opener), error);
    if (written) {
        message->marker_size = strlen(format->opener);
        message->marker_start = text->size - message->marker_size;
    }

    for (size_t i = 0; written && i < message->call_count; i++) {
        const qn_past_call *call = &message->calls[i];
        written = append(text, i == 0 ? format->list_start : format->separator, error) &&
                  append(text, format->before_name, error) && append(text, call->name, error) &&
                  append(text, format->after_name, error) && qn_json_append(text, call->arguments, error) &&
                  append(text, format->after_arguments, error);
    }
    message->call_count = 0;
    return written && append(text, format->list_end, error);
}

bool qn_write_result_as_text(qn_message *user, const qn_message *result, quern_error *error) {
    static const char before[] = "<tool_response>\n";
    return qn_join(&user->content, "\n", before, strlen(before), error) &&
           qn_join(&user->content, "", result->content.data, result->content.size, error) &&
           append(&user->content, "\n</tool_response>", error);
}
