// Checking and running a draft model.
#include "engine/speculation/draft_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "engine/engine.h"

enum {
    MOST_PADDING = 512 // by which the sizes of one family differ
};

static const char way_out[] = "Use a smaller model of the same family.";

bool qn_draft_model_check(const quern_model *draft, const quern_model *model, quern_error *error) {
    if (draft->summary_error.status != QUERN_OK) {
        *error = draft->summary_error;
        qn_error_prefix(error, "the draft model");
        return false;
    }

    uint32_t vocabulary = qn_model_vocabulary(model);
    if (llabs((long long)qn_model_vocabulary(draft) - vocabulary) > MOST_PADDING) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "the draft model's vocabulary has %s tokens, and the main model's has %s.\n%s",
                       qn_grouped(qn_model_vocabulary(draft)).text, qn_grouped(vocabulary).text, way_out);
    }

    // Only GGUF has names for the ids that pad a vocabulary.
    uint32_t named = (uint32_t)qn_min(qn_tokenizer_size(draft->tokenizer), qn_tokenizer_size(model->tokenizer));
    for (uint32_t token = 0; token < named; token++) {
        qn_span theirs = qn_tokenizer_text(draft->tokenizer, (int32_t)token);
        qn_span ours = qn_tokenizer_text(model->tokenizer, (int32_t)token);
        if (theirs.size != ours.size || memcmp(theirs.bytes, ours.bytes, ours.size) != 0) {
            return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                           "the draft model's vocabulary differs from the main model's, first at token %u.\n%s", token,
                           way_out);
        }
    }
    return true;
}

// Round 0 has a request's own rows, and each later round one row of its draft. Returns the position after them.
static uint32_t end_of_round(const quern_request *request, uint32_t round) {
    return request->computed + request->step_rows + round;
}

static bool wants_guess(const quern_request *request, uint32_t round) {
    uint32_t end = end_of_round(request, round);
    return round <= request->draft_rows && end >= request->length && end < request->max_length;
}

static void fill_round(quern_engine *engine, uint32_t round) {
    qn_step_clear(engine->step);
    for (uint32_t index = 0; index < engine->batch_count; index++) {
        const quern_request *request = engine->batch[index];
        if (round <= request->draft_rows) {
            uint32_t count = round == 0 ? request->step_rows : 1;
            uint32_t start = end_of_round(request, round) - count;
            qn_state_fill_step(engine->step, &request->place, request->tokens, start, start + count,
                               wants_guess(request, round));
        }
    }
    qn_step_limit_tokens(engine->step, engine->draft_vocabulary);
}

// A row of the draft model's logits, as wide as the main model's.
static float *widened(quern_engine *engine, float *logits, uint32_t vocabulary) {
    if (engine->draft_vocabulary >= vocabulary) {
        return logits;
    }
    memcpy(engine->draft_logits, logits, engine->draft_vocabulary * sizeof *logits);
    for (uint32_t token = engine->draft_vocabulary; token < vocabulary; token++) {
        engine->draft_logits[token] = -INFINITY;
    }
    return engine->draft_logits;
}

// With the request's own rules and random numbers, so that two models that agree choose alike at any temperature.
static bool sample_round(quern_engine *engine, uint32_t round, float *logits, quern_error *error) {
    uint32_t vocabulary = qn_model_vocabulary(engine->model);
    for (uint32_t index = 0; index < engine->batch_count; index++) {
        quern_request *request = engine->batch[index];
        if (!wants_guess(request, round)) {
            continue;
        }
        if (!qn_all_finite(logits, engine->draft_vocabulary)) {
            return qn_fail(error, QUERN_ERROR_DEVICE, "its logits are not finite. Its weights may be damaged.");
        }

        uint32_t end = end_of_round(request, round);
        int32_t guess =
            qn_sample(engine->sampler, &request->rules, request->tokens, end, widened(engine, logits, vocabulary));
        request->tokens[end] = guess < 0 ? 0 : guess;
        logits += engine->draft_vocabulary;
    }
    return true;
}

bool qn_draft_model_run(quern_engine *engine, quern_error *error) {
    for (uint32_t round = 0;; round++) {
        fill_round(engine, round);
        if (engine->step->sequence_count == 0) {
            return true;
        }

        float *logits = NULL;
        if (!qn_runner_run(engine->setup.draft.runner, engine->step, engine->step_cancel, &logits, error) ||
            !sample_round(engine, round, logits, error)) {
            qn_error_prefix(error, "the draft model");
            return false;
        }
    }
}
