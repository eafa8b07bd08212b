// The grammar that a request's reply must follow, if it has one.
#ifndef QN_ENGINE_REQUEST_CONSTRAINT_H
#define QN_ENGINE_REQUEST_CONSTRAINT_H

#include "engine/request/grammar_cache.h"
#include "text/grammar/matcher.h"
#include "text/splitter.h"

typedef struct qn_constraint {
    qn_shared_grammar *shared; // NULL if neither the matcher nor the reader of calls needs one
    qn_token_matcher *matcher; // NULL if the reply is free. It follows the reply's tokens, so a preemption leaves it be
} qn_constraint;

// What a schema's answer has of `prefill`, the text of a message that the reply continues. A NUL follows that.
qn_span qn_begun_answer(const qn_splitter *splitter, const quern_request_options *options, qn_span prefill);

// After the request's reply is prepared, while its tools' schemas live. `begun` is from qn_begun_answer. Release the
// constraint even after a failure.
bool qn_constraint_prepare(quern_request *request, const quern_request_options *options, qn_span begun,
                           quern_error *error);
void qn_constraint_release(quern_request *request);

#endif
