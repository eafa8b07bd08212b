// Reading tool calls from replies. The right answers are the calls that real templates were given to write. Most
// replies go straight to the request's reader, with no model run; the tiny vocabulary makes nearly every byte a token.
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/utf8.h"
#include "engine/scheduler/queue.h"
#include "support/tool_testing.h"

#define TOOLS                                                                                                          \
    "[{'type': 'function', 'function': {'name': 'write', 'description': 'A', "                                         \
    "'parameters': {'type': 'object', 'properties': {"                                                                 \
    "'text': {'type': 'string'}, 'code': {'$ref': '#/$defs/code'}, 'size': {'type': 'integer'}, "                      \
    "'ratio': {'type': 'number'}, 'force': {'type': 'boolean'}, 'note': {'type': ['string', 'null']}, "                \
    "'list': {'type': 'array', 'items': {'type': 'object'}}, "                                                         \
    "'either': {'anyOf': [{'type': 'string'}, {'type': 'integer'}]}}, '$defs': {'code': {'enum': ['42']}}}}}, "        \
    "{'type': 'function', 'function': {'name': 'clock.now-1', 'description': 'B'}}]"

#define HARD_ARGUMENTS                                                                                                 \
    "{'text': '  a \\'b\\' \\\\n }] 正\\t</tool_call> x </parameter></function> y\\n', 'code': '42', 'size': -7, "    \
    "'ratio': 1.5e-07, 'force': true, 'note': null, 'list': [{'a b': [], 'c': {}}, {'d': [false, '']}], 'either': "    \
    "'[1]'}"

#define QUARTER_NAME "abcdefghijklmnopqrstuvwxyz012345"
#define LONGEST_NAME QUARTER_NAME QUARTER_NAME QUARTER_NAME QUARTER_NAME
#define CALL(name, arguments) "<tool_call>\n{'name': '" name "', 'arguments': " arguments "}\n</tool_call>"
#define TAGS(parameters) "<tool_call>\n<function=write>\n" parameters "</function>\n</tool_call>"
#define PARAMETER(key, value) "<parameter=" key ">\n" value "\n</parameter>\n"

enum {
    SUMMARY_SIZE = 2048
};

// Checks at each token that what has been shown only grows, in whole characters, and that nothing is allocated.
static quern_request *feed(const tool_bench *bench, const quern_request_options *options, const char *reply,
                           quern_finish finish) {
    int32_t *tokens = NULL;
    size_t count = 0;
    assert_int_equal(quern_tokenize(bench->model, reply, strlen(reply), 0, &tokens, &count, NULL), QUERN_OK);
    quern_request *request = submit(bench->engine, options);
    uint64_t allocations = qn_allocation_count();

    char shown[SUMMARY_SIZE] = "";
    quern_finish early = QUERN_FINISH_NONE;
    for (size_t i = 0; i < count && !early && !qn_tokenizer_is_end(bench->model->tokenizer, tokens[i]); i++) {
        early = qn_reply_add(&request->reply, tokens[i]);
        quern_result result = result_of(request);
        assert_int_equal(qn_utf8_valid_length(result.text, result.text_size), result.text_size);

        quern_tool_call call;
        if (quern_request_get_tool_call(request, 0, &call, sizeof call)) {
            assert_true(call.arguments_size >= strlen(shown) && memcmp(call.arguments, shown, strlen(shown)) == 0);
            assert_int_equal(qn_utf8_valid_length(call.arguments, call.arguments_size), call.arguments_size);
            qn_print(shown, sizeof shown, "%.*s", (int)call.arguments_size, call.arguments);
        }
    }
    qn_request_finish(request, early ? early : finish);
    assert_int_equal(qn_allocation_count(), allocations);
    quern_free(tokens);
    return request;
}

// Such as "write{"a": 1} write{"a...", where dots end a call that is not complete.
static void summarize(const quern_tool_call *calls, size_t count, char summary[SUMMARY_SIZE]) {
    size_t size = 0;
    summary[0] = '\0';
    for (const quern_tool_call *call = calls; call < calls + count; call++) {
        assert_int_equal(strlen(call->arguments), call->arguments_size);
        if (call->is_complete) {
            assert_same_json(call->arguments, call->arguments);
        }
        size += qn_print(summary + size, SUMMARY_SIZE - size, "%s%s%s%s", size ? " " : "", call->name, call->arguments,
                         call->is_complete ? "" : "...");
    }
}

// Scans text that comes in two parts. Returns what is given back, and then the calls.
static void scan_in_two(const qn_call_rules *rules, const char *text, size_t cut, char outcome[2 * SUMMARY_SIZE]) {
    qn_call_scanner *scanner = qn_call_scanner_create(rules, text, strlen(text) + 1, NULL);
    size_t size = 0;
    for (int is_last = 0; is_last < 2; is_last++) {
        for (qn_span run; (run = qn_call_scanner_next(scanner, is_last ? strlen(text) : cut, is_last)).size > 0;) {
            assert_true(size + run.size < SUMMARY_SIZE);
            memcpy(outcome + size, run.bytes, run.size);
            size += run.size;
        }
    }
    uint32_t count = 0;
    const quern_tool_call *calls = qn_call_scanner_calls(scanner, &count);
    summarize(calls, count, outcome + size);
    qn_call_scanner_destroy(scanner);
}

static void assert_any_split_is_the_same(const qn_reply *reply) {
    char whole[2 * SUMMARY_SIZE];
    char split[2 * SUMMARY_SIZE];
    scan_in_two(&reply->rules, reply->answer, 0, whole);
    for (size_t cut = 1; cut <= reply->answer_size; cut++) {
        if (qn_utf8_valid_length(reply->answer, cut) == cut) {
            scan_in_two(&reply->rules, reply->answer, cut, split);
            assert_string_equal(split, whole);
        }
    }
}

// ---- What templates write -------------------------------------------------------------------------------------------

static void test_calls_come_back_as_each_template_was_given_them(void **state) {
    (void)state;
    const tool_family *family = NULL;
    for (size_t i = 0; (family = family_at(i))->writes_calls; i++) {
        tool_bench bench = open_bench(family);
        char *reply = write_reply(&bench, family, TOOLS, HARD_ARGUMENTS);
        quern_request_options options = tool_request(json(TOOLS));
        quern_request *request = feed(&bench, &options, reply, QUERN_FINISH_END);

        quern_result result = result_of(request);
        if (result.text_size > 0 || result.tool_call_count != 2U - family->has_one_call) {
            fail_msg("%s: %u calls and \"%s\" from\n%s", family->name, result.tool_call_count, result.text, reply);
        }
        quern_tool_call call;
        for (size_t index = 0; quern_request_get_tool_call(request, index, &call, sizeof call); index++) {
            assert_string_equal(call.name, index == 0 ? "write" : "clock.now-1");
            assert_same_json(call.arguments, index == 0 ? json(HARD_ARGUMENTS) : "{}");
            assert_true(call.is_complete);
        }
        assert_any_split_is_the_same(&request->reply);
        quern_free(reply);
        close_bench(&bench);
    }
}

static void test_a_reply_may_be_cut_anywhere(void **state) {
    (void)state;
    static const char *const names[] = {"qwen2.5", "qwen3-coder", "llama", "mistral-small", "gemma4", "gpt-oss"};
    for (size_t i = 0; i < QN_COUNT(names); i++) {
        tool_bench bench = open_bench(family_named(names[i]));
        char *reply = write_reply(&bench, family_named(names[i]), TOOLS, HARD_ARGUMENTS);
        size_t cut_calls = 0;
        for (size_t size = strlen(reply); size > 0; size = qn_utf8_valid_length(reply, size - qn_min(size, 5))) {
            reply[size] = '\0';
            quern_request_options options = tool_request(json(TOOLS));
            quern_request *request = feed(&bench, &options, reply, QUERN_FINISH_LENGTH);
            quern_tool_call call;
            if (quern_request_get_tool_call(request, 0, &call, sizeof call) && call.is_complete) {
                assert_same_json(call.arguments, json(HARD_ARGUMENTS));
            } else if (result_of(request).tool_call_count > 0) {
                assert_int_equal(strlen(call.arguments), call.arguments_size);
                assert_string_equal(result_of(request).text, "");
                cut_calls++;
            }
            quern_request_release(request);
        }
        assert_true(cut_calls > 20);
        quern_free(reply);
        close_bench(&bench);
    }
}

// ---- What models write ----------------------------------------------------------------------------------------------

// Each has ' for ".
typedef struct reply_case {
    const char *reply;
    const char *text; // NULL: all of the reply
    const char *calls;
    const char *reasoning;
} reply_case;

static void assert_reply(quern_request *request, const reply_case *row) {
    quern_result result = result_of(request);
    char summary[SUMMARY_SIZE];
    uint32_t count = 0;
    const quern_tool_call *calls = qn_reply_calls(&request->reply, &count);
    summarize(calls, count, summary);
    assert_string_equal(summary, json(qn_or_empty(row->calls)));
    assert_string_equal(result.text, json(row->text ? row->text : row->reply));
    assert_string_equal(result.reasoning, json(qn_or_empty(row->reasoning)));
}

static void assert_replies(const char *family, const reply_case *cases, size_t count) {
    tool_bench bench = open_bench(family_named(family));
    for (const reply_case *row = cases; row < cases + count; row++) {
        quern_request_options options = tool_request(json(TOOLS));
        quern_request *request = feed(&bench, &options, json(row->reply), QUERN_FINISH_END);
        assert_reply(request, row);
        assert_any_split_is_the_same(&request->reply);
    }
    close_bench(&bench);
}

static void test_json_calls_in_their_variety(void **state) {
    (void)state;
    static const reply_case cases[] = {
        {"Wait. \n\n" CALL("write", "{}") "\n", "Wait.", "write{}", NULL},
        {"A\n" CALL("write", "{}") "\nB\n", "A\nB\n", "write{}", NULL},
        {CALL("write", "{}") "\n\nB", "B", "write{}", NULL},
        {CALL("unheard", "{'a':1}"), "", "unheard{'a':1}", NULL},
        {"<tool_call>[{'name': 'write', 'arguments': {'a': 1}}, {'name': 'b'}]</tool_call>", "", "write{'a': 1} b{}",
         NULL},
        {"<tool_call>{'arguments': {'a': [1]}, 'name': 'write'}", "", "write{'a': [1]}", NULL},
        {"<tool_call>{{'name': 'write', 'arguments': null}}</tool_call>", "", "write{}", NULL},
        {CALL("write", "'{\\'a\\': \\'\\\\n\\'}'"), "", "write{'a': '\\n'}", NULL},
        {CALL("write", "{'a': 'x\ny\\d\\u12', 'b': True}"), "", "write{'a': 'x\\ny\\\\d\\\\u12', 'b': true}", NULL},
        {"\n{'name': 'write', 'arguments': {}}", "", "write{}", NULL},

        // What goes astray inside a call is not lost either.
        {CALL("write", "{'a': 1 2}"), "2}}\n</tool_call>", "write{'a': 1 ...", NULL},
        {CALL("write", "{'a': 01}"), "01}}\n</tool_call>", "write{'a': ...", NULL},
        {CALL("write", "[1]"), "", "write[1]...", NULL},
        {"<tool_call>{'name': 'write', 'a': 1}", ", 'a': 1}", "write...", NULL},
    };
    assert_replies("qwen2.5", cases, QN_COUNT(cases));
    assert_replies("phi", cases, QN_COUNT(cases));
}

static void test_what_is_no_call_stays_text(void **state) {
    (void)state;
    static const reply_case cases[] = {
        {.reply = "Use <tool_call> and </tool_call>. \n"},
        {.reply = "a <tool_cal"},
        {.reply = " <tool_call>\n{'name': <name>}"},
        {.reply = "<tool_call>{'arguments': {'a': 1}}</tool_call>"},
        {.reply = "<tool_call>{'name': 'wri"},
        {.reply = "{'name': 'Ann', 'arguments': {}}"},
        {.reply = "{'name': 'write'}"},
        {.reply = "[1, 2]"},
        {.reply = "So: {'name': 'write', 'arguments': {}}"},
        {.reply = "[TOOL_CALLS] are [TOOL_CALLS]"},
        {.reply = "<|tool_call>call it <function=other> <|python_tag|>print(1)"},
    };
    static const char *const names[] = {"qwen2.5", "granite4.0", "qwen3-coder", "llama", "nemo", "gemma4-controls"};
    for (size_t i = 0; i < QN_COUNT(names); i++) {
        assert_replies(names[i], cases, QN_COUNT(cases));
    }
}

static void test_tags_take_their_types_from_the_schema(void **state) {
    (void)state;
    static const reply_case cases[] = {
        {TAGS(PARAMETER("text", "  a\n")), "", "write{'text': '  a\\n'}", NULL},
        {TAGS(PARAMETER("text", "a </parameter>\n</parameter> b")), "",
         "write{'text': 'a </parameter>\\n</parameter> b'}", NULL},
        {TAGS(PARAMETER("text", "") PARAMETER("code", "true")), "", "write{'text': '', 'code': 'true'}", NULL},
        {TAGS(PARAMETER("size", " 3 ") PARAMETER("ratio", "3 m")), "", "write{'size': 3, 'ratio': '3 m'}", NULL},
        {TAGS(PARAMETER("note", "None") PARAMETER("either", "None")), "", "write{'note': null, 'either': 'None'}",
         NULL},
        {TAGS(PARAMETER("x", "[1]") PARAMETER("y", "[1")), "", "write{'x': [1], 'y': '[1'}", NULL},
        {"So\n<function=write><parameter=size>1</parameter></function>", "So", "write{'size': 1}", NULL},
        {"<tool_call><function=write>" PARAMETER("size", "1") "</tool_call>", "", "write{'size': 1}", NULL},
        {"<tool_call><function=write><parameter=list>\n[1,", "", "write{'list': '[1,...", NULL},
    };
    assert_replies("qwen3-coder", cases, QN_COUNT(cases));
}

static void test_the_other_formats_in_their_variety(void **state) {
    (void)state;
    static const reply_case llama[] = {
        {"<|python_tag|>{'type': 'function', 'name': 'a', 'parameters': {}}; {'name': 'b', 'parameters': {}}", "",
         "a{} b{}", NULL},
        {"{'name': 'write', 'description': 'A tool', 'parameters': {}}", NULL, NULL, NULL},
    };
    static const reply_case mistral[] = {
        {"[THINK]Hm[/THINK]So.[TOOL_CALLS]a[ARGS]{}[TOOL_CALLS]b{'c': 1}", "So.", "a{} b{'c': 1}", "Hm"},
        {"[TOOL_CALLS] are no call", NULL, NULL, NULL},
    };
    static const reply_case granite[] = {
        {"<|tool_call|>[{'arguments': {'a': 1}, 'name': 'write'}, {'name': 'b', 'arguments': {}}]", "",
         "write{'a': 1} b{}", NULL},
        {"<tool_call>[{'name': 'write', 'arguments': {}}]", "", "write{}", NULL},
    };
    static const reply_case harmony[] = {
        {"<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary<|message|>Wait.<|end|>"
         "<|start|>assistant<|channel|>commentary to=functions.a <|constrain|>json<|message|>{'b': 1}",
         "Wait.", "a{'b': 1}", "Hm"},
        {"<|channel|>analysis to=write<|message|>{'a': <|end|><|start|>assistant<|channel|>final<|message|>No", "No",
         "write{'a': ...", NULL},
        {"<|channel|>analysis to=python<|message|>1", "to=python\n1", NULL, NULL},
        {"<|channel|>commentary to=functions." LONGEST_NAME "<|message|>{}", "", LONGEST_NAME "{}", NULL},
        {"<|channel|>commentary to=functions." LONGEST_NAME "a<|message|>{}", "to=functions." LONGEST_NAME "a\n{}",
         NULL, NULL},
        {"<|channel|>final<|message|>to=functions.write\n{}", "to=functions.write\n{}", NULL, NULL},
    };
    assert_replies("llama", llama, QN_COUNT(llama));
    assert_replies("ministral", mistral, QN_COUNT(mistral));
    assert_replies("granite3", granite, QN_COUNT(granite));
    assert_replies("gpt-oss", harmony, QN_COUNT(harmony));
}

static void test_a_call_in_reasoning_counts_only_if_the_reply_ends_with_it(void **state) {
    (void)state;
    static const reply_case cases[] = {
        {"<think>Hm\n" CALL("a", "{}") "\n" CALL("b", "{}") "\n", "", "a{} b{}", "Hm"},
        {"<think>Say " CALL("a", "{}") "\n</think>No", "No", NULL, "Say " CALL("a", "{}") "\n"},
        {"<think>" CALL("a", "{}") "? No: " CALL("b", "{}"), "", "b{}", CALL("a", "{}") "? No:"},
        {"<think>" CALL("a", "{}") " is one \n", "", NULL, CALL("a", "{}") " is one \n"},
        {"<think>Hm</think>" CALL("a", "{'b': '</think>'}"), "", "a{'b': '</think>'}", "Hm"},
    };
    assert_replies("qwen3", cases, QN_COUNT(cases));
    assert_replies("qwen3-spelled", cases, QN_COUNT(cases));

    tool_bench bench = open_bench(family_named("qwen3"));
    quern_request_options options = tool_request(json(TOOLS));
    reply_case cut = {"<think>" CALL("a", "{}"), "", NULL, CALL("a", "{}")};
    assert_reply(feed(&bench, &options, json(cut.reply), QUERN_FINISH_LENGTH), &cut);
    close_bench(&bench);
}

static void test_think_tags_may_be_plain_text(void **state) {
    (void)state;
    static const reply_case cases[] = {
        {"\n<think>\na <</thin <think></think>\n\nUse <think>", "Use <think>", NULL, "a <</thin <think>"},
        {"<think>Hm</thi", "", NULL, "Hm</thi"},
        {.reply = "<thin"},
        {.reply = "<<think>"},
    };
    assert_replies("qwen3-spelled", cases, QN_COUNT(cases));
    assert_replies("granite3", cases, QN_COUNT(cases));
    assert_replies("qwen3.5-spelled", &(reply_case){"Hm\n</think>\n\nYes", "Yes", NULL, "Hm\n"}, 1);
    assert_replies("qwen2.5", &(reply_case){.reply = "<think>Hm</think>"}, 1);
}

// ---- Through steps --------------------------------------------------------------------------------------------------

// The model is made to say the reply, and then to end it.
static quern_result run_reply(const tool_bench *bench, quern_request_options options, const reply_case *row) {
    static const quern_logit_bias end = {TINY_IM_END, 1000};
    const char *reply = json(row->reply);
    int32_t *tokens = NULL;
    assert_int_equal(quern_tokenize(bench->model, reply, strlen(reply), 0, &tokens, &options.forced_token_count, NULL),
                     0);
    options.forced_tokens = tokens;
    options.logit_biases = &end;
    options.logit_bias_count = 1;
    quern_request *request = submit(bench->engine, &options);
    run_until_idle(bench->engine);
    assert_reply(request, row);
    quern_free(tokens);
    return result_of(request);
}

static void test_how_a_reply_with_calls_finishes(void **state) {
    (void)state;
    tool_bench bench = open_bench(family_named("qwen3"));
    const quern_request_options plain = tool_request("[{\"name\": \"a\"}]");
    const char *two = "<think>Hm</think>" CALL("a", "{'b': 'STOP'}") CALL("a", "{}");

    quern_result result = run_reply(&bench, plain, &(reply_case){two, "", "a{'b': 'STOP'} a{}", "Hm"});
    assert_int_equal(result.finish, QUERN_FINISH_END);
    assert_int_equal(result.tool_call_count, 2);
    assert_int_equal(result.reasoning_tokens, 4);
    run_reply(&bench, plain, &(reply_case){"<think>Hm" CALL("a", "{}"), "", "a{}", "Hm"});

    quern_request_options options = plain;
    options.single_tool_call = true;
    assert_int_equal(run_reply(&bench, options, &(reply_case){two, "", "a{'b': 'STOP'}", "Hm"}).finish,
                     QUERN_FINISH_END);

    options = plain;
    options.max_tokens = 43;
    assert_int_equal(run_reply(&bench, options, &(reply_case){two, "", "a{'b': 'STO...", "Hm"}).finish,
                     QUERN_FINISH_LENGTH);

    options = plain;
    options.stop_strings = (const char *[]){"STOP", "\n"};
    options.stop_string_count = 2;
    result =
        run_reply(&bench, options,
                  &(reply_case){CALL("a", "{'b': 'STOP'}") "So STOP" CALL("a", "{}"), "So ", "a{'b': 'STOP'}", NULL});
    assert_int_equal(result.finish, QUERN_FINISH_STOP_STRING);

    options = plain;
    options.parse_tool_calls = false;
    run_reply(&bench, options, &(reply_case){.reply = two});
    close_bench(&bench);
}

static void test_a_reply_ends_at_the_limit_of_calls(void **state) {
    (void)state;
    tool_bench bench = open_bench(family_named("ministral"));
    qn_bytes reply = {0};
    for (int i = 0; i <= QN_MAX_TOOL_CALLS; i++) {
        qn_bytes_print(&reply, NULL, "[TOOL_CALLS]a{}");
    }
    quern_request_options options = tool_request(json(TOOLS));
    options.max_tokens = -1;
    quern_result result = result_of(feed(&bench, &options, reply.data, QUERN_FINISH_END));
    assert_int_equal(result.tool_call_count, QN_MAX_TOOL_CALLS);
    assert_int_equal(result.finish, QUERN_FINISH_LENGTH);
    qn_bytes_release(&reply);
    close_bench(&bench);
}

// Whatever the text, a complete call is JSON, and the scanner ends.
static void test_jumbled_replies_give_valid_calls(void **state) {
    (void)state;
    static const char *const pieces[] = {
        "<tool_call>",
        "</tool_call>",
        "{\"name\": \"write\"",
        ", \"arguments\": ",
        "{\"a\": ",
        "}",
        "[",
        "]",
        "\"",
        "\\",
        "1",
        ",",
        "\n",
        "é",
        "{}",
        "<function=write>",
        "<parameter=size>",
        "<parameter=text>\n",
        "\n</parameter>",
        "</function>",
        "[TOOL_CALLS]write",
        "<|tool_call>call:write",
        "{a:",
        "<|\"|>",
    };
    static const char *const names[] = {"qwen2.5", "qwen3-coder", "devstral", "gemma4"};
    uint64_t seed = 1;
    for (size_t i = 0; i < QN_COUNT(names); i++) {
        tool_bench bench = open_bench(family_named(names[i]));
        quern_request_options options = tool_request(json(TOOLS));
        const qn_call_rules *rules = &submit(bench.engine, &options)->reply.rules;
        for (int trial = 0; trial < 1500; trial++) {
            static const char *const starts[] = {
                "<tool_call>{\"name\": \"write\", \"arguments\": ", "<tool_call><function=write>", "[TOOL_CALLS]write{",
                "<|tool_call>call:write{"};
            char text[SUMMARY_SIZE / 4];
            size_t size = qn_print(text, sizeof text, "%s", starts[i]);
            for (int count = 0; count < 12; count++) {
                size += qn_print(text + size, sizeof text - size, "%s", pieces[next_random(&seed, QN_COUNT(pieces))]);
            }

            char whole[2 * SUMMARY_SIZE];
            char split[2 * SUMMARY_SIZE];
            scan_in_two(rules, text, 0, whole);
            scan_in_two(rules, text, qn_utf8_valid_length(text, next_random(&seed, (uint32_t)size)), split);
            assert_string_equal(split, whole);
        }
        close_bench(&bench);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_calls_come_back_as_each_template_was_given_them),
        cmocka_unit_test(test_a_reply_may_be_cut_anywhere),
        cmocka_unit_test(test_json_calls_in_their_variety),
        cmocka_unit_test(test_what_is_no_call_stays_text),
        cmocka_unit_test(test_tags_take_their_types_from_the_schema),
        cmocka_unit_test(test_the_other_formats_in_their_variety),
        cmocka_unit_test(test_a_call_in_reasoning_counts_only_if_the_reply_ends_with_it),
        cmocka_unit_test(test_think_tags_may_be_plain_text),
        cmocka_unit_test(test_how_a_reply_with_calls_finishes),
        cmocka_unit_test(test_a_reply_ends_at_the_limit_of_calls),
        cmocka_unit_test(test_jumbled_replies_give_valid_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
