// What a reply may hold before a constrained answer, in the formats that the splitter knows.
#ifndef QN_TEXT_GRAMMAR_OPENING_H
#define QN_TEXT_GRAMMAR_OPENING_H

#include "text/grammar/grammar.h"
#include "text/splitter.h"

// The first, then the second. Neither adds more than blanks to the answer.
typedef struct qn_opening {
    // Free, and optional unless the prompt began it; only blanks if the model is not to reason. With headers, it ends
    // after "<|start|>assistant".
    qn_rule reasoning;
    qn_rule header; // the rest of the final message's header, or nothing
} qn_opening;

// `splitter` has read the prompt and no more. It need not have found a format.
qn_opening qn_grammar_opening(qn_grammar *grammar, const qn_tokenizer *tokenizer, const qn_splitter *splitter);

// All that a grammar takes from a splitter, beyond what the engine's vocabulary and template decide. It has no
// padding, so its bytes can be compared.
typedef struct qn_opening_key {
    bool has_answer;
    bool may_reason;
    bool is_in_header;
    bool awaits_channel;
    bool is_thinking;
} qn_opening_key;

qn_opening_key qn_opening_key_of(const qn_splitter *splitter);

#endif
