// Drafts, from n-grams or from a model, change nothing that a caller can see but the count of steps.
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "engine/engine.h"
#include "support/engine_testing.h"
#include "support/model_edits.h"

enum {
    PROMPT = 40,
    REPLY = 200,
    MATES = 3,
};

// What drafts: n-grams, which are often wrong; the model itself, which is always right; or an unrelated model.
typedef enum drafter {
    NGRAMS,
    SAME_MODEL,
    OTHER_MODEL,
    NOTHING,
} drafter;

static quern_model *model;
static quern_model *other_model;
static int32_t prompts[MATES][PROMPT];

static bool has_other_state; // than KV pages

// The other model's kinds of state differ from those of most variants.
static int open_models(void **state) {
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, has_other_state ? "qwen3-yarn" : "qwen2", TINY_FOLDER);
    other_model = open_model(path);
    (has_other_state ? open_variant_model : open_aligned_model)(state);
    model = *state;
    for (uint32_t mate = 0; mate < MATES; mate++) {
        random_tokens(prompts[mate], PROMPT, mate + 1);
    }
    return 0;
}

static int close_models(void **state) {
    quern_model_close(other_model);
    quern_model_close(*state);
    return 0;
}

static quern_engine_options options_for(drafter kind) {
    quern_engine_options options = engine_options();
    options.disable = kind == NOTHING ? "speculation" : NULL;
    options.draft_model = kind == SAME_MODEL ? model : NULL;
    options.draft_model = kind == OTHER_MODEL ? other_model : options.draft_model;
    return options;
}

static quern_engine *eager_engine(drafter kind, uint32_t context) {
    quern_engine_options options = options_for(kind);
    options.context = context;
    quern_engine *engine = create_engine(model, &options);
    engine->drafts_are_free = true;
    return engine;
}

// Its reply has three letters, so it repeats itself often and never for long.
static quern_request_options repeating_request(uint32_t mate, int32_t max_tokens) {
    static const quern_logit_bias biases[] = {{'a', 100}, {'b', 99}, {'c', 98}};
    quern_request_options options = token_request(prompts[mate], PROMPT, max_tokens);
    options.logit_biases = biases;
    options.logit_bias_count = QN_COUNT(biases);
    return options;
}

static void assert_same_reply(quern_request *request, quern_request *reference) {
    quern_result ours = result_of(request);
    quern_result theirs = result_of(reference);
    assert_int_equal(ours.finish, theirs.finish);
    assert_string_equal(ours.text, theirs.text);
    assert_int_equal(ours.generated_tokens, theirs.generated_tokens);
    assert_memory_equal(request->tokens, reference->tokens, request->length * sizeof *request->tokens);
}

typedef struct comparison {
    quern_finish finish;
    quern_engine_stats stats;
} comparison;

static comparison compare(drafter kind, quern_request_options options, uint32_t context) {
    static logit_record records[2];
    quern_engine *engines[] = {eager_engine(kind, context), eager_engine(NOTHING, context)};
    quern_request *requests[2];
    for (uint32_t side = 0; side < 2; side++) {
        record_logits(&options, &records[side]);
        requests[side] = submit(engines[side], &options);
        run_until_idle(engines[side]);
    }

    assert_same_reply(requests[0], requests[1]);
    assert_same_logits(&records[0], &records[1]);
    assert_int_equal(records[0].end, records[1].end);

    comparison result = {result_of(requests[0]).finish, stats_of(engines[0])};
    assert_int_equal(result.stats.steps + result.stats.accepted_tokens, stats_of(engines[1]).steps);
    assert_int_equal(stats_of(engines[1]).drafted_tokens, 0);
    quern_engine_destroy(engines[0]);
    quern_engine_destroy(engines[1]);
    return result;
}

static void test_replies_are_the_same_with_sampling_and_penalties(void **state) {
    (void)state;
    quern_request_options options = repeating_request(0, REPLY);
    quern_sampling samplings[3] = {*options.sampling, *options.sampling, *options.sampling};
    samplings[1].frequency_penalty = samplings[2].frequency_penalty = 0.7F;
    samplings[1].repeat_penalty = 1.02F;
    samplings[1].repeat_last_n = samplings[2].repeat_last_n = 16;
    samplings[2].temperature = 0;

    for (drafter kind = NGRAMS; kind < NOTHING; kind++) {
        for (size_t index = 0; index < QN_COUNT(samplings); index++) {
            options.sampling = &samplings[index];
            quern_engine_stats stats = compare(kind, options, 0).stats;
            assert_true(stats.accepted_tokens > 0);
            assert_int_equal(stats.accepted_tokens == stats.drafted_tokens, kind == SAME_MODEL);
        }
    }
}

// The stats with drafts, after checking that the reply is the one without.
static quern_engine_stats drafted_by(quern_model *target, quern_model *draft, const quern_request_options *options) {
    quern_engine *engines[2];
    quern_request *requests[2];
    for (uint32_t side = 0; side < 2; side++) {
        quern_engine_options settings = options_for(side == 0 ? NGRAMS : NOTHING);
        settings.draft_model = side == 0 ? draft : NULL;
        engines[side] = create_engine(target, &settings);
        engines[side]->drafts_are_free = true;
        requests[side] = submit(engines[side], options);
        run_until_idle(engines[side]);
    }

    assert_same_reply(requests[0], requests[1]);
    quern_engine_stats stats = stats_of(engines[0]);
    quern_engine_destroy(engines[0]);
    quern_engine_destroy(engines[1]);
    return stats;
}

static void test_a_draft_model_may_pad_its_vocabulary_otherwise(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "padded");
    json_object *recipe =
        edited_recipe(&(model_edit){"aligned", TINY_FOLDER, "{'vocab_size': 700}", "token_embd",
                                    "[{'name': 'model.embed_tokens.weight', 'shape': [700, 64], 'spread': 0.303}]"});
    tiny_model_write_recipe(recipe, TINY_FOLDER, path);
    json_object_put(recipe);

    quern_model *const pair[] = {model, open_model(path)};
    quern_request_options options = repeating_request(0, 40);
    for (size_t side = 0; side < 2; side++) {
        quern_engine_stats stats = drafted_by(pair[side], pair[1 - side], &options);
        assert_true(stats.drafted_tokens > 0 && stats.accepted_tokens == stats.drafted_tokens);
    }

    // The main model now writes an id that the draft model has no embedding for.
    options.logit_biases = (const quern_logit_bias[]){{'a', 100}, {'b', 99}, {699, 101}};
    quern_engine_stats stats = drafted_by(pair[1], pair[0], &options);
    assert_true(stats.accepted_tokens < stats.drafted_tokens);
    quern_model_close(pair[1]);
}

static void test_every_family_recovers_from_rejected_drafts(void **state) {
    json_object *common = tiny_model_recipe("common");
    const json_object *variants = json_object_object_get(common, "variants");
    for (size_t index = 0; index < json_object_array_length(variants); index++) {
        char path[TEST_PATH_SIZE];
        tiny_model_path(path, json_object_get_string(json_object_array_get_idx(variants, index)), TINY_FOLDER);
        model = open_model(path);
        quern_engine_stats stats = compare(NGRAMS, repeating_request(0, REPLY / 2), PROMPT + REPLY).stats;
        assert_in_range(stats.accepted_tokens, 1, stats.drafted_tokens - 1);
        quern_model_close(model);
    }
    assert_ptr_not_equal(model, *state);
    model = *state;
    json_object_put(common);
}

static void test_a_reply_can_end_inside_a_draft(void **state) {
    (void)state;
    for (drafter kind = NGRAMS; kind < NOTHING; kind++) {
        for (int32_t length = 1; length <= 22; length += 3) {
            assert_int_equal(compare(kind, repeating_request(0, length), 0).finish, QUERN_FINISH_LENGTH);
            assert_int_equal(compare(kind, repeating_request(0, -1), PROMPT + length).finish, QUERN_FINISH_LENGTH);
        }

        quern_request_options options = repeating_request(0, -1);
        quern_sampling even = *options.sampling; // or a model with tied embeddings would keep to one letter
        even.temperature = 5;
        options.sampling = &even;
        options.stop_strings = (const char *[]){"bcab"};
        options.stop_string_count = 1;
        assert_int_equal(compare(kind, options, 0).finish, QUERN_FINISH_STOP_STRING);

        options = repeating_request(0, -1);
        options.sampling = &even;
        options.ignore_eos = false;
        options.logit_biases = (const quern_logit_bias[]){{'a', 100}, {'b', 99}, {TINY_IM_END, 95}};
        assert_int_equal(compare(kind, options, 0).finish, QUERN_FINISH_END);
    }
}

static void test_forced_tokens_are_never_drafted(void **state) {
    (void)state;
    quern_request_options options = repeating_request(0, PROMPT);
    options.forced_tokens = prompts[0];
    options.forced_token_count = PROMPT;
    for (drafter kind = NGRAMS; kind < NOTHING; kind++) {
        options.max_tokens = PROMPT;
        assert_int_equal(compare(kind, options, 0).stats.drafted_tokens, 0);
        options.max_tokens = REPLY;
        assert_true(compare(kind, options, 0).stats.drafted_tokens > 0);
    }
}

static void test_batch_mates_and_preemption_change_nothing(void **state) {
    (void)state;
    for (drafter kind = NGRAMS; kind < NOTHING; kind++) {
        quern_engine_options settings = options_for(kind);
        settings.parallel = MATES;
        settings.context = 256;
        settings.ubatch = 24;
        quern_engine *engine = create_cramped_engine(model, &settings, 6);
        engine->drafts_are_free = true;
        quern_engine *plain = eager_engine(NOTHING, 0);

        quern_request *requests[MATES][2];
        for (uint32_t mate = 0; mate < MATES; mate++) {
            quern_request_options options = repeating_request(mate, REPLY);
            requests[mate][0] = submit(engine, &options);
            requests[mate][1] = submit(plain, &options);
        }
        uint64_t allocations = qn_allocation_count();
        run_until_idle(engine);
        assert_int_equal(qn_allocation_count(), allocations);
        run_until_idle(plain);

        for (uint32_t mate = 0; mate < MATES; mate++) {
            assert_same_reply(requests[mate][0], requests[mate][1]);
        }
        quern_engine_stats stats = stats_of(engine);
        assert_int_equal(stats.preemptions > 0, has_kv_pages(engine));
        assert_true(stats.accepted_tokens > 0);
        assert_int_equal(stats.accepted_tokens == stats.drafted_tokens, kind == SAME_MODEL);
        quern_engine_destroy(engine);
        quern_engine_destroy(plain);
    }
}

// The second request starts in the middle of a cached page, which both models must copy.
static void test_the_cache_holds_what_was_accepted_and_no_more(void **state) {
    (void)state;
    static logit_record records[2];
    for (drafter kind = NGRAMS; kind < NOTHING; kind++) {
        quern_engine *engine = eager_engine(kind, 0);
        quern_request_options options = repeating_request(0, REPLY);
        quern_request *first = submit(engine, &options);
        while (result_of(first).generated_tokens < 100) {
            quern_engine_step(engine);
        }
        quern_request_cancel(first);
        run_until_idle(engine);

        // Past its length, a request's tokens are what is left of its drafts.
        for (uint32_t length = first->length + 4; length > 100; length -= 41) {
            options.tokens = first->tokens;
            options.token_count = length;
            options.cache_prompt = true;
            record_logits(&options, &records[0]);
            uint32_t cached = run_request(engine, &options).cached_tokens;
            uint32_t most = (length < first->length ? length : first->length) - 1;
            assert_in_range(cached, has_other_state && length < first->length ? PROMPT / 2 : most, most);

            options.cache_prompt = false;
            record_logits(&options, &records[1]);
            run_request(engine, &options);
            assert_same_logits(&records[0], &records[1]);
        }
        assert_int_equal(stats_of(engine).accepted_tokens == stats_of(engine).drafted_tokens, kind == SAME_MODEL);
        quern_engine_destroy(engine);
    }
}

static void test_a_draft_model_counts_in_the_budget(void **state) {
    (void)state;
    quern_error error;
    qn_setup setups[2] = {0};
    for (uint32_t side = 0; side < 2; side++) {
        quern_engine_options options = options_for(side == 0 ? NGRAMS : SAME_MODEL);
        assert_succeeded(qn_setup_init(&setups[side], model, &options, UINT64_MAX, &error), &error);
        qn_setup_release(&setups[side]);
    }
    assert_int_equal(setups[1].needs[0].weights, 2 * setups[0].needs[0].weights);
    assert_int_equal(setups[1].needs[0].working, 2 * setups[0].needs[0].working);
    assert_int_equal(setups[1].unit_bytes[QN_STORE_PAGES], 2 * setups[0].unit_bytes[QN_STORE_PAGES]);
}

static void test_ngrams_follow_a_passage_past_an_edit(void **state) {
    (void)state;
    const char *text = "one two three; two four; one twX three";
    int32_t tokens[64] = {0};
    for (uint32_t at = 0; text[at]; at++) {
        tokens[at] = (unsigned char)text[at];
    }

    quern_error error;
    qn_ngrams ngrams;
    uint32_t edit = (uint32_t)(strchr(text, 'X') - text);
    assert_succeeded(qn_ngrams_init(&ngrams, tokens, edit, QN_COUNT(tokens), &error), &error);
    assert_int_equal(ngrams.match, strlen("one tw"));
    assert_int_equal(ngrams.source, strlen("one tw"));

    uint32_t length = edit + 1;
    qn_ngrams_add(&ngrams, tokens, length);
    assert_int_equal(ngrams.match, 0);
    while (text[length]) {
        qn_ngrams_add(&ngrams, tokens, ++length);
    }
    qn_ngrams_guess(&ngrams, tokens, length, 5);
    assert_memory_equal(tokens + length, ((int32_t[]){';', ' ', 't', 'w', 'o'}), 5 * sizeof *tokens);
    qn_ngrams_release(&ngrams);
}

// The draft for guesses of that chance, where each further row costs that part of a plain step.
static uint32_t planned_rows(float chance, double row_cost) {
    quern_engine_options settings = options_for(SAME_MODEL);
    quern_engine *engine = create_engine(model, &settings);
    quern_request_options options = repeating_request(0, REPLY);
    quern_request *request = submit(engine, &options);
    quern_engine_step(engine);

    // One step in each pair is slowed by something else.
    for (uint32_t rows = 1; rows <= QN_MOST_VERIFIED_ROWS; rows *= 4) {
        qn_step_costs_add(&engine->step_costs, rows, 1000000);
        qn_step_costs_add(&engine->step_costs, rows, (uint64_t)(1000 * (1 + row_cost * (rows - 1))));
    }
    request->guesser.chances[0] = chance;
    quern_engine_step(engine);

    uint32_t rows = (uint32_t)stats_of(engine).drafted_tokens;
    quern_engine_destroy(engine);
    return rows;
}

// (1 + p + ... + p^n) / (1 + n * cost) is highest at these n.
static void test_drafts_are_as_long_as_pays(void **state) {
    (void)state;
    assert_int_equal(planned_rows(0.99F, 0.05), 15);
    assert_int_equal(planned_rows(0.7F, 0.2), 3);
    assert_int_equal(planned_rows(0.3F, 0.3), 0);
    assert_int_equal(planned_rows(0.99F, 1), 0);
}

static void test_a_step_time_is_forgotten_unless_it_is_renewed(void **state) {
    (void)state;
    qn_step_costs costs = {0};
    qn_step_costs_add(&costs, 2, 5000);
    qn_step_costs_add(&costs, 2, 5000);
    assert_true(qn_step_costs_ratio(&costs, 1, 2) == 0);

    for (uint32_t step = 1; step <= QN_STEP_COST_LIFE; step++) {
        qn_step_costs_add(&costs, 1, 1000);
        if (step > 1) {
            assert_true(fabs(qn_step_costs_ratio(&costs, 1, 2) - (step < QN_STEP_COST_LIFE ? 5 : 1.1)) < 1e-9);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_replies_are_the_same_with_sampling_and_penalties),
        cmocka_unit_test(test_a_reply_can_end_inside_a_draft),
        cmocka_unit_test(test_every_family_recovers_from_rejected_drafts),
        cmocka_unit_test(test_a_draft_model_may_pad_its_vocabulary_otherwise),
        cmocka_unit_test(test_forced_tokens_are_never_drafted),
        cmocka_unit_test(test_batch_mates_and_preemption_change_nothing),
        cmocka_unit_test(test_the_cache_holds_what_was_accepted_and_no_more),
        cmocka_unit_test(test_a_draft_model_counts_in_the_budget),
        cmocka_unit_test(test_ngrams_follow_a_passage_past_an_edit),
        cmocka_unit_test(test_drafts_are_as_long_as_pays),
        cmocka_unit_test(test_a_step_time_is_forgotten_unless_it_is_renewed),
    };
    const struct CMUnitTest for_all_state[] = {
        cmocka_unit_test(test_replies_are_the_same_with_sampling_and_penalties),
        cmocka_unit_test(test_a_reply_can_end_inside_a_draft),
        cmocka_unit_test(test_batch_mates_and_preemption_change_nothing),
        cmocka_unit_test(test_the_cache_holds_what_was_accepted_and_no_more),
    };

    int failures = cmocka_run_group_tests(tests, open_models, close_models);
    has_other_state = true;
    while (next_variant()) {
        failures += cmocka_run_group_tests(for_all_state, open_models, close_models);
    }
    return failures;
}
