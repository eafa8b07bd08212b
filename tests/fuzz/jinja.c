// The target for chat templates. An input is a template's source, which gets the variables of the language's tests
// and a conversation with tools.
#include <string.h>

#include "fuzz/fuzz.h"
#include "text/chat_template.h"

static const char conversation[] =
    "{'add_generation_prompt': true, 'messages': [{'role': 'system', 'content': 'Be brief.'}, "
    "{'role': 'user', 'content': 'é?'}, {'role': 'assistant', 'content': '', 'tool_calls': [{'id': 'abcdefghi', "
    "'type': 'function', 'function': {'name': 'f', 'arguments': {'a': 1}}}]}, "
    "{'role': 'tool', 'content': '2', 'tool_call_id': 'abcdefghi'}], 'tools': [{'type': 'function', 'function': "
    "{'name': 'f', 'description': 'F', 'parameters': {'type': 'object', 'properties': {'a': {'type': 'integer'}}}}}]}";

static json_object *variables;

static void add_template(const qn_bytes *source) {
    fuzz_add_seed(source->data, source->size);
}

static void prepare(void) {
    json_object *fixture = json_object_from_file(QN_TEST_FIXTURES "/jinja/cases.json");
    const json_object *cases = qn_json_member(fixture, "cases");
    for (size_t index = 0; index < json_object_array_length(cases); index++) {
        const char *source =
            json_object_get_string(json_object_array_get_idx(json_object_array_get_idx(cases, index), 0));
        fuzz_add_seed(source, strlen(source));
    }
    fuzz_visit_data("templates/permissive", "3.5*.jinja", add_template);

    variables = json_tokener_parse(conversation);
    json_object_iter variable;
    json_object_object_foreachC(qn_json_member(fixture, "variables"), variable) {
        json_object_object_add(variables, variable.key, json_object_get(variable.val));
    }
    json_object_put(fixture);
}

static void run(const char *data, size_t size) {
    static const qn_chat_token tokens[] = {{"bos_token", "<s>"}, {"eos_token", "</s>"}};
    quern_error error = {0};
    qn_chat_template *chat = size % 8 == 0 ? qn_chat_template_parse_file(data, size, tokens, QN_COUNT(tokens), &error)
                                           : qn_chat_template_parse(data, size, tokens, QN_COUNT(tokens), &error);
    qn_chat_prompt first = {0};
    qn_chat_prompt again = {0};
    if (is_done(chat && qn_chat_template_render(chat, variables, &first, &error), &error)) {
        assert_utf8(first.text.data, first.text.size);
        assert_int_equal(first.origins.size, first.text.size);

        // A render changes neither the template nor the variables.
        assert_succeeded(qn_chat_template_render(chat, variables, &again, &error), &error);
        assert_int_equal(again.text.size, first.text.size);
        assert_memory_equal(again.text.data, first.text.data, first.text.size);
        assert_memory_equal(again.origins.data, first.origins.data, first.text.size);
    }
    qn_chat_prompt_release(&first);
    qn_chat_prompt_release(&again);
    qn_chat_template_destroy(chat);
}

const fuzz_target fuzz_jinja = {"jinja", prepare, run, fuzz_mutate_words, 2000};
