// The lists of requests, and the state that a request gains and gives up as it moves between them.
#include "engine/scheduler/queue.h"

#include <assert.h>

#include "base/checked.h"
#include "engine/request/marks.h"

// Puts `request` before `next`, or last if that is NULL.
static void insert(qn_request_list *list, quern_request *request, quern_request *next) {
    request->newer = next;
    request->older = next ? next->older : list->newest;
    *(request->older ? &request->older->newer : &list->oldest) = request;
    *(next ? &next->older : &list->newest) = request;
    list->count++;
}

static void take_out(qn_request_list *list, quern_request *request) {
    *(request->older ? &request->older->newer : &list->oldest) = request->newer;
    *(request->newer ? &request->newer->older : &list->newest) = request->older;
    list->count--;
}

static uint32_t free_sequence_count(const quern_engine *engine) {
    return engine->setup.capacity.sequences - engine->running.count;
}

void qn_request_enqueue(quern_request *request) {
    insert(&request->engine->waiting, request, NULL);
}

// Logits are not cached, so the positions that want them are computed in any case.
static uint32_t reuse_limit(const quern_request *request) {
    return (uint32_t)qn_min(request->next_logits, request->length - 1);
}

uint32_t qn_request_reusable(const quern_request *request) {
    return request->cached ? qn_state_reusable(&request->engine->state, request->tokens, reuse_limit(request)) : 0;
}

// Room for the whole prompt comes first, or two long prompts could each get half and throw it away in turn.
bool qn_request_can_start(const quern_request *request) {
    const quern_engine *engine = request->engine;
    return free_sequence_count(engine) > 0 &&
           qn_state_has_room_to_open(&engine->state, request->tokens, qn_request_reusable(request), request->length);
}

bool qn_request_admit(quern_request *request) {
    quern_engine *engine = request->engine;
    qn_state *state = &engine->state;
    if (!qn_request_can_start(request)) {
        return false;
    }

    uint32_t reused = qn_request_reusable(request);
    qn_marks marks = request->marks;
    if (request->cached && qn_setup_has_recent_state(&engine->setup)) {
        qn_marks_add_divergence(&marks, reused, qn_state_shared(state, request->tokens, reuse_limit(request)));
    }

    uint32_t sequence = engine->free_sequences[free_sequence_count(engine) - 1];
    if (!qn_state_open(state, sequence, request->tokens, reused, request->cached ? &marks : NULL, &request->error)) {
        qn_request_finish(request, QUERN_FINISH_ERROR);
        return true;
    }
    (void)qn_state_reserve(state, sequence, request->length);

    take_out(&engine->waiting, request);
    insert(&engine->running, request, NULL);
    request->sequence = sequence;
    request->computed = reused;
    if (request->processed == 0) {
        request->cached_length = reused;
        request->processed = reused;
    }
    return true;
}

static void stop_running(quern_request *request, bool keep_state) {
    quern_engine *engine = request->engine;
    qn_state_release(&engine->state, request->sequence, keep_state);
    engine->free_sequences[free_sequence_count(engine)] = request->sequence;
    take_out(&engine->running, request);
    request->sequence = QN_NO_SEQUENCE;
}

void qn_request_preempt(quern_request *request) {
    quern_engine *engine = request->engine;
    assert(request == engine->running.newest);
    stop_running(request, true);
    insert(&engine->waiting, request, engine->waiting.oldest);
    engine->preemptions++;
}

static void add_to_totals(qn_engine_totals *totals, const quern_request *request) {
    totals->prompt_tokens += request->prompt_length;
    totals->cached_tokens += request->cached_length;
    if (request->length > request->prompt_length) {
        totals->generated_tokens += request->length - request->prompt_length;
        totals->replies++;
        totals->first_token_time += request->prompt_end_time - request->submit_time;
        totals->next_token_time += request->last_token_time - request->prompt_end_time;
    }
}

void qn_request_finish(quern_request *request, quern_finish finish) {
    quern_engine *engine = request->engine;
    if (request->sequence == QN_NO_SEQUENCE) {
        take_out(&engine->waiting, request);
    } else {
        stop_running(request, finish != QUERN_FINISH_ERROR);
    }
    insert(&engine->finished, request, NULL);

    qn_reply_finish(&request->reply, finish);
    request->finish =
        request->reply.stop_index >= 0 && finish != QUERN_FINISH_ERROR ? QUERN_FINISH_STOP_STRING : finish;
    add_to_totals(&engine->totals, request);
}

void qn_request_discard(quern_request *request) {
    take_out(&request->engine->finished, request);
    qn_request_destroy(request);
}
