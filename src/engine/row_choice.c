// Which rows the next step computes.
//
// Replies come first, a row each; prompts fill the rest, oldest first. When memory is short, cached prefixes are
// evicted, then newer requests sit steps out, and only for the oldest request's sake are they preempted.
#include "engine/row_choice.h"

#include <string.h>

#include "base/checked.h"

enum {
    PROMPT_ROWS_BESIDE_REPLIES = 128 // a longer step would make the replies in it stutter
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

static void add_prompts(quern_engine *engine) {
    uint32_t room = rows_left(engine, QN_AXIS_TOKENS);
    if (engine->batch_count > 0) {
        room = (uint32_t)qn_min(room, PROMPT_ROWS_BESIDE_REPLIES);
    }

    for (quern_request *request = engine->running.oldest; request; request = request->newer) {
        if (!qn_request_is_replying(request)) {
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

void qn_choose_rows(quern_engine *engine) {
    engine->batch_count = 0;
    memset(engine->batch_rows, 0, sizeof engine->batch_rows);
    add_replies(engine);
    add_prompts(engine);
}
