// Decides how long each draft is, from the chances of its guesses and the times of steps, and writes it.
#include "engine/speculation/speculation.h"

#include <string.h>

#include "base/checked.h"
#include "engine/engine.h"
#include "engine/speculation/draft_model.h"

enum {
    FIRST_CHANCE_WEIGHT = 4, // a first chance counts as this many guesses
    REMEMBERED_GUESSES = 32,
};

static const uint32_t least_matches[QN_GUESS_KINDS] = {0, 1, 2, 3, 4, 6, 8, 16};
static const float first_chances[QN_GUESS_KINDS] = {0.7F, 0.1F, 0.25F, 0.35F, 0.5F, 0.6F, 0.75F, 0.9F};

// Drafts must promise this much, since both the chances and the times are rough.
static const double least_speedup = 1.05;

static bool has_draft_model(const quern_engine *engine) {
    return engine->setup.draft.runner != NULL;
}

bool qn_speculation_prepare(quern_request *request, quern_error *error) {
    const quern_engine *engine = request->engine;
    memcpy(request->guesser.chances, first_chances, sizeof first_chances);

    bool has_room = request->max_length - request->length > request->forced_count + 1;
    if (!has_room || has_draft_model(engine) || engine->setup.settings.disabled[QN_FEATURE_SPECULATION]) {
        return true;
    }
    return qn_ngrams_init(&request->guesser.ngrams, request->tokens, request->length, request->max_length, error);
}

static bool has_guess(const quern_request *request) {
    bool is_forced = request->length - request->prompt_length < request->forced_count;
    return !is_forced && (has_draft_model(request->engine) || request->guesser.ngrams.match > 0);
}

// Of the guess that follows `earlier` right ones.
static uint32_t kind_of_guess(const quern_request *request, uint32_t earlier) {
    uint32_t match = has_draft_model(request->engine) ? 0 : request->guesser.ngrams.match + earlier;
    uint32_t kind = QN_GUESS_KINDS - 1;
    while (least_matches[kind] > match) {
        kind--;
    }
    return kind;
}

// That one more row of its draft would be right, if those before it are. Each row must leave room for its own token.
static double next_chance(const quern_request *request) {
    if (!has_guess(request) || request->length + request->draft_rows + 1 >= request->max_length) {
        return 0;
    }
    return request->guesser.chances[kind_of_guess(request, request->draft_rows)];
}

// Adds rows one by one, each to the draft that is likeliest to keep it, then takes back those past the best rate. A
// longer step also holds up `other_replies`, which gain nothing.
static void choose_rows(quern_engine *engine, uint32_t most_rows, uint32_t other_replies) {
    uint32_t plain_rows = engine->batch_count;
    double kept[QN_MOST_VERIFIED_ROWS] = {0}; // for each request, the chance that its next row is kept
    for (uint32_t index = 0; index < plain_rows; index++) {
        kept[index] = next_chance(engine->batch[index]);
    }

    quern_request *owners[QN_MOST_VERIFIED_ROWS] = {0};
    uint32_t rows = plain_rows;
    uint32_t best_rows = plain_rows;
    double best_speedup = least_speedup;
    for (double tokens = plain_rows; rows < most_rows;) {
        uint32_t likeliest = 0;
        for (uint32_t index = 1; index < plain_rows; index++) {
            likeliest = kept[index] > kept[likeliest] ? index : likeliest;
        }
        double cost = qn_step_costs_ratio(&engine->step_costs, plain_rows, rows + 1);
        if (kept[likeliest] == 0 || cost == 0) {
            break;
        }

        quern_request *owner = engine->batch[likeliest];
        owners[rows++] = owner;
        owner->draft_rows++;
        tokens += kept[likeliest];
        kept[likeliest] *= next_chance(owner);

        double speedup = (tokens + other_replies) / (plain_rows + other_replies) / cost;
        if (speedup > best_speedup || engine->drafts_are_free) {
            best_speedup = speedup;
            best_rows = rows;
        }
    }

    while (rows > best_rows) {
        owners[--rows]->draft_rows--;
    }
}

void qn_speculation_plan(quern_engine *engine, qn_draft_room room) {
    uint32_t most_rows = (uint32_t)qn_min(room.step_rows, QN_MOST_VERIFIED_ROWS);
    most_rows = (uint32_t)qn_min(most_rows, engine->batch_count + room.draft_rows);
    if (engine->batch_count >= most_rows) {
        return;
    }

    choose_rows(engine, most_rows, room.other_replies);
    for (uint32_t index = 0; index < engine->batch_count; index++) {
        quern_request *request = engine->batch[index];
        if (!qn_state_reserve(&engine->state, request->sequence, request->length + request->draft_rows)) {
            request->draft_rows = 0;
        }
    }
}

bool qn_speculation_draft(quern_engine *engine, quern_error *error) {
    if (has_draft_model(engine)) {
        qn_profile_lap(engine->profile, QN_ACTIVITY_SETUP);
        bool drafted = qn_draft_model_run(engine, error);
        qn_profile_lap(engine->profile, QN_ACTIVITY_DRAFT_MODEL);
        return drafted;
    }

    for (uint32_t index = 0; index < engine->batch_count; index++) {
        quern_request *request = engine->batch[index];
        qn_ngrams_guess(&request->guesser.ngrams, request->tokens, request->length, request->draft_rows);
    }
    return true;
}

void qn_speculation_append(quern_request *request, int32_t token) {
    qn_guesser *guesser = &request->guesser;
    if (has_guess(request)) {
        int32_t guess = request->tokens[has_draft_model(request->engine) ? request->length : guesser->ngrams.source];
        uint32_t kind = kind_of_guess(request, 0);
        float weight = (float)qn_min(FIRST_CHANCE_WEIGHT + ++guesser->scored[kind], REMEMBERED_GUESSES);
        guesser->chances[kind] += ((guess == token ? 1.0F : 0.0F) - guesser->chances[kind]) / weight;
    }

    request->tokens[request->length++] = token;
    qn_ngrams_add(&guesser->ngrams, request->tokens, request->length);
}
