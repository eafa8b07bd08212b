// Where in a prompt checkpoints are worth taking: the places from which a later prompt is likely to differ.
#ifndef QN_ENGINE_REQUEST_MARKS_H
#define QN_ENGINE_REQUEST_MARKS_H

#include "state/state.h"
#include "text/tokenizer/tokenizer.h"

// From the tokens alone, so a chat is treated alike whether it comes as messages, text or ids.
qn_marks qn_marks_of_prompt(const qn_tokenizer *tokenizer, const int32_t *tokens, uint32_t length);

// Adds the end of what a prompt shares with a cached one, if that is far past what could be reused.
void qn_marks_add_divergence(qn_marks *marks, uint32_t reused, uint32_t shared);

#endif
