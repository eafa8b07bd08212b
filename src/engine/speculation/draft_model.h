// A smaller model that guesses tokens. It computes exactly the rows that the main model does, into pages and slots of
// the same numbers, so the one state serves both, with its prefix cache and its preemption.
#ifndef QN_ENGINE_SPECULATION_DRAFT_MODEL_H
#define QN_ENGINE_SPECULATION_DRAFT_MODEL_H

#include "base/error.h"

// Fails unless Quern can run `draft`, and every token means to it what it means to `model`.
bool qn_draft_model_check(const quern_model *draft, const quern_model *model, quern_error *error);

// Runs the rows of the engine's batch, and writes a guess after each that is its sequence's newest or in its draft.
bool qn_draft_model_run(quern_engine *engine, quern_error *error);

#endif
