// Speculation: a reply's row is followed by a draft, guesses at its next tokens. Each position is then sampled just as
// it would be without, and a draft's row is kept while the samples equal the guesses. So drafts change only the time.
//
// A draft lies in the request's tokens, after its length.
#ifndef QN_ENGINE_SPECULATION_SPECULATION_H
#define QN_ENGINE_SPECULATION_SPECULATION_H

#include "engine/speculation/ngrams.h"

enum {
    QN_GUESS_KINDS = 8 // the draft model's, then those of n-grams, by the length of their match
};

// A request's part. Every guess is scored, drafted or not, so learning that drafts would not pay costs no rows.
typedef struct qn_guesser {
    qn_ngrams ngrams;
    float chances[QN_GUESS_KINDS]; // that a guess is right
    uint32_t scored[QN_GUESS_KINDS];
} qn_guesser;

// Once the request has its prompt and its forced tokens.
bool qn_speculation_prepare(quern_request *request, quern_error *error);

typedef struct qn_draft_room {
    uint32_t step_rows; // the most, drafts included
    uint32_t draft_rows;
    uint32_t other_replies; // whose steps take turns with this one on the same devices
} qn_draft_room;

// Sets the draft_rows of the step's requests, which all are replying, and reserves their state. Needs the lock.
void qn_speculation_plan(quern_engine *engine, qn_draft_room room);

// Writes the drafts. A draft model runs over every row of the step, prompts too. It uses the engine's qn_step, and does
// not need the lock.
bool qn_speculation_draft(quern_engine *engine, quern_error *error);

// Adds a token to the request, and scores the guess at it.
void qn_speculation_append(quern_request *request, int32_t token);

#endif
