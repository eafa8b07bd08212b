// What a request's options ask of its tool calls.
#ifndef QN_ENGINE_REQUEST_CALLS_H
#define QN_ENGINE_REQUEST_CALLS_H

#include "engine/request/prompt.h"

// Checks the options against the prompt's tools. Sets the reply's rules, and has its decoder show their markers.
bool qn_prepare_calls(qn_reply *reply, const quern_request_options *options, const qn_prompt *prompt,
                      quern_error *error);

#endif
