// What models with windows or recurrent state reuse, and the memory that they take. Every request is also run cold,
// with no cache and no drafts, and its logits must be the same bits.
#include <string.h>

#include "base/checked.h"
#include "engine/engine.h"
#include "engine/setup/dry_run.h"
#include "support/splits.h"

enum {
    NEAR = 8,   // tokens from the end of a prompt
    SLACK = 32, // tokens that a turn may compute besides the previous reply and the new message
    TURNS = 10,
    REPLY = 30,
    MESSAGE = 20,
    MESSAGE_MARKERS = 8, // <|im_start|>user\n and <|im_end|>\n
};

#define MESSAGES                                                                                                       \
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"

// In the second, what opens a reply is gone from it by the next turn. Part of that is a control token.
static const char *const templates[] = {MESSAGES "\n", MESSAGES "<|im_start|>think\n\n"};

static quern_model *model;
static quern_engine *cold;

static int open_variant(void **state) {
    open_variant_model(state);
    model = *state;
    quern_engine_options options = engine_options();
    options.context = TINY_CONTEXT;
    options.disable = "prefix-cache,speculation";
    cold = create_engine(model, &options);
    return !qn_setup_has_recent_state(&cold->setup);
}

static int close_variant(void **state) {
    quern_engine_destroy(cold);
    return close_group_model(state);
}

static quern_engine_options warm_options(const char *chat_template) {
    quern_engine_options options = engine_options();
    options.context = TINY_CONTEXT;
    options.ubatch = 100;
    options.chat_template = chat_template;
    return options;
}

// With `checkpoints` other than 0, its memory holds no more of them.
static quern_engine *warm_engine(const char *chat_template, uint32_t checkpoints) {
    quern_error error;
    quern_engine_options options = warm_options(chat_template);
    uint64_t memory =
        checkpoints ? memory_short_of(model, &options, (qn_capacity){.checkpoints = checkpoints + 1}) : UINT64_MAX;
    quern_engine *engine = qn_engine_create(model, &options, memory, &error);
    assert_succeeded(engine && (!checkpoints || engine->setup.capacity.checkpoints == checkpoints), &error);
    if (engine) {
        engine->drafts_are_free = true;
    }
    return engine;
}

// The engine frees the request.
static quern_request *run_checked(quern_engine *engine, quern_request_options options) {
    static logit_record records[2];
    record_logits(&options, &records[0]);
    quern_request *request = submit(engine, &options);
    run_until_idle(engine);

    options.messages_json = NULL;
    options.tokens = request->tokens;
    options.token_count = request->prompt_length;
    record_logits(&options, &records[1]);
    run_request(cold, &options);
    assert_int_equal(records[0].end, records[1].end);
    assert_same_logits(&records[0], &records[1]);
    return request;
}

static uint32_t cached_of(quern_engine *engine, const int32_t *tokens, uint32_t length) {
    return result_of(run_checked(engine, token_request(tokens, length, 4))).cached_tokens;
}

// ---- Raw prompts ----------------------------------------------------------------------------------------------------

static void test_a_prompt_again_shorter_longer_or_edited_equals_a_cold_run(void **state) {
    (void)state;
    quern_engine *engine = warm_engine(NULL, 0);
    int32_t tokens[TINY_CONTEXT];
    random_tokens(tokens, TINY_CONTEXT, 1);

    const quern_request *first = run_checked(engine, token_request(tokens, 900, REPLY));
    assert_in_range(cached_of(engine, tokens, 900), 900 - NEAR, 899);
    assert_in_range(cached_of(engine, tokens, 899), 900 - NEAR, 898);

    // The reply's last token was chosen, but never read.
    memcpy(tokens, first->tokens, first->length * sizeof *tokens);
    assert_int_equal(cached_of(engine, tokens, 1000), 900 + REPLY - 1);

    tokens[700] ^= 1;
    assert_in_range(cached_of(engine, tokens, 900), 700 - 256, 700);
    tokens[0] ^= 1;
    assert_int_equal(cached_of(engine, tokens, 900), 0);
    quern_engine_destroy(engine);
}

static void test_a_long_prompt_survives_unrelated_short_ones(void **state) {
    (void)state;
    quern_engine *engine = warm_engine(NULL, 4);
    int32_t tokens[TINY_CONTEXT];
    random_tokens(tokens, TINY_CONTEXT, 1);
    assert_int_equal(cached_of(engine, tokens, 600), 0);
    for (uint32_t other = 1; other <= 5; other++) {
        assert_int_equal(cached_of(engine, tokens + other, 40), 0);
    }
    assert_in_range(cached_of(engine, tokens, 600), 600 - NEAR, 599);
    quern_engine_destroy(engine);
}

static void test_a_start_that_two_prompts_shared_is_there_for_the_third(void **state) {
    (void)state;
    quern_engine *engine = warm_engine(NULL, 0);
    int32_t tokens[500];
    random_tokens(tokens, 333, 1);
    for (uint64_t text = 2; text < 6; text++) {
        random_tokens(tokens + 333, 500 - 333, text);
        uint32_t cached = cached_of(engine, tokens, 500);
        assert_true(text < 4 || cached == 333);
    }
    quern_engine_destroy(engine);
}

static void test_a_cancelled_request_is_resumed_where_it_stopped(void **state) {
    (void)state;
    int32_t tokens[TINY_CONTEXT];
    for (uint32_t steps = 3; steps <= 12; steps += 9) {
        quern_engine *engine = warm_engine(NULL, 0);
        random_tokens(tokens, TINY_CONTEXT, 1);
        quern_request_options options = token_request(tokens, 550, -1);
        quern_request *request = submit(engine, &options);
        for (uint32_t step = 0; step < steps; step++) {
            quern_engine_step(engine);
        }
        quern_request_cancel(request);
        run_until_idle(engine);

        memcpy(tokens, request->tokens, request->length * sizeof *tokens);
        assert_int_equal(cached_of(engine, tokens, 700), steps == 3 ? 300 : request->length - 1);
        quern_engine_destroy(engine);
    }
}

// ---- Chats ----------------------------------------------------------------------------------------------------------

// Of capital letters, which are a token each.
static void add_random_message(json_object *messages, const char *role, uint32_t length, uint64_t seed) {
    char text[TINY_CONTEXT] = "";
    for (uint32_t at = 0; at < length; at++) {
        text[at] = (char)('A' + next_random(&seed, 26));
    }
    append_message(messages, role, text);
}

// With `merges`, its reply has "h" and "e", which come back as one token.
static quern_result reply_to(quern_engine *engine, json_object *messages, bool merges) {
    static const quern_logit_bias biases[] = {{'a', 100}, {'b', 100}, {'h', 100}, {'e', 100}};
    quern_request_options options = token_request(NULL, 0, REPLY);
    options.messages_json = json_object_to_json_string(messages);
    options.logit_biases = biases;
    options.logit_bias_count = merges ? 4 : 2;
    options.forced_tokens = (const int32_t[]){'a', 'h', 'e'};
    options.forced_token_count = merges ? 3 : 0;
    return result_of(run_checked(engine, options));
}

static void chat(quern_engine *engine, bool keeps_replies, bool has_company) {
    json_object *messages = json_object_new_array();
    add_random_message(messages, "system", 60, 100);
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        add_random_message(messages, "user", MESSAGE, turn);
        quern_result result = reply_to(engine, messages, turn % 2);
        append_message(messages, "assistant", result.text);

        uint32_t again = keeps_replies && turn % 2 ? 0 : REPLY;
        assert_true(turn == 0 ||
                    result.prompt_tokens - result.cached_tokens <= again + MESSAGE + MESSAGE_MARKERS + SLACK);
        if (has_company) {
            int32_t tokens[20];
            random_tokens(tokens, QN_COUNT(tokens), turn);
            cached_of(engine, tokens, QN_COUNT(tokens));
        }
    }
    json_object_put(messages);
    quern_engine_destroy(engine);
}

static void test_a_turn_computes_no_more_than_the_last_reply_and_the_new_message(void **state) {
    (void)state;
    for (size_t index = 0; index < QN_COUNT(templates); index++) {
        chat(warm_engine(templates[index], 0), index == 0, true);
        chat(warm_engine(templates[index], 2), index == 0, false);
    }
}

static json_object *conversation(uint64_t first_message, uint64_t last_message) {
    json_object *messages = json_object_new_array();
    add_random_message(messages, "system", 200, 1);
    add_random_message(messages, "user", 100, first_message);
    add_random_message(messages, "assistant", 150, 2);
    add_random_message(messages, "user", 150, last_message);
    return messages;
}

static void test_a_shared_system_prompt_and_an_edited_message_are_hits(void **state) {
    (void)state;
    quern_engine *engine = warm_engine(templates[0], 0);
    const uint32_t system_end = 8 + 200;
    const uint32_t reply_end = system_end + 8 + 100 + 13 + 150;
    const uint32_t cases[][3] = {{3, 4, 0}, {3, 5, reply_end}, {6, 4, system_end}};
    for (size_t index = 0; index < QN_COUNT(cases); index++) {
        json_object *messages = conversation(cases[index][0], cases[index][1]);
        assert_in_range(reply_to(engine, messages, false).cached_tokens, cases[index][2],
                        cases[index][2] + MESSAGE_MARKERS);
        json_object_put(messages);
    }
    quern_engine_destroy(engine);
}

// ---- Memory ---------------------------------------------------------------------------------------------------------

// The most that is held between steps, apart from the KV pages of layers that keep every position.
static uint64_t peak_bytes(quern_engine *engine, uint32_t prompt_length, bool cached) {
    int32_t tokens[TINY_CONTEXT];
    random_tokens(tokens, prompt_length, 1);
    quern_request_options options = token_request(tokens, prompt_length, 2 * QN_PAGE_POSITIONS);
    options.cache_prompt = cached;
    quern_request *request = submit(engine, &options);

    uint64_t peak = 0;
    while (quern_engine_step(engine) && result_of(request).finish == QUERN_FINISH_NONE) {
        uint64_t pages = qn_divide_up(qn_max(request->computed, prompt_length), QN_PAGE_POSITIONS);
        peak = qn_max(peak, stats_of(engine).state_bytes - pages * engine->setup.unit_bytes[QN_STORE_PAGES]);
    }
    return peak;
}

static void test_state_does_not_grow_with_the_context(void **state) {
    (void)state;
    uint64_t peak = peak_bytes(cold, 200, false);
    assert_true(peak > 0);
    assert_int_equal(peak_bytes(cold, TINY_CONTEXT - 2 * QN_PAGE_POSITIONS, false), peak);
    assert_int_equal(stats_of(cold).state_bytes, 0);
}

static void test_a_short_prompt_takes_one_checkpoint_and_an_uncached_one_none(void **state) {
    (void)state;
    quern_engine_options options = warm_options(NULL);
    options.disable = "speculation";
    quern_engine *engine = create_engine(model, &options);
    uint64_t alone = peak_bytes(engine, 200, false);
    assert_int_equal(stats_of(engine).state_bytes, 0);
    assert_in_range(peak_bytes(engine, 200, true), alone + 1, 2 * alone);
    quern_engine_destroy(engine);
}

static void test_memory_limits_only_a_context_that_has_kv_pages(void **state) {
    (void)state;
    quern_engine_options options = warm_options(NULL);
    options.context = 1 << 20;
    options.ubatch = 1;

    quern_error error;
    quern_engine *engine = qn_engine_create(model, &options, 32 << 20, &error);
    if (!has_kv_pages(cold)) {
        assert_succeeded(engine, &error);
    } else {
        assert_refused(engine, &error, cold->setup.unit_bytes[QN_STORE_SLOTS] ? "recurrent state" : "KV cache");
    }
    quern_engine_destroy(engine);

    qn_bytes text = {0};
    assert_succeeded(qn_engine_dry_run(model, NULL, false, &text, &error), &error);
    assert_non_null(strstr(text.data, "checkpoints, at most"));
    qn_bytes_release(&text);
}

static void test_with_the_least_memory_requests_run_in_turn(void **state) {
    (void)state;
    logged warnings = {""};
    quern_engine_options options = warm_options(NULL);
    options.parallel = 3;
    uint64_t memory = memory_short_of(model, &options, (qn_capacity){.checkpoints = 1});
    options.on_log = keep_warning;
    options.user_data = &warnings;

    quern_error error;
    quern_engine *engine = qn_engine_create(model, &options, memory, &error);
    assert_succeeded(engine, &error);
    assert_non_null(strstr(warnings.text, "1 of the 3 parallel requests"));
    assert_non_null(strstr(warnings.text, "no room for a checkpoint"));
    assert_int_equal(stats_of(engine).parallel, 1);
    engine->drafts_are_free = true;

    int32_t tokens[TINY_CONTEXT];
    random_tokens(tokens, TINY_CONTEXT, 1);
    quern_request_options earlier = token_request(tokens, 900, -1);
    quern_request *request = submit(engine, &earlier);
    assert_int_equal(cached_of(engine, tokens, 1000), 0);
    assert_int_equal(result_of(request).generated_tokens, TINY_CONTEXT - 900);
    quern_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_prompt_again_shorter_longer_or_edited_equals_a_cold_run),
        cmocka_unit_test(test_a_long_prompt_survives_unrelated_short_ones),
        cmocka_unit_test(test_a_start_that_two_prompts_shared_is_there_for_the_third),
        cmocka_unit_test(test_a_cancelled_request_is_resumed_where_it_stopped),
        cmocka_unit_test(test_a_turn_computes_no_more_than_the_last_reply_and_the_new_message),
        cmocka_unit_test(test_a_shared_system_prompt_and_an_edited_message_are_hits),
        cmocka_unit_test(test_state_does_not_grow_with_the_context),
        cmocka_unit_test(test_a_short_prompt_takes_one_checkpoint_and_an_uncached_one_none),
        cmocka_unit_test(test_memory_limits_only_a_context_that_has_kv_pages),
        cmocka_unit_test(test_with_the_least_memory_requests_run_in_turn),
    };

    int failures = 0;
    while (next_variant()) {
        failures += cmocka_run_group_tests(tests, open_variant, close_variant);
    }
    return failures;
}
