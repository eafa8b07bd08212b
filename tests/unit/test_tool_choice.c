// tool_choice and strict tools. A request's grammar must take what real templates write, and whatever it takes must be
// read back as calls that follow their schemas.
#include <string.h>

#include "base/checked.h"
#include "engine/scheduler/queue.h"
#include "support/tool_testing.h"

#define WRITE(strict)                                                                                                  \
    "{'type': 'function', 'function': {'name': 'write', 'description': 'A', 'strict': " strict ", 'parameters': "      \
    "{'type': 'object', 'additionalProperties': false, 'required': ['text', 'size'], 'properties': {"                  \
    "'text': {'type': 'string', 'maxLength': 8}, 'size': {'type': 'integer', 'minimum': -9, 'maximum': 99}, "          \
    "'modes': {'type': 'array', 'maxItems': 2, 'items': {'enum': ['a', '1']}}}}}}"
#define TOOLS(strict)                                                                                                  \
    "[" WRITE(strict) ", {'type': 'function', 'function': {'name': 'clock.now-1', 'description': 'B'}}]"
#define ARGUMENTS(size) "{'size': " size ", 'modes': ['1'], 'text': ' é\\n\\'<'}"
#define UNENFORCEABLE "'parameters': {'properties': {'a': {'type': 'string', 'pattern': '(a)\\\\1'}}}"

enum {
    LONGEST_WALK = 600,
    FIRST_MARKER = 14,
    MARKER_COUNT = 10,
};

static quern_request_options choosing(const char *tools, quern_tool_choice choice, const char *name) {
    quern_request_options options = tool_request(json(tools));
    options.tool_choice = choice;
    options.tool_name = name;
    return options;
}

// Whether the request may give this reply, up to its first token that ends one.
static bool accepts(const tool_bench *bench, quern_request_options options, const char *reply) {
    int32_t *tokens = NULL;
    size_t count = 0;
    assert_int_equal(quern_tokenize(bench->model, reply, strlen(reply), 0, &tokens, &count, NULL), QUERN_OK);
    quern_request *request = submit(bench->engine, &options);
    qn_token_matcher *matcher = request->constraint.matcher;

    bool is_taken = true;
    for (size_t i = 0; matcher && is_taken && i < count && !qn_tokenizer_is_end(bench->model->tokenizer, tokens[i]);
         i++) {
        is_taken = qn_token_matcher_take(matcher, tokens[i]);
    }
    is_taken = !matcher || (is_taken && qn_token_matcher_may_end(matcher));
    quern_request_release(request);
    quern_free(tokens);
    return is_taken;
}

// Nemo's template writes an id after the arguments, which the model is spared.
static void remove_ids(char *reply) {
    const size_t size = strlen(", \"id\": \"abcdefghi\"");
    for (char *id = strstr(reply, ", \"id\""); id; id = strstr(id, ", \"id\"")) {
        memmove(id, id + size, strlen(id + size) + 1);
    }
}

static void test_each_choice_takes_the_replies_that_it_should(void **state) {
    (void)state;
    const tool_family *family = NULL;
    for (size_t i = 0; (family = family_at(i))->writes_calls; i++) {
        tool_bench bench = open_bench(family);
        char *good = write_reply(&bench, family, TOOLS("true"), ARGUMENTS("12"));
        char *bad = write_reply(&bench, family, TOOLS("true"), ARGUMENTS("100"));
        remove_ids(good);
        remove_ids(bad);
        const char *text = strstr(family->name, "3.5")            ? "Hm</think>Hello"
                           : strcmp(family->name, "gpt-oss") == 0 ? "<|channel|>final<|message|>Hello"
                                                                  : "Hello";

        const struct {
            quern_request_options options;
            bool takes[3];
        } cases[] = {
            {choosing(TOOLS("false"), QUERN_TOOL_CHOICE_AUTO, NULL), {true, true, true}},
            {choosing(TOOLS("true"), QUERN_TOOL_CHOICE_AUTO, NULL), {true, false, true}},
            {choosing(TOOLS("false"), QUERN_TOOL_CHOICE_REQUIRED, NULL), {true, false, false}},
            {choosing(TOOLS("false"), QUERN_TOOL_CHOICE_REQUIRED, "write"), {family->has_one_call, false, false}},
            {choosing(TOOLS("false"), QUERN_TOOL_CHOICE_REQUIRED, "clock.now-1"), {false, false, false}},
            {choosing(TOOLS("false"), QUERN_TOOL_CHOICE_NONE, NULL), {false, false, true}},
        };
        const char *replies[] = {good, bad, text};
        for (size_t row = 0; row < QN_COUNT(cases); row++) {
            for (size_t reply = 0; reply < QN_COUNT(replies); reply++) {
                if (accepts(&bench, cases[row].options, replies[reply]) != cases[row].takes[reply]) {
                    fail_msg("%s, case %zu: wrong about\n%s", family->name, row, replies[reply]);
                }
            }
        }
        quern_free(good);
        quern_free(bad);
        close_bench(&bench);
    }
}

static void test_reasoning_stays_free_and_a_schema_may_answer(void **state) {
    (void)state;
#define CLOCK "<tool_call>\n{\"name\": \"clock.now-1\", \"arguments\": {}}\n</tool_call>"
    static const char *const names[] = {"qwen3", "qwen3-spelled"};
    for (size_t i = 0; i < QN_COUNT(names); i++) {
        tool_bench bench = open_bench(family_named(names[i]));
        quern_request_options options = choosing(TOOLS("false"), QUERN_TOOL_CHOICE_REQUIRED, NULL);
        assert_true(accepts(&bench, options, "<think>Not <tool_call>{}, but</think>\n\n" CLOCK "\n"));
        assert_true(accepts(&bench, options, "<think>Hm " CLOCK));
        assert_false(accepts(&bench, options, "<think>Hm"));
        assert_false(accepts(&bench, options, "<think>" CLOCK "</think>"));
        assert_false(accepts(&bench, options, "So " CLOCK));

        options.tool_choice = QUERN_TOOL_CHOICE_AUTO;
        options.json_schema = "{\"type\": \"boolean\"}";
        assert_true(accepts(&bench, options, "<think>Hm</think>true"));
        assert_true(accepts(&bench, options, CLOCK));
        assert_false(accepts(&bench, options, "Hello"));
        options.tool_choice = QUERN_TOOL_CHOICE_NONE;
        assert_true(accepts(&bench, options, "true"));
        assert_false(accepts(&bench, options, CLOCK));
        close_bench(&bench);
    }
}

static void test_a_strict_tool_is_enforced_however_its_call_begins(void **state) {
    (void)state;
    static const struct {
        const char *family;
        const char *start;
        const char *end;
    } cases[] = {
        {"granite3", "<tool_call>[{'name': 'write', 'arguments': {'text': '', 'size': ", "}}]"},
        {"llama", "{'type': 'function', 'name': 'write', 'parameters': {'text': '', 'size': ", "}}"},
        {"qwen3-coder", "So <function=write>\n<parameter=text>\n\n</parameter>\n<parameter=size>\n",
         "\n</parameter>\n</function>\n</tool_call>"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        tool_bench bench = open_bench(family_named(cases[i].family));
        quern_request_options options = choosing(TOOLS("true"), QUERN_TOOL_CHOICE_AUTO, NULL);
        char reply[256];
        qn_print(reply, sizeof reply, "%s100%s", json(cases[i].start), cases[i].end);
        assert_false(accepts(&bench, options, reply));
        qn_print(reply, sizeof reply, "%s10%s", json(cases[i].start), cases[i].end);
        assert_true(accepts(&bench, options, reply));

        quern_request *request = submit(bench.engine, &options);
        for (const char *byte = reply; *byte; byte++) {
            qn_reply_add(&request->reply, *byte);
        }
        quern_tool_call call;
        assert_true(quern_request_get_tool_call(request, 0, &call, sizeof call));
        assert_same_json(call.arguments, json("{'text': '', 'size': 10}"));
        close_bench(&bench);
    }
}

// Passes a reply through the request's grammar, if it has one, and its reader. NULL if the grammar does not allow it.
static quern_request *reply_with(const tool_bench *bench, const quern_request_options *options, const char *reply) {
    quern_request *request = submit(bench->engine, options);
    qn_token_matcher *matcher = request->constraint.matcher;
    for (const char *byte = reply; *byte; byte++) {
        if (matcher && !qn_token_matcher_take(matcher, *byte)) {
            return NULL;
        }
        qn_reply_add(&request->reply, *byte);
    }
    qn_request_finish(request, QUERN_FINISH_END);
    return !matcher || qn_token_matcher_may_end(matcher) ? request : NULL;
}

// The arguments that `value` gives as the parameter "a" of a call of "f" in tags; NULL if it is not allowed.
static const char *read_tagged(const tool_bench *bench, const char *tools, const char *value) {
    char reply[256];
    qn_print(reply, sizeof reply,
             "<tool_call>\n<function=f>\n<parameter=a>\n%s\n</parameter>\n</function>\n</tool_call>", value);
    quern_request_options options = tool_request(tools);
    quern_request *request = reply_with(bench, &options, reply);
    quern_tool_call call = {0};
    assert_true(!request || quern_request_get_tool_call(request, 0, &call, sizeof call));
    return call.arguments;
}

static void test_a_value_in_tags_is_read_as_what_its_grammar_took_it_for(void **state) {
    (void)state;
#define A(schema) "{'required': ['a'], 'properties': {'a': " schema "}}"
#define SMALL_OR_TEXT A("{'anyOf': [{'type': 'string'}, {'type': 'integer', 'maximum': 10}]}")
    static const struct {
        const char *parameters;
        const char *text;
        const char *value; // NULL if the text is not allowed
    } cases[] = {
        {"{'additionalProperties': {'type': 'string'}}", "123", "'123'"},
        {"{'patternProperties': {'^a': {'type': 'string'}}}", "true", "'true'"},
        {"{'allOf': [" A("{'type': 'string'}") "]}", "123", "'123'"},
        {"{'enum': [{'a': '1'}]}", "1", "'1'"},
        {SMALL_OR_TEXT, "123", "'123'"},
        {SMALL_OR_TEXT, "1.5", "'1.5'"},
        {SMALL_OR_TEXT, " 7", "' 7'"},
        {SMALL_OR_TEXT, "7", "7"},
        {A("{'enum': ['1', 2, 'true', false]}"), "1", "'1'"},
        {A("{'enum': ['1', 2, 'true', false]}"), "2", "2"},
        {A("{'enum': ['1', 2, 'true', false]}"), "true", "'true'"},
        {A("{'type': ['string', 'null'], 'maxLength': 1}"), "None", "null"},
        {A("{'type': 'boolean'}"), "True", "true"},
        {A("{'type': ['string', 'array'], 'items': {'type': 'null'}}"), "[null]", "[null]"},
        {A("{'type': ['string', 'array'], 'items': {'type': 'null'}}"), "[1]", NULL},
        {A("{}"), "[1", "'[1'"},
        {"{'anyOf': [" A("{'type': 'string'}") ", {'required': ['b'], 'allOf': [" A("{'const': 1}") "]}]}", "1", NULL},
        {"{'anyOf': [" A("{'const': 'x'}") ", {'additionalProperties': {'type': 'integer'}}]}", "1", NULL},
    };
    tool_bench bench = open_bench(family_named("qwen3-coder"));
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        char text[512];
        qn_print(text, sizeof text, "[{'name': 'f', 'strict': true, 'parameters': %s}]", cases[i].parameters);
        const char *arguments = read_tagged(&bench, json(text), cases[i].text);
        if (!arguments != !cases[i].value) {
            fail_msg("case %zu gave %s", i, arguments ? arguments : "no call");
        } else if (arguments) {
            qn_print(text, sizeof text, "{'a': %s}", cases[i].value);
            assert_same_json(arguments, json(text));
        }
    }

    const char *unchecked = json("[{'name': 'f', 'parameters': {'allOf': [" A("{'type': 'string'}") "]}}]");
    assert_same_json(read_tagged(&bench, unchecked, "123"), json("{'a': '123'}"));
    close_bench(&bench);
}

static void test_a_string_in_a_schemas_answer_is_no_call(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"qwen3-coder", "{'a': 'use <function=write> here'}"},
        {"devstral", "['[TOOL_CALLS]write[ARGS]{}']"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        tool_bench bench = open_bench(family_named(cases[i][0]));
        quern_request_options options = choosing(TOOLS("false"), QUERN_TOOL_CHOICE_AUTO, NULL);
        options.json_schema = "{}";
        quern_request *request = reply_with(&bench, &options, json(cases[i][1]));
        assert_non_null(request);
        assert_int_equal(result_of(request).tool_call_count, 0);
        assert_string_equal(result_of(request).text, json(cases[i][1]));
        close_bench(&bench);
    }
}

static void test_no_reasoning_opens_once_the_template_has_ruled_it_out(void **state) {
    (void)state;
    tool_family silent = *family_named("qwen3");
    silent.source = family_named("qwen3-coder")->source;
    const tool_family *families[] = {family_named("qwen3"), family_named("qwen3-spelled"), &silent};
    for (size_t i = 0; i < QN_COUNT(families); i++) {
        tool_bench bench = open_bench(families[i]);
        quern_request_options options = tool_request(NULL);
        options.json_schema = "{}";
        assert_int_equal(accepts(&bench, options, "<think>Hm</think>1"), families[i] != &silent);
        options.template_kwargs_json = "{\"enable_thinking\": false}";
        assert_false(accepts(&bench, options, "<think>Hm</think>1"));
        assert_true(accepts(&bench, options, "1"));

        options.tools_json = json(TOOLS("false"));
        options.tool_choice = QUERN_TOOL_CHOICE_REQUIRED;
        assert_false(accepts(&bench, options, "<think>Hm " CLOCK));
        close_bench(&bench);
    }
}

static void test_a_schemas_answer_goes_on_from_a_prefill(void **state) {
    (void)state;
#define PREFILL(text) json("[" QUESTION ", {'role': 'assistant', 'content': '" text "'}]")
    tool_bench bench = open_bench(family_named("qwen3"));
    for (int has_tools = 0; has_tools < 2; has_tools++) {
        quern_request_options options = tool_request(has_tools ? json(TOOLS("false")) : NULL);
        options.json_schema = json("{'const': [1, 2]}");
        options.messages_json = PREFILL("\\n[1");
        assert_true(accepts(&bench, options, ", 2]"));
        assert_false(accepts(&bench, options, "[1, 2]"));
        assert_false(accepts(&bench, options, CLOCK));

        quern_error error;
        quern_request *request = NULL;
        options.messages_json = PREFILL("[2");
        assert_int_equal(quern_engine_submit(bench.engine, &options, &request, &error), QUERN_ERROR_ARGUMENT);
        assert_refused(false, &error, "at byte 1");
    }
    close_bench(&bench);
}

// ---- Any reply that is allowed --------------------------------------------------------------------------------------

static void assert_follows_schema(const quern_tool_call *call) {
    assert_true(call->is_complete);
    if (strcmp(call->name, "clock.now-1") == 0) {
        assert_same_json(call->arguments, "{}");
        return;
    }
    assert_string_equal(call->name, "write");

    quern_error error;
    json_object *arguments = qn_json_parse_object(call->arguments, call->arguments_size, 0, &error);
    assert_succeeded(arguments != NULL, &error);
    json_object *text = qn_json_member(arguments, "text");
    json_object *modes = qn_json_member(arguments, "modes");
    int64_t size = 0;
    assert_succeeded(qn_json_as_integer(qn_json_member(arguments, "size"), "size", -9, 99, &size, &error), &error);
    assert_int_equal(json_object_object_length(arguments), 2 + (modes != NULL));

    size_t characters = 0;
    assert_true(json_object_is_type(text, json_type_string));
    for (int i = 0; i < json_object_get_string_len(text); i++) {
        characters += (json_object_get_string(text)[i] & 0xC0) != 0x80;
    }
    assert_in_range(characters, 0, 8);
    assert_true(!modes || (json_object_is_type(modes, json_type_array) && json_object_array_length(modes) <= 2));
    for (size_t i = 0; modes && i < json_object_array_length(modes); i++) {
        const char *mode = json_object_to_json_string(json_object_array_get_idx(modes, i));
        assert_true(strcmp(mode, "\"a\"") == 0 || strcmp(mode, "\"1\"") == 0);
    }
    json_object_put(arguments);
}

// Markers and the end come more often than their share, so that free text ends.
static int32_t draw_allowed(qn_token_matcher *matcher, uint64_t *seed) {
    for (int tries = 0; tries < 100000; tries++) {
        uint32_t kind = next_random(seed, 40);
        uint32_t token = kind == 0  ? TINY_IM_END
                         : kind < 5 ? FIRST_MARKER + next_random(seed, MARKER_COUNT)
                                    : next_random(seed, 256);
        if (qn_token_matcher_allows(matcher, (int32_t)token)) {
            return (int32_t)token;
        }
    }
    fail_msg("no token may come next");
    return QN_NO_TOKEN;
}

// Whether the reply ended.
static bool walk(const tool_bench *bench, const quern_request_options *options, uint64_t *seed) {
    quern_request *request = submit(bench->engine, options);
    quern_finish finish = QUERN_FINISH_NONE;
    for (int i = 0; i < LONGEST_WALK && !finish; i++) {
        // Chance would never spell the end of the reasoning.
        const qn_splitter *splitter = &request->reply.splitter;
        bool closes =
            splitter->is_spelled && splitter->part == QN_PART_REASONING && splitter->has_text[QN_PART_REASONING];
        closes = closes && qn_token_matcher_allows(request->constraint.matcher, '<');
        int32_t token = closes ? "</think>"[splitter->held_size] : draw_allowed(request->constraint.matcher, seed);
        assert_true(qn_token_matcher_take(request->constraint.matcher, token));
        finish = qn_tokenizer_is_end(bench->model->tokenizer, token) ? QUERN_FINISH_END
                                                                     : qn_reply_add(&request->reply, token);
    }
    qn_request_finish(request, finish ? finish : QUERN_FINISH_LENGTH);

    quern_result result = result_of(request);
    quern_tool_call call;
    for (size_t i = 0; finish && quern_request_get_tool_call(request, i, &call, sizeof call); i++) {
        assert_follows_schema(&call);
        assert_string_equal(call.name, options->tool_name ? options->tool_name : call.name);
    }
    if (finish && options->tool_choice == QUERN_TOOL_CHOICE_REQUIRED) {
        assert_in_range(result.tool_call_count, 1, options->single_tool_call ? 1 : LONGEST_WALK);
        assert_string_equal(result.text, "");
    }
    quern_request_release(request);
    return finish != QUERN_FINISH_NONE;
}

static void test_random_replies_are_read_back_as_valid_calls(void **state) {
    (void)state;
    uint64_t seed = 1;
    const tool_family *family = NULL;
    for (size_t i = 0; (family = family_at(i)); i++) {
        tool_bench bench = open_bench(family);
        int ended = 0;
        for (int trial = 0; trial < 12; trial++) {
            quern_tool_choice choice = trial % 4 == 3 ? QUERN_TOOL_CHOICE_AUTO : QUERN_TOOL_CHOICE_REQUIRED;
            quern_request_options options = choosing(TOOLS("true"), choice, trial % 4 == 1 ? "write" : NULL);
            options.single_tool_call = trial % 4 == 2;
            if (trial >= 8) {
                options.messages_json = "[" QUESTION ", {\"role\": \"assistant\", \"content\": \"So:\"}]";
            }
            ended += walk(&bench, &options, &seed);
        }
        if (ended < 10) {
            fail_msg("%s: only %d replies ended", family->name, ended);
        }
        close_bench(&bench);
    }
}

static void test_a_model_with_random_weights_calls_the_named_tool(void **state) {
    (void)state;
    tool_bench bench = open_bench(family_named("phi"));
    quern_request_options options = choosing(TOOLS("false"), QUERN_TOOL_CHOICE_REQUIRED, "write");
    quern_request *request = submit(bench.engine, &options);
    run_until_idle(bench.engine);

    quern_tool_call call;
    assert_int_equal(result_of(request).finish, QUERN_FINISH_END);
    assert_true(quern_request_get_tool_call(request, 0, &call, sizeof call));
    assert_string_equal(call.name, "write");
    assert_follows_schema(&call);
    assert_false(quern_request_get_tool_call(request, 1, &call, sizeof call));
    close_bench(&bench);
}

// ---- Submitting -----------------------------------------------------------------------------------------------------

static void test_what_cannot_be_done_is_refused_by_name(void **state) {
    (void)state;
    const struct {
        quern_request_options options;
        quern_status status;
        const char *words;
    } cases[] = {
        {choosing("[{'name': 'f', 'strict': true, " UNENFORCEABLE "}]", QUERN_TOOL_CHOICE_AUTO, NULL),
         QUERN_ERROR_UNSUPPORTED, "pattern"},
        {choosing("[{'name': 'f', 'strict': true, 'parameters': {'type': 'string'}}]", QUERN_TOOL_CHOICE_AUTO, NULL),
         QUERN_ERROR_ARGUMENT, "the tool f"},
        {choosing("[{'name': 'f', " UNENFORCEABLE "}]", QUERN_TOOL_CHOICE_REQUIRED, NULL), QUERN_OK, NULL},
        {choosing("[{'name': 'f'}]", QUERN_TOOL_CHOICE_REQUIRED, "g"), QUERN_ERROR_ARGUMENT, "\"g\""},
        {choosing("[{'name': 'f'}]", QUERN_TOOL_CHOICE_AUTO, "f"), QUERN_ERROR_ARGUMENT, "tool_name"},
        {choosing("[]", QUERN_TOOL_CHOICE_REQUIRED, NULL), QUERN_ERROR_ARGUMENT, "no tools"},
        {choosing("[]", QUERN_TOOL_CHOICE_NONE, NULL), QUERN_OK, NULL},
    };
    tool_bench bench = open_bench(family_named("strict-turns"));
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        quern_error error;
        quern_request *request = NULL;
        assert_int_equal(quern_engine_submit(bench.engine, &cases[i].options, &request, &error), cases[i].status);
        if (cases[i].words) {
            assert_refused(false, &error, cases[i].words);
        }
    }
    close_bench(&bench);
}

static void test_a_strict_tool_is_refused_if_its_key_could_not_be_read_back(void **state) {
    (void)state;
    static const struct {
        const char *family;
        const char *strict;
        int size;
        bool is_refused;
    } cases[] = {
        {"qwen3-coder", "true", 128, false}, {"qwen3-coder", "true", 129, true}, {"qwen3-coder", "false", 129, false},
        {"gemma4", "true", 128, false},      {"gemma4", "true", 129, true},      {"qwen2.5", "true", 129, false},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        char tools[512];
        qn_print(tools, sizeof tools,
                 "[{'type': 'function', 'function': {'name': 'f', 'description': 'A', 'strict': %s, 'parameters': "
                 "{'type': 'object', 'properties': {'%0*d': {'type': 'integer'}}}}}]",
                 cases[i].strict, cases[i].size, 0);
        tool_bench bench = open_bench(family_named(cases[i].family));
        quern_request_options options = choosing(tools, QUERN_TOOL_CHOICE_REQUIRED, NULL);
        quern_request *request = NULL;
        quern_error error;
        bool is_taken = quern_engine_submit(bench.engine, &options, &request, &error) == QUERN_OK;
        if (cases[i].is_refused) {
            assert_refused(is_taken, &error, "more than 128 bytes");
        } else {
            assert_succeeded(is_taken, &error);
            quern_request_release(request);
        }
        close_bench(&bench);
    }
}

static void test_many_tools_with_long_strings_are_accepted(void **state) {
    (void)state;
    qn_bytes tools = {0};
    for (int i = 0; i < 30; i++) {
        qn_bytes_print(
            &tools, NULL,
            "%s{\"type\": \"function\", \"function\": {\"name\": \"tool%d\", \"strict\": true, \"parameters\": "
            "{\"type\": \"object\", \"properties\": {\"a\": {\"type\": \"string\", \"maxLength\": 65536}}}}}%s",
            i == 0 ? "[" : ", ", i, i == 29 ? "]" : "");
    }
    static const char *const names[] = {"qwen3", "qwen3.5", "llama", "gemma4", "gpt-oss"};
    for (size_t i = 0; i < QN_COUNT(names); i++) {
        tool_bench bench = open_bench(family_named(names[i]));
        quern_request_options options = tool_request(tools.data);
        assert_non_null(submit(bench.engine, &options)->constraint.matcher);
        close_bench(&bench);
    }
    qn_bytes_release(&tools);
}

// The template shows only the first tool, so that many fit the context.
static tool_bench open_terse_bench(void) {
    tool_family terse = *family_named("qwen3-coder");
    terse.source = "{{ tools[0].name or tools[0].function.name }}{% for m in messages %}{{ m.content }}"
                   "{% for c in m.tool_calls %}<tool_call>\n<function={{ c.function.name }}>\n"
                   "<parameter=key>{{ c.function.arguments.key }}{% endfor %}{% endfor %}";
    return open_bench(&terse);
}

// Each of the lenient tools has 2^30 cases.
static void test_lenient_tools_keep_their_keys_and_starve_no_other(void **state) {
    (void)state;
    qn_bytes tools = {0};
    assert_true(qn_bytes_print(&tools, NULL, "["));
    for (int i = 0; i < 12; i++) {
        assert_true(qn_bytes_print(&tools, NULL, json("{'name': 't%d', 'parameters': {'allOf': [{}"), i));
        for (int part = 0; part < 30; part++) {
            assert_true(qn_bytes_print(&tools, NULL, "%s", json(", {'anyOf': [{}, {}]}")));
        }
        assert_true(qn_bytes_print(&tools, NULL, "%s", json(", " A("{'type': 'integer'}") "]}}, ")));
    }
    assert_true(
        qn_bytes_print(&tools, NULL, "%s",
                       json("{'name': 'f', 'parameters': " A(
                           "{'type': 'string', 'format': 'date'}") "}, "
                                                                   "{'name': 'g', 'strict': true, 'parameters': " A(
                                                                       "{'format': 'email'}") "}]")));

    tool_bench bench = open_terse_bench();
    assert_non_null(read_tagged(&bench, tools.data, "2024-02-29"));
    assert_null(read_tagged(&bench, tools.data, "2023-02-29"));
#define CALL_OF(name, members) "<tool_call>\n<function=" name ">\n" members "</function>\n</tool_call>"
    quern_request_options options = tool_request(tools.data);
    assert_true(accepts(&bench, options, CALL_OF("t11", "<parameter=a>\n1\n</parameter>\n")));
    assert_false(accepts(&bench, options, CALL_OF("t11", "<parameter=a>\nx\n</parameter>\n")));
    assert_false(accepts(&bench, options, CALL_OF("t11", "")));
    close_bench(&bench);
    qn_bytes_release(&tools);
}

// The types of 1,000 properties, each with 2,000 cases to look through, are more than the budget pays for.
static void test_tools_that_nothing_enforces_are_read_within_a_budget(void **state) {
    (void)state;
    tool_bench bench = open_terse_bench();
    for (int count = 1; count <= 1000; count += 999) {
        qn_bytes tools = {0};
        assert_true(
            qn_bytes_print(&tools, NULL, "%s", json("[{'name': 'f', 'parameters': {'$defs': {'d': {'anyOf': [")));
        for (int i = 0; i < 2000; i++) {
            assert_true(qn_bytes_print(&tools, NULL, "%s%s", i ? "," : "", json("{'type': 'string'}")));
        }
        assert_true(qn_bytes_print(&tools, NULL, "%s", json("]}}, 'properties': {'b': {'type': 'string'}")));
        for (int i = 0; i < count; i++) {
            assert_true(qn_bytes_print(&tools, NULL, json(", '%.*da': {'$ref': '#/$defs/d'}"), 0, i));
        }
        assert_true(qn_bytes_print(&tools, NULL, "}}}]"));
        assert_same_json(read_tagged(&bench, tools.data, "1"), json(count == 1 ? "{'a': '1'}" : "{'a': 1}"));
        qn_bytes_release(&tools);
    }
    close_bench(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_choice_takes_the_replies_that_it_should),
        cmocka_unit_test(test_reasoning_stays_free_and_a_schema_may_answer),
        cmocka_unit_test(test_a_strict_tool_is_enforced_however_its_call_begins),
        cmocka_unit_test(test_a_value_in_tags_is_read_as_what_its_grammar_took_it_for),
        cmocka_unit_test(test_a_string_in_a_schemas_answer_is_no_call),
        cmocka_unit_test(test_no_reasoning_opens_once_the_template_has_ruled_it_out),
        cmocka_unit_test(test_a_schemas_answer_goes_on_from_a_prefill),
        cmocka_unit_test(test_random_replies_are_read_back_as_valid_calls),
        cmocka_unit_test(test_a_model_with_random_weights_calls_the_named_tool),
        cmocka_unit_test(test_what_cannot_be_done_is_refused_by_name),
        cmocka_unit_test(test_a_strict_tool_is_refused_if_its_key_could_not_be_read_back),
        cmocka_unit_test(test_many_tools_with_long_strings_are_accepted),
        cmocka_unit_test(test_lenient_tools_keep_their_keys_and_starve_no_other),
        cmocka_unit_test(test_tools_that_nothing_enforces_are_read_within_a_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
