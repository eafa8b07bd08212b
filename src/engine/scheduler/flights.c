// With R far sides, the replies form up to R groups. Each has steps of its own, which follow the others' through them.
//
// Only replies do that. For a prompt, an admission or a preemption, all groups land and row_choice.c takes over. So
// nothing in flight loses its state, or waits behind a long step.
#include "engine/scheduler/flights.h"

#include "base/checked.h"
#include "engine/scheduler/queue.h"

static bool is_in_flight(const quern_request *request) {
    return request->step_rows > 0;
}

// A group's step is never cut into chunks.
static uint32_t most_group_rows(const quern_engine *engine) {
    return (uint32_t)qn_min(engine->setup.limits.rows[QN_AXIS_LOGITS], engine->setup.settings.step_tokens);
}

static uint32_t group_size(const quern_engine *engine) {
    return (uint32_t)qn_divide_up(engine->running.count, engine->most_in_flight);
}

// Replies that are too many for the groups fill the far sides with the chunks of one step.
static bool suits_groups(const quern_engine *engine) {
    const quern_request *oldest = engine->running.oldest;
    if (!oldest || !oldest->newer || group_size(engine) > most_group_rows(engine)) {
        return false;
    }
    for (const quern_request *request = oldest; request; request = request->newer) {
        if (!qn_request_is_replying(request)) {
            return false;
        }
    }
    return qn_state_has_room(&engine->state, oldest->sequence, oldest->length) &&
           !(engine->waiting.oldest && qn_request_can_start(engine->waiting.oldest));
}

bool qn_flights_choose_group(quern_engine *engine, qn_draft_room *room) {
    if (engine->launched - engine->landed == engine->most_in_flight || !suits_groups(engine)) {
        return false;
    }

    uint32_t drafted = 0;
    engine->batch_count = 0;
    for (quern_request *request = engine->running.oldest; request; request = request->newer) {
        drafted += request->draft_rows;
        if (!is_in_flight(request) && engine->batch_count < group_size(engine) &&
            qn_state_reserve(&engine->state, request->sequence, request->length)) {
            request->step_rows = request->step_logit_rows = 1;
            request->flight = engine->launched;
            engine->batch[engine->batch_count++] = request;
        }
    }

    *room = (qn_draft_room){most_group_rows(engine), engine->setup.capacity.draft_rows - drafted,
                            engine->running.count - engine->batch_count};
    engine->launched += engine->batch_count > 0;
    return engine->batch_count > 0;
}

// The running requests keep their order, so this is that of the step's rows.
void qn_flights_take_oldest(quern_engine *engine) {
    engine->batch_count = 0;
    for (quern_request *request = engine->running.oldest; request; request = request->newer) {
        if (is_in_flight(request) && request->flight == engine->landed) {
            engine->batch[engine->batch_count++] = request;
        }
    }
    engine->landed++;
}
