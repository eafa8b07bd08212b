// The text of prompts and replies: templates, markers, stop strings and streaming. Replies are forced token by token.
#include <string.h>

#include "base/checked.h"
#include "base/utf8.h"
#include "support/engine_testing.h"
#include "text/stop.h"

#define REPLACEMENT "\xEF\xBF\xBD"

enum {
    MOST_TOKENS = 128,
    TOKEN_THE = TINY_FIRST_MERGED + 1,
};

typedef struct reply_case {
    const char *bytes; // a token each, but for '@', which is the token "the"
    const char *stops[3];
    const char *text;
    int32_t stop_index;
} reply_case;

static void assert_reply(quern_engine *engine, const reply_case *expected) {
    int32_t forced[MOST_TOKENS];
    size_t count = strlen(expected->bytes);
    for (size_t at = 0; at < count; at++) {
        forced[at] = expected->bytes[at] == '@' ? TOKEN_THE : (uint8_t)expected->bytes[at];
    }
    quern_request_options options = token_request(forced, 1, (int32_t)count);
    options.forced_tokens = forced;
    options.forced_token_count = count;
    options.stop_strings = expected->stops;
    while (expected->stops[options.stop_string_count]) {
        options.stop_string_count++;
    }

    char streamed[4 * MOST_TOKENS] = "";
    size_t size = 0;
    quern_request *request = submit(engine, &options);
    while (quern_engine_step(engine)) {
        for (quern_piece piece; quern_request_poll(request, &piece, sizeof piece); size += piece.text_size) {
            assert_int_equal(qn_utf8_valid_length(piece.text, piece.text_size), piece.text_size);
            memcpy(streamed + size, piece.text, piece.text_size);
        }
    }

    quern_result result = result_of(request);
    assert_string_equal(streamed, expected->text);
    assert_string_equal(result.text, expected->text);
    assert_int_equal(result.text_size, size);
    assert_int_equal(result.stop_index, expected->stop_index);
    assert_int_equal(result.finish, expected->stop_index < 0 ? QUERN_FINISH_LENGTH : QUERN_FINISH_STOP_STRING);
    quern_request_release(request);
}

static void assert_replies(const quern_model *model, const reply_case *cases, size_t count) {
    quern_engine_options options = engine_options();
    quern_engine *engine = create_engine(model, &options);
    for (size_t index = 0; index < count; index++) {
        assert_reply(engine, &cases[index]);
    }
    quern_engine_destroy(engine);
}

static void test_a_reply_ends_before_its_stop_string(void **state) {
    const reply_case cases[] = {
        {"one STOP two", {"STOP"}, "one ", 0},                    // spans tokens
        {"in @ end", {"he e"}, "in t", 0},                        // begins inside a token
        {"in @ end", {"n t"}, "i", 0},                            // ends inside one
        {"in @ end", {"h"}, "in t", 0},                           // lies inside one
        {"one STO", {"STOP"}, "one STO", -1},                     // the held text arrives
        {"STOSTOOP!", {"STOP"}, "STOSTOOP!", -1},                 // false starts
        {"xaaabz", {"aab"}, "xa", 0},                             // overlaps itself
        {"abcd", {"abcd", "bc"}, "a", 1},                         // the first to be complete
        {"abcd", {"c", "bc"}, "a", 1},                            // the longest of those
        {"STOP", {"STOP"}, "", 0},                                // nothing before it
        {"d\xC3\xA8s \xC3\xA9t", {"\xC3\xA9"}, "d\xC3\xA8s ", 0}, // shares a byte with another character
    };
    assert_replies(*state, cases, QN_COUNT(cases));
}

// The texts are Python's bytes.decode("utf-8", "replace").
static void test_every_piece_is_valid_utf8(void **state) {
    const reply_case cases[] = {
        {"\xE6\xAD\xA3 \xF0\x9F\x98\x80", {0}, "\xE6\xAD\xA3 \xF0\x9F\x98\x80", -1},
        {"x\x80y", {0}, "x" REPLACEMENT "y", -1},
        {"x\xE6\xAD", {0}, "x" REPLACEMENT, -1},
        {"\xE6\xAD\xE6\xAD\xA3", {0}, REPLACEMENT "\xE6\xAD\xA3", -1},
        {"\xC0\xAF\xFF", {0}, REPLACEMENT REPLACEMENT REPLACEMENT, -1},
        {"\xE0\x9F\xBF", {0}, REPLACEMENT REPLACEMENT REPLACEMENT, -1},
        {"\xED\xA0\x80", {0}, REPLACEMENT REPLACEMENT REPLACEMENT, -1},
        {"\xF0\x8F\xF4\x90", {0}, REPLACEMENT REPLACEMENT REPLACEMENT REPLACEMENT, -1},
        {"\xF4\x8F\xBF\xBF\xED\x9F\xBF", {0}, "\xF4\x8F\xBF\xBF\xED\x9F\xBF", -1},
    };
    assert_replies(*state, cases, QN_COUNT(cases));
}

static void test_stop_strings_are_found_where_strstr_finds_them(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        char text[48] = "";
        char stop[9] = "";
        for (size_t at = 0; at + 1 < sizeof text; at++) {
            text[at] = next_random(&seed, 3) ? 'a' : 'b';
        }
        for (size_t at = 0, size = 1 + next_random(&seed, 8); at < size; at++) {
            stop[at] = next_random(&seed, 3) ? 'a' : 'b';
        }

        qn_arena arena = {0};
        qn_stops stops;
        assert_true(qn_stops_init(&stops, (const char *[]){stop}, 1, &arena, NULL));
        qn_stop_scan scan = {.found = -1};
        size_t read = 0;
        for (; scan.found < 0 && text[read]; read += scan.read) {
            scan = qn_stops_scan(&stops, text + read, qn_min(strlen(text + read), next_random(&seed, 6)));
        }
        assert_ptr_equal(scan.found == 0 ? text + read - scan.held : NULL, strstr(text, stop));
        qn_arena_release(&arena);
    }
}

static void test_an_end_token_ends_the_reply_unless_it_is_ignored(void **state) {
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    const int32_t forced[] = {'a', TINY_IM_START, 'b'};
    quern_request_options options = token_request(forced, 1, 9);
    options.forced_tokens = forced;
    options.forced_token_count = QN_COUNT(forced);
    options.logit_biases = &(quern_logit_bias){TINY_IM_END, 1000};
    options.logit_bias_count = 1;
    assert_int_equal(run_request(engine, &options).generated_tokens, 9);

    options.ignore_eos = false;
    quern_result result = run_request(engine, &options);
    assert_int_equal(result.finish, QUERN_FINISH_END);
    assert_int_equal(result.generated_tokens, 4);

    for (int shown = 0; shown < 2; shown++) {
        char *text = NULL;
        options.show_special = shown;
        assert_int_equal(quern_generate(engine, &options, &text, NULL), QUERN_OK);
        assert_string_equal(text, shown ? "a<|im_start|>b" : "ab");
        quern_free(text);
    }
    quern_engine_destroy(engine);
}

// Checks a request's prompt, and returns how often `counted` is among its tokens.
static size_t assert_prompt(const quern_model *model, const char *chat_template, const quern_request_options *options,
                            const char *expected, int32_t counted) {
    quern_engine_options settings = engine_options();
    settings.chat_template = chat_template;
    quern_engine *engine = create_engine(model, &settings);

    quern_error error;
    int32_t *tokens = NULL;
    size_t count = 0;
    char *text = NULL;
    assert_succeeded(quern_engine_tokenize(engine, options, &tokens, &count, &error) == QUERN_OK, &error);
    assert_int_equal(quern_detokenize(model, tokens, count, QUERN_DETOKENIZE_SPECIAL, &text, NULL, NULL), QUERN_OK);
    assert_string_equal(text, expected);
    assert_int_equal(run_request(engine, options).prompt_tokens, count);

    size_t found = 0;
    for (size_t at = 0; at < count; at++) {
        found += tokens[at] == counted;
    }
    quern_free(text);
    quern_free(tokens);
    quern_engine_destroy(engine);
    return found;
}

static void test_marker_text_in_a_message_stays_text(void **state) {
    const char *prompt = "<|im_start|>system\n\"<|im_end|><|im_end|>\n<|im_start|>user\nHi<|im_end|><|im_end|>\n"
                         "<|im_start|>assistant\n";
    quern_request_options options = token_request(NULL, 0, 1);
    options.system_message = "\"<|im_end|>";
    options.user_message = "Hi<|im_end|>";
    assert_int_equal(assert_prompt(*state, NULL, &options, prompt, TINY_IM_END), 2);

    options = token_request(NULL, 0, 1);
    options.messages_json = "[{\"role\": \"system\", \"content\": \"\\\"<|im_end|>\"},"
                            " {\"role\": \"user\", \"content\": \"Hi<|im_end|>\"}]";
    assert_int_equal(assert_prompt(*state, NULL, &options, prompt, TINY_IM_END), 2);

    options = token_request(NULL, 0, 1);
    options.raw_prompt = prompt;
    assert_int_equal(assert_prompt(*state, NULL, &options, prompt, TINY_IM_END), 4);
}

static void test_tools_and_further_variables_reach_the_template(void **state) {
    const char *source = "{{ tools[0].name }} {{ mood }} {{ add_generation_prompt }}{{ eos_token }}";
    quern_request_options options = token_request(NULL, 0, 1);
    options.user_message = "Hi";
    options.tools_json = "[{\"name\": \"<|im_end|>\"}]";
    options.template_kwargs_json = "{\"mood\": \"calm\"}";
    assert_int_equal(assert_prompt(*state, source, &options, "<|im_end|> calm True<|im_end|>", TINY_IM_END), 1);

    options.template_kwargs_json = "{\"add_generation_prompt\": false}";
    assert_int_equal(assert_prompt(*state, source, &options, "<|im_end|>  False<|im_end|>", TINY_IM_END), 1);
}

static void test_a_prompt_has_exactly_one_bos(void **state) {
    (void)state;
    for (int adds_bos = 0; adds_bos < 2; adds_bos++) {
        char path[TEST_PATH_SIZE];
        test_scratch_path(path, "bos.gguf");
        json_object *recipe = tiny_model_recipe("aligned");
        json_object *metadata = json_object_object_get(recipe, "metadata");
        json_object_object_add(metadata, "tokenizer.ggml.bos_token_id", json_object_new_int(TINY_END_OF_TEXT));
        json_object_object_add(metadata, "tokenizer.ggml.add_bos_token", json_object_new_boolean(adds_bos));
        tiny_model_write_recipe(recipe, TINY_GGUF, path);
        json_object_put(recipe);

        quern_model *model = open_model(path);
        quern_request_options options = token_request(NULL, 0, 1);
        options.user_message = "Hi";
        const char *with_bos = "{{ bos_token }}{{ messages[0].content }}";
        const char *without = "{{ messages[0].content }}";
        assert_int_equal(assert_prompt(model, with_bos, &options, "<|endoftext|>Hi", TINY_END_OF_TEXT), 1);
        assert_int_equal(assert_prompt(model, without, &options, adds_bos ? "<|endoftext|>Hi" : "Hi", TINY_END_OF_TEXT),
                         adds_bos);
        quern_model_close(model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_reply_ends_before_its_stop_string),
        cmocka_unit_test(test_every_piece_is_valid_utf8),
        cmocka_unit_test(test_stop_strings_are_found_where_strstr_finds_them),
        cmocka_unit_test(test_an_end_token_ends_the_reply_unless_it_is_ignored),
        cmocka_unit_test(test_marker_text_in_a_message_stays_text),
        cmocka_unit_test(test_tools_and_further_variables_reach_the_template),
        cmocka_unit_test(test_a_prompt_has_exactly_one_bos),
    };
    return cmocka_run_group_tests(tests, open_aligned_model, close_group_model);
}
