// Requests from submit to finish: the context's limit, the prefix cache, batching and failures.
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/checked.h"
#include "engine/engine.h"
#include "format/model_file.h"
#include "support/engine_testing.h"

static void test_a_full_context_is_a_refusal_or_a_length_finish(void **state) {
    quern_engine_options settings = engine_options();
    settings.context = 64;
    quern_engine *engine = create_engine(*state, &settings);
    int32_t tokens[65];
    random_tokens(tokens, QN_COUNT(tokens), 1);

    for (size_t length = 3; length <= 63; length += 60) {
        quern_request_options options = token_request(tokens, length, length == 3 ? -1 : 1000);
        quern_result result = run_request(engine, &options);
        assert_int_equal(result.finish, QUERN_FINISH_LENGTH);
        assert_int_equal(result.generated_tokens, 64 - length);
    }

    quern_error error;
    quern_request *request = NULL;
    quern_request_options options = token_request(tokens, 65, -1);
    assert_int_equal(quern_engine_submit(engine, &options, &request, &error), QUERN_ERROR_CONTEXT);
    assert_refused(request, &error, "(65 tokens) exceeds the available context size (64 tokens)");
    options.token_count = 64;
    assert_int_equal(quern_engine_submit(engine, &options, &request, &error), QUERN_ERROR_CONTEXT);
    assert_refused(request, &error, "(64 tokens) with one token of reply exceeds the available context size (64");

    options.max_tokens = 0;
    assert_int_equal(run_request(engine, &options).processed_tokens, 64);
    quern_engine_destroy(engine);
}

static void test_pages_shared_with_a_running_request_take_no_room(void **state) {
    quern_engine_options settings = engine_options();
    settings.context = 576;
    settings.parallel = 2;
    quern_engine *engine = create_cramped_engine(*state, &settings, 10);
    int32_t tokens[470];
    random_tokens(tokens, QN_COUNT(tokens), 1);

    quern_request_options options = token_request(tokens, 470, 30);
    quern_request *first = submit(engine, &options);
    assert_true(quern_engine_step(engine));

    // Seven of its eight pages are the first request's, and only two are free.
    options = token_request(tokens, 460, 1);
    quern_request *second = submit(engine, &options);
    assert_true(quern_engine_step(engine));
    assert_int_equal(result_of(second).finish, QUERN_FINISH_LENGTH);
    assert_int_equal(result_of(first).finish, QUERN_FINISH_NONE);
    quern_engine_destroy(engine);
}

static void test_a_conversation_survives_an_unrelated_request(void **state) {
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    int32_t conversation[TINY_CONTEXT];
    int32_t unrelated[30] = {TINY_IM_START};
    random_tokens(conversation, TINY_CONTEXT, 1);

    quern_request_options options = token_request(conversation, 980, 20);
    quern_request *first = submit(engine, &options);
    run_until_idle(engine);
    quern_piece reply;
    assert_true(quern_request_poll(first, &reply, sizeof reply));
    assert_int_equal(reply.token_count, 20);
    memcpy(conversation + 980, reply.tokens, 20 * sizeof *reply.tokens);

    options = token_request(unrelated, QN_COUNT(unrelated), 100);
    assert_int_equal(run_request(engine, &options).cached_tokens, 0);

    // The reply's last token was chosen, but never read.
    options = token_request(conversation, 1010, 1);
    assert_int_equal(run_request(engine, &options).cached_tokens, 999);

    quern_engine_stats stats = stats_of(engine);
    assert_int_equal(stats.prompt_tokens, 980 + 30 + 1010);
    assert_int_equal(stats.cached_tokens, 999);
    assert_int_equal(stats.generated_tokens, 121);
    assert_int_equal(stats.steps + stats.accepted_tokens, 2 + 19 + 100 + 1);
    assert_true(stats.first_token_ms > 0 && stats.next_token_ms > 0 && stats.load_ms > 0);
    quern_engine_destroy(engine);
}

static void test_a_request_can_stay_out_of_the_cache(void **state) {
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    int32_t tokens[100] = {0};
    quern_request_options options = token_request(tokens, QN_COUNT(tokens), 1);

    const uint32_t expected[] = {0, 0, 0, 99};
    for (size_t round = 0; round < QN_COUNT(expected); round++) {
        options.cache_prompt = round % 2;
        assert_int_equal(run_request(engine, &options).cached_tokens, expected[round]);
    }
    quern_engine_destroy(engine);
}

static void test_a_reply_keeps_flowing_beside_a_long_prompt(void **state) {
    quern_engine_options settings = engine_options();
    settings.parallel = 2;
    quern_engine *engine = create_engine(*state, &settings);
    int32_t tokens[600];
    random_tokens(tokens, QN_COUNT(tokens), 1);

    quern_request_options options = token_request(tokens + 1, 4, 50);
    quern_request *replying = submit(engine, &options);
    quern_engine_step(engine);
    options = token_request(tokens, QN_COUNT(tokens), 1);
    quern_request *reading = submit(engine, &options);
    submit(engine, &options);

    for (uint32_t step = 1; step <= 4; step++) {
        quern_engine_step(engine);
        assert_int_equal(result_of(replying).generated_tokens, 1 + step);
        assert_int_equal(result_of(reading).processed_tokens, 128 * step);
        assert_int_equal(stats_of(engine).running_requests, 2);
        assert_int_equal(stats_of(engine).waiting_requests, 1);
    }
    quern_engine_destroy(engine);
}

static void test_a_short_prompt_passes_long_ones_which_keep_their_order(void **state) {
    quern_engine_options settings = engine_options();
    settings.parallel = 4;
    settings.ubatch = 64;
    quern_engine *engine = create_engine(*state, &settings);
    int32_t tokens[3][800];
    const uint32_t lengths[] = {800, 400, 50};
    quern_request *requests[3];
    for (size_t index = 0; index < 3; index++) {
        random_tokens(tokens[index], lengths[index], index + 1);
        quern_request_options options = token_request(tokens[index], lengths[index], 1);
        requests[index] = submit(engine, &options);
    }

    // The first step is the oldest's alone. Then it keeps at least half of each.
    const uint32_t expected[][3] = {{64, 0, 0}, {96, 0, 32}, {142, 0, 50}, {206, 0, 50}};
    for (size_t step = 0; step < QN_COUNT(expected); step++) {
        quern_engine_step(engine);
        for (size_t index = 0; index < 3; index++) {
            assert_int_equal(result_of(requests[index]).processed_tokens, expected[step][index]);
        }
    }
    assert_int_equal(result_of(requests[2]).finish, QUERN_FINISH_LENGTH);

    run_until_idle(engine);
    assert_int_equal(result_of(requests[1]).finish, QUERN_FINISH_LENGTH);
    quern_engine_destroy(engine);
}

static void test_a_benchmark_times_its_tokens_apart_from_the_depth(void **state) {
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    int32_t tokens[110] = {0};
    quern_request_options options = token_request(tokens, 110, 3);
    options.untimed_tokens = 100;
    options.forced_tokens = (const int32_t[]){TINY_IM_END, 'a', 'b'};
    options.forced_token_count = 3;

    quern_request *request = submit(engine, &options);
    quern_engine_step(engine);
    assert_int_equal(result_of(request).processed_tokens, 100);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    run_until_idle(engine);

    quern_result result = result_of(request);
    assert_string_equal(result.text, "ab");
    assert_true(result.prompt_ms > 0 && result.first_token_ms >= result.prompt_ms + 20 && result.generation_ms > 0);
    assert_int_equal(stats_of(engine).steps, 4);
    quern_engine_destroy(engine);
}

static void poison_embedding(const char *path, int32_t token) {
    qn_model_file *model = qn_model_file_open(path, NULL);
    const qn_tensor *table = qn_model_file_find_tensor(model, "token_embd.weight");
    FILE *file = fopen(path, "r+b");
    assert_int_equal(fseek(file, (long)(table->offset + token * table->shape[0] * sizeof(float)), SEEK_SET), 0);
    assert_int_equal(fwrite(&(float){NAN}, sizeof(float), 1, file), 1);
    assert_int_equal(fclose(file), 0);
    qn_model_file_close(model);
}

static void test_logits_that_are_not_finite_fail_their_request_alone(void **state) {
    (void)state;
    static logit_record records[2];
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, "llama", TINY_GGUF);
    poison_embedding(path, TINY_END_OF_TEXT);
    quern_model *model = open_model(path);
    quern_engine_options settings = engine_options();
    settings.parallel = 2;
    settings.ubatch = 100;
    quern_engine *engine = create_engine(model, &settings);

    int32_t tokens[150];
    random_tokens(tokens, QN_COUNT(tokens), 1);
    tokens[20] = TINY_END_OF_TEXT;
    quern_request_options sound = token_request(tokens + 21, 5, 100);
    sound.cache_prompt = false;
    record_logits(&sound, &records[0]);
    run_request(engine, &sound);

    record_logits(&sound, &records[1]);
    quern_request *mate = submit(engine, &sound);
    quern_request_options options = token_request(tokens, QN_COUNT(tokens), 5);
    quern_request *broken = submit(engine, &options);
    run_until_idle(engine);

    quern_error error;
    quern_result result;
    assert_int_equal(quern_request_get_result(broken, &result, sizeof result, &error), QUERN_ERROR_DEVICE);
    assert_refused(result.finish != QUERN_FINISH_ERROR, &error, "not finite");
    assert_int_equal(result_of(mate).generated_tokens, 100);
    assert_same_logits(&records[1], &records[0]);
    assert_int_equal(stats_of(engine).state_bytes, 0);

    // The pages that held the failure serve again.
    record_logits(&sound, &records[1]);
    run_request(engine, &sound);
    assert_same_logits(&records[1], &records[0]);
    quern_engine_destroy(engine);
    quern_model_close(model);
}

enum {
    CLIENTS = 6,
    CONTEXT = 192,
};

typedef struct client {
    quern_request *request;
    int32_t prompt[CONTEXT];
    quern_request_options options;
} client;

static void start_client(client *own, quern_engine *engine, uint64_t *seed) {
    uint32_t length = 1 + next_random(seed, 140);
    random_tokens(own->prompt, length, next_random(seed, 2));
    own->prompt[next_random(seed, length)] = 0;
    own->options = token_request(own->prompt, length, (int32_t)next_random(seed, 90) - 1);
    own->options.cache_prompt = next_random(seed, 5) != 0;
    own->request = submit(engine, &own->options);
}

// Its reply is the one that it would have had alone, or the start of that if it was cancelled.
static void end_client(client *own, quern_engine *alone) {
    quern_request *reference = submit(alone, &own->options);
    run_until_idle(alone);

    quern_piece expected;
    quern_piece actual;
    quern_request_poll(reference, &expected, sizeof expected);
    quern_request_poll(own->request, &actual, sizeof actual);
    assert_true(actual.token_count == expected.token_count || result_of(own->request).finish != QUERN_FINISH_LENGTH);
    assert_memory_equal(actual.tokens, expected.tokens, actual.token_count * sizeof *actual.tokens);

    quern_request_release(reference);
    quern_request_release(own->request);
    own->request = NULL;
}

static void test_random_traffic_in_little_memory_changes_no_reply(void **state) {
    quern_engine_options settings = engine_options();
    settings.context = CONTEXT;
    settings.disable = "prefix-cache";
    quern_engine *alone = create_engine(*state, &settings);
    settings.disable = NULL;
    settings.parallel = 4;
    uint64_t preemptions = 0;
    uint64_t cached = 0; // recurrent state serves only the lengths of its few checkpoints

    for (uint64_t round = 0; round < 4; round++) {
        settings.ubatch = (const uint32_t[]){512, 33, 3, 64}[round];
        quern_engine *engine = create_cramped_engine(*state, &settings, 3 + (uint32_t)round);
        client clients[CLIENTS] = {0};
        uint64_t seed = round;

        for (int step = 0; step < 700; step++) {
            client *own = &clients[next_random(&seed, CLIENTS)];
            uint32_t whim = next_random(&seed, 100);
            if (!own->request) {
                start_client(own, engine, &seed);
            } else if (whim == 0 || result_of(own->request).finish != QUERN_FINISH_NONE) {
                end_client(own, alone);
            } else if (whim == 1) {
                quern_request_cancel(own->request);
            }
            quern_engine_step(engine);
        }

        run_until_idle(engine);
        assert_true(stats_of(engine).cached_tokens > 0 || engine->setup.unit_bytes[QN_STORE_SLOTS] > 0);
        cached += stats_of(engine).cached_tokens;
        preemptions += stats_of(engine).preemptions;
        quern_engine_destroy(engine);
    }
    assert_true(cached > 0);
    assert_int_equal(preemptions > 0, has_kv_pages(alone));
    quern_engine_destroy(alone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_full_context_is_a_refusal_or_a_length_finish),
        cmocka_unit_test(test_pages_shared_with_a_running_request_take_no_room),
        cmocka_unit_test(test_a_conversation_survives_an_unrelated_request),
        cmocka_unit_test(test_a_request_can_stay_out_of_the_cache),
        cmocka_unit_test(test_a_reply_keeps_flowing_beside_a_long_prompt),
        cmocka_unit_test(test_a_short_prompt_passes_long_ones_which_keep_their_order),
        cmocka_unit_test(test_a_benchmark_times_its_tokens_apart_from_the_depth),
        cmocka_unit_test(test_logits_that_are_not_finite_fail_their_request_alone),
        cmocka_unit_test(test_random_traffic_in_little_memory_changes_no_reply),
    };
    const struct CMUnitTest for_all_state[] = {
        cmocka_unit_test(test_a_conversation_survives_an_unrelated_request),
        cmocka_unit_test(test_random_traffic_in_little_memory_changes_no_reply),
    };

    int failures = cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
    while (next_variant()) {
        failures += cmocka_run_group_tests(for_all_state, open_variant_model, close_group_model);
    }
    return failures;
}
