// The text of a reply, as its tokens arrive: valid UTF-8, cut at a stop string.
//     tokens -> splitter -> reasoning
//                        -> answer -> scanner -> calls
//                                             -> stops -> text
#ifndef QN_ENGINE_REQUEST_REPLY_H
#define QN_ENGINE_REQUEST_REPLY_H

#include "text/splitter.h"
#include "text/stop.h"
#include "text/tools/scanner.h"

typedef struct qn_reply {
    qn_decoder decoder;
    qn_splitter splitter; // takes the decoder's place if it has a format
    qn_call_rules rules;  // if they allow no calls, the answer is the text
    qn_stops stops;

    // Address space for the longest reply there could be, so that the text never moves and a step never allocates.
    char *text;
    uint64_t capacity;
    size_t size;
    size_t settled;     // the bytes before it are final; those after may turn out to be a stop string
    int32_t stop_index; // -1 until a stop string is found

    char *reasoning; // as much room again, or NULL if the splitter has no format
    size_t reasoning_size;
    size_t reasoning_settled;
    uint32_t reasoning_tokens;

    char *answer; // likewise, if the rules allow calls
    size_t answer_size;
    qn_call_scanner *scanner;

    // Some models call a tool without closing their reasoning. So calls at its end are held back, until more follows.
    qn_call_scanner *reasoning_scanner;
    uint32_t quoted_calls; // of those that it found, the ones that something followed
} qn_reply;

static inline const char *qn_reply_reasoning(const qn_reply *reply) {
    return reply->reasoning ? reply->reasoning : "";
}

// The caller has set the decoder, the splitter, the rules and the stops.
bool qn_reply_reserve(qn_reply *reply, uint32_t max_tokens, quern_error *error);
void qn_reply_release(qn_reply *reply);

// Returns why the token ends the reply, or QUERN_FINISH_NONE.
quern_finish qn_reply_add(qn_reply *reply, int32_t token);

// Settles all the text, and ends it with a NUL.
void qn_reply_finish(qn_reply *reply, quern_finish finish);

const quern_tool_call *qn_reply_calls(const qn_reply *reply, uint32_t *count);

#endif
