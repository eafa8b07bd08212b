// The grammar that a request's reply must follow, if it has one.
#ifndef QN_ENGINE_CONSTRAINT_H
#define QN_ENGINE_CONSTRAINT_H

#include "text/grammar/matcher.h"

// Both are NULL if the reply is free. The matcher follows the reply's tokens, so a preemption does not touch it.
typedef struct qn_constraint {
    qn_grammar *grammar;
    qn_token_matcher *matcher;
} qn_constraint;

// After the request's reply is prepared, while its tools' schemas live. Release the constraint even after a failure.
bool qn_constraint_prepare(quern_request *request, const quern_request_options *options, quern_error *error);
void qn_constraint_release(qn_constraint *constraint);

#endif
