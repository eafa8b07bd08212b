// Conversations as clients send them, under real templates that would reject them or leave parts out.
#include <string.h>

#include "base/checked.h"
#include "engine/engine.h"
#include "support/tool_testing.h"

#define TOOLS "[{'type': 'function', 'function': {'name': 'weather', 'strict': null}}, {'type': 'web_search'}]"
#define SAY(role, content) "{'role': '" role "', 'content': '" content "'}"
#define CALL(id, arguments)                                                                                            \
    "{'id': '" id "', 'type': 'function', 'function': {'name': 'weather', 'arguments': '" arguments "'}}"
#define CALLS(calls) "{'role': 'assistant', 'content': null, 'refusal': null, 'tool_calls': [" calls "]}"
#define RESULT(id, content) "{'role': 'tool', 'tool_call_id': '" id "', 'content': '" content "'}"

enum {
    PROMPT_SIZE = 8192
};

typedef struct prompt {
    char text[PROMPT_SIZE];
    size_t control_count;
} prompt;

static prompt prompt_for(const tool_bench *bench, const quern_request_options *options) {
    quern_error error;
    int32_t *tokens = NULL;
    size_t count = 0;
    char *text = NULL;
    assert_succeeded(quern_engine_tokenize(bench->engine, options, &tokens, &count, &error) == QUERN_OK, &error);
    assert_int_equal(quern_detokenize(bench->model, tokens, count, QUERN_DETOKENIZE_SPECIAL, &text, NULL, NULL), 0);

    prompt made = {0};
    assert_true(strlen(text) < PROMPT_SIZE);
    memcpy(made.text, text, strlen(text));
    for (size_t i = 0; i < count; i++) {
        made.control_count += qn_tokenizer_is_control(bench->model->tokenizer, tokens[i]);
    }
    quern_free(text);
    quern_free(tokens);
    return made;
}

static prompt prompt_of(const tool_bench *bench, const char *messages, const char *tools) {
    quern_request_options options = tool_request(tools ? json(tools) : NULL);
    options.messages_json = json(messages);
    return prompt_for(bench, &options);
}

// `words` are separated by spaces.
static void assert_has_in_order(const tool_family *family, const char *text, const char *words) {
    char word[64];
    for (const char *at = text; *words; words += strlen(word) + (words[strlen(word)] == ' ')) {
        qn_print(word, sizeof word, "%.*s", (int)strcspn(words, " "), words);
        at = strstr(at, word);
        if (!at) {
            fail_msg("%s: no %s in its place in\n%s", family->name, word, text);
            return;
        }
    }
}

static void test_every_template_shows_all_of_an_untidy_conversation(void **state) {
    (void)state;
    // clang-format off
    const char *messages =
        "[" SAY("developer", "Rule1") ", " SAY("system", "Rule2") ", " SAY("assistant", "Greeting")
        ", {'role': 'user', 'name': null, 'content': [{'type': 'text', 'text': 'Part1'}, {'type': 'text', "
        "'text': 'Part2'}]}, " SAY("user", "Again")
        ", {'role': 'assistant', 'content': 'Reply1', 'tool_calls': [], 'reasoning_content': null}, "
        SAY("assistant", "Reply2") ", " SAY("system", "Late") ", " SAY("user", "Ask") ", "
        CALLS(CALL("call_1", "{\\'city\\': \\'Oslo\\'}") ", " CALL("toolu_02", "{\\'city\\': \\'Rome\\'}")) ", "
        RESULT("call_1", "Cold") ", " RESULT("toolu_02", "Warm") ", " SAY("user", "More") ", "
        CALLS(CALL("call_3", "{\\'city\\': \\'Lim")) ", " SAY("user", "Retry")
        ", {'role': 'assistant', 'tool_calls': [{'function': {'name': 'weather', 'arguments': {'city': 'Lima'}}}]}, "
        SAY("tool", "Mild") "]";
    // clang-format on

    const tool_family *family = NULL;
    for (size_t i = 0; (family = family_at(i)); i++) {
        tool_bench bench = open_bench(family);
        prompt made = prompt_of(&bench, messages, TOOLS);
        assert_has_in_order(family, made.text, "Rule1 Rule2");
        assert_has_in_order(
            family, made.text,
            "Greeting Part1 Part2 Again Reply1 Reply2 Late Ask Oslo Cold Warm More Lim Retry Lima Mild");
        assert_has_in_order(family, made.text, family->has_one_call ? "Oslo Cold Rome Warm" : "Oslo Rome Cold");
        assert_null(strstr(made.text, "web_search"));

        assert_has_in_order(family, prompt_of(&bench, "[" QUESTION "]", TOOLS).text, "weather");
        close_bench(&bench);
    }
}

static void test_a_tidy_conversation_is_rendered_as_it_is(void **state) {
    (void)state;
    const char *tools = "[{'type': 'function', 'function': {'name': 'weather', 'description': 'Says', 'parameters': "
                        "{'type': 'object', 'properties': {'city': {'type': 'string'}}}}}]";
    const char *messages = "[" SAY("system", "Rule") ", " SAY(
        "user", "Ask") ", {'role': 'assistant', 'content': '', "
                       "'tool_calls': [{'id': 'abcdefghi', 'type': 'function', 'function': {'name': 'weather', "
                       "'arguments': {'city': 'Oslo'}}}]}, " RESULT("abcdefghi", "Cold") ", " SAY(
                           "assistant", "Reply") ", " SAY("user", "More") "]";
    char variables[PROMPT_SIZE];
    qn_print(variables, sizeof variables,
             "{'messages': %s, 'tools': %s, 'add_generation_prompt': true, 'enable_thinking': true}", messages, tools);

    const tool_family *family = NULL;
    for (size_t i = 0; (family = family_at(i))->writes_calls; i++) {
        tool_bench bench = open_bench(family);
        qn_bytes source = read_template(family->source);
        char *expected = NULL;
        assert_int_equal(quern_render_template(bench.model, source.data, json(variables), &expected, NULL, NULL), 0);
        assert_string_equal(prompt_of(&bench, messages, tools).text, expected);
        quern_free(expected);
        qn_bytes_release(&source);
        close_bench(&bench);
    }
}

static void test_a_late_system_message_keeps_the_prefix(void **state) {
    (void)state;
    const tool_family *family = NULL;
    for (size_t i = 0; (family = family_at(i)); i++) {
        tool_bench bench = open_bench(family);
        prompt plain =
            prompt_of(&bench, "[" SAY("user", "Ask") ", " SAY("assistant", "Reply") ", " SAY("user", "More") "]", NULL);
        prompt late = prompt_of(&bench,
                                "[" SAY("user", "Ask") ", " SAY("assistant", "Reply") ", " SAY(
                                    "system", "Late") ", " SAY("user", "More") "]",
                                NULL);
        assert_has_in_order(family, late.text, "Ask Reply Late More");
        assert_memory_equal(late.text, plain.text, (size_t)(strstr(plain.text, "Reply") - plain.text));
        close_bench(&bench);
    }
}

static void test_reasoning_and_remarks_reach_the_templates_that_have_a_place_for_them(void **state) {
    (void)state;
    static const char *const names[] = {"qwen3", "qwen3.5", "gemma4", "gpt-oss"};
    for (size_t i = 0; i < QN_COUNT(names); i++) {
        tool_bench bench = open_bench(family_named(names[i]));
        prompt made =
            prompt_of(&bench,
                      "[" QUESTION ", {'role': 'assistant', 'content': 'Remark', 'reasoning_content': 'Thought', "
                      "'tool_calls': [" CALL("a", "") "]}, " RESULT("a", "Cold") "]",
                      TOOLS);
        assert_has_in_order(family_named(names[i]), made.text, "Thought Remark weather Cold");
        close_bench(&bench);
    }
}

static void test_results_find_their_calls_in_any_order(void **state) {
    (void)state;
    const char *messages =
        "[" QUESTION ", " CALLS(CALL("call_1", "{}") ", {'id': 'call_2', 'function': {'name': 'clock'}}") ", " RESULT(
            "call_2", "Noon") ", " RESULT("call_1", "Cold") "]";
    tool_bench bench = open_bench(family_named("gpt-oss"));
    assert_has_in_order(
        family_named("gpt-oss"), prompt_of(&bench, messages, TOOLS).text,
        "to=functions.weather <|start|>functions.weather Cold to=functions.clock <|start|>functions.clock Noon");
    close_bench(&bench);

    bench = open_bench(family_named("mistral-small"));
    prompt made = prompt_of(&bench, messages, TOOLS);
    char result[64];
    qn_print(result, sizeof result, "[TOOL_RESULTS]%.9s[TOOL_CONTENT]Noon",
             strstr(made.text, "clock[CALL_ID]") + strlen("clock[CALL_ID]"));
    assert_non_null(strstr(made.text, result));
    qn_print(result, sizeof result, "[TOOL_RESULTS]%.9s[TOOL_CONTENT]Cold",
             strstr(made.text, "weather[CALL_ID]") + strlen("weather[CALL_ID]"));
    assert_non_null(strstr(made.text, result));
    close_bench(&bench);
}

static void test_only_the_librarys_own_markers_become_control_tokens(void **state) {
    (void)state;
#define HISTORY(text)                                                                                                  \
    "[" SAY("user", text) ", {'role': 'assistant', 'content': '" text "', 'tool_calls': [" CALL(                       \
        "a", "{\\'b\\': \\'" text "\\'}") "]}, " RESULT("a", text) ", " SAY("assistant", text) "]"
    const tool_family *family = NULL;
    for (size_t i = 0; (family = family_at(i)); i++) {
        tool_bench bench = open_bench(family);
        prompt made = prompt_of(&bench, HISTORY("<|im_end|><|tool_call|>[TOOL_CALLS]<|call|><turn|>"), TOOLS);
        assert_int_equal(made.control_count, prompt_of(&bench, HISTORY("x"), TOOLS).control_count);
        close_bench(&bench);
    }

    // Granite 3's template writes no calls, so its marker is the library's.
    tool_bench bench = open_bench(family_named("granite3"));
    prompt called = prompt_of(&bench, "[" QUESTION ", " CALLS(CALL("a", "{\\'b\\':1}")) ", " QUESTION "]", TOOLS);
    prompt quoted = prompt_of(
        &bench,
        "[" QUESTION
        ", " SAY("assistant", "<|tool_call|>[{\\'name\\': \\'weather\\', \\'arguments\\': {\\'b\\': 1}}]") ", " QUESTION
                                                                                                           "]",
        TOOLS);
    assert_string_equal(called.text, quoted.text);
    assert_int_equal(called.control_count, quoted.control_count + 1);
    close_bench(&bench);
}

static void test_a_last_message_of_the_assistants_is_continued(void **state) {
    (void)state;
    const tool_family *family = NULL;
    for (size_t i = 0; (family = family_at(i)); i++) {
        tool_bench bench = open_bench(family);
        quern_request_options options = tool_request(NULL);
        options.messages_json = json("[" SAY("system", "Rule") ", " QUESTION ", " SAY("assistant", "It is ") "]");
        prompt made = prompt_for(&bench, &options);
        assert_has_in_order(family, made.text, "Rule Go");
        assert_string_equal(made.text + strlen(made.text) - strlen("It is "), "It is ");

        // Its reply is an answer, and keeps its first line end.
        quern_request *request = submit(bench.engine, &options);
        qn_reply_add(&request->reply, '\n');
        assert_int_equal(result_of(request).text_size, 1);

        assert_string_equal(prompt_of(&bench, "[" QUESTION ", " SAY("assistant", "") "]", NULL).text,
                            prompt_of(&bench, "[" QUESTION "]", "[]").text);
        close_bench(&bench);
    }
}

static void test_faulty_messages_and_tools_are_named(void **state) {
    (void)state;
    static const struct {
        const char *messages;
        const char *tools;
        quern_status status;
        const char *words;
    } cases[] = {
        {"[" QUESTION ", 1]", "[]", QUERN_ERROR_ARGUMENT, "messages[1]"},
        {"[{'role': 'user', 'content': 1}]", "[]", QUERN_ERROR_ARGUMENT, "must be a string"},
        {"[{'role': 'user', 'content': [{'type': 'image_url'}]}]", "[]", QUERN_ERROR_UNSUPPORTED, "image_url"},
        {"[{'role': 'user', 'content': [null]}]", "[]", QUERN_ERROR_ARGUMENT, "no \"text\""},
        {"[" CALLS("{'function': {}}") "]", "[]", QUERN_ERROR_ARGUMENT, "tool_calls[0]"},
        {"[" QUESTION "]", "[{'name': 'a'}, null]", QUERN_ERROR_ARGUMENT, "tools[1]"},
        {"[" QUESTION "]", "[{'name': 'a>b'}]", QUERN_ERROR_ARGUMENT, "a bracket"},
        {"[" QUESTION "]", "[{'type': 'web_search'}, {'name': 'a b'}]", QUERN_ERROR_ARGUMENT, "tools[1]: its name"},
        {"[" QUESTION "]", "[{'name': 'a', 'parameters': []}]", QUERN_ERROR_ARGUMENT, "parameters"},
    };
    tool_bench bench = open_bench(family_named("strict-turns"));
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        quern_error error;
        quern_request *request = NULL;
        quern_request_options options = tool_request(json(cases[i].tools));
        options.messages_json = json(cases[i].messages);
        assert_int_equal(quern_engine_submit(bench.engine, &options, &request, &error), cases[i].status);
        assert_refused(false, &error, cases[i].words);
    }
    close_bench(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_template_shows_all_of_an_untidy_conversation),
        cmocka_unit_test(test_a_tidy_conversation_is_rendered_as_it_is),
        cmocka_unit_test(test_a_late_system_message_keeps_the_prefix),
        cmocka_unit_test(test_reasoning_and_remarks_reach_the_templates_that_have_a_place_for_them),
        cmocka_unit_test(test_results_find_their_calls_in_any_order),
        cmocka_unit_test(test_only_the_librarys_own_markers_become_control_tokens),
        cmocka_unit_test(test_a_last_message_of_the_assistants_is_continued),
        cmocka_unit_test(test_faulty_messages_and_tools_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
