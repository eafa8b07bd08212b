// Replies with reasoning: how they are split, and what the next turn costs under the real templates that drop it.
// The replies are forced, and follow the formats that those templates write.
#include <string.h>

#include "base/checked.h"
#include "base/utf8.h"
#include "support/marker_models.h"

#define ANALYSIS "<|channel|>analysis<|message|>"
#define FINAL "<|channel|>final<|message|>"
#define NEXT "<|end|><|start|>assistant"
#define FORTY "0123456789012345678901234567890123456789"
#define LONG_TEXT FORTY FORTY FORTY FORTY FORTY FORTY FORTY

enum {
    TEXT_SIZE = 512,
    TURNS = 10,
    MESSAGE = 40,
    SLACK = 32,
};

static const vocabulary harmony = {
    {"<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|return|>"},
    {"assistant", "user", "analysis", "final"},
};
static const vocabulary gemma = {{"<|turn>", "<turn|>", "<|channel>", "<channel|>", "<|think|>"}, {"model", "user"}};
static const vocabulary qwen = {{NULL}, {"<think>", "</think>", "assistant", "user"}};
static const vocabulary granite = {{"<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>"}, {"assistant", "user"}};

static void append_piece(char whole[TEXT_SIZE], const char *text, size_t size) {
    assert_int_equal(qn_utf8_valid_length(text, size), size);
    assert_true(strlen(whole) + size < TEXT_SIZE);
    strncat(whole, text, size);
}

// Checks that the pieces add up to the result. The engine frees the request.
static quern_result force(const quern_model *model, quern_engine *engine, quern_request_options options,
                          const char *reply) {
    int32_t *tokens = NULL;
    assert_int_equal(quern_tokenize(model, reply, strlen(reply), 0, &tokens, &options.forced_token_count, NULL), 0);
    options.forced_tokens = tokens;
    options.max_tokens = (int32_t)options.forced_token_count;
    quern_request *request = submit(engine, &options);
    quern_free(tokens);

    char answer[TEXT_SIZE] = "";
    char reasoning[TEXT_SIZE] = "";
    while (quern_engine_step(engine)) {
        for (quern_piece piece; quern_request_poll(request, &piece, sizeof piece);) {
            append_piece(answer, piece.text, piece.text_size);
            append_piece(reasoning, piece.reasoning, piece.reasoning_size);
        }
    }
    quern_result result = result_of(request);
    assert_string_equal(result.text, answer);
    assert_string_equal(result.reasoning, reasoning);
    return result;
}

// ---- Splitting ------------------------------------------------------------------------------------------------------

typedef struct split_case {
    const char *prompt;
    const char *reply;
    const char *reasoning;
    const char *answer;
} split_case;

static quern_request_options splitting(void) {
    quern_request_options options = token_request(NULL, 0, 1);
    options.split_reasoning = true;
    return options;
}

static void assert_splits(const vocabulary *added, quern_request_options options, const split_case *cases,
                          size_t count) {
    quern_model *model = open_with("aligned", added);
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(model, &settings);
    for (const split_case *row = cases; row < cases + count; row++) {
        options.raw_prompt = row->prompt;
        quern_result result = force(model, engine, options, row->reply);
        assert_string_equal(result.reasoning, row->reasoning);
        assert_string_equal(result.text, row->answer);
    }
    quern_engine_destroy(engine);
    quern_model_close(model);
}

static void test_messages_are_sorted_by_their_channel(void **state) {
    (void)state;
    const char *prompt = "<|start|>user<|message|>Hi" NEXT;
    const split_case cases[] = {
        {prompt, ANALYSIS "Hm, 正." NEXT FINAL "Né!", "Hm, 正.", "Né!"},
        {prompt, FINAL "final analysis", "", "final analysis"},
        {prompt, ANALYSIS "One" NEXT ANALYSIS "Two", "One\n\nTwo", ""},
        {prompt, "<|channel|>commentary<|message|>Wait." NEXT FINAL "Done.", "", "Wait.\n\nDone."},
        {prompt, "<|channel|>commentary to=assistant" ANALYSIS "Hm", "Hm", ""},
        {prompt, "<|channel|>final<|constrain|>json<|message|>{}", "", "{}"},
        {"<|start|>assistant" ANALYSIS "So", "\nyes" NEXT FINAL "Yes", "\nyes", "Yes"},

        // A tool is named before the channel or after it.
        {prompt, " to=functions.f<|channel|>commentary json<|message|>{}", "", "to=functions.f\n{}"},
        {prompt, "<|channel|>analysis to=python<|constrain|>code<|message|>1", "", "to=python\n1"},

        // A header that is cut short shows nothing, and text that is in place of one is not lost.
        {prompt, ANALYSIS "Hm" NEXT, "Hm", ""},
        {prompt, "<|channel|>comm", "", ""},
        {prompt, "Hello", "", "Hello"},
        {prompt, LONG_TEXT, "", LONG_TEXT},
        {prompt, "<|channel|>analysis\nHm" NEXT FINAL "Yes", "Hm", "Yes"},
    };
    assert_splits(&harmony, splitting(), cases, QN_COUNT(cases));
}

static void test_a_thought_channel_loses_its_label(void **state) {
    (void)state;
    const split_case cases[] = {
        {"<|turn>model\n", "<|channel>thought\nHm.\n<channel|>Yes", "Hm.\n", "Yes"},
        {"<|turn>model\n", "<|channel>though so<channel|>Yes", "though so", "Yes"},
        {"<|turn>model\n", "Yes<|channel>thought\nHm<channel|>No", "Hm", "Yes\n\nNo"},
        {"<|turn>model\n<|channel>thought\n<channel|>", "thought\nYes", "", "thought\nYes"},
        {"<|turn>model\n<|channel>thought\n", "Hm<channel|>Yes", "Hm", "Yes"},
    };
    assert_splits(&gemma, splitting(), cases, QN_COUNT(cases));
}

static void test_think_tags_count_only_before_the_answer(void **state) {
    (void)state;
    const char *prompt = "<|im_start|>assistant\n";
    const split_case cases[] = {
        {prompt, "<think>\nHm.\n</think>\n\n  Yes\n", "Hm.\n", "  Yes\n"},
        {prompt, "\n<think>\n\n</think>\n\nYes", "", "Yes"},
        {prompt, "<think>Is <think> a tag?</think>Use <think>, </think>", "Is <think> a tag?", "Use <think>, </think>"},
        {prompt, "<think>Never closed", "Never closed", ""},
        {"<|im_start|>assistant\n<think>\n", "Hm.\n</think>\n\nYes", "Hm.\n", "Yes"},
        {"<|im_start|>assistant\n<think>\n\n</think>\n\n", "Yes", "", "Yes"},
        {"<|im_start|>user\n<think><|im_end|><|im_start|>assistant\n", "Yes", "", "Yes"},
    };
    assert_splits(&qwen, splitting(), cases, QN_COUNT(cases));
}

static void test_a_reply_stays_whole_unless_it_is_asked_for_and_has_markers(void **state) {
    (void)state;
    const split_case whole = {"Hi", "\n<think>Hm</think>\nYes", "", "\n<think>Hm</think>\nYes"};
    assert_splits(&qwen, token_request(NULL, 0, 1), &whole, 1);
    assert_splits(&granite, splitting(), &whole, 1);
}

static void test_only_the_answer_has_stop_strings(void **state) {
    (void)state;
    quern_request_options options = splitting();
    options.stop_strings = (const char *[]){"STOP"};
    options.stop_string_count = 1;
    assert_splits(&qwen, options, &(split_case){"Hi", "<think>STOP ST</think>OP a STOP b", "STOP ST", "OP a "}, 1);
}

static void test_shown_markers_stay_out_of_the_answer(void **state) {
    (void)state;
    quern_request_options options = splitting();
    options.show_special = true;
    const split_case shown = {"<|start|>assistant", ANALYSIS "Hm" NEXT FINAL "Yes", ANALYSIS "Hm" NEXT FINAL, "Yes"};
    assert_splits(&harmony, options, &shown, 1);
}

// ---- Chats ----------------------------------------------------------------------------------------------------------

#define THOUGHT "Let me think this over: " FORTY
#define ANSWER "AN ANSWER, IN MORE TOKENS THAN THE SLACK ALLOWS"

typedef struct chat_case {
    const char *template_name;
    const vocabulary *added;
    const char *variables;
    const char *reply;
} chat_case;

static const chat_case chats[] = {
    {"openai-gpt-oss-120b", &harmony, NULL, ANALYSIS THOUGHT NEXT FINAL ANSWER "<|return|>"},
    {"google-gemma-4-31B-it", &gemma, NULL, ANSWER "<turn|>"},
    {"google-gemma-4-31B-it", &gemma, "{\"enable_thinking\": true}",
     "<|channel>thought\n" THOUGHT "<channel|>" ANSWER "<turn|>"},
    {"Qwen3.5-4B", &qwen, NULL, THOUGHT "\n</think>\n\n" ANSWER "<|im_end|>"},
    {"Qwen3.5-4B", &qwen, "{\"enable_thinking\": false}", ANSWER "<|im_end|>"},
    {"Qwen-Qwen3-0.6B", &qwen, NULL, "<think>\n" THOUGHT "\n</think>\n\n" ANSWER "<|im_end|>"},
    {"ibm-granite-granite-3.3-2B-Instruct", &granite, NULL, ANSWER "<|end_of_text|>"},
};

// Every other message is so short that the end of the turn before it is near the end of the prompt.
static void assert_turns_are_cheap(const char *variant, const chat_case *chat) {
    quern_model *model = open_with(variant, chat->added);
    quern_engine *engine = engine_with_template(model, chat->template_name, 2 * TINY_CONTEXT);
    json_object *messages = json_object_new_array();
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        char text[MESSAGE + 1] = "";
        memset(text, 'A' + (int)turn, turn % 2 ? MESSAGE : 1);
        append_message(messages, "user", text);

        quern_request_options options = splitting();
        options.messages_json = json_object_to_json_string(messages);
        options.template_kwargs_json = chat->variables;
        quern_result result = force(model, engine, options, chat->reply);
        assert_string_equal(result.text, ANSWER);
        assert_int_equal(strstr(result.reasoning, THOUGHT) != NULL, strstr(chat->reply, THOUGHT) != NULL);

        uint32_t computed = result.prompt_tokens - result.cached_tokens;
        if (turn > 0 && computed > strlen(ANSWER) + strlen(text) + SLACK) {
            fail_msg("%s on %s: turn %u computed %u tokens", chat->template_name, variant, turn, computed);
        }
        json_object *reply = append_message(messages, "assistant", result.text);
        json_object_object_add(reply, "reasoning_content", json_object_new_string(result.reasoning));
    }
    json_object_put(messages);
    quern_engine_destroy(engine);
    quern_model_close(model);
}

static void test_a_turn_computes_no_more_than_the_last_answer_and_the_new_message(void **state) {
    (void)state;
    static const char *const variants[] = {"mamba", "qwen35", "gemma3"};
    for (size_t variant = 0; variant < QN_COUNT(variants); variant++) {
        for (size_t chat = 0; chat < QN_COUNT(chats); chat++) {
            assert_turns_are_cheap(variants[variant], &chats[chat]);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_messages_are_sorted_by_their_channel),
        cmocka_unit_test(test_a_thought_channel_loses_its_label),
        cmocka_unit_test(test_think_tags_count_only_before_the_answer),
        cmocka_unit_test(test_a_reply_stays_whole_unless_it_is_asked_for_and_has_markers),
        cmocka_unit_test(test_only_the_answer_has_stop_strings),
        cmocka_unit_test(test_shown_markers_stay_out_of_the_answer),
        cmocka_unit_test(test_a_turn_computes_no_more_than_the_last_answer_and_the_new_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
