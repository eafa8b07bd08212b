// The Jinja language against what Jinja2 made of the same templates, and against damaged copies of them.
#include <locale.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "support/engine_testing.h"
#include "support/rendering.h"

static int load_fixture(void **state) {
    qn_bytes text = {0};
    if (qn_file_read_whole(QN_TEST_FIXTURES "/jinja/cases.json", 1 << 20, &text, NULL)) {
        *state = qn_json_parse_object(text.data, text.size, 0, NULL);
    }
    qn_bytes_release(&text);
    return *state ? 0 : -1;
}

static int free_fixture(void **state) {
    json_object_put(*state);
    return 0;
}

static bool render(const json_object *fixture, const char *source, size_t size, qn_chat_prompt *prompt,
                   quern_error *error) {
    qn_chat_template *chat = qn_chat_template_parse(source, size, NULL, 0, error);
    bool rendered = chat && qn_chat_template_render(chat, qn_json_member(fixture, "variables"), prompt, error);
    qn_chat_template_destroy(chat);
    return rendered;
}

static bool agrees(const json_object *fixture, const json_object *pair) {
    const char *source = json_object_get_string(json_object_array_get_idx(pair, 0));
    json_object *expected = json_object_array_get_idx(pair, 1);

    quern_error error = {0};
    qn_chat_prompt prompt = {0};
    bool rendered = render(fixture, source, strlen(source), &prompt, &error);
    bool same = !rendered && !expected && strstr(error.message, "line ");
    if (rendered && expected) {
        same = prompt.text.size == (size_t)json_object_get_string_len(expected) &&
               memcmp(prompt.text.data, json_object_get_string(expected), prompt.text.size) == 0;
    }
    if (!same) {
        print_error("%s\n  gives  %s\n  Jinja2 %s\n", source, rendered ? prompt.text.data : error.message,
                    expected ? json_object_get_string(expected) : "raises");
    }
    qn_chat_prompt_release(&prompt);
    return same;
}

static void renders_as_jinja2_does(void **state) {
    const json_object *cases = qn_json_member(*state, "cases");
    size_t wrong = 0;
    for (size_t i = 0; i < json_object_array_length(cases); i++) {
        wrong += !agrees(*state, json_object_array_get_idx(cases, i));
    }
    assert_true(json_object_array_length(cases) > 300);
    assert_int_equal(wrong, 0);
}

static void ignores_a_german_locale(void **state) {
    if (!setlocale(LC_ALL, "de_DE.UTF-8")) {
        print_message("the locale de_DE.UTF-8 is not installed\n");
        skip();
    }
    assert_string_equal(localeconv()->decimal_point, ",");
    renders_as_jinja2_does(state);

    quern_error error;
    qn_chat_prompt prompt = {0};
    assert_succeeded(test_render("{{ strftime_now('%A').endswith('day') }}", "{}", &prompt, &error), &error);
    assert_string_equal(prompt.text.data, "True");
    qn_chat_prompt_release(&prompt);
    assert_non_null(setlocale(LC_ALL, "C"));
}

static const char *random_source(const json_object *cases, uint64_t *seed) {
    uint32_t count = (uint32_t)json_object_array_length(cases);
    const json_object *pair = json_object_array_get_idx(cases, next_random(seed, count));
    return json_object_get_string(json_object_array_get_idx(pair, 0));
}

// Splices the start of one case to the end of another. The sanitizers do most of the checking.
static void survives_mangled_templates(void **state) {
    const json_object *cases = qn_json_member(*state, "cases");
    qn_chat_prompt prompt = {0};
    uint64_t seed = 1;
    size_t rendered = 0;
    for (int round = 0; round < 10000; round++) {
        const char *start = random_source(cases, &seed);
        const char *end = round % 2 ? start : random_source(cases, &seed);
        char source[512];
        int kept = (int)next_random(&seed, (uint32_t)strlen(start) + 1);
        qn_print(source, sizeof source, "%.*s%s", kept, start, end + next_random(&seed, (uint32_t)strlen(end) + 1));

        quern_error error = {0};
        if (render(*state, source, strlen(source), &prompt, &error)) {
            assert_int_equal(qn_utf8_valid_length(prompt.text.data, prompt.text.size), prompt.text.size);
            rendered++;
        } else {
            assert_true(error.status == QUERN_ERROR_TEMPLATE || error.status == QUERN_ERROR_LIMIT);
        }
    }
    assert_true(rendered > 1000);
    qn_chat_prompt_release(&prompt);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(renders_as_jinja2_does),
        cmocka_unit_test(ignores_a_german_locale),
        cmocka_unit_test(survives_mangled_templates),
    };
    return cmocka_run_group_tests(tests, load_fixture, free_fixture);
}
