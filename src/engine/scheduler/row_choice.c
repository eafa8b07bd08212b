// Which rows the next step computes.
//
// Replies come first, a row each; prompts fill the rest, oldest first, but much shorter ones may pass a long one. When
// memory is short, cached prefixes are evicted, then newer requests sit steps out, and only for the oldest request's
// sake are they preempted.
#include "engine/scheduler/row_choice.h"

#include <string.h>

#include "base/checked.h"
#include "engine/scheduler/queue.h"

enum {
    PROMPT_ROWS_BESIDE_REPLIES = 128, // a longer step would make the replies in it stutter
    PASSING_RATIO = 4,                // a prompt passes one that still needs this many times its rows
};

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

static void add_replies(quern_engine *engine) {
    // Alone, any request fits.
    quern_request *oldest = engine->running.oldest;
    while (oldest && !qn_state_reserve(&engine->state, oldest->sequence, oldest->length)) {
        qn_request_preempt(engine->running.newest);
    }

    for (quern_request *request = oldest; request; request = request->newer) {
        if (qn_request_is_replying(request) && qn_state_reserve(&engine->state, request->sequence, request->length)) {
            add_rows(engine, request, 1);
        }
    }
}

static uint32_t rows_needed(const quern_request *request) {
    return request->length - (request->sequence == QN_NO_SEQUENCE ? qn_request_reusable(request) : request->computed);
}

// Starts the short prompts that may pass `long_prompt`, and returns how many rows those that have passed it want, up to
// `most`. None waits for ever: a prompt that has passed is passed only by shorter ones still, so the chain ends.
static uint32_t admit_passing(quern_engine *engine, const quern_request *long_prompt, uint32_t most) {
    uint64_t wanted = 0;
    for (const quern_request *request = long_prompt->newer; request; request = request->newer) {
        wanted += qn_request_is_replying(request) ? 0 : rows_needed(request);
    }

    for (quern_request *request = engine->waiting.oldest, *next = NULL; request && wanted < most; request = next) {
        next = request->newer;
        uint32_t rows = rows_needed(request);
        if (rows <= rows_needed(long_prompt) / PASSING_RATIO) {
            if (!qn_request_admit(request)) {
                break;
            }
            wanted += request->finish == QUERN_FINISH_NONE ? rows : 0;
        }
    }
    return (uint32_t)qn_min(wanted, most);
}

// Returns the room that is left. Up to half goes to prompts that pass, and their step is then kept short.
static uint32_t add_oldest_prompt(quern_engine *engine, quern_request *request, uint32_t room) {
    uint32_t passing = rows_needed(request) > room ? admit_passing(engine, request, room / 2) : 0;
    if (passing > 0) {
        room = (uint32_t)qn_min(room, passing + qn_max(passing, PROMPT_ROWS_BESIDE_REPLIES));
    }
    return room - add_rows(engine, request, room - passing);
}

static void add_prompts(quern_engine *engine) {
    uint32_t room = rows_left(engine, QN_AXIS_TOKENS);
    if (engine->batch_count > 0) {
        room = (uint32_t)qn_min(room, PROMPT_ROWS_BESIDE_REPLIES);
    }

    bool is_oldest = true;
    for (quern_request *request = engine->running.oldest; request; request = request->newer) {
        if (!qn_request_is_replying(request)) {
            room = is_oldest ? add_oldest_prompt(engine, request, room) : room - add_rows(engine, request, room);
            is_oldest = false;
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

void qn_choose_rows(quern_engine *engine) {
    engine->batch_count = 0;
    memset(engine->batch_rows, 0, sizeof engine->batch_rows);
    add_replies(engine);
    add_prompts(engine);
}
