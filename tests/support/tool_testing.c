// The families that have a format for tool calls.
#include "support/tool_testing.h"

#include <string.h>

#include "base/checked.h"
#include "base/json.h"

enum {
    LONGEST_JSON = 4096
};

static const vocabulary plain = {{NULL}, {NULL}};
static const vocabulary qwen = {{NULL}, {"<think>", "</think>", "<tool_call>", "</tool_call>"}};
static const vocabulary granite = {{"<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>", "<|tool_call|>"},
                                   {NULL}};
static const vocabulary granite4 = {
    {"<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>", "<tool_call>", "</tool_call>"}, {NULL}};
static const vocabulary llama = {{"<|python_tag|>", "<|eot_id|>"}, {NULL}};
static const vocabulary mistral = {{"[INST]", "[/INST]", "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]", "[THINK]", "[/THINK]"},
                                   {NULL}};
static const vocabulary gemma = {{"<|turn>", "<turn|>", "<|tool_response>"},
                                 {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>"}};
static const vocabulary gemma_controls = {
    {"<|turn>", "<turn|>", "<|tool_response>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>"},
    {NULL}};
static const vocabulary harmony = {
    {"<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|return|>", "<|call|>"}, {NULL}};

// Meta's licence keeps Llama's template out of the test files. This one writes calls in the same way.
static const char llama_like[] =
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}{{ m.role }}:\n"
    "{% if 'tool_calls' in m %}{% if m.tool_calls | length != 1 %}{{ raise_exception('One call at a time') }}{% endif "
    "%}"
    "{% set f = m.tool_calls[0].function %}{\"name\": \"{{ f.name }}\", \"parameters\": {{ f.arguments | tojson }}}"
    "{% else %}{{ m.content }}{% endif %}<|eot_id|>{% endfor %}{% if add_generation_prompt %}assistant:\n{% endif %}";

// As Mistral 7B v0.3's, which has a space after its marker.
static const char mistral_7b_like[] =
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}{% if m.tool_calls %}[TOOL_CALLS] "
    "{{ m.tool_calls | map(attribute='function') | list | tojson }}{{ eos_token }}{% elif m.role == 'assistant' %}"
    "{{ m.content + eos_token }}{% else %}[INST] {{ m.content }}[/INST]{% endif %}{% endfor %}";

// As Gemma 2's: no system message, no tools, and turns that alternate.
static const char strict_turns[] = "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ "
                                   "raise_exception('Out of turn') }}"
                                   "{% endif %}<|im_start|>{{ m.role + '\n' + m.content | trim }}<|im_end|>{% endfor %}"
                                   "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

static const tool_family families[] = {
    {"qwen2.5", "Qwen-Qwen2.5-7B-Instruct", &plain, true, false},
    {"qwen3", "Qwen-Qwen3-0.6B", &qwen, true, false},
    {"qwen3-spelled", "Qwen-Qwen3-0.6B", &plain, true, false},
    {"granite4.0", "ibm-granite-granite-4.0", &granite4, true, false},
    {"granite4.1", "ibm-granite-granite-4.1", &granite4, true, false},
    {"qwen3-coder", "Qwen3-Coder", &plain, true, false},
    {"qwen3.5", "Qwen3.5-4B", &qwen, true, false},
    {"qwen3.5-spelled", "Qwen3.5-4B", &plain, true, false},
    {"llama", llama_like, &llama, true, true},
    {"mistral-7b", mistral_7b_like, &mistral, true, false},
    {"nemo", "mistralai-Mistral-Nemo-Instruct-2407", &mistral, true, false},
    {"mistral-small", "Mistral-Small-3.2-24B-Instruct-2506", &mistral, true, false},
    {"ministral", "mistralai-Ministral-3-14B-Reasoning-2512", &mistral, true, false},
    {"devstral", "unsloth-mistral-Devstral-Small-2507", &plain, true, false},
    {"gemma4", "google-gemma-4-31B-it", &gemma, true, false},
    {"gemma4-controls", "google-gemma-4-31B-it-interleaved", &gemma_controls, true, false},
    {"gpt-oss", "openai-gpt-oss-120b", &harmony, true, true},
    {"granite3", "ibm-granite-granite-3.3-2B-Instruct", &granite, false, false},
    {"smollm3", "HuggingFaceTB-SmolLM3-3B", &qwen, false, false},
    {"phi", "microsoft-Phi-3.5-mini-instruct", &plain, false, false},
    {"strict-turns", strict_turns, &plain, false, false},
    {"unknown", "GLM-4.6", &plain, false, false},
};

const tool_family *family_at(size_t index) {
    return index < QN_COUNT(families) ? &families[index] : NULL;
}

const tool_family *family_named(const char *name) {
    size_t index = 0;
    while (index + 1 < QN_COUNT(families) && strcmp(families[index].name, name) != 0) {
        index++;
    }
    assert_string_equal(families[index].name, name);
    return &families[index];
}

tool_bench open_bench(const tool_family *family) {
    qn_bytes source = read_template(family->source); // first, since it may skip the test
    qn_bytes_release(&source);
    quern_model *model = open_with("aligned", family->added);
    return (tool_bench){model, engine_with_template(model, family->source, 16 * TINY_CONTEXT)};
}

void close_bench(tool_bench *bench) {
    quern_engine_destroy(bench->engine);
    quern_model_close(bench->model);
}

quern_request_options tool_request(const char *tools) {
    quern_request_options options = token_request(NULL, 0, TINY_CONTEXT);
    options.messages_json = "[" QUESTION "]";
    options.tools_json = tools;
    options.template_kwargs_json = "{\"enable_thinking\": true}";
    options.parse_tool_calls = true;
    options.ignore_eos = false;
    return options;
}

static char *render(const tool_bench *bench, const tool_family *family, const char *tools, const char *message) {
    char variables[LONGEST_JSON];
    qn_print(variables, sizeof variables,
             "{'messages': [" QUESTION "%s%s], 'tools': %s, 'enable_thinking': true, 'bos_token': '', "
             "'add_generation_prompt': %s}",
             *message ? ", " : "", message, tools, *message ? "false" : "true");

    quern_error error;
    char *text = NULL;
    qn_bytes source = read_template(family->source);
    quern_status status = quern_render_template(bench->model, source.data, json(variables), &text, NULL, &error);
    assert_succeeded(status == QUERN_OK, &error);
    qn_bytes_release(&source);
    return text;
}

char *write_reply(const tool_bench *bench, const tool_family *family, const char *tools, const char *arguments) {
    char message[LONGEST_JSON];
    qn_print(message, sizeof message,
             "{'role': 'assistant', 'content': '', 'tool_calls': [{'id': 'abcdefghi', 'type': 'function', 'function': "
             "{'name': 'write', 'arguments': %s}}%s]}",
             arguments,
             family->has_one_call ? "" : ", {'id': 'bcdefghij', 'function': {'name': 'clock.now-1', 'arguments': {}}}");
    char *prompt = render(bench, family, tools, "");
    char *whole = render(bench, family, tools, message);
    assert_memory_equal(whole, prompt, strlen(prompt));
    memmove(whole, whole + strlen(prompt), strlen(whole) - strlen(prompt) + 1);
    quern_free(prompt);
    return whole;
}

const char *json(const char *text) {
    static char copies[16][LONGEST_JSON];
    static size_t next;
    char *copy = copies[next++ % QN_COUNT(copies)];
    assert_true(strlen(text) < sizeof *copies);
    memcpy(copy, text, strlen(text) + 1);
    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    return copy;
}

void assert_same_json(const char *text, const char *expected) {
    quern_error error;
    json_object *wanted = NULL;
    json_object *found = NULL;
    assert_succeeded(qn_json_parse(expected, strlen(expected), &wanted, &error), &error);
    if (!qn_json_parse(text, strlen(text), &found, &error) || !json_object_equal(found, wanted)) {
        fail_msg("%s\nis not\n%s", text, expected);
    }
    json_object_put(wanted);
    json_object_put(found);
}
