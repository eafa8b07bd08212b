// One step: choose its rows, run it, and give each request what it computed.
//
// Replies come first, a row each; prompts fill the rest, oldest first. When memory is short, cached prefixes are
// evicted, then newer requests sit steps out, and only for the oldest request's sake are they preempted.
#include <string.h>

#include "base/checked.h"
#include "base/os.h"
#include "engine/engine.h"

enum {
    PROMPT_ROWS_BESIDE_REPLIES = 128 // a longer step would make the replies in it stutter
};

static void finish_cancelled(const qn_request_list *list) {
    for (quern_request *request = list->oldest, *next = NULL; request; request = next) {
        next = request->newer;
        if (atomic_load(&request->cancelled)) {
            qn_request_finish(request, QUERN_FINISH_CANCELLED);
        }
    }
}

static uint32_t rows_left(const quern_engine *engine, qn_axis axis) {
    return engine->setup.limits.rows[axis] - engine->batch_rows[axis];
}

// Adds as many of a running request's uncomputed tokens as fit, up to `most`. Returns their count.
static uint32_t add_rows(quern_engine *engine, quern_request *request, uint32_t most) {
    uint32_t start = request->computed;

    uint64_t end = qn_min(request->length, start + qn_min(most, rows_left(engine, QN_AXIS_TOKENS)));
    end = qn_min(end, (uint64_t)request->next_logits + rows_left(engine, QN_AXIS_LOGITS));
    if (start < request->untimed_length) {
        end = qn_min(end, request->untimed_length);
    }
    if (end <= start) {
        return 0;
    }

    request->step_rows = (uint32_t)end - start;
    request->step_logit_rows = end > request->next_logits ? (uint32_t)end - request->next_logits : 0;
    engine->batch_rows[QN_AXIS_TOKENS] += request->step_rows;
    engine->batch_rows[QN_AXIS_LOGITS] += request->step_logit_rows;
    engine->batch[engine->batch_count++] = request;
    return request->step_rows;
}

static bool is_replying(const quern_request *request) {
    return request->length > request->prompt_length && request->computed + 1 == request->length;
}

static void add_replies(quern_engine *engine) {
    // Alone, any request fits.
    quern_request *oldest = engine->running.oldest;
    while (oldest && !qn_state_reserve(&engine->state, oldest->sequence, oldest->length)) {
        qn_request_preempt(engine->running.newest);
    }

    for (quern_request *request = oldest; request; request = request->newer) {
        if (is_replying(request) && qn_state_reserve(&engine->state, request->sequence, request->length)) {
            add_rows(engine, request, 1);
        }
    }
}

static void add_prompts(quern_engine *engine) {
    uint32_t room = rows_left(engine, QN_AXIS_TOKENS);
    if (engine->batch_count > 0) {
        room = (uint32_t)qn_min(room, PROMPT_ROWS_BESIDE_REPLIES);
    }

    for (quern_request *request = engine->running.oldest; request; request = request->newer) {
        if (!is_replying(request)) {
            room -= add_rows(engine, request, room);
        }
    }

    // A request starts only when it can have rows, so that it finds what those before it have cached by then.
    while (room > 0 && engine->waiting.oldest) {
        quern_request *request = engine->waiting.oldest;
        if (!qn_request_admit(request)) {
            break;
        }
        if (request->finish == QUERN_FINISH_NONE) {
            room -= add_rows(engine, request, room);
        }
    }
}

// Lets cancels end the step once they hold more than half of its rows. The others then lose less than they would wait.
static void arm_interrupt(quern_engine *engine) {
    atomic_store(&engine->interrupt, false);
    atomic_store(&engine->rows_to_interrupt, (int)engine->batch_rows[QN_AXIS_TOKENS] / 2 + 1);

    for (uint32_t index = 0; index < engine->batch_count; index++) {
        quern_request *request = engine->batch[index];
        atomic_store(&request->rows_to_give_up, request->step_rows);
        if (atomic_load(&request->cancelled)) {
            quern_request_cancel(request);
        }
    }
}

// It uses only lock-free atomics, so a signal handler may call it. One that races with the end of a step may interrupt
// the next for nothing, which is then run again.
void quern_request_cancel(quern_request *request) {
    quern_engine *engine = request->engine;
    atomic_store(&request->cancelled, true);

    int rows = (int)atomic_exchange(&request->rows_to_give_up, 0);
    if (rows > 0 && atomic_fetch_sub(&engine->rows_to_interrupt, rows) <= rows) {
        atomic_store(&engine->interrupt, true);
    }
}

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

static quern_finish add_token(quern_engine *engine, quern_request *request, float *logits) {
    uint32_t generated = request->length - request->prompt_length;
    bool is_forced = generated < request->forced_count;
    int32_t token = is_forced ? request->forced_tokens[generated]
                              : qn_sample(engine->sampler, &request->rules, request->tokens, request->length, logits);
    if (token < 0) {
        qn_error_set(&request->error, QUERN_ERROR_ARGUMENT, "the logit biases ban every token");
        return QUERN_FINISH_ERROR;
    }

    qn_speculation_append(request, token);
    if (!is_forced && qn_tokenizer_is_end(engine->model->tokenizer, token)) {
        return QUERN_FINISH_END;
    }
    qn_reply_add(&request->reply, token);
    if (request->reply.stop_index >= 0) {
        return QUERN_FINISH_STOP_STRING;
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

// Takes in a request's own rows, then each row of its draft that holds the token just chosen, as if it were the next
// step. The rest are never seen, and never committed.
static quern_finish accept_rows(quern_engine *engine, quern_request *request, float *logits) {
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

// `failure` is NULL if the step ran to its end. An interrupted one commits no rows, so they are simply run again.
static void end_step(quern_engine *engine, float *logits, const quern_error *failure, uint64_t start_time) {
    size_t first_row = 0;
    for (uint32_t index = 0; index < engine->batch_count; index++) {
        quern_request *request = engine->batch[index];
        atomic_store(&request->rows_to_give_up, 0);
        if (request->prompt_start_time == 0 && request->computed >= request->untimed_length) {
            request->prompt_start_time = start_time;
        }

        quern_finish finish = QUERN_FINISH_NONE;
        if (!failure) {
            finish = accept_rows(engine, request, logits + first_row * qn_model_vocabulary(engine->model));
        } else if (failure->status != QUERN_ERROR_CANCELLED) {
            request->error = *failure;
            finish = QUERN_FINISH_ERROR;
        } else if (atomic_load(&request->cancelled)) {
            finish = QUERN_FINISH_CANCELLED;
        }
        if (finish != QUERN_FINISH_ERROR) {
            qn_state_commit(&engine->state, request->sequence, request->tokens, request->computed);
        }
        first_row += request->step_logit_rows + request->draft_rows;
        request->step_rows = 0;
        request->draft_rows = 0;

        if (finish != QUERN_FINISH_NONE) {
            qn_request_finish(request, finish);
        }
        if (request->released) {
            qn_request_discard(request);
        }
    }
}

// A step decodes if it computes only each sequence's newest token.
static qn_phase phase_of_step(const quern_engine *engine) {
    for (uint32_t index = 0; index < engine->batch_count; index++) {
        if (engine->batch[index]->computed + 1 < engine->batch[index]->length) {
            return QN_PHASE_PREFILL;
        }
    }
    return QN_PHASE_DECODE;
}

static bool has_only_replies(const quern_engine *engine) {
    for (uint32_t index = 0; index < engine->batch_count; index++) {
        if (!is_replying(engine->batch[index])) {
            return false;
        }
    }
    return true;
}

// Runs without the lock.
static bool compute(quern_engine *engine, float **logits, quern_error *error) {
    if (!qn_speculation_draft(engine, error)) {
        return false;
    }

    qn_step_clear(engine->step);
    for (uint32_t index = 0; index < engine->batch_count; index++) {
        const quern_request *request = engine->batch[index];
        uint32_t end = request->computed + request->step_rows + request->draft_rows;
        qn_state_fill_step(engine->step, &request->place, request->tokens, request->computed, end,
                           request->step_logit_rows + request->draft_rows);
    }
    return qn_runner_run(engine->setup.runner, engine->step, engine->step_cancel, logits, error);
}

// A slot that is updated in place saves memory traffic, but an interrupt would leave it half done. So only a step of
// replies does that: it is short enough to wait for.
static void prepare_state(quern_engine *engine, bool may_overwrite) {
    engine->step_cancel = &engine->interrupt;
    for (uint32_t index = 0; index < engine->batch_count; index++) {
        quern_request *request = engine->batch[index];
        qn_state_rows rows = {request->computed + request->step_rows, request->draft_rows, may_overwrite};
        request->place = qn_state_prepare(&engine->state, request->sequence, rows);
        engine->step_cancel = request->place.overwrites ? NULL : engine->step_cancel;
    }
}

// Beside a prompt there are no drafts: its rows already keep the devices busy.
static void run_batch(quern_engine *engine, uint64_t start_time) {
    qn_phase phase = phase_of_step(engine);
    bool only_replies = has_only_replies(engine);
    if (only_replies) {
        qn_speculation_plan(engine);
    }
    prepare_state(engine, only_replies);
    qn_profile_begin(engine->profile, engine->running.oldest->submit_time, start_time);
    arm_interrupt(engine);
    pthread_mutex_unlock(&engine->lock);

    quern_error error;
    float *logits = NULL;
    bool ran = compute(engine, &logits, &error);
    if (ran && only_replies) {
        qn_step_costs_add(&engine->step_costs, engine->step->live[QN_AXIS_TOKENS], qn_os_time() - start_time);
    }

    pthread_mutex_lock(&engine->lock);
    qn_runner_read_counts(engine->setup.runner, &engine->counts);
    end_step(engine, logits, ran ? NULL : &error, start_time);
    qn_profile_lap(engine->profile, QN_ACTIVITY_SAMPLING);
    qn_profile_end(engine->profile, phase, ran ? engine->step : NULL);
}

bool quern_engine_step(quern_engine *engine) {
    uint64_t start_time = qn_os_time();
    pthread_mutex_lock(&engine->lock);
    bool has_work = engine->running.count + engine->waiting.count > 0;

    finish_cancelled(&engine->running);
    finish_cancelled(&engine->waiting);
    engine->batch_count = 0;
    memset(engine->batch_rows, 0, sizeof engine->batch_rows);
    add_replies(engine);
    add_prompts(engine);

    if (engine->batch_count > 0) {
        run_batch(engine, start_time);
    }
    pthread_mutex_unlock(&engine->lock);
    return has_work;
}
