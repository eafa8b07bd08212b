// Random traffic against a simple model of what the scheduler promises. The device computes nothing, so there is time
// for many steps; it cancels requests in the middle of some, and fails in others. test_engine_scheduler.c has the
// traffic whose replies are checked.
#include "base/checked.h"
#include "device/device.h"
#include "engine/engine.h"
#include "support/engine_testing.h"

enum {
    CLIENTS = 8,
    PARALLEL = 4,
    CONTEXT = 6 * QN_PAGE_POSITIONS,
    LONGEST_REPLY = 70,
    STEPS = 4000,
    PASSING_RATIO = 4,
};

typedef struct client {
    quern_request *request; // NULL if it has none
    uint64_t number;        // in the order of the submits
    uint32_t max_tokens;
    bool is_cancelled;
    bool has_failed;
    uint32_t steps_as_oldest; // in which it waited

    // As the step began.
    bool was_running;
    bool was_replying;
    uint32_t computed;
    uint32_t length;
} client;

typedef struct traffic {
    quern_engine *engine;
    client clients[CLIENTS];
    uint64_t seed;
    uint64_t submits;
    bool is_cramped;
    bool is_disturbed; // the step has met a cancel or a failure

    // So that no rule holds only because its case never came.
    uint32_t passes;
    uint32_t interrupts;
    uint32_t completions;
} traffic;

static traffic now;

static bool is_active(const client *own) {
    return own->request && own->request->finish == QUERN_FINISH_NONE;
}

static client *client_of(const quern_request *request) {
    client *own = now.clients;
    while (own->request != request) {
        own++;
    }
    return own;
}

// ---- During a step --------------------------------------------------------------------------------------------------

// No page that a row writes is in another sequence's table, and no slot that it writes is another's source.
static void check_writes(const qn_step *step) {
    const qn_step_sequence *sequences = qn_step_sequences(step);
    for (const qn_step_sequence *own = sequences; own < sequences + step->sequence_count; own++) {
        for (const qn_step_sequence *other = sequences; other < sequences + step->sequence_count; other++) {
            const uint32_t *table = qn_step_pages(step) + other->first_pages[QN_STORE_PAGES];
            uint64_t pages =
                has_kv_pages(now.engine) ? qn_divide_up(other->position + other->row_count, QN_PAGE_POSITIONS) : 0;
            for (uint32_t index = 0; index < own->row_count && other != own; index++) {
                const qn_step_row *row = qn_step_rows(step) + own->first_row + index;
                assert_true(row->snapshot == QN_NO_SLOT || row->snapshot != other->source);
                for (uint64_t page = 0; page < pages; page++) {
                    assert_true(table[page] != row->pages[QN_STORE_PAGES]);
                }
            }
        }
    }
}

// A new request starts before an older one only to pass a prompt that needs four times its rows.
static void check_starts(void) {
    uint32_t longest = 0;
    for (const quern_request *request = now.engine->running.oldest; request; request = request->newer) {
        const client *own = client_of(request);
        uint32_t rows = request->length - request->computed;
        bool passes = false;
        for (const client *other = now.clients; other < now.clients + CLIENTS; other++) {
            passes |= is_active(other) && other->number < own->number && other->request->processed == 0 &&
                      other->request->sequence == QN_NO_SEQUENCE;
        }
        if (passes && request->prompt_start_time == 0 && !own->was_running) {
            assert_true(rows <= longest / PASSING_RATIO);
            now.passes++;
        }
        longest = (uint32_t)qn_max(longest, rows);
    }
}

static bool submit_nothing(qn_device *device, qn_prepared *prepared, const qn_submission *submission, qn_fence *fence,
                           quern_error *error) {
    (void)device;
    (void)prepared;
    (void)fence;
    const quern_engine *engine = now.engine;
    assert_in_range(submission->step->live[QN_AXIS_TOKENS], 1, engine->setup.limits.rows[QN_AXIS_TOKENS]);
    check_writes(submission->step);
    check_starts();

    uint32_t whim = next_random(&now.seed, 300);
    if (whim == 0) {
        now.is_disturbed = true;
        for (uint32_t index = 0; index < engine->batch_count; index++) {
            client_of(engine->batch[index])->has_failed = true;
        }
        return qn_fail(error, QUERN_ERROR_DEVICE, "it failed");
    }
    if (whim < 4) {
        client *own = client_of(engine->batch[next_random(&now.seed, engine->batch_count)]);
        now.is_disturbed = own->is_cancelled = true;
        quern_request_cancel(own->request);
        now.interrupts += submission->cancel && atomic_load(submission->cancel);
    }
    return true;
}

// ---- Between steps --------------------------------------------------------------------------------------------------

// Most prompts are short, and all begin as one of three texts.
static void start_client(client *own) {
    int32_t prompt[CONTEXT];
    uint32_t length = 1 + next_random(&now.seed, next_random(&now.seed, 3) == 0 ? CONTEXT - LONGEST_REPLY : 30);
    random_tokens(prompt, length, next_random(&now.seed, 3));
    prompt[next_random(&now.seed, length)] = 0;

    *own = (client){.number = ++now.submits,
                    .max_tokens = next_random(&now.seed, next_random(&now.seed, 2) ? 4 : LONGEST_REPLY)};
    quern_request_options options = token_request(prompt, length, (int32_t)own->max_tokens);
    options.cache_prompt = next_random(&now.seed, 4) > 0;
    options.ignore_eos = false; // a ban would stay in the logits, which no step writes. So all replies are token 0
    options.sampling = &(quern_sampling){.size = sizeof(quern_sampling), .top_p = 1, .repeat_penalty = 1};
    own->request = submit(now.engine, &options);
}

static void act(client *own) {
    uint32_t whim = next_random(&now.seed, 100);
    if (!own->request) {
        start_client(own);
    } else if (whim == 0 || !is_active(own)) {
        quern_request_release(own->request);
        own->request = NULL;
    } else if (whim == 1) {
        own->is_cancelled = true;
        quern_request_cancel(own->request);
    }
}

static bool has_advanced(const client *own) {
    const quern_request *request = own->request;
    return !is_active(own) || request->computed > own->computed || request->length > own->length;
}

static void check_finish(const client *own) {
    const quern_request *request = own->request;
    if (own->has_failed || own->is_cancelled) {
        assert_int_equal(request->finish, own->has_failed ? QUERN_FINISH_ERROR : QUERN_FINISH_CANCELLED);
    } else if (!is_active(own)) {
        assert_int_equal(request->finish, QUERN_FINISH_LENGTH);
        assert_int_equal(request->length - request->prompt_length, own->max_tokens);
        now.completions++;
    }
}

// Returns the request that must advance: the first of those that run, or else of those that wait.
static const client *note_start_of_step(bool *was_active) {
    for (client *own = now.clients; own < now.clients + CLIENTS; own++) {
        was_active[own - now.clients] = is_active(own);
        if (is_active(own)) {
            own->was_running = own->request->sequence != QN_NO_SEQUENCE;
            own->was_replying = own->was_running && qn_request_is_replying(own->request);
            own->computed = own->was_running ? own->request->computed : 0;
            own->length = own->request->length;
        }
    }
    const quern_request *first = now.engine->running.oldest ? now.engine->running.oldest : now.engine->waiting.oldest;
    return first ? client_of(first) : NULL;
}

static void step(void) {
    bool was_active[CLIENTS];
    const client *first = note_start_of_step(was_active);
    now.is_disturbed = false;
    assert_int_equal(quern_engine_step(now.engine), first != NULL);
    assert_true(!first || now.is_disturbed || has_advanced(first));

    uint32_t active = 0;
    client *oldest = NULL;
    for (client *own = now.clients; own < now.clients + CLIENTS; own++) {
        if (was_active[own - now.clients]) {
            check_finish(own);
            assert_true(!own->was_replying || now.is_cramped || now.is_disturbed || has_advanced(own));
        }
        active += is_active(own);
        oldest = is_active(own) && (!oldest || own->number < oldest->number) ? own : oldest;
    }
    quern_engine_stats stats = stats_of(now.engine);
    assert_int_equal(stats.running_requests + stats.waiting_requests, active);
    assert_true(stats.running_requests <= PARALLEL);

    // However many come after it, the oldest waits only for those that had started.
    if (oldest && oldest->request->sequence == QN_NO_SEQUENCE) {
        assert_true(++oldest->steps_as_oldest <= PARALLEL * (LONGEST_REPLY + CONTEXT / 8));
    }
}

// All pages can be had again, and without a cache nothing at all is held.
static void assert_nothing_is_lost(bool has_cache) {
    quern_engine *engine = now.engine;
    assert_true(has_cache || stats_of(engine).state_bytes == 0);
    uint32_t most = engine->setup.capacity.sequences * CONTEXT / QN_PAGE_POSITIONS;
    uint32_t reserved = 0;
    for (uint32_t page = 0; page < most; page++) {
        uint32_t sequences = engine->setup.capacity.sequences;
        reserved += qn_state_reserve(&engine->state, page % sequences, page / sequences * QN_PAGE_POSITIONS + 1);
    }
    assert_int_equal(reserved, qn_min(most, engine->setup.capacity.pages));
}

static void run_round(const quern_model *model, uint32_t ubatch, uint32_t pages, bool has_cache) {
    quern_engine_options settings = engine_options();
    settings.context = CONTEXT;
    settings.parallel = PARALLEL;
    settings.ubatch = ubatch;
    settings.disable = has_cache ? "speculation" : "prefix-cache"; // with drafts, such replies are over at once
    now = (traffic){.seed = ubatch + pages, .is_cramped = pages > 0};
    now.engine = pages > 0 ? create_cramped_engine(model, &settings, pages) : create_engine(model, &settings);
    now.engine->drafts_are_free = true;

    qn_device *device = now.engine->setup.devices[0];
    qn_device_class idle = *device->class;
    idle.submit = submit_nothing;
    device->class = &idle;

    for (int count = 0; count < STEPS; count++) {
        act(&now.clients[next_random(&now.seed, CLIENTS)]);
        step();
    }
    while (now.engine->running.count + now.engine->waiting.count > 0) {
        step();
    }
    assert_true(now.completions > 100 && now.interrupts > 0);
    assert_true(now.is_cramped || now.passes > 0);
    assert_true(!now.is_cramped || !has_kv_pages(now.engine) || stats_of(now.engine).preemptions > 0);
    assert_nothing_is_lost(has_cache);
    quern_engine_destroy(now.engine);
}

static void test_the_rules_hold_with_memory_to_spare(void **state) {
    run_round(*state, 16, 0, true);
    run_round(*state, 64, 0, false);
}

static void test_the_rules_hold_in_little_memory(void **state) {
    run_round(*state, 8, 6, true);
    run_round(*state, 100, 7, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_rules_hold_with_memory_to_spare),
        cmocka_unit_test(test_the_rules_hold_in_little_memory),
    };
    int failures = cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
    while (next_variant()) {
        failures += cmocka_run_group_tests(tests, open_variant_model, close_group_model);
    }
    return failures;
}
