// The builder, the styles of JSON, refusals and limits. tests/reference/test_json_schemas.py checks the keywords.
#include <string.h>

#include "base/alloc.h"
#include "engine/model.h"
#include "support/grammar_testing.h"
#include "support/tool_testing.h"
#include "text/grammar/rules.h"

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define TEN "aaaaaaaaaa"

static const vocabulary markers = {{"<q>", "<other>"}, {"<call>"}};
static quern_model *model;
static qn_token_trie *trie;

static int open_vocabulary(void **state) {
    (void)state;
    model = open_with("aligned", &markers);
    trie = qn_token_trie_create(model->tokenizer, qn_tokenizer_size(model->tokenizer), NULL);
    return trie == NULL;
}

static int close_vocabulary(void **state) {
    (void)state;
    qn_token_trie_destroy(trie);
    quern_model_close(model);
    return 0;
}

static int32_t token_of(const char *spelling) {
    return qn_tokenizer_find_added(model->tokenizer, spelling);
}

// The grammar outlives the schema's tree.
static qn_rule schema_rule(qn_grammar *g, const char *text, qn_json_style style) {
    quern_error error;
    json_object *schema = NULL;
    assert_succeeded(qn_json_parse(text, strlen(text), &schema, &error), &error);
    qn_rule rule = qn_grammar_json(g, schema, &style);
    json_object_put(schema);
    return rule;
}

static qn_rule lenient_rule(qn_grammar *g, const char *text) {
    quern_error error;
    qn_json_job job = {0};
    assert_succeeded(qn_json_parse(text, strlen(text), &job.schema, &error), &error);
    qn_grammar_json_jobs(g, &job, 1, &(qn_json_style){.is_object = true}, QN_CARE_LENIENT);
    json_object_put(job.schema);
    return job.rule;
}

// Texts have ' for ". It also walks the grammar, to find dead ends, and then destroys it.
static void assert_language(qn_grammar *g, qn_rule root, const char *const *accepted, const char *const *rejected) {
    quern_error error;
    assert_succeeded(qn_grammar_finish(g, root, &error), &error);
    for (; *accepted; accepted++) {
        if (!grammar_accepts(g, trie, json(*accepted))) {
            fail_msg("rejected: %s", *accepted);
        }
    }
    for (; *rejected; rejected++) {
        if (grammar_accepts(g, trie, json(*rejected))) {
            fail_msg("accepted: %s", *rejected);
        }
    }
    for (uint64_t walk = 1, seed = 1; walk <= 4; walk++) {
        qn_bytes text = {0};
        grammar_walk(g, trie, &seed, 100, &text);
        qn_bytes_release(&text);
    }
    qn_grammar_destroy(g);
}

static void assert_schema(const char *schema, qn_json_style style, const char *const *accepted,
                          const char *const *rejected) {
    qn_grammar *g = qn_grammar_create(NULL);
    assert_language(g, schema_rule(g, json(schema), style), accepted, rejected);
}

static const qn_json_style plain = {0};

// ---- The builder ----------------------------------------------------------------------------------------------------

static void test_rules_compose_even_if_they_are_ambiguous(void **state) {
    (void)state;
    qn_grammar *g = qn_grammar_create(NULL);
    qn_rule a = qn_grammar_text(g, "a");
    qn_rule many =
        qn_grammar_repeat(g, qn_grammar_repeat(g, qn_grammar_optional(g, a), 0, QN_UNBOUNDED), 1, QN_UNBOUNDED);
    qn_rule pair = QN_CHOICE(g, qn_grammar_text(g, "the"), qn_grammar_text(g, "th"), qn_grammar_token(g, -1));
    assert_language(g, QN_SEQUENCE(g, many, a, qn_grammar_repeat(g, pair, 2, 3)),
                    TEXTS("athth", "athethethe", TEN TEN TEN TEN "thethe"), TEXTS("thth", "athe", "athththth"));
}

static void test_free_text_ends_at_its_triggers(void **state) {
    (void)state;
    qn_grammar *g = qn_grammar_create(NULL);
    int32_t call = token_of("<call>");
    qn_rule text = qn_grammar_free_text(g, (const char *[]){"[[é"}, 1, &call, 1);
    qn_rule trigger = QN_CHOICE(g, qn_grammar_token(g, call), qn_grammar_text(g, "[[é"));
    qn_rule calls = QN_SEQUENCE(g, trigger, schema_rule(g, json("{'type': 'string'}"), plain), text);
    assert_language(g, QN_SEQUENCE(g, text, qn_grammar_repeat(g, calls, 0, QN_UNBOUNDED)),
                    TEXTS("", "[[e <other>", "x[[[é'a' then <call>''"),
                    TEXTS("[[[é", "<call>x", "<call>'<call>'", "<call>'<other>'"));
}

// ---- Spelling -------------------------------------------------------------------------------------------------------

static void test_strings_are_counted_in_characters_however_spelled(void **state) {
    (void)state;
    assert_schema("{'type': 'string', 'minLength': 2, 'maxLength': 2}", plain,
                  TEXTS("'é😀'", "'\\ud83d\\uDE00\\/'", "'\\u00e9\\n'"),
                  TEXTS("'😀'", "'\\ud83d\\ude00'", "'a\\ud83d'", "'a\\ude00'", "'a\n'", "'a\\x'", "'abc'"));
}

static void test_bytes_that_make_no_character_are_not_allowed(void **state) {
    (void)state;
    qn_grammar *g = qn_grammar_create(NULL);
    assert_true(qn_grammar_finish(g, schema_rule(g, "{}", plain), NULL));
    const char *const texts[] = {"\"\x80", "\"\xC1", "\"\xF5", "\"\xE0\x9F", "\"\xED\xA0", "\"\xF4\x90", "\"\xC3\""};
    for (size_t at = 0; at < QN_COUNT(texts); at++) {
        qn_token_matcher *matcher = qn_token_matcher_create(g, trie, NULL);
        for (const char *byte = texts[at]; *byte; byte++) {
            assert_int_equal(qn_token_matcher_take(matcher, (uint8_t)*byte), byte[1] != '\0');
        }
        qn_token_matcher_destroy(matcher);
    }
    qn_grammar_destroy(g);
}

static void test_space_and_digits_are_bounded(void **state) {
    (void)state;
    assert_schema("{}", plain, TEXTS("[\n\t  1, {'a':2, 'b': -0.5e-7}\n]", "123456789012345678"),
                  TEXTS("[  1]", "[\n\n1]", "[1 ,2]", " 1", "1 ", "1234567890123456789", "1e999", "01", "[1,]"));
    assert_schema("{'exclusiveMaximum': 1}", plain, TEXTS("0.999999999999999"), TEXTS("0.99999999999999999", "-0"));
}

static void test_no_key_can_stand_in_for_a_declared_one(void **state) {
    (void)state;
    assert_schema("{'properties': {'a': {'const': 1}, 'b': false}, 'additionalProperties': true}", plain,
                  TEXTS("{'a': 1, 'aa': 2, '': 3}"),
                  TEXTS("{'a': 1, 'a': 2}", "{'a': 1, '\\u0061': 2}", "{'a': 1, 'a': 1}", "{'b': 1}"));
}

static void test_properties_keep_their_order_unless_the_style_frees_it(void **state) {
    (void)state;
    const char *schema = "{'properties': {'b': {}, 'a': {}, 'c': {}}, 'required': ['a']}";
    assert_schema(schema, plain, TEXTS("{'b': 1, 'a': 2}", "{'a': 1}"), TEXTS("{'a': 1, 'b': 2}", "{'a': 1, 'd': 2}"));
    assert_schema(schema, (qn_json_style){.has_any_order = true, .is_object = true}, TEXTS("{'c': 0, 'a': 1, 'b': 2}"),
                  TEXTS("{'c': 1, 'b': 2}", "{'a': 1, 'a': 1}", "1"));
}

static const char call_schema[] =
    "{'properties': {'city': {'type': 'string', 'minLength': 1}, 'unit': {'enum': ['C', 'F', null]}, "
    "'days': {'type': 'array', 'items': {'additionalProperties': {'type': 'string'}}}}, 'required': ['city']}";

static void test_a_quote_token_makes_keys_bare_and_strings_raw(void **state) {
    (void)state;
    qn_grammar *g = qn_grammar_create(NULL);
    qn_json_style style = {.is_object = true, .quote = qn_grammar_token(g, token_of("<q>")), .quote_text = "<q>"};
    assert_language(g, schema_rule(g, json(call_schema), style),
                    TEXTS("{city:<q>a'\n\\<q>,unit:<q>C<q>,days:[1,{k:<q><q>}]}", "{city:<q>a<q>,unit:null}"),
                    TEXTS("{city:'a'}", "{city:<q><q>}", "{city:<q>a<q>,unit:<q>K<q>}", "{city: <q>a<q>}"));
}

static void test_tags_hold_raw_strings_and_other_values_as_json(void **state) {
    (void)state;
    assert_schema(
        call_schema, (qn_json_style){.before_key = "<p=", .after_key = ">\n", .after_value = "\n</p>\n"},
        TEXTS("<p=city>\n a </p>\n\n</p>\n<p=unit>\nF\n</p>\n", "<p=city>\n'\n</p>\n<p=days>\n[{'k': 'v'}]\n</p>\n"),
        TEXTS("", "<p=city>\n\n</p>\n", "<p=city>\na\n</p>\nb\n</p>\n", "<p=city>\na\n</p>\n</p>\n",
              "<p=city>\na\n</p>\n<p=unit>\n'F'\n</p>\n"));
}

// ---- What generators of schemas write -------------------------------------------------------------------------------

static void test_formats_and_nullable_of_openapi_and_zod(void **state) {
    (void)state;
    assert_schema("{'type': 'string', 'format': 'starts_with', 'pattern': '^a.*', 'nullable': true}", plain,
                  TEXTS("'ab'", "null"), TEXTS("'b'", "1"));
    assert_schema("{'type': 'string', 'format': 'file-path', 'nullable': false}", plain, TEXTS("'a'"), TEXTS("null"));
    assert_schema("{'format': 'int32'}", plain, TEXTS("-2147483648", "2147483647", "'12'"),
                  TEXTS("2147483648", "1.5", "'a'"));
    assert_schema("{'format': 'int64', 'minimum': 0}", plain, TEXTS("9223372036854775807"),
                  TEXTS("9223372036854775808", "-1"));
    assert_schema("{'format': 'float'}", plain, TEXTS("-1.5"), TEXTS("1e39"));
}

static void test_unique_items_come_in_any_order_and_once(void **state) {
    (void)state;
    assert_schema("{'type': 'array', 'uniqueItems': true, 'minItems': 1, 'maxItems': 3, 'items': {'anyOf': "
                  "[{'enum': ['a', 'bb', 1, [1]], 'maxLength': 1}, {'const': 1.0}, {'const': null}]}}",
                  plain, TEXTS("[1]", "[null, [1], 'a']"),
                  TEXTS("[]", "[1, 1]", "['a', 1, 'a']", "[[1], [ 1]]", "['bb']", "[1, 'a', null, [1]]"));
}

// ---- Refusals and limits --------------------------------------------------------------------------------------------

static const struct {
    const char *schema;
    quern_status status;
    const char *words;
} refusals[] = {
    {"{'properties': {'a': {'anyOf': [{}, {'if': {}}]}}}", QUERN_ERROR_UNSUPPORTED, "'if' at #/properties/a/anyOf/1"},
    {"{'items': {'uniqueItems': true}}", QUERN_ERROR_UNSUPPORTED, "'uniqueItems' at #/items"},
    {"{'uniqueItems': true, 'prefixItems': [{}], 'items': {'const': 1}}", QUERN_ERROR_UNSUPPORTED,
     "'uniqueItems' at #"},
    {"{'required': ['a', 1]}", QUERN_ERROR_ARGUMENT, "'required' at # must be an array of names"},
    {"{'items': [{}, 1]}", QUERN_ERROR_ARGUMENT, "'items' at # must be a schema"},
    {"{'format': 'color'}", QUERN_ERROR_UNSUPPORTED, "the format 'color'"},
    {"{'pattern': '(a)\\\\1'}", QUERN_ERROR_UNSUPPORTED, "'pattern' at # cannot be enforced: it has a back-reference"},
    {"{'pattern': 'a(?=b)'}", QUERN_ERROR_UNSUPPORTED, "lookahead"},
    {"{'pattern': '[a'}", QUERN_ERROR_UNSUPPORTED, "does not end"},
    {"{'pattern': '^(a{1000}){1000}$'}", QUERN_ERROR_UNSUPPORTED, "maxLength"},
    {"{'oneOf': [{'type': 'integer'}, {'minimum': 0}]}", QUERN_ERROR_UNSUPPORTED, "branches 0 and 1"},
    {"{'anyOf': [{'$ref': '#'}]}", QUERN_ERROR_UNSUPPORTED, "leads back to itself"},
    {"{'$ref': 'other.json'}", QUERN_ERROR_UNSUPPORTED, "a pointer into this schema"},
    {"{'$ref': '#/$defs/gone'}", QUERN_ERROR_ARGUMENT, "points to no schema: #/$defs/gone"},
    {"{'type': 'text'}", QUERN_ERROR_ARGUMENT, "'type' at # must be one or more of"},
    {"{'type': null}", QUERN_ERROR_ARGUMENT, "'type' at # must be one or more of"},
    {"[]", QUERN_ERROR_ARGUMENT, "must be an object"},
    {"{'type': 'string', 'pattern': '^(aa)+$', 'minLength': 3, 'maxLength': 3}", QUERN_ERROR_ARGUMENT, "no value"},
    {"{'type': 'object', 'properties': {'a': {'$ref': '#'}}, 'required': ['a']}", QUERN_ERROR_ARGUMENT, "no value"},
};

static void test_a_refusal_names_the_keyword_and_its_place(void **state) {
    (void)state;
    for (size_t at = 0; at < QN_COUNT(refusals); at++) {
        quern_error error;
        qn_grammar *g = qn_grammar_create(NULL);
        qn_rule rule = schema_rule(g, json(refusals[at].schema), plain);
        assert_refused(qn_grammar_finish(g, rule, &error), &error, json(refusals[at].words));
        assert_int_equal(error.status, refusals[at].status);
        qn_grammar_destroy(g);
    }
}

static void assert_lenient(const char *schema, const char *const *accepted, const char *const *rejected) {
    qn_grammar *g = qn_grammar_create(NULL);
    assert_language(g, lenient_rule(g, json(schema)), accepted, rejected);
}

static void test_a_lenient_schema_keeps_what_can_be_enforced(void **state) {
    (void)state;
    for (size_t at = 0; at < QN_COUNT(refusals); at++) {
        assert_lenient(refusals[at].schema, TEXTS("{'a': 1}"), TEXTS("1"));
    }
    assert_lenient("{'properties': {'a': {'type': 'string', 'pattern': '\\\\b', 'maxLength': 1, 'if': 0}}}",
                   TEXTS("{'a': '!'}"), TEXTS("{'a': 1}", "{'a': 'ab'}"));
    assert_lenient("{'required': [null, 1, 'a'], 'allOf': [null, 2], 'properties': {'a': null, 'b': 3}}",
                   TEXTS("{'a': 1, 'b': []}"), TEXTS("{'b': 1}"));
}

static void test_nesting_stops_where_it_can_still_be_closed(void **state) {
    (void)state;
    qn_grammar *g = qn_grammar_create(NULL);
    const char *schema = "{'type': 'array', 'minItems': 1, 'items': {'anyOf': [{'$ref': '#'}, {'const': [[[]]]}]}}";
    assert_true(qn_grammar_finish(g, schema_rule(g, json(schema), plain), NULL));
    qn_token_matcher *matcher = qn_token_matcher_create(g, trie, NULL);
    int depth = 0;
    while (qn_token_matcher_take(matcher, '[')) {
        depth++;
    }
    assert_int_equal(depth, QN_MOST_NESTED_LISTS);
    while (qn_token_matcher_take(matcher, ']')) {
        depth--;
    }
    assert_true(depth == 0 && qn_token_matcher_must_end(matcher));
    qn_token_matcher_destroy(matcher);
    qn_grammar_destroy(g);
}

// Each level doubles the readings, since only the end of an array tells the two branches apart.
static void test_too_many_readings_leave_a_valid_way_out(void **state) {
    (void)state;
    const char *schema = "{'type': 'array', 'anyOf': [{'prefixItems': [{'$ref': '#'}, {'const': 1}]}, "
                         "{'prefixItems': [{'$ref': '#'}, {'const': 2}]}]}";
    assert_schema(schema, plain, TEXTS("[[[[[[[],2],2],1],2],2],2]", "[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]"),
                  TEXTS("[[],3]"));
}

static void test_bounds_cost_nothing_by_their_size(void **state) {
    (void)state;
    uint64_t spent[2];
    for (int is_large = 0; is_large < 2; is_large++) {
        char schema[512];
        int most = is_large ? 65536 : 1;
        qn_print(schema, sizeof schema,
                 json("{'properties': {'a': {'type': 'string', 'maxLength': %d}, 'b': {'type': 'array', 'maxItems': %d,"
                      "'items': {'type': 'string', 'pattern': '^[a-z]+$', 'maxLength': %d}}}}"),
                 most, most, most);
        qn_grammar *g = qn_grammar_create(NULL);
        qn_rule tools[30];
        for (size_t at = 0; at < QN_COUNT(tools); at++) {
            tools[at] = schema_rule(g, schema, (qn_json_style){.is_object = true});
        }
        spent[is_large] = g->shop.spent;
        assert_language(g, qn_grammar_choice(g, tools, QN_COUNT(tools)), TEXTS("{'a': 'x', 'b': ['y']}"), TEXTS("[]"));
    }
    assert_int_equal(spent[0], spent[1]);
    assert_in_range(spent[1], 1, QN_GRAMMAR_BUDGET / 200);
}

// `start`, `count` of `item` with commas between, and `end`. An item has its number in place of its %d.
static void append_list(qn_bytes *text, const char *start, const char *item, int count, const char *end) {
    char *format = qn_copy_text(json(item), strlen(item), NULL);
    char *number = strstr(format, "%d");
    assert_true(qn_bytes_print(text, NULL, "%s", json(start)));
    for (int at = 0; at < count; at++) {
        assert_true(number ? qn_bytes_print(text, NULL, "%s%.*s%d%s", at ? "," : "", (int)(number - format), format, at,
                                            number + 2)
                           : qn_bytes_print(text, NULL, "%s%s", at ? "," : "", format));
    }
    assert_true(qn_bytes_print(text, NULL, "%s", json(end)));
    qn_free(format);
}

// Each schema has two lists, and looks at every pair from them.
static void test_the_budget_counts_work_that_allocates_nothing(void **state) {
    (void)state;
    static const struct {
        const char *parts[5];
        uint64_t budget; // enough for all else
    } shapes[] = {
        {{"{'oneOf': [", "false", ",", "false", "]}"}, 200000},
        {{"{'allOf': [", "{'minLength': 0}", "], 'type': 'object', 'required': [", "'k%d'", "]}"}, 600000},
        {{"{'type': 'object', 'required': [", "'k%d'", ", 'z'], 'oneOf': [", "{'properties': {'z': {'const': %d}}}",
          "]}"},
         30000000},
    };
    for (size_t at = 0; at < QN_COUNT(shapes); at++) {
        const char *const *parts = shapes[at].parts;
        qn_bytes schema = {0};
        append_list(&schema, parts[0], parts[1], 100, parts[2]);
        append_list(&schema, "", parts[3], 100, parts[4]);
        qn_grammar *g = qn_grammar_create(NULL);
        g->shop.spent = QN_GRAMMAR_BUDGET - shapes[at].budget;
        schema_rule(g, schema.data, plain);
        assert_non_null(qn_grammar_error(g));
        assert_int_equal(qn_grammar_error(g)->status, QUERN_ERROR_LIMIT);
        qn_grammar_destroy(g);
        qn_bytes_release(&schema);
    }
}

static void test_a_long_list_of_required_names_fits_the_budget_with_many_branches(void **state) {
    (void)state;
    qn_bytes schema = {0};
    append_list(&schema, "{'type': 'object', 'required': [", "'k'", 10000, "], ");
    append_list(&schema, "'oneOf': [", "{'properties': {'k': {'const': %d}}}", 100, "]}");
    qn_grammar *g = qn_grammar_create(NULL);
    assert_language(g, schema_rule(g, schema.data, plain), TEXTS("{'k': 99}"), TEXTS("{'k': 100}"));
    qn_bytes_release(&schema);
}

static void test_an_any_of_of_constants_costs_the_matcher_as_little_as_an_enum(void **state) {
    (void)state;
    qn_bytes schema = {0};
    append_list(&schema, "{'anyOf': [", "{'const': 'k%d'}", 400, ", {'type': 'null'}]}");
    qn_grammar *g = qn_grammar_create(NULL);
    qn_rule rule = schema_rule(g, schema.data, plain);
    assert_true(qn_grammar_finish(g, rule, NULL));
    qn_token_matcher *matcher = qn_token_matcher_create(g, trie, NULL);
    assert_int_equal(qn_token_matcher_take_text(matcher, qn_span_of("\"k399\"")), 6);
    assert_in_range(qn_token_matcher_work(matcher), 6, 20);
    assert_true(grammar_accepts(g, trie, "null") && !grammar_accepts(g, trie, "\"k400\""));
    qn_token_matcher_destroy(matcher);
    qn_grammar_destroy(g);
    qn_bytes_release(&schema);
}

// Every item is offered to 100 branches in each of 100 readings.
static void test_work_beyond_the_allowance_adds_up_over_the_tokens(void **state) {
    (void)state;
    qn_bytes schema = {0};
    append_list(&schema, "{'$defs': {'i': {'anyOf': [", "{'type': 'array', 'maxItems': %d}", 100, "]}}, ");
    append_list(&schema, "'anyOf': [", "{'type': 'array', 'maxItems': 9%d, 'items': {'$ref': '#/$defs/i'}}", 100, "]}");
    qn_grammar *g = qn_grammar_create(NULL);
    assert_true(qn_grammar_finish(g, schema_rule(g, schema.data, plain), NULL));
    qn_token_matcher *matcher = qn_token_matcher_create(g, trie, NULL);
    assert_true(qn_token_matcher_take(matcher, '['));
    uint64_t work = 0;
    for (int item = 0; item < 3; item++) {
        for (const char *byte = "[],"; *byte; byte++) {
            assert_false(qn_token_matcher_allows(matcher, 'x'));
            assert_true(qn_token_matcher_take(matcher, *byte));
        }
        assert_true(qn_token_matcher_work(matcher) > work);
        work = qn_token_matcher_work(matcher);
    }
    qn_token_matcher_destroy(matcher);
    qn_grammar_destroy(g);
    qn_bytes_release(&schema);
}

static void test_a_finished_grammar_keeps_a_fraction_of_what_building_took(void **state) {
    (void)state;
    qn_grammar *g = qn_grammar_create(NULL);
    qn_rule rule = schema_rule(g, json("{'pattern': '^[acegikmoqsuwy]{1,4000}$'}"), plain);
    size_t built = qn_grammar_size(g);
    assert_true(qn_grammar_finish(g, rule, NULL));
    assert_in_range(qn_grammar_size(g), 1, built / 4);
    qn_grammar_destroy(g);
}

static void run_out_anywhere(const char *schema, qn_json_style style, const char *accepted) {
    bool is_compiled = false;
    for (uint64_t left = 0; !is_compiled; left += 64) {
        quern_error error;
        qn_grammar *g = qn_grammar_create(NULL);
        g->shop.spent = QN_GRAMMAR_BUDGET - left;
        is_compiled = qn_grammar_finish(g, schema_rule(g, json(schema), style), &error);
        assert_true(is_compiled ? grammar_accepts(g, trie, json(accepted)) : error.status == QUERN_ERROR_LIMIT);
        qn_grammar_destroy(g);
    }
}

// Every allocation is paid from the budget, so this takes each of their failures' paths.
static void test_the_budget_may_run_out_anywhere(void **state) {
    (void)state;
    const char *text =
        "{'type': 'object', 'properties': {'a': {'enum': ['x', 1.5, [1], {'k': null}]}, "
        "'b': {'type': ['string', 'integer'], 'pattern': '^(?!b)[a-c]+$', 'minLength': 2, 'maxLength': 3,"
        "'const': 'aa'}, 'e': {'uniqueItems': true, 'items': {'enum': [1, 'a']}}, 'c': {'oneOf': [{'type': 'array', "
        "'prefixItems': [{'$ref': '#'}]}, "
        "{'type': 'string', 'pattern': 'a', 'minLength': 2}]}}, 'patternProperties': {'^z': false}, "
        "'propertyNames': {'anyOf': [{'enum': ['dd']}, {'maxLength': 1}]}, "
        "'additionalProperties': {'type': 'null'}}";
    run_out_anywhere(text, plain, "{'a': [1], 'b': 'aa', 'dd': null}");
    run_out_anywhere("{'properties': {'a': {'enum': ['x', 1, [1], null]}}, 'additionalProperties': {'const': 'y'}}",
                     (qn_json_style){.before_key = "<", .after_key = ">", .after_value = ";"}, "<a>None;<b>y;");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rules_compose_even_if_they_are_ambiguous),
        cmocka_unit_test(test_free_text_ends_at_its_triggers),
        cmocka_unit_test(test_strings_are_counted_in_characters_however_spelled),
        cmocka_unit_test(test_bytes_that_make_no_character_are_not_allowed),
        cmocka_unit_test(test_space_and_digits_are_bounded),
        cmocka_unit_test(test_no_key_can_stand_in_for_a_declared_one),
        cmocka_unit_test(test_properties_keep_their_order_unless_the_style_frees_it),
        cmocka_unit_test(test_a_quote_token_makes_keys_bare_and_strings_raw),
        cmocka_unit_test(test_tags_hold_raw_strings_and_other_values_as_json),
        cmocka_unit_test(test_formats_and_nullable_of_openapi_and_zod),
        cmocka_unit_test(test_unique_items_come_in_any_order_and_once),
        cmocka_unit_test(test_a_refusal_names_the_keyword_and_its_place),
        cmocka_unit_test(test_a_lenient_schema_keeps_what_can_be_enforced),
        cmocka_unit_test(test_nesting_stops_where_it_can_still_be_closed),
        cmocka_unit_test(test_too_many_readings_leave_a_valid_way_out),
        cmocka_unit_test(test_bounds_cost_nothing_by_their_size),
        cmocka_unit_test(test_the_budget_counts_work_that_allocates_nothing),
        cmocka_unit_test(test_a_long_list_of_required_names_fits_the_budget_with_many_branches),
        cmocka_unit_test(test_an_any_of_of_constants_costs_the_matcher_as_little_as_an_enum),
        cmocka_unit_test(test_work_beyond_the_allowance_adds_up_over_the_tokens),
        cmocka_unit_test(test_a_finished_grammar_keeps_a_fraction_of_what_building_took),
        cmocka_unit_test(test_the_budget_may_run_out_anywhere),
    };
    return cmocka_run_group_tests(tests, open_vocabulary, close_vocabulary);
}
