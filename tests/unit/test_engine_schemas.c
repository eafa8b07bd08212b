// Requests with a schema: sampling, reasoning, and the options and moves of a request that might get in the way.
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "engine/engine.h"
#include "support/tokenizer_files.h"
#include "support/tool_testing.h"

#define ANALYSIS "<|channel|>analysis<|message|>"
#define FINAL "<|channel|>final<|message|>"
#define NEXT "<|end|><|start|>assistant"

enum {
    MATES = 6
};

static const char words_schema[] =
    "{'type': 'array', 'minItems': 12, 'maxItems': 12, 'items': {'enum': ['the', 'né']}}";

static quern_request_options schema_request(const char *prompt, const char *schema) {
    quern_request_options options = token_request(NULL, 0, 400);
    options.raw_prompt = prompt;
    options.json_schema = json(schema);
    return options;
}

static void assert_twelve_words(quern_result result) {
    quern_error error;
    json_object *words = NULL;
    assert_int_equal(result.finish, QUERN_FINISH_END);
    assert_succeeded(qn_json_parse(result.text, result.text_size, &words, &error), &error);
    assert_int_equal(json_object_array_length(words), 12);
    assert_int_equal(result.text[result.text_size - 1], ']');
    json_object_put(words);
}

// ---- Sampling -------------------------------------------------------------------------------------------------------

typedef struct sampling_rig {
    qn_tokenizer *tokenizer;
    qn_token_trie *trie;
    qn_grammar *grammar;
    qn_token_matcher *matcher;
    qn_sampler *sampler;
    bool *allowed;
    float *logits;
    float *masked;
} sampling_rig;

// After `start`, with GPT-2's vocabulary.
static sampling_rig open_rig(const char *schema_text, const char *start) {
    char path[TEST_PATH_SIZE];
    test_data_path(path, "vocab/ggml-vocab-gpt-2.gguf");
    sampling_rig rig = {.tokenizer = tokenizer_from_path(path, NULL), .grammar = qn_grammar_create(NULL)};
    uint32_t size = qn_tokenizer_size(rig.tokenizer);
    json_object *schema = json_from_quoted(schema_text);
    assert_true(qn_grammar_finish(rig.grammar, qn_grammar_json(rig.grammar, schema, NULL), NULL));
    json_object_put(schema);
    rig.trie = qn_token_trie_create(rig.tokenizer, size, NULL);
    rig.matcher = qn_token_matcher_create(rig.grammar, rig.trie, NULL);
    rig.sampler = qn_sampler_create(size, NULL);
    rig.allowed = qn_alloc(size, sizeof *rig.allowed, NULL);
    rig.logits = qn_alloc(2 * (size_t)size, sizeof *rig.logits, NULL);
    rig.masked = rig.logits + size;

    qn_tokens tokens = tokens_of(rig.tokenizer, unmarked_text(start), (qn_encode_options){0});
    for (size_t at = 0; at < tokens.count; at++) {
        assert_true(qn_token_matcher_take(rig.matcher, tokens.ids[at]));
    }
    qn_tokens_release(&tokens);
    assert_true(qn_token_matcher_mask(rig.matcher, rig.allowed, UINT64_MAX));
    return rig;
}

static void close_rig(sampling_rig *rig) {
    qn_free(rig->logits);
    qn_free(rig->allowed);
    qn_sampler_destroy(rig->sampler);
    qn_token_matcher_destroy(rig->matcher);
    qn_grammar_destroy(rig->grammar);
    qn_token_trie_destroy(rig->trie);
    qn_tokenizer_destroy(rig->tokenizer);
}

// Random logits, with `favour` added to those of the tokens that are not allowed, which `masked` bans.
static void fill_logits(sampling_rig *rig, float favour, uint64_t seed) {
    for (uint32_t token = 0; token < rig->trie->vocabulary; token++) {
        rig->logits[token] = (float)next_random(&seed, 1 << 20) / (1 << 18) + (rig->allowed[token] ? 0 : favour);
        rig->masked[token] = rig->allowed[token] ? rig->logits[token] : -INFINITY;
    }
}

static uint32_t count_better(const sampling_rig *rig, int32_t token) {
    uint32_t count = 0;
    for (uint32_t other = 0; other < rig->trie->vocabulary; other++) {
        count += rig->masked[other] > rig->masked[token];
    }
    return count;
}

// The three starts and two favours reach all three ways to find the best allowed tokens.
static void test_top_k_is_of_the_allowed_tokens(void **state) {
    (void)state;
    const char *const starts[] = {"[", "[\"", "[\"\", \""};
    for (size_t at = 0; at < QN_COUNT(starts); at++) {
        sampling_rig rig = open_rig("{'prefixItems': [{'type': 'string'}, {'pattern': '^[a-m ]+$'}]}", starts[at]);
        for (int favour = 0; favour <= 10; favour += 10) {
            qn_sample_rules rules = {.sampling = {.temperature = 100, .top_k = 3, .top_p = 1, .repeat_penalty = 1}};
            unsigned ranks = 0;
            for (uint32_t position = 0; position < 16; position++) {
                fill_logits(&rig, (float)favour, position + 1);
                int32_t token = qn_sample_allowed(rig.sampler, &rules, rig.matcher, NULL, position, rig.logits);
                ranks |= 1U << qn_min(count_better(&rig, token), 3);
            }
            assert_int_equal(ranks, 7);
        }
        close_rig(&rig);
    }
}

static void test_with_no_top_k_every_draw_is_allowed(void **state) {
    (void)state;
    sampling_rig rig = open_rig("{'pattern': '^[a-m ]+$'}", "\"");
    qn_sample_rules rules = {.sampling = {.temperature = 1, .top_p = 1, .repeat_penalty = 1}};
    uint32_t worst_rank = 0;
    for (uint32_t position = 0; position < 16; position++) {
        fill_logits(&rig, 0, position + 1);
        int32_t token = qn_sample_allowed(rig.sampler, &rules, rig.matcher, NULL, position, rig.logits);
        assert_true(rig.allowed[token]);
        worst_rank = (uint32_t)qn_max(worst_rank, count_better(&rig, token));
    }
    assert_true(worst_rank > 200);
    close_rig(&rig);
}

static void test_a_whole_mask_for_each_token_is_within_the_allowance(void **state) {
    (void)state;
    sampling_rig rig = open_rig("{'properties': {'a': {'type': 'string', 'minLength': 1}}}", "{\"a\": \"x");
    assert_true(qn_token_matcher_work(rig.matcher) > rig.trie->node_count);
    assert_true(qn_token_matcher_take(rig.matcher, 0)); // "!"
    assert_int_equal(qn_token_matcher_work(rig.matcher), 0);
    close_rig(&rig);
}

// ---- Requests -------------------------------------------------------------------------------------------------------

static void test_batch_mates_drafts_and_preemption_change_nothing(void **state) {
    quern_engine_options settings = engine_options();
    settings.context = 256;
    settings.disable = "speculation";
    quern_engine *alone = create_engine(*state, &settings);
    settings.disable = NULL;
    settings.parallel = MATES;
    settings.ubatch = 24;
    quern_engine *busy = create_cramped_engine(*state, &settings, 6);
    busy->drafts_are_free = true;

    quern_request *requests[MATES][2];
    for (int mate = 0; mate < MATES; mate++) {
        quern_request_options options = schema_request(&"Twelve words, as a list"[mate], words_schema);
        requests[mate][0] = submit(alone, &options);
        requests[mate][1] = submit(busy, &options);
    }
    run_until_idle(alone);
    uint64_t allocations = qn_allocation_count();
    run_until_idle(busy);
    assert_int_equal(qn_allocation_count(), allocations);

    for (int mate = 0; mate < MATES; mate++) {
        assert_twelve_words(result_of(requests[mate][0]));
        assert_string_equal(result_of(requests[mate][1]).text, result_of(requests[mate][0]).text);
    }
    assert_true(stats_of(busy).preemptions > 0 && stats_of(busy).accepted_tokens > 0);
    quern_engine_destroy(alone);
    quern_engine_destroy(busy);
}

static void test_the_finish_says_whether_the_value_is_whole(void **state) {
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    quern_request_options options = schema_request("Go", "{'const': 'ab'}");
    options.max_tokens = 4;
    assert_int_equal(run_request(engine, &options).finish, QUERN_FINISH_END);
    options.max_tokens = 3;
    assert_int_equal(run_request(engine, &options).finish, QUERN_FINISH_LENGTH);
    options.stop_strings = (const char *[]){"b"};
    options.stop_string_count = 1;
    assert_int_equal(run_request(engine, &options).finish, QUERN_FINISH_STOP_STRING);

    // The model ends a number that could go on, but only once it is in range.
    options = schema_request("Go", "{'type': 'integer', 'minimum': 100}");
    options.ignore_eos = false;
    options.logit_biases = (const quern_logit_bias[]){{TINY_IM_END, 100}, {'7', 50}, {'"', -INFINITY}};
    options.logit_bias_count = 3;
    char *text = NULL;
    assert_int_equal(quern_generate(engine, &options, &text, NULL), QUERN_OK);
    assert_string_equal(text, "777");
    quern_free(text);

    quern_error error;
    options.json_schema = json("{'type': 'string'}");
    assert_refused(quern_generate(engine, &options, &text, &error) == QUERN_OK, &error, "ban every token that the");
    options.json_schema = json("{'contains': {}}");
    assert_int_equal(quern_generate(engine, &options, &text, &error), QUERN_ERROR_UNSUPPORTED);
    assert_refused(false, &error, "the JSON schema: the keyword \"contains\" at #");
    options.json_schema = "{";
    assert_int_equal(quern_generate(engine, &options, &text, &error), QUERN_ERROR_ARGUMENT);
    quern_engine_destroy(engine);
}

static void test_requests_share_a_grammar_and_the_last_few_are_kept(void **state) {
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    quern_request_options options = schema_request("Go", words_schema);
    quern_request *first = submit(engine, &options);
    quern_request *second = submit(engine, &options);
    assert_ptr_equal(first->constraint.shared, second->constraint.shared);
    qn_bytes key = {0};
    assert_true(qn_bytes_append(&key, first->constraint.shared->key.data, first->constraint.shared->key.size, NULL));
    quern_request_release(first);

    // It stays while in use, and then for as long as it is among the last.
    for (int other = 1; other <= 2 * QN_MOST_IDLE_GRAMMARS + 1; other++) {
        char schema[32];
        qn_print(schema, sizeof schema, "{\"const\": %d}", other);
        options.json_schema = schema;
        quern_request_release(submit(engine, &options));
        if (other == QN_MOST_IDLE_GRAMMARS + 1) {
            run_until_idle(engine);
            assert_twelve_words(result_of(second));
            quern_request_release(second);
            qn_shared_grammar *kept = qn_grammar_cache_find(engine->grammars, &key);
            assert_non_null(kept);
            qn_grammar_cache_leave(engine->grammars, kept);
        }
    }
    assert_null(qn_grammar_cache_find(engine->grammars, &key));
    qn_bytes_release(&key);
    quern_engine_destroy(engine);
}

// After each "[" there are 100 times the readings, and the next byte is offered to 100 branches in each.
static void test_a_schema_that_is_too_slow_to_follow_fails_its_request(void **state) {
    qn_bytes schema = {0};
    for (int branch = 0; branch < 100; branch++) {
        assert_true(qn_bytes_print(&schema, NULL, json("%s{'type': 'array', 'maxItems': %d, 'items': {'$ref': '#'}}"),
                                   branch == 0 ? "{\"anyOf\": [" : ",", branch + 1));
    }
    assert_true(qn_bytes_append(&schema, "]}", 2, NULL));

    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    quern_request_options options = schema_request("Go", "");
    options.json_schema = schema.data;
    options.logit_biases = &(quern_logit_bias){'[', 100};
    options.logit_bias_count = 1;
    quern_error error;
    char *text = NULL;
    assert_int_equal(quern_generate(engine, &options, &text, &error), QUERN_ERROR_LIMIT);
    assert_refused(false, &error, "too long to follow");
    quern_engine_destroy(engine);
    qn_bytes_release(&schema);
}

// ---- Reasoning ------------------------------------------------------------------------------------------------------

typedef struct opening_case {
    const char *prompt;
    const char *start;     // of the reply, which is forced. The random model writes the rest
    const char *reasoning; // NULL if the start is not allowed
} opening_case;

static void assert_openings(const vocabulary *added, const opening_case *cases, size_t count) {
    quern_model *model = open_with("aligned", added);
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(model, &settings);
    for (const opening_case *row = cases; row < cases + count; row++) {
        quern_request_options options = schema_request(row->prompt, words_schema);
        qn_encode_options with_markers = {.parse_special = true};
        qn_tokens start = tokens_of(model->tokenizer, unmarked_text(row->start), with_markers);
        options.forced_tokens = start.ids;
        options.forced_token_count = start.count;
        quern_request *request = submit(engine, &options);
        qn_tokens_release(&start);
        run_until_idle(engine);

        quern_result result;
        quern_error error;
        bool has_run = quern_request_get_result(request, &result, sizeof result, &error) == QUERN_OK;
        if (row->reasoning) {
            assert_succeeded(has_run, &error);
            assert_string_equal(result.reasoning, row->reasoning);
            assert_twelve_words(result);
        } else {
            assert_refused(has_run, &error, "forced token");
        }
    }
    quern_engine_destroy(engine);
    quern_model_close(model);
}

static void test_reasoning_between_markers_is_free(void **state) {
    (void)state;
    const opening_case cases[] = {
        {"Go", "<think>Not {JSON}</think>\n\n", "Not {JSON}"},
        {"Go", "[", ""},
        {"Go<think>\n", "Hm</think>", "Hm"},
        {"Go", "Hm", NULL},
        {"Go", "<think>Hm</think>Hm", NULL},
        {"Go<think>\n", "Hm<|im_end|>", NULL},
        {"Go<think></think>\n\n", "<think>", NULL},
    };
    assert_openings(&(vocabulary){{NULL}, {"<think>", "</think>"}}, cases, QN_COUNT(cases));
}

static void test_with_channels_the_value_is_the_final_message(void **state) {
    (void)state;
    const char *prompt = "<|start|>user<|message|>Hi" NEXT;
    const opening_case cases[] = {
        {prompt, ANALYSIS "One" NEXT ANALYSIS "Two" NEXT "<|channel|>f", "One\n\nTwo"},
        {prompt, "<|channel|>final <|constrain|>json<|message|>", ""},
        {"<|start|>assistant" ANALYSIS, "Hm" NEXT FINAL, "Hm"},
        {"<|start|>assistant<|channel|>analysis", "<|message|>Hm" NEXT FINAL, "Hm"},
        {"<|start|>assistant" FINAL, "[", ""},
        {prompt, "[", NULL},
        {prompt, "<|channel|>commentary", NULL},
        {prompt, ANALYSIS "Hm" FINAL, NULL},
    };
    const vocabulary harmony = {{"<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|return|>"},
                                {NULL}};
    assert_openings(&harmony, cases, QN_COUNT(cases));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_top_k_is_of_the_allowed_tokens),
        cmocka_unit_test(test_with_no_top_k_every_draw_is_allowed),
        cmocka_unit_test(test_a_whole_mask_for_each_token_is_within_the_allowance),
        cmocka_unit_test(test_batch_mates_drafts_and_preemption_change_nothing),
        cmocka_unit_test(test_the_finish_says_whether_the_value_is_whole),
        cmocka_unit_test(test_requests_share_a_grammar_and_the_last_few_are_kept),
        cmocka_unit_test(test_a_schema_that_is_too_slow_to_follow_fails_its_request),
        cmocka_unit_test(test_reasoning_between_markers_is_free),
        cmocka_unit_test(test_with_channels_the_value_is_the_final_message),
    };
    return cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
}
