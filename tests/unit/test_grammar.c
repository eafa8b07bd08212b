// The builder, the styles of JSON, refusals and limits. tests/reference/test_json_schemas.py checks the keywords.
#include <string.h>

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

// ---- Refusals and limits --------------------------------------------------------------------------------------------

static const struct {
    const char *schema;
    quern_status status;
    const char *words;
} refusals[] = {
    {"{'properties': {'a': {'anyOf': [{}, {'if': {}}]}}}", QUERN_ERROR_UNSUPPORTED, "'if' at #/properties/a/anyOf/1"},
    {"{'items': {'uniqueItems': true}}", QUERN_ERROR_UNSUPPORTED, "'uniqueItems' at #/items"},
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

static void test_a_lenient_schema_keeps_what_can_be_enforced(void **state) {
    (void)state;
    const qn_json_style lenient = {.is_lenient = true, .is_object = true};
    for (size_t at = 0; at < QN_COUNT(refusals); at++) {
        assert_schema(refusals[at].schema, lenient, TEXTS("{'a': 1}"), TEXTS("1"));
    }
    assert_schema("{'properties': {'a': {'type': 'string', 'pattern': '\\\\b', 'maxLength': 1, 'if': 0}}}", lenient,
                  TEXTS("{'a': '!'}"), TEXTS("{'a': 1}", "{'a': 'ab'}"));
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

// Every allocation is paid from the budget, so this takes each of their failures' paths.
static void test_the_budget_may_run_out_anywhere(void **state) {
    (void)state;
    const char *text =
        "{'type': 'object', 'properties': {'a': {'enum': ['x', 1.5, [1], {'k': null}]}, "
        "'b': {'type': ['string', 'integer'], 'pattern': '^(?!b)[a-c]+$', 'minLength': 2, 'maxLength': 3,"
        "'const': 'aa'}, 'c': {'oneOf': [{'type': 'array', 'prefixItems': [{'$ref': '#'}]}, "
        "{'type': 'string', 'pattern': 'a', 'minLength': 2}]}}, 'patternProperties': {'^z': false}, "
        "'propertyNames': {'anyOf': [{'enum': ['dd']}, {'maxLength': 1}]}, "
        "'additionalProperties': {'type': 'null'}}";
    bool is_compiled = false;
    for (uint64_t left = 0; !is_compiled; left += 40) {
        quern_error error;
        qn_grammar *g = qn_grammar_create(NULL);
        g->shop.spent = QN_GRAMMAR_BUDGET - left;
        is_compiled = qn_grammar_finish(g, schema_rule(g, json(text), plain), &error);
        assert_true(is_compiled ? grammar_accepts(g, trie, json("{'a': [1], 'b': 'aa', 'dd': null}"))
                                : error.status == QUERN_ERROR_LIMIT);
        qn_grammar_destroy(g);
    }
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
        cmocka_unit_test(test_a_refusal_names_the_keyword_and_its_place),
        cmocka_unit_test(test_a_lenient_schema_keeps_what_can_be_enforced),
        cmocka_unit_test(test_nesting_stops_where_it_can_still_be_closed),
        cmocka_unit_test(test_too_many_readings_leave_a_valid_way_out),
        cmocka_unit_test(test_bounds_cost_nothing_by_their_size),
        cmocka_unit_test(test_the_budget_may_run_out_anywhere),
    };
    return cmocka_run_group_tests(tests, open_vocabulary, close_vocabulary);
}
