// Tools, calls and results as the text of ordinary messages, for templates that would leave them out.
#ifndef QN_TEXT_TOOLS_AS_TEXT_H
#define QN_TEXT_TOOLS_AS_TEXT_H

#include "text/tools/conversation.h"

// Appends the tools, and how to call them in the default format, to a system message.
bool qn_describe_tools(qn_message *system, json_object *tools, quern_error *error);

// Moves a message's calls to the end of its content. The format's syntax is JSON.
bool qn_write_calls_as_text(qn_message *message, const qn_call_format *format, quern_error *error);

// Appends a tool's result to a user's message.
bool qn_write_result_as_text(qn_message *user, const qn_message *result, quern_error *error);

#endif
