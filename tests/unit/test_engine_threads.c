// Calls that come while a step runs: cancels from a signal handler, and clients on threads of their own.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/time.h>

#include "base/checked.h"
#include "engine/engine.h"
#include "support/engine_testing.h"

static _Atomic(quern_request *) victim;

static void cancel_victim(int signal_number) {
    (void)signal_number;
    quern_request_cancel(atomic_load(&victim)); // NOLINT(bugprone-signal-handler): the header promises that it is safe
}

static void test_a_signal_ends_a_step_and_spares_the_batch_mate(void **state) {
    static logit_record records[2];
    static int32_t tokens[1000];
    random_tokens(tokens, QN_COUNT(tokens), 1);
    quern_engine_options settings = engine_options();
    settings.devices = "ref"; // slow enough for the timer to fall well inside the step
    settings.parallel = 2;
    settings.ubatch = 2048;
    quern_engine *engine = create_engine(*state, &settings);

    quern_request_options short_request = token_request(tokens + 1, 20, 5);
    short_request.cache_prompt = false;
    record_logits(&short_request, &records[0]);
    run_request(engine, &short_request);

    record_logits(&short_request, &records[1]);
    quern_request *mate = submit(engine, &short_request);
    quern_request_options long_request = token_request(tokens, QN_COUNT(tokens), 5);
    victim = submit(engine, &long_request);

    // This timer counts the process's own computing, so a busy machine does not move it.
    assert_int_equal(sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = cancel_victim}, NULL), 0);
    assert_int_equal(setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 5000}, NULL), 0);
    quern_engine_step(engine);
    assert_int_equal(result_of(victim).finish, QUERN_FINISH_CANCELLED);
    assert_int_equal(result_of(victim).processed_tokens, 0);
    assert_int_equal(result_of(mate).processed_tokens, 0);

    run_until_idle(engine);
    assert_int_equal(result_of(mate).generated_tokens, 5);
    assert_same_logits(&records[1], &records[0]);
    quern_engine_destroy(engine);
}

static quern_request *volatile victims[2];

static void cancel_victims_in_a_step(int signal_number) {
    (void)signal_number;
    // NOLINTBEGIN(bugprone-signal-handler)
    bool are_in_step = atomic_load(&victims[0]->rows_to_give_up) > 0;
    for (size_t index = 0; are_in_step && index < QN_COUNT(victims); index++) {
        quern_request_cancel(victims[index]);
    }
    // NOLINTEND(bugprone-signal-handler)
}

// Most of a step's rows are cancelled: those of prompts, or of replies whose state is updated in place.
static void test_an_interrupt_leaves_a_surviving_reply_whole(void **state) {
    static logit_record records[2];
    int32_t tokens[600];
    random_tokens(tokens, QN_COUNT(tokens), 1);
    quern_engine_options settings = engine_options();
    settings.devices = "ref";
    settings.parallel = 3;
    settings.disable = "speculation";
    quern_engine *engine = create_engine(*state, &settings);

    quern_request_options surviving = token_request(tokens, 10, 12);
    record_logits(&surviving, &records[0]);
    run_request(engine, &surviving);
    assert_int_equal(sigaction(SIGALRM, &(struct sigaction){.sa_handler = cancel_victims_in_a_step}, NULL), 0);

    for (uint32_t round = 0; round < 6; round++) {
        record_logits(&surviving, &records[1]);
        submit(engine, &surviving);
        quern_engine_step(engine);
        for (uint32_t index = 0; index < QN_COUNT(victims); index++) {
            quern_request_options options = token_request(tokens + 1 + round + 6 * index, round % 2 ? 500 : 5, -1);
            victims[index] = submit(engine, &options);
        }
        quern_engine_step(engine);

        struct timeval interval = {.tv_usec = 200};
        assert_int_equal(setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL), 0);
        run_until_idle(engine);
        assert_int_equal(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), 0);

        assert_int_equal(result_of(victims[0]).finish, QUERN_FINISH_CANCELLED);
        assert_int_equal(records[1].end, records[0].end);
        assert_same_logits(&records[1], &records[0]);
    }
    quern_engine_destroy(engine);
}

static void test_a_retry_resumes_from_what_a_cancelled_prompt_computed(void **state) {
    int32_t tokens[500];
    random_tokens(tokens, QN_COUNT(tokens), 1);
    quern_engine_options settings = engine_options();
    settings.ubatch = 100;
    quern_engine *engine = create_engine(*state, &settings);

    quern_request_options long_request = token_request(tokens, QN_COUNT(tokens), 1);
    quern_request_options short_request = token_request(tokens + 1, 10, 1);
    quern_request *leaving = submit(engine, &long_request);
    quern_request *never_run = submit(engine, &long_request);
    quern_request *next = submit(engine, &short_request);
    quern_engine_step(engine);
    quern_engine_step(engine);

    quern_request_cancel(leaving);
    quern_request_release(never_run);
    quern_engine_step(engine);
    assert_int_equal(result_of(leaving).finish, QUERN_FINISH_CANCELLED);
    assert_int_equal(result_of(next).finish, QUERN_FINISH_LENGTH);
    assert_int_equal(run_request(engine, &long_request).cached_tokens, 200);
    quern_engine_destroy(engine);
}

enum {
    CLIENTS = 3,
    ROUNDS = 30,
    REPLY_TOKENS = 24,
};

typedef struct server {
    quern_engine *engine;
    quern_request_options options;
    const char *expected;
    atomic_int clients_left;
    atomic_int whole_replies;
} server;

// Streams a reply, and leaves after `patience` tokens. Returns whether it saw the whole of the right one.
static bool stream_reply(server *shared, size_t patience) {
    quern_request *request = NULL;
    if (quern_engine_submit(shared->engine, &shared->options, &request, NULL) != QUERN_OK) {
        return false;
    }

    char text[16 * REPLY_TOKENS] = "";
    size_t size = 0;
    quern_result result = {0};
    while (result.finish == QUERN_FINISH_NONE && result.generated_tokens < patience) {
        sched_yield();
        (void)quern_request_get_result(request, &result, sizeof result, NULL);
        for (quern_piece piece; quern_request_poll(request, &piece, sizeof piece); size += piece.text_size) {
            memcpy(text + size, piece.text, piece.text_size);
        }
    }
    quern_request_release(request);
    return strcmp(text, shared->expected) == 0;
}

static void *run_client(void *context) {
    server *shared = context;
    for (size_t round = 0; round < ROUNDS; round++) {
        (void)stream_reply(shared, round % 5);
        shared->whole_replies += stream_reply(shared, SIZE_MAX);
        (void)stats_of(shared->engine);
    }
    shared->clients_left--;
    return NULL;
}

static void test_clients_submit_poll_and_leave_while_another_thread_steps(void **state) {
    quern_engine_options settings = engine_options();
    settings.parallel = 2;
    settings.ubatch = 16;
    server shared = {create_engine(*state, &settings), token_request(NULL, 0, REPLY_TOKENS), NULL, CLIENTS, 0};
    shared.options.raw_prompt = "Why is the sky blue?";
    char *expected = NULL;
    assert_int_equal(quern_generate(shared.engine, &shared.options, &expected, NULL), QUERN_OK);
    shared.expected = expected;

    pthread_t clients[CLIENTS];
    for (size_t index = 0; index < CLIENTS; index++) {
        assert_int_equal(pthread_create(&clients[index], NULL, run_client, &shared), 0);
    }
    while (shared.clients_left > 0) {
        if (!quern_engine_step(shared.engine)) {
            sched_yield();
        }
    }
    for (size_t index = 0; index < CLIENTS; index++) {
        pthread_join(clients[index], NULL);
    }

    assert_int_equal(shared.whole_replies, CLIENTS * ROUNDS);
    assert_false(quern_engine_step(shared.engine));
    quern_free(expected);
    quern_engine_destroy(shared.engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_signal_ends_a_step_and_spares_the_batch_mate),
        cmocka_unit_test(test_an_interrupt_leaves_a_surviving_reply_whole),
        cmocka_unit_test(test_a_retry_resumes_from_what_a_cancelled_prompt_computed),
        cmocka_unit_test(test_clients_submit_poll_and_leave_while_another_thread_steps),
    };
    const struct CMUnitTest for_all_state[] = {
        cmocka_unit_test(test_an_interrupt_leaves_a_surviving_reply_whole),
        cmocka_unit_test(test_a_retry_resumes_from_what_a_cancelled_prompt_computed),
        cmocka_unit_test(test_clients_submit_poll_and_leave_while_another_thread_steps),
    };

    int failures = cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
    while (next_variant()) {
        failures += cmocka_run_group_tests(for_all_state, open_variant_model, close_group_model);
    }
    return failures;
}
