// The public functions at their edges: structs of other sizes, bad settings, models that cannot run, the host's locale.
#include <locale.h>
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/checked.h"
#include "support/engine_testing.h"
#include "support/file_writer.h"

extern char **environ;

// Takes over `value`.
static void write_gguf_with(char path[TEST_PATH_SIZE], const char *key, json_object *value) {
    json_object *recipe = tiny_model_recipe("aligned");
    json_object_object_add(json_object_object_get(recipe, "metadata"), key, value);
    test_scratch_path(path, key);
    tiny_model_write_recipe(recipe, TINY_GGUF, path);
    json_object_put(recipe);
}

static quern_sampling sampling_of(const char *path) {
    quern_sampling sampling;
    quern_model *model = open_model(path);
    quern_model_get_sampling(model, &sampling, sizeof sampling);
    quern_model_close(model);
    return sampling;
}

static void test_a_model_tells_of_itself(void **state) {
    quern_model_info info;
    quern_model_get_info(*state, &info, sizeof info);
    assert_string_equal(info.family, "llama");
    assert_int_equal(info.parameters, 261 * 64 + 64 + 2 * (2 * 64 + (64 + 32 + 32 + 64 + 3 * 96) * 64));
    assert_int_equal(info.weight_bytes, 4 * info.parameters);
    assert_int_equal(info.context, TINY_CONTEXT);
    assert_int_equal(info.vocabulary_size, TINY_VOCABULARY);
    assert_int_equal(info.eos_token, TINY_IM_END);
    assert_true(info.has_chat_template && !info.adds_bos);
}

static void test_older_and_newer_programs_work(void **state) {
    // An older struct ends early: nothing after it is written or read.
    quern_request_options older;
    memset(&older, 0x55, sizeof older);
    quern_request_options_init(&older, offsetof(quern_request_options, ignore_eos));
    assert_int_equal(older.untimed_tokens, 0x55555555);
    older.raw_prompt = "Hello";
    older.max_tokens = 1;
    quern_engine *engine = create_engine(*state, NULL);
    run_request(engine, &older);
    assert_int_equal(run_request(engine, &older).cached_tokens, 4);
    quern_engine_destroy(engine);

    struct {
        quern_engine_options known;
        uint64_t unknown;
    } newer;
    quern_engine_options_init(&newer.known, sizeof newer);
    quern_engine_destroy(create_engine(*state, &newer.known));

    quern_error error;
    newer.unknown = 1;
    assert_refused(quern_engine_create(*state, &newer.known, &engine, &error) == QUERN_OK, &error, "newer");
    newer.known.size = 0;
    assert_refused(quern_engine_create(*state, &newer.known, &engine, &error) == QUERN_OK, &error, "_init");
}

static bool stop_loading(void *user_data, uint64_t done, uint64_t total) {
    (void)user_data;
    (void)done;
    (void)total;
    return false;
}

static void test_bad_engine_options_are_named(void **state) {
    const struct {
        quern_engine_options options;
        quern_status status;
        const char *words;
    } cases[] = {
        {{.quant = "Q3_X"}, QUERN_ERROR_ARGUMENT, "Q4_0"},
        {{.devices = "abacus"}, QUERN_ERROR_ARGUMENT, "abacus"},
        {{.devices = "ref, REF"}, QUERN_ERROR_ARGUMENT, "twice"},
        {{.disable = "fusion,gravity"}, QUERN_ERROR_ARGUMENT, "gravity"},
        {{.cache_type_v = "q4_0"}, QUERN_ERROR_UNSUPPORTED, "\"q4_0\": use f16 or q8_0"},
        {{.cache_type_k = "int8"}, QUERN_ERROR_ARGUMENT, "int8"},
        {{.chat_template = "{% if %}"}, QUERN_ERROR_TEMPLATE, ""},
        {{.parallel = 100000}, QUERN_ERROR_LIMIT, "100,000 parallel"},
        {{.batch = UINT32_MAX, .ubatch = UINT32_MAX}, QUERN_ERROR_LIMIT, "in a step"},
        {{.on_progress = stop_loading}, QUERN_ERROR_CANCELLED, ""},
    };

    for (size_t index = 0; index < QN_COUNT(cases); index++) {
        quern_error error;
        quern_engine *engine = NULL;
        quern_engine_options options = cases[index].options;
        options.size = sizeof options;
        assert_int_equal(quern_engine_create(*state, &options, &engine, NULL), cases[index].status);
        assert_int_equal(quern_engine_create(*state, &options, &engine, &error), cases[index].status);
        assert_refused(engine, &error, cases[index].words);
    }
}

static void test_bad_requests_are_named(void **state) {
    const int32_t outside[] = {TINY_VOCABULARY};
    const size_t size = sizeof(quern_sampling);
    const struct {
        quern_request_options options;
        const char *words;
    } cases[] = {
        {{.max_tokens = 1}, "exactly one"},
        {{.raw_prompt = "a", .user_message = "b"}, "exactly one"},
        {{.raw_prompt = ""}, "empty"},
        {{.raw_prompt = "a", .system_message = "b"}, "system message"},
        {{.raw_prompt = "a", .tools_json = "[]"}, "need messages"},
        {{.user_message = "\xE6\xAD"}, "UTF-8"},
        {{.messages_json = "[{"}, "the messages"},
        {{.messages_json = "{}"}, "array"},
        {{.user_message = "a", .template_kwargs_json = "[]"}, "further variables"},
        {{.tokens = outside, .token_count = 1}, "token 261"},
        {{.raw_prompt = "a", .forced_tokens = outside, .forced_token_count = 1}, "token 261"},
        {{.raw_prompt = "a", .logit_biases = &(quern_logit_bias){-1, 1}, .logit_bias_count = 1}, "token -1"},
        {{.raw_prompt = "a", .logit_biases = &(quern_logit_bias){1, NAN}, .logit_bias_count = 1}, "finite"},
        {{.raw_prompt = "a", .stop_strings = (const char *[]){""}, .stop_string_count = 1}, "stop string is empty"},
        {{.raw_prompt = "a", .stop_string_count = 1}, "NULL"},
        {{.raw_prompt = "a", .sampling = &(quern_sampling){.size = size, .temperature = NAN}}, "temperature"},
        {{.raw_prompt = "a", .sampling = &(quern_sampling){.size = size, .top_p = 1.5F}}, "top-p is 1.5"},
        {{.raw_prompt = "a", .sampling = &(quern_sampling){.size = size}}, "repeat penalty"},
    };

    quern_engine *engine = create_engine(*state, NULL);
    for (size_t index = 0; index < QN_COUNT(cases); index++) {
        quern_error error;
        quern_request *request = NULL;
        quern_request_options options = cases[index].options;
        options.size = sizeof options;
        quern_status status = quern_engine_submit(engine, &options, &request, &error);
        assert_refused(request, &error, cases[index].words);
        assert_int_equal(status, QUERN_ERROR_ARGUMENT);
    }
    assert_false(quern_engine_step(engine));
    quern_engine_destroy(engine);
}

static void test_a_fresh_seed_is_reported_and_repeats_the_reply(void **state) {
    quern_engine *engine = create_engine(*state, NULL);
    quern_request_options options = token_request((const int32_t[]){1}, 1, 40);
    quern_sampling sampling = *options.sampling;
    sampling.seed = -1;
    options.sampling = &sampling;
    quern_request *first = submit(engine, &options);
    quern_request *other = submit(engine, &options);
    sampling.seed = result_of(first).seed;
    quern_request *again = submit(engine, &options);
    run_until_idle(engine);

    assert_int_equal(result_of(first).text_size, result_of(again).text_size);
    assert_memory_equal(result_of(first).text, result_of(again).text, result_of(first).text_size);
    assert_int_not_equal(result_of(first).seed, result_of(other).seed);
    quern_engine_destroy(engine);
}

static void test_a_models_own_sampling_settings_are_the_defaults(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, "aligned", TINY_FOLDER);
    test_write_text(path, "generation_config.json", "{\"temperature\": 0.5, \"top_k\": 20, \"repetition_penalty\": 2}");
    quern_sampling own = sampling_of(path);
    assert_true(own.temperature == 0.5F && own.top_k == 20 && own.repeat_penalty == 2 && own.top_p == 0.95F);

    test_write_text(path, "generation_config.json", "{\"temperature\": 0.5, \"do_sample\": false}");
    assert_true(sampling_of(path).temperature == 0);
    test_write_text(path, "generation_config.json", "{\"temperature\": 0.5, \"top_p\": 7}");
    assert_true(sampling_of(path).temperature == 0.8F);

    write_gguf_with(path, "general.sampling.top_p", json_object_new_double(0.25));
    assert_true(sampling_of(path).top_p == 0.25F);
}

static void test_a_lone_tokenizer_tokenizes_and_cannot_run(void **state) {
    (void)state;
    char folder[TEST_PATH_SIZE];
    char path[2 * TEST_PATH_SIZE];
    tiny_model_path(folder, "aligned", TINY_FOLDER);
    (void)snprintf(path, sizeof path, "%s/tokenizer.json", folder);
    quern_model *model = open_model(path);

    const char text[] = "a<|im_end|>";
    for (uint32_t as_text = 0; as_text < 2; as_text++) {
        int32_t *tokens = NULL;
        size_t count = 0;
        char *decoded = NULL;
        uint32_t flags = as_text ? QUERN_TOKENIZE_NO_PARSE_SPECIAL : 0;
        assert_int_equal(quern_tokenize(model, text, strlen(text), flags, &tokens, &count, NULL), QUERN_OK);
        assert_int_equal(tokens[1], as_text ? '<' : TINY_IM_END);
        assert_int_equal(quern_detokenize(model, tokens, count, 0, &decoded, NULL, NULL), QUERN_OK);
        assert_string_equal(decoded, as_text ? text : "a");
        quern_free(decoded);
        quern_free(tokens);
    }

    quern_error error;
    quern_engine *engine = NULL;
    assert_refused(quern_engine_create(model, NULL, &engine, &error) == QUERN_OK, &error, "tokenizer alone");
    quern_model_close(model);
}

static void test_support_is_known_before_the_weights_arrive(void **state) {
    (void)state;
    quern_error error;
    char path[TEST_PATH_SIZE];
    uint64_t needed = 0;
    tiny_model_path(path, "aligned", TINY_GGUF);
    assert_int_equal(truncate(path, 20000), 0);
    assert_succeeded(quern_model_check(path, &needed, &error) == QUERN_OK, &error);
    assert_int_equal(truncate(path, 1000), 0);
    assert_int_not_equal(quern_model_check(path, &needed, NULL), QUERN_OK);
    assert_true(needed > 1000);

    write_gguf_with(path, "general.architecture", json_object_new_string("abacus"));
    assert_int_equal(quern_model_check(path, &needed, &error), QUERN_ERROR_UNSUPPORTED);
    assert_refused(needed > 0, &error, "abacus");

    char weights[2 * TEST_PATH_SIZE];
    tiny_model_path(path, "aligned", TINY_FOLDER);
    (void)snprintf(weights, sizeof weights, "%s/model.safetensors", path);
    assert_int_equal(unlink(weights), 0);
    assert_succeeded(quern_model_check(path, NULL, &error) == QUERN_OK, &error);
    test_write_text(path, "config.json", "{\"model_type\": \"abacus\"}");
    assert_refused(quern_model_check(path, NULL, &error) == QUERN_OK, &error, "abacus");
}

static void test_each_listed_device_runs(void **state) {
    quern_device_info info;
    assert_true(quern_device_count() > 0);
    assert_int_equal(quern_device_get_info(quern_device_count(), &info, sizeof info, NULL), QUERN_ERROR_ARGUMENT);

    for (size_t index = 0; index < quern_device_count(); index++) {
        assert_int_equal(quern_device_get_info(index, &info, sizeof info, NULL), QUERN_OK);
        quern_engine_options options = engine_options();
        options.devices = info.name;
        quern_engine *engine = create_engine(*state, &options);
        quern_request_options request = token_request((const int32_t[]){1}, 1, 3);
        run_request(engine, &request);

        quern_device_stats stats;
        assert_true(quern_engine_get_device_stats(engine, 0, &stats, sizeof stats));
        assert_string_equal(stats.name, info.name);
        assert_int_equal(stats.submits, 3 * stats.segments);
        assert_false(quern_engine_get_device_stats(engine, info.is_host ? 1 : 2, &stats, sizeof stats));
        quern_engine_destroy(engine);
    }
}

// Compiles the locale if it is not installed.
static bool use_locale(char *name, char *characters) {
    char installed[2][32];
    qn_print(installed[0], sizeof installed[0], "%s.%s", name, characters);
    qn_print(installed[1], sizeof installed[1], "%s.UTF-8", name);
    if (setlocale(LC_ALL, installed[0]) || setlocale(LC_ALL, installed[1])) {
        return true;
    }

    char path[TEST_PATH_SIZE];
    test_scratch_path(path, name);
    pid_t child = 0;
    char *command[] = {"localedef", "-i", name, "-f", characters, path, NULL};
    if (posix_spawnp(&child, command[0], NULL, NULL, command, environ) != 0 || waitpid(child, NULL, 0) != child) {
        return false;
    }
    test_scratch_path(path, "");
    bool is_set = setenv("LOCPATH", path, 1) == 0 && setlocale(LC_ALL, name);
    return unsetenv("LOCPATH") == 0 && is_set;
}

static void test_a_german_locale_changes_nothing(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, "aligned", TINY_FOLDER);
    test_write_text(path, "generation_config.json", "{\"temperature\": 1.25}");
    static logit_record records[2];

    for (int german = 0; german < 2; german++) {
        if (german && !use_locale("de_DE", "ISO-8859-1")) {
            skip();
        }
        assert_string_equal(localeconv()->decimal_point, german ? "," : ".");
        assert_true(sampling_of(path).temperature == 1.25F);

        char *text = NULL;
        const char *source = "{{ x + 0.25 }} {{ x | tojson }}";
        assert_int_equal(quern_render_template(NULL, source, "{\"x\": 1.5}", &text, NULL, NULL), QUERN_OK);
        assert_string_equal(text, "1.75 1.5");
        quern_free(text);

        quern_model *model = open_model(path);
        quern_engine *engine = create_engine(model, NULL);
        quern_request_options options = token_request((const int32_t[]){1}, 1, 3);
        record_logits(&options, &records[german]);
        run_request(engine, &options);

        quern_error error;
        options.sampling = &(quern_sampling){.size = sizeof(quern_sampling), .top_p = 1.5F};
        assert_refused(quern_generate(engine, &options, &text, &error) == QUERN_OK, &error, "1.5");
        quern_engine_destroy(engine);
        quern_model_close(model);
    }

    assert_same_logits(&records[1], &records[0]);
    assert_non_null(setlocale(LC_ALL, "C"));
}

// There, "I" is not the capital of "i".
static void test_a_turkish_locale_changes_no_option(void **state) {
    if (!use_locale("tr_TR", "ISO-8859-9")) {
        skip();
    }
    quern_engine_options options = engine_options();
    options.device_memory = "CPU=1GIB";
    quern_engine_destroy(create_engine(*state, &options));
    assert_non_null(setlocale(LC_ALL, "C"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_model_tells_of_itself),
        cmocka_unit_test(test_older_and_newer_programs_work),
        cmocka_unit_test(test_bad_engine_options_are_named),
        cmocka_unit_test(test_bad_requests_are_named),
        cmocka_unit_test(test_a_fresh_seed_is_reported_and_repeats_the_reply),
        cmocka_unit_test(test_a_models_own_sampling_settings_are_the_defaults),
        cmocka_unit_test(test_a_lone_tokenizer_tokenizes_and_cannot_run),
        cmocka_unit_test(test_support_is_known_before_the_weights_arrive),
        cmocka_unit_test(test_each_listed_device_runs),
        cmocka_unit_test(test_a_german_locale_changes_nothing),
        cmocka_unit_test(test_a_turkish_locale_changes_no_option),
    };
    return cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
}
