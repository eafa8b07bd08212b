// The grammar of a reply that may, must or must not call tools.
#ifndef QN_TEXT_TOOLS_CALL_GRAMMAR_H
#define QN_TEXT_TOOLS_CALL_GRAMMAR_H

#include "text/grammar/grammar.h"
#include "text/splitter.h"
#include "text/tools/scanner.h"

typedef struct qn_call_demands {
    const qn_call_rules *rules;
    quern_tool_choice choice;
    const char *name; // of the only tool to call, or NULL
    qn_rule answer;   // what a reply without calls is; QN_RULE_NEVER for free text, which may also come before calls
} qn_call_demands;

// Finishes the grammar as the whole reply, its reasoning too. `splitter` has read the prompt and no more. Fails, naming
// it, on a strict tool whose schema cannot be enforced. `keys`, [tools], gets what each tool's `keys` should be. If the
// rules are not exact, the grammar has only those.
bool qn_grammar_finish_with_calls(qn_grammar *grammar, const qn_call_demands *demands, const qn_tokenizer *tokenizer,
                                  const qn_splitter *splitter, const struct qn_tag_keys **keys, quern_error *error);

#endif
