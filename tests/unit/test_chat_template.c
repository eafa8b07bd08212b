// Chat templates: where they are found, the origins of what they render, their errors and their limits.
#include <pthread.h>
#include <string.h>

#include "base/checked.h"
#include "support/file_writer.h"
#include "support/rendering.h"
#include "text/jinja/clock.h"
#include "text/jinja/text.h"

// Compares with text in which each run of the caller's bytes is between « and ».
static void assert_origins(const char *source, const char *variables, const char *expected) {
    quern_error error;
    qn_chat_prompt prompt = {0};
    assert_succeeded(test_render(source, variables, &prompt, &error), &error);

    qn_marked_text text = qn_chat_prompt_view(&prompt);
    qn_bytes shown = {0};
    for (size_t i = 0; i < text.size; i++) {
        bool opens = text.origins[i] == QN_ORIGIN_INPUT && (i == 0 || text.origins[i - 1] != QN_ORIGIN_INPUT);
        bool closes =
            text.origins[i] == QN_ORIGIN_INPUT && (i + 1 == text.size || text.origins[i + 1] != QN_ORIGIN_INPUT);
        assert_true(qn_bytes_print(&shown, NULL, "%s%c%s", opens ? "«" : "", text.text[i], closes ? "»" : ""));
    }
    assert_string_equal(shown.data, expected);
    qn_bytes_release(&shown);
    qn_chat_prompt_release(&prompt);
}

static void origins_survive_every_operation(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{{ bos_token + x ~ '>' }}{{ eos_token is defined }}", "<s>«<é b>»>False"},
        {"{{ ('a' + x + 'z')[::-1] }}{{ ('ab' + x)[1:4] }}", "z«>b é<»ab«<é»"},
        {"{{ ('a' + x)|upper|trim('>') }}", "A«<É B»"},
        {"{{ x.replace(' ', '_') }}|{{ 'a-a'|replace('-', x) }}", "«<é»_«b>»|a«<é b>»a"},
        {"{{ x.split()|join('+') }}", "«<é»+«b>»"},
        {"{{ '[%s %d]' % (x, n) }}{{ '[{:.2}]'.format(x) }}{{ x % () }}", "[«<é b>» «60»][«<é»]«<é b>»"},
        {"{{ '%c' % (n + 0) }}|{{ n|string|int }}", "«<»|«60»"},
        {"{{ x|e }}|{{ x|urlencode }}|{{ [x] }}", "«&lt;é b&gt;»|«%3C%C3%A9%20b%3E»|[«'<é b>'»]"},
        {"{{ {'k': x}|tojson(true) }}", "{\"k\": «\"<\\u00e9 b>\"»}"},
        {"{% for key in d %}[{{ key }}]{% endfor %}{{ d|tojson }}", "[«<k>»]«{\"<k>\"»: «null}»"},
        {"{% macro m(a) %}({{ a }}){% endmacro %}{% set s %}{{ m(x) * 2 }}{% endset %}{{ s }}", "(«<é b>»)(«<é b>»)"},
        {"{{ x|wordwrap(2)|indent(1) }}|{{ strftime_now(x) }}", "«<é»\n «b>»|«<é b>»"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        assert_origins(cases[i][0], "{\"x\": \"<é b>\", \"n\": 60, \"d\": {\"<k>\": null}}", cases[i][1]);
    }
    assert_origins("{{ bos_token }}", "{\"bos_token\": \"<b>\"}", "«<b>»");
}

static void only_known_roles_make_markers(void **state) {
    (void)state;
    assert_origins(
        "{% for m in messages %}{{ '<|' + m['role'] + '|>' + m.content }}{% endfor %}{{ other.role }}",
        "{\"messages\": [{\"role\": \"user\", \"content\": \"user\"}, {\"role\": \"end\", \"content\": \"\"}],"
        "\"other\": {\"role\": \"user\"}}",
        "<|user|>«user»<|«end»|>«user»");
}

static void faults_and_runaways_are_refused_by_name(void **state) {
    (void)state;
    static const struct {
        const char *source;
        const char *variables;
        quern_status status;
        const char *words;
    } cases[] = {
        {"a\r\n\r\n{{ 1 + }}", "{}", QUERN_ERROR_TEMPLATE, "line 3: expected an expression, but found '}}'"},
        {"\n{{ raise_exception('No system') }}", "{}", QUERN_ERROR_TEMPLATE, "line 2: No system"},
        {"{{ 1 ~\n a.b }}", "{}", QUERN_ERROR_TEMPLATE, "line 2: 'a' is undefined"},
        {"{{ 1|shout }}", "{}", QUERN_ERROR_TEMPLATE, "no filter named 'shout'"},
        {"{% include 'a' %}", "{}", QUERN_ERROR_TEMPLATE, "'include' is not supported"},
        {"\n\xE6\xAD", "{}", QUERN_ERROR_TEMPLATE, "line 2: the source is not valid UTF-8"},
        {"", "[]", QUERN_ERROR_ARGUMENT, "must be a JSON object"},
        {"", "{\"a\": ", QUERN_ERROR_ARGUMENT, "variables"},
        {"{{ 2 ** 64 }}", "{}", QUERN_ERROR_LIMIT, "64 bits"},
        {"{{ 'ab' * 10 ** 15 }}", "{}", QUERN_ERROR_LIMIT, "text passes the limit"},
        {"{{ [1] * 10 ** 15 }}", "{}", QUERN_ERROR_LIMIT, "limit"},
        {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "{}", QUERN_ERROR_LIMIT, "recursion"},
        {"{% set n = namespace() %}{% set n.a = n %}{{ n }}", "{}", QUERN_ERROR_LIMIT, "recursion"},
        {"{% for i in range(99999) %}{% for j in range(99999) %}{{ j in range(99999) and '' }}{% endfor %}{% endfor %}",
         "{}", QUERN_ERROR_LIMIT, "steps"},
    };
    qn_chat_prompt prompt = {0};
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        quern_error error;
        assert_refused(test_render(cases[i].source, cases[i].variables, &prompt, &error), &error, cases[i].words);
        assert_int_equal(error.status, cases[i].status);
    }
    qn_chat_prompt_release(&prompt);
}

static void deep_or_long_source_is_refused(void **state) {
    (void)state;
    // The second and fourth parts are repeated.
    static const char *const cases[][6] = {
        {"{{ ", "(", "1", ")", " }}", "nesting"},
        {"{{ ", "not ", "1", "", " }}", "nesting"},
        {"{{ 1", "+1", "", "", " }}", "nesting"},
        {"{{ a", "()", "", "", " }}", "nesting"},
        {"", "{% if 1 %}", "", "{% endif %}", "", "nesting"},
        {"{% set ", "(", "a", ")", " = 1 %}", "nesting"},
    };
    quern_error error;
    qn_chat_prompt prompt = {0};
    qn_bytes source = {0};
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        source.size = 0;
        for (int part = 0; part < 5; part++) {
            for (int copies = part % 2 ? 2000 : 1; copies > 0; copies--) {
                assert_true(qn_bytes_print(&source, NULL, "%s", cases[i][part]));
            }
        }
        assert_refused(test_render(source.data, "{}", &prompt, &error), &error, cases[i][5]);
    }

    assert_true(qn_bytes_print(&source, NULL, "%*s", JINJA_MAX_SOURCE_BYTES, ""));
    assert_refused(test_render(source.data, "{}", &prompt, &error), &error, "source passes the limit");
    qn_bytes_release(&source);
}

static void a_run_has_bounded_memory(void **state) {
    (void)state;
    quern_error error;
    jinja_run run = qn_jinja_begin_run(&error);
    assert_non_null(qn_jinja_alloc(&run, 1, 1));
    assert_refused(qn_jinja_alloc(&run, JINJA_MAX_MEMORY_BYTES, 1) != NULL, &error, "of memory");
    qn_jinja_end_run(&run);
}

// Copying the text or the list at each turn would pass the limit on memory many times over.
static void a_long_conversation_accumulates_in_linear_space(void **state) {
    (void)state;
    qn_bytes variables = {0};
    assert_true(qn_bytes_print(&variables, NULL, "{\"messages\": ["));
    for (int i = 0; i < 10000; i++) {
        assert_true(qn_bytes_print(&variables, NULL, "{\"content\": \"%0300d\"}%s", i, i < 9999 ? "," : "]}"));
    }
    const char *source = "{% set n = namespace(a='', b='', c=[]) %}{% for m in messages %}"
                         "{% set n.a = n.a + m.content %}{% set n.b = m.content ~ n.b %}"
                         "{% set n.c = n.c + [messages[loop.index0:][0].content] %}{% endfor %}"
                         "{{ n.a|length }} {{ n.a == n.c|join }} {{ n.b == n.c|reverse|join }}";
    assert_origins(source, variables.data, "3000000 True True");
    qn_bytes_release(&variables);
}

static void *render_repeatedly(void *chat) {
    qn_chat_prompt prompt = {0};
    bool right = true;
    for (int i = 0; i < 200 && right; i++) {
        char variables[32];
        char expected[32];
        qn_print(expected, sizeof expected, "a\nb%d[1, %d]", i, i);
        size_t size = qn_print(variables, sizeof variables, "{\"n\": %d}", i);
        right = qn_chat_template_render_json(chat, variables, size, &prompt, NULL) &&
                strcmp(prompt.text.data, expected) == 0;
    }
    qn_chat_prompt_release(&prompt);
    return right ? chat : NULL;
}

static void threads_share_a_template_saved_on_windows(void **state) {
    (void)state;
    const char *source = "\xEF\xBB\xBF{% if true %}\r\n{{ 'a\\n' 'b' ~ n }}{{ [1] + [n] }}{% endif %}\r\n";
    quern_error error;
    qn_chat_template *chat = qn_chat_template_parse(source, strlen(source), NULL, 0, &error);
    assert_succeeded(chat != NULL, &error);

    pthread_t threads[4];
    for (size_t i = 0; i < QN_COUNT(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, render_repeatedly, chat), 0);
    }
    for (size_t i = 0; i < QN_COUNT(threads); i++) {
        void *result = NULL;
        assert_int_equal(pthread_join(threads[i], &result), 0);
        assert_non_null(result);
    }
    qn_chat_template_destroy(chat);
}

static void dates_are_as_python_writes_them(void **state) {
    (void)state;
    struct tm local = {.tm_year = 124, .tm_mon = 2, .tm_mday = 5, .tm_hour = 15, .tm_min = 4, .tm_isdst = -1};
    struct timespec moment = {.tv_sec = mktime(&local), .tv_nsec = 7000};
    jinja_run run = qn_jinja_begin_run(NULL);
    jinja_value text =
        qn_jinja_format_time(&run, qn_jinja_literal("%A %d %b %Y|%B %-d|%_m %^a|%I:%M %p %f%Z %Q %"), moment);
    assert_true(qn_jinja_text_is(text, "Tuesday 05 Mar 2024|March 5| 3 TUE|03:04 PM 000007 %Q %"));
    qn_jinja_end_run(&run);
}

// `plain` is NULL if the model should have no template.
static void assert_model_renders(const char *path, const char *plain, const char *with_tools) {
    quern_error error;
    qn_model_file *file = qn_model_file_open(path, &error);
    assert_succeeded(file != NULL, &error);
    qn_chat_template *chat = NULL;
    assert_succeeded(qn_chat_template_load(file, NULL, 0, &chat, &error), &error);
    qn_model_file_close(file);
    assert_true((chat != NULL) == (plain != NULL));

    const char *const cases[][2] = {{"{\"tools\": null}", plain}, {"{\"tools\": [1]}", with_tools}};
    qn_chat_prompt prompt = {0};
    for (size_t i = 0; chat && i < QN_COUNT(cases); i++) {
        assert_succeeded(qn_chat_template_render_json(chat, cases[i][0], strlen(cases[i][0]), &prompt, &error), &error);
        assert_string_equal(prompt.text.data, cases[i][1]);
    }
    qn_chat_prompt_release(&prompt);
    qn_chat_template_destroy(chat);
}

static void a_folder_prefers_its_newest_kind_of_file(void **state) {
    (void)state;
    char folder[TEST_PATH_SIZE];
    test_new_folder(folder);
    test_write_text(folder, "config.json", "{}");
    assert_model_renders(folder, NULL, NULL);
    test_write_text(folder, "tokenizer_config.json", "{\"chat_template\": null}");
    assert_model_renders(folder, NULL, NULL);
    test_write_text(folder, "tokenizer_config.json", "{\"chat_template\": \"a\"}");
    assert_model_renders(folder, "a", "a");
    test_write_text(folder, "tokenizer_config.json",
                    "{\"chat_template\": [{\"name\": \"rag\", \"template\": \"{%\"},"
                    "{\"name\": \"tool_use\", \"template\": \"c\"}, {\"name\": \"default\", \"template\": \"b\"}]}");
    assert_model_renders(folder, "b", "c");
    test_write_text(folder, "chat_template.json", "{\"chat_template\": \"d\"}");
    assert_model_renders(folder, "d", "d");
    test_write_text(folder, "chat_template.jinja", "{{ 'e' }}\n");
    assert_model_renders(folder, "e", "e");
    test_write_text(folder, "additional_chat_templates/tool_use.jinja", "{{ 'f' }}");
    assert_model_renders(folder, "e", "f");
}

static void a_gguf_holds_its_templates_as_metadata(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "template.gguf");
    gguf_writer writer = {0};
    gguf_add_string(&writer, "general.architecture", "llama");
    gguf_write(&writer, path);
    assert_model_renders(path, NULL, NULL);

    gguf_add_string(&writer, "tokenizer.chat_template", "a");
    gguf_add_string(&writer, "tokenizer.chat_template.tool_use", "b");
    gguf_write(&writer, path);
    assert_model_renders(path, "a", "b");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(origins_survive_every_operation),
        cmocka_unit_test(only_known_roles_make_markers),
        cmocka_unit_test(faults_and_runaways_are_refused_by_name),
        cmocka_unit_test(deep_or_long_source_is_refused),
        cmocka_unit_test(a_run_has_bounded_memory),
        cmocka_unit_test(a_long_conversation_accumulates_in_linear_space),
        cmocka_unit_test(threads_share_a_template_saved_on_windows),
        cmocka_unit_test(dates_are_as_python_writes_them),
        cmocka_unit_test(a_folder_prefers_its_newest_kind_of_file),
        cmocka_unit_test(a_gguf_holds_its_templates_as_metadata),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
