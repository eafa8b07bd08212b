// One step: choose its rows, run it, and give each request what it computed.
#include "base/os.h"
#include "engine/scheduler/accept.h"
#include "engine/scheduler/flights.h"
#include "engine/scheduler/queue.h"
#include "engine/scheduler/row_choice.h"

// Those in flight finish when they land.
static void finish_cancelled(const qn_request_list *list) {
    for (quern_request *request = list->oldest, *next = NULL; request; request = next) {
        next = request->newer;
        if (atomic_load(&request->cancelled) && request->step_rows == 0) {
            qn_request_finish(request, QUERN_FINISH_CANCELLED);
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
            finish = qn_accept_rows(engine, request, logits + first_row * qn_model_vocabulary(engine->model));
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
        if (!qn_request_is_replying(engine->batch[index])) {
            return false;
        }
    }
    return true;
}

static void fill_step(quern_engine *engine) {
    qn_step_clear(engine->step);
    for (uint32_t index = 0; index < engine->batch_count; index++) {
        const quern_request *request = engine->batch[index];
        uint32_t end = request->computed + request->step_rows + request->draft_rows;
        qn_state_fill_step(engine->step, &request->place, request->tokens, request->computed, end,
                           request->step_logit_rows + request->draft_rows);
    }
}

// Runs without the lock.
static bool compute(quern_engine *engine, float **logits, quern_error *error) {
    if (!qn_speculation_draft(engine, error)) {
        return false;
    }
    fill_step(engine);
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
        qn_speculation_plan(engine, (qn_draft_room){.step_rows = engine->setup.limits.rows[QN_AXIS_LOGITS],
                                                    .draft_rows = engine->setup.capacity.draft_rows});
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

// ---- Several steps in flight ----------------------------------------------------------------------------------------

// There is no draft model, so drafts are quick and cannot fail.
static void launch_groups(quern_engine *engine) {
    qn_draft_room room;
    while (qn_flights_choose_group(engine, &room)) {
        qn_speculation_plan(engine, room);
        prepare_state(engine, true);
        (void)qn_speculation_draft(engine, NULL);
        fill_step(engine);
        qn_runner_launch(engine->setup.runner, engine->step);
    }
}

// The time that a step spends behind the others says nothing of its own cost.
static void land_group(quern_engine *engine, uint64_t start_time) {
    qn_profile_begin(engine->profile, engine->running.oldest->submit_time, start_time);
    pthread_mutex_unlock(&engine->lock);

    quern_error error;
    qn_landing landing;
    bool ran = qn_runner_land(engine->setup.runner, &landing, &error);
    if (ran) {
        qn_step_costs_add(&engine->step_costs, landing.step->live[QN_AXIS_TOKENS], landing.computing);
    }

    pthread_mutex_lock(&engine->lock);
    qn_runner_read_counts(engine->setup.runner, &engine->counts);
    qn_flights_take_oldest(engine);
    end_step(engine, landing.logits, ran ? NULL : &error, start_time);
    qn_profile_lap(engine->profile, QN_ACTIVITY_SAMPLING);
    qn_profile_end(engine->profile, QN_PHASE_DECODE, ran ? landing.step : NULL);
}

// Lands each group once. All but the last set out again at once, and are in flight until the next call. False if the
// requests need one step for all of them.
static bool run_groups(quern_engine *engine, uint64_t start_time) {
    launch_groups(engine);
    uint64_t end = engine->launched;
    if (engine->landed == end) {
        return false;
    }

    land_group(engine, start_time);
    while (engine->landed < end) {
        start_time = qn_os_time();
        launch_groups(engine);
        land_group(engine, start_time);
    }
    return true;
}

bool quern_engine_step(quern_engine *engine) {
    uint64_t start_time = qn_os_time();
    pthread_mutex_lock(&engine->lock);
    bool has_work = engine->running.count + engine->waiting.count > 0;

    finish_cancelled(&engine->running);
    finish_cancelled(&engine->waiting);

    if (engine->most_in_flight < 2 || !run_groups(engine, start_time)) {
        qn_choose_rows(engine);
        if (engine->batch_count > 0) {
            run_batch(engine, start_time);
        }
    }
    pthread_mutex_unlock(&engine->lock);
    return has_work;
}
