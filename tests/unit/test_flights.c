// Several steps in flight on three far sides, against the same requests alone on the CPU. They are threads, or with
// the argument `mpi` the ranks of a job.
#include <sched.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "engine/engine.h"
#include "state/kind.h"
#include "support/far_sides.h"
#include "worker/entry.h"

enum {
    MATES = 6,
    PROMPT = 40,
    REPLY = 32, // so that each crosses into a second page
    STEADY_STEPS = 10,
};

static const char *devices = "far0,far1,far2";
static const char *variant;
static quern_model *model;
static quern_engine *local;
static int32_t prompts[MATES][PROMPT];
static quern_request *references[MATES];
static logit_record expected[MATES];

static quern_engine *engine;
static quern_request *requests[MATES];
static logit_record records[MATES];

// Its reply has three letters, so that drafts are often right and often wrong.
static quern_request *submit_mate(quern_engine *to, uint32_t mate, logit_record *record) {
    static const quern_logit_bias biases[] = {{'a', 100}, {'b', 99}, {'c', 98}};
    quern_request_options options = token_request(prompts[mate], PROMPT - mate, REPLY);
    options.logit_biases = biases;
    options.logit_bias_count = QN_COUNT(biases);
    record_logits(&options, record);
    return submit(to, &options);
}

static int run_references(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, variant, TINY_FOLDER);
    model = open_model(path);
    quern_engine_options options = engine_options();
    options.disable = "speculation";
    local = create_engine(model, &options);
    for (uint32_t mate = 0; mate < MATES; mate++) {
        random_tokens(prompts[mate], PROMPT, mate / 2); // pairs share a prefix
        references[mate] = submit_mate(local, mate, &expected[mate]);
        run_until_idle(local);
    }
    return 0;
}

static int close_references(void **state) {
    (void)state;
    quern_engine_destroy(local);
    quern_model_close(model);
    return 0;
}

static void create_far_engine(uint32_t parallel, const char *disable) {
    quern_engine_options options = engine_options();
    options.devices = devices;
    options.tensor_split = "1,1,1";
    options.context = 128;
    options.parallel = parallel;
    options.disable = disable;
    engine = create_engine_on(model, &options, &far_side_source);
    engine->drafts_are_free = true;
    assert_int_equal(engine->most_in_flight, FAR_SIDES);
}

static void start_mates(void) {
    for (uint32_t mate = 0; mate < MATES; mate++) {
        requests[mate] = submit_mate(engine, mate, &records[mate]);
    }
    while (engine->launched == engine->landed) {
        assert_true(quern_engine_step(engine));
    }
}

static void assert_right_so_far(uint32_t mate) {
    assert_same_logits(&records[mate], &expected[mate]);
    assert_memory_equal(requests[mate]->tokens, references[mate]->tokens, requests[mate]->length * sizeof(int32_t));
}

static void assert_whole(uint32_t mate) {
    assert_int_equal(result_of(requests[mate]).generated_tokens, REPLY);
    assert_right_so_far(mate);
}

// One request waits for a sequence all the while, which must not empty the far sides.
static void each_far_side_is_asked_while_the_others_are_at_work(void **state) {
    (void)state;
    const uint32_t running = FAR_SIDES + 2;
    create_far_engine(running, "speculation");
    start_mates();

    qn_runner_counts before = engine->counts;
    uint64_t allocations = qn_allocation_count();
    memset(asked_at_once, 0, sizeof asked_at_once);
    for (uint32_t step = 0; step < STEADY_STEPS; step++) {
        uint32_t lengths[MATES];
        for (uint32_t mate = 0; mate < running; mate++) {
            lengths[mate] = requests[mate]->length;
        }
        quern_engine_step(engine);
        for (uint32_t mate = 0; mate < running; mate++) {
            assert_int_equal(requests[mate]->length, lengths[mate] + 1);
        }
    }

    // Each round sends every group to a far side of its own, and only then waits.
    assert_int_equal(engine->counts.steps - before.steps, STEADY_STEPS * FAR_SIDES);
    assert_int_equal(asked_at_once[FAR_SIDES], STEADY_STEPS * FAR_SIDES);
    for (uint32_t device = 0; device < FAR_SIDES; device++) {
        const qn_runner_device_counts *now = &engine->counts.devices[device];
        assert_int_equal(now->round_trips - before.devices[device].round_trips, STEADY_STEPS * FAR_SIDES);
    }
    assert_int_equal(qn_allocation_count(), allocations);

    run_until_idle(engine);
    for (uint32_t mate = 0; mate < MATES; mate++) {
        assert_whole(mate);
    }
    quern_engine_destroy(engine);
}

// Room for three prompts, but not for their replies too.
static bool has_scarce_room(const qn_state_kind *kind, uint32_t sequence, uint32_t length) {
    (void)kind;
    for (const quern_request *other = engine->running.oldest; other; other = other->newer) {
        uint32_t held =
            qn_request_is_replying(other) ? other->computed + other->step_rows + other->draft_rows : other->length;
        length += other->sequence == sequence ? 0 : held;
    }
    return length <= 3 * PROMPT + REPLY;
}

static bool has_scarce_room_to_open(const qn_state_kind *kind, const int32_t *tokens, uint32_t reused,
                                    uint32_t length) {
    (void)tokens;
    (void)reused;
    return has_scarce_room(kind, QN_NO_SEQUENCE, length);
}

static void drafts_arrivals_and_preemptions_change_no_bit(void **state) {
    (void)state;
    static qn_state_operations scarce;
    create_far_engine(MATES, NULL);
    scarce = *engine->state.kinds->operations;
    scarce.has_room = has_scarce_room;
    scarce.has_room_to_open = has_scarce_room_to_open;
    engine->state.kinds->operations = &scarce;

    uint32_t drafts_in_flight = 0;
    for (uint32_t step = 0; quern_engine_step(engine) || step < 3 * MATES; step++) {
        if (step % 3 == 0 && step < 3 * MATES) {
            requests[step / 3] = submit_mate(engine, step / 3, &records[step / 3]);
        }
        for (const quern_request *request = engine->running.oldest; request; request = request->newer) {
            drafts_in_flight += request->draft_rows;
        }
    }

    quern_engine_stats stats = stats_of(engine);
    assert_true(drafts_in_flight > 0 && stats.preemptions > 0);
    assert_in_range(stats.accepted_tokens, 1, stats.drafted_tokens - 1);
    for (uint32_t mate = 0; mate < MATES; mate++) {
        assert_whole(mate);
    }
    quern_engine_destroy(engine);
}

static void a_cancel_or_a_release_in_flight_harms_no_other_request(void **state) {
    (void)state;
    create_far_engine(MATES, NULL);
    start_mates();
    assert_true(requests[0]->step_rows > 0 && requests[1]->step_rows > 0 && requests[MATES - 1]->step_rows == 0);
    uint32_t shown = records[1].end;
    quern_request_cancel(requests[0]);
    quern_request_release(requests[1]);
    quern_request_release(requests[MATES - 1]);

    quern_engine_step(engine);
    assert_int_equal(result_of(requests[0]).finish, QUERN_FINISH_CANCELLED);
    assert_right_so_far(0);
    assert_int_equal(records[1].end, shown);
    assert_int_equal(stats_of(engine).running_requests, MATES - 3);

    // These start from what the three left in the cache.
    for (uint32_t mate = 0; mate < MATES; mate++) {
        if (mate < 2 || mate == MATES - 1) {
            requests[mate] = submit_mate(engine, mate, &records[mate]);
        }
    }
    run_until_idle(engine);
    for (uint32_t mate = 0; mate < MATES; mate++) {
        assert_whole(mate);
    }
    quern_engine_destroy(engine);
}

static void *release_the_first_half(void *context) {
    for (uint32_t mate = 0; mate < MATES / 2; mate++) {
        for (quern_result result = {0}; result.generated_tokens < 4 + 3 * mate;) {
            quern_request_get_result(requests[mate], &result, sizeof result, NULL);
            sched_yield();
        }
        quern_request_release(requests[mate]);
    }
    return context;
}

static void another_thread_may_release_at_any_time(void **state) {
    (void)state;
    create_far_engine(MATES, NULL);
    start_mates();
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, release_the_first_half, NULL), 0);
    run_until_idle(engine);
    pthread_join(thread, NULL);

    assert_int_equal(engine->finished.count, MATES / 2);
    for (uint32_t mate = MATES / 2; mate < MATES; mate++) {
        assert_whole(mate);
    }
    quern_engine_destroy(engine);
}

static void a_lost_far_side_fails_every_group_after_only_right_tokens(void **state) {
    (void)state;
    for (uint32_t lost = 0; lost < FAR_SIDES; lost++) {
        create_far_engine(MATES, NULL);
        start_mates();
        taps[lost].is_cut = true;
        run_until_idle(engine);

        for (uint32_t mate = 0; mate < MATES; mate++) {
            quern_result result;
            quern_error error;
            assert_int_equal(quern_request_get_result(requests[mate], &result, sizeof result, &error),
                             QUERN_ERROR_DEVICE);
            assert_contains(error.message, "is lost");
            assert_int_equal(error.message[3], '0' + lost);
            assert_right_so_far(mate);
        }
        quern_engine_destroy(engine);
    }
}

// Replies are still on their way to its memory, and a job's ranks go on to serve the next engine.
static void an_engine_may_be_destroyed_with_steps_in_flight(void **state) {
    (void)state;
    create_far_engine(MATES, NULL);
    start_mates();
    quern_engine_destroy(engine);

    create_far_engine(MATES, NULL);
    requests[0] = submit_mate(engine, 0, &records[0]);
    run_until_idle(engine);
    assert_whole(0);
    quern_engine_destroy(engine);
}

int main(int argc, char **argv) {
    int failures = 0;
    bool has_served = false;
    quern_error error;
    devices = argc > 1 ? argv[1] : devices;
    if (worker_main(argc, argv, &failures) || !ranks_join(devices, &has_served, &error)) {
        return 1;
    }

    const struct CMUnitTest anywhere[] = {
        cmocka_unit_test(drafts_arrivals_and_preemptions_change_no_bit),
        cmocka_unit_test(a_cancel_or_a_release_in_flight_harms_no_other_request),
        cmocka_unit_test(another_thread_may_release_at_any_time),
        cmocka_unit_test(an_engine_may_be_destroyed_with_steps_in_flight),
    };
    const struct CMUnitTest with_taps[] = {
        cmocka_unit_test(each_far_side_is_asked_while_the_others_are_at_work),
        cmocka_unit_test(a_lost_far_side_fails_every_group_after_only_right_tokens),
    };
    static const char *const variants[] = {"llama", "gemma3", "qwen35", "mamba"};
    for (size_t v = 0; v < QN_COUNT(variants) && !has_served; v++) {
        variant = variants[v];
        failures += cmocka_run_group_tests_name(variant, anywhere, run_references, close_references);
        failures += argc > 1 ? 0 : cmocka_run_group_tests_name(variant, with_taps, run_references, close_references);
    }
    ranks_leave();
    return failures;
}
