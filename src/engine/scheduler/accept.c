// From a step's logits to a request's next tokens.
#include "engine/scheduler/accept.h"

#include <string.h>

#include "base/checked.h"
#include "base/os.h"
#include "text/grammar/readings.h"

// Checks rows of a request's logits, and shows them to its callback.
static bool deliver_logits(quern_request *request, const float *logits, uint32_t rows, uint32_t vocabulary) {
    for (uint32_t row = 0; row < rows; row++, logits += vocabulary) {
        if (!qn_all_finite(logits, vocabulary)) {
            return qn_fail(&request->error, QUERN_ERROR_DEVICE,
                           "the logits at position %s are not finite. The model's weights may be damaged, or a key or "
                           "value may have passed 65,504, the most that an F16 cache holds.",
                           qn_grouped(request->next_logits).text);
        }
        if (request->on_logits && !atomic_load(&request->cancelled)) {
            request->on_logits(request->user_data, request->next_logits, logits, vocabulary);
        }
        request->next_logits++;
    }
    return true;
}

// QN_NO_TOKEN if there can be none, which is the request's error.
static int32_t next_token(quern_engine *engine, quern_request *request, bool is_forced, float *logits) {
    qn_token_matcher *matcher = request->constraint.matcher;
    uint32_t generated = request->length - request->prompt_length;
    int32_t token = QN_NO_TOKEN;
    if (is_forced) {
        token = request->forced_tokens[generated];
    } else if (matcher) {
        token = qn_sample_allowed(engine->sampler, &request->rules, matcher, request->tokens, request->length, logits);
    } else {
        token = qn_sample(engine->sampler, &request->rules, request->tokens, request->length, logits);
    }

    if (token >= 0 &&
        (!matcher || (!qn_token_matcher_is_exhausted(matcher) && qn_token_matcher_take(matcher, token)))) {
        return token;
    }
    if (matcher && qn_token_matcher_is_exhausted(matcher)) {
        qn_error_set(&request->error, QUERN_ERROR_LIMIT,
                     "the schema takes too long to follow: it passes the limit of %s steps. Give it fewer "
                     "branches that begin alike.",
                     qn_grouped(QN_MOST_WORK).text);
    } else if (is_forced) {
        qn_error_set(&request->error, QUERN_ERROR_ARGUMENT, "forced token %u breaks the schema", generated);
    } else {
        qn_error_set(&request->error, QUERN_ERROR_ARGUMENT, "the logit biases ban every token%s",
                     matcher ? " that the schema allows next, or the vocabulary has none" : "");
    }
    return QN_NO_TOKEN;
}

static quern_finish add_token(quern_engine *engine, quern_request *request, float *logits) {
    bool is_forced = request->length - request->prompt_length < request->forced_count;
    int32_t token = next_token(engine, request, is_forced, logits);
    if (token < 0) {
        return QUERN_FINISH_ERROR;
    }

    qn_speculation_append(request, token);
    if (!is_forced && qn_tokenizer_is_end(engine->model->tokenizer, token)) {
        return QUERN_FINISH_END;
    }
    quern_finish finish = qn_reply_add(&request->reply, token);
    if (finish != QUERN_FINISH_NONE) {
        return finish;
    }
    if (request->constraint.matcher && qn_token_matcher_must_end(request->constraint.matcher)) {
        return QUERN_FINISH_END;
    }
    return request->length == request->max_length ? QUERN_FINISH_LENGTH : QUERN_FINISH_NONE;
}

// Takes in `rows` computed rows, of which the last `logit_rows` have `logits`.
static quern_finish advance(quern_engine *engine, quern_request *request, uint32_t rows, float *logits,
                            uint32_t logit_rows) {
    uint32_t vocabulary = qn_model_vocabulary(engine->model);
    if (!deliver_logits(request, logits, logit_rows, vocabulary)) {
        return QUERN_FINISH_ERROR;
    }

    request->computed += rows;
    request->processed = (uint32_t)qn_max(request->processed, qn_min(request->computed, request->prompt_length));
    if (atomic_load(&request->cancelled)) {
        return QUERN_FINISH_CANCELLED;
    }
    if (request->computed < request->length) {
        return QUERN_FINISH_NONE;
    }

    quern_finish finish = QUERN_FINISH_LENGTH;
    if (request->length < request->max_length) {
        finish = add_token(engine, request, logits + (size_t)(logit_rows - 1) * vocabulary);
    }
    request->last_token_time = qn_os_time();
    if (request->prompt_end_time == 0) {
        request->prompt_end_time = request->last_token_time;
    }
    return finish;
}

quern_finish qn_accept_rows(quern_engine *engine, quern_request *request, float *logits) {
    int32_t draft[QN_MOST_VERIFIED_ROWS];
    uint32_t draft_rows = request->draft_rows;
    memcpy(draft, request->tokens + request->length, draft_rows * sizeof *draft);
    engine->drafted_tokens += draft_rows;

    quern_finish finish = advance(engine, request, request->step_rows, logits, request->step_logit_rows);
    for (uint32_t row = 0; row < draft_rows && finish == QUERN_FINISH_NONE; row++) {
        if (draft[row] != request->tokens[request->length - 1]) {
            break;
        }
        engine->accepted_tokens++;
        logits += qn_model_vocabulary(engine->model);
        finish = advance(engine, request, 1, logits, 1);
    }
    return finish;
}
