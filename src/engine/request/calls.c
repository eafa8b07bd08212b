// What a request's options ask of its tool calls.
#include "engine/request/calls.h"

#include <string.h>

_Static_assert((int)QN_MAX_CALL_MARKERS <= (int)QN_MAX_SHOWN_MARKERS, "a decoder can show all of a format's markers");

static bool check_choice(const quern_request_options *options, const qn_toolset *toolset, quern_error *error) {
    const char *name = options->tool_name;
    bool is_required = options->tool_choice == QUERN_TOOL_CHOICE_REQUIRED;
    if ((unsigned)options->tool_choice > QUERN_TOOL_CHOICE_REQUIRED) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "tool_choice is %d, which is no choice", (int)options->tool_choice);
    }
    if (name && !is_required) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "tool_name goes only with a tool_choice that requires a call");
    }
    if (is_required && toolset->count == 0) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "tool_choice requires a call, but there are no tools");
    }
    if (name && !qn_toolset_find(toolset, (qn_span){name, strlen(name)})) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "tool_choice names \"%s\", which is not among the tools", name);
    }
    return true;
}

static bool is_enforced(const quern_request_options *options, const qn_toolset *toolset) {
    bool has_strict_tool = false;
    for (size_t i = 0; i < toolset->count; i++) {
        has_strict_tool = has_strict_tool || toolset->tools[i].is_strict;
    }
    return has_strict_tool || options->json_schema || options->tool_choice != QUERN_TOOL_CHOICE_AUTO;
}

bool qn_prepare_calls(qn_reply *reply, const quern_request_options *options, const qn_prompt *prompt,
                      quern_error *error) {
    if (!check_choice(options, &prompt->toolset, error)) {
        return false;
    }
    if (!prompt->format) {
        return true;
    }

    if (!qn_toolset_check_names(&prompt->toolset, error)) {
        return false;
    }

    reply->rules = (qn_call_rules){
        .format = prompt->format,
        .toolset = prompt->toolset,
        .most_calls = options->single_tool_call || options->tool_name ? 1 : QN_MAX_TOOL_CALLS,
        .is_exact = is_enforced(options, &prompt->toolset),
        .has_schema = options->json_schema != NULL,
    };
    if (options->tool_choice == QUERN_TOOL_CHOICE_NONE) {
        reply->rules.most_calls = 0;
    }

    qn_decoder *decoder = &reply->decoder;
    for (size_t i = 0; reply->rules.most_calls > 0 && i < QN_MAX_CALL_MARKERS && prompt->format->markers[i]; i++) {
        decoder->shown[decoder->shown_count++] =
            qn_tokenizer_find_added(decoder->tokenizer, prompt->format->markers[i]);
    }
    return true;
}
