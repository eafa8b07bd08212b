// Strict parsing of JSON, and typed access to it.
#include <math.h>
#include <string.h>

#include "base/bytes.h"
#include "base/checked.h"
#include "base/json.h"
#include "support/testing.h"

static quern_error error;

static json_object *parse_object(const char *text, unsigned flags) {
    json_object *object = qn_json_parse_object(text, strlen(text), flags, &error);
    assert_succeeded(object != NULL, &error);
    return object;
}

static bool parses(const char *text, size_t size) {
    json_object *value = NULL;
    bool succeeded = qn_json_parse(text, size, &value, &error);
    assert_true(succeeded || !value);
    json_object_put(value);
    return succeeded;
}

static void any_value_may_stand_alone(void **state) {
    (void)state;
    const char *texts[] = {"0", "-0.5e+3", "1E2", "null", " true\r\n", "\"a\\\\\"", "\"\\\"\"", "[]", "{\"\":{}}  \n"};
    for (size_t i = 0; i < QN_COUNT(texts); i++) {
        assert_succeeded(parses(texts[i], strlen(texts[i])), &error);
    }
}

static void invalid_text_is_refused_with_its_place(void **state) {
    (void)state;
    const char *cases[][2] = {
        {"", "line 1, column 1: the text ends too early"},
        {"{\n \"é\": [1,\n", "line 3, column 1: the text ends too early"},
        {"{\n \"é\": True}", "line 2, column 7: unexpected character"},
        {"{'a': 1}", "column 2: unexpected character"},
        {"[1 2, oops]", "column 4"},
        {"[1,]", "column 4"},
        {"{\"a\":1,}", "column 8"},
        {"{} {}", "column 4"},
        {"{} x", "column 4"},
        {"[]]", "column 3"},
        {"[1] // note", "column 5"},
        {"[01]", "column 2: a number is malformed"},
        {"[1.]", "malformed"},
        {"[1e]", "malformed"},
        {"[-]", "malformed"},
        {"[1-2]", "malformed"},
        {"[1.5.2]", "column 5"},
        {"[1Infinity]", "column 3"},
        {"\"a\nb\"", "column 3: a string holds a line end"},
        {"\"\\x\"", "column 3"},
        {"\"\\u12\"", "column 6"},
        {"\"\xe6\xad\"", "column 2: the text is not UTF-8"},
        {"\"\\", "invalid JSON"},
        {"[18446744073709551616]", "column 2: an integer does not fit in 64 bits"},
        {"[-9223372036854775809]", "does not fit in 64 bits"},
        {"{\"a\\u0000b\" : 1}", "column 4: a key holds U+0000"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        assert_refused(parses(cases[i][0], strlen(cases[i][0])), &error, cases[i][1]);
    }
    assert_refused(parses("{}\0x", 4), &error, "column 3");
    assert_refused(qn_json_parse_object("null", 4, 0, &error) != NULL, &error, "must be an object");
}

static void every_start_of_a_document_is_refused(void **state) {
    (void)state;
    const char text[] = "{\"a\\u00e9\": [true, -1.5e3, null, \"\\ud836\\udc00é\"], \"b\": {}}";
    for (size_t size = 0; size < strlen(text); size++) {
        assert_refused(parses(text, size), &error, "invalid JSON");
    }
    assert_succeeded(parses(text, strlen(text)), &error);
}

static void text_as_notepad_saves_it_is_read(void **state) {
    (void)state;
    const char utf8[] = "\xef\xbb\xbf\"é😀\"\r\n";
    const char little[] = "\xff\xfe\"\0\xe9\0\x3d\xd8\x00\xde\"\0";
    const char big[] = "\xfe\xff\0\"\0\xe9\xd8\x3d\xde\x00\0\"";
    const struct {
        const char *text;
        size_t size;
    } cases[] = {{utf8, sizeof utf8 - 1}, {little, sizeof little - 1}, {big, sizeof big - 1}};

    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        json_object *value = NULL;
        assert_succeeded(qn_json_parse(cases[i].text, cases[i].size, &value, &error), &error);
        assert_string_equal(json_object_get_string(value), "é😀");
        json_object_put(value);
    }
    assert_refused(parses(little, 7), &error, "middle of a character");
    assert_refused(parses(little, 8), &error, "half a surrogate pair");
}

static void what_python_writes_keeps_its_value(void **state) {
    (void)state;
    json_object *object =
        parse_object("{\"nan\": NaN, \"low\": -Infinity, \"huge\": 1000000000000000019884624838656,"
                     " \"max\": 18446744073709551615, \"\\u0000\": 1, \"\\u0000a\": 2, \"\\\\u0000\": 3,"
                     " \"nul\": \"a\\u0000b\", \"signs\": \"\\ud836\\udc00\\ud877\\udfff\\ud83d\\ude00\"}",
                     QN_JSON_HUGE_AS_FLOAT | QN_JSON_NUL_IN_KEYS);
    assert_true(isnan(json_object_get_double(qn_json_member(object, "nan"))));
    assert_true(json_object_get_double(qn_json_member(object, "low")) == -INFINITY);
    assert_true(json_object_get_double(qn_json_member(object, "huge")) == 1e30);
    assert_true(json_object_get_uint64(qn_json_member(object, "max")) == UINT64_MAX);
    assert_int_equal(json_object_get_int(qn_json_member(object, "\xc0\x80")), 1);
    assert_int_equal(json_object_get_int(qn_json_member(object, "\300\200a")), 2);
    assert_int_equal(json_object_get_int(qn_json_member(object, "\\u0000")), 3);
    assert_int_equal(json_object_get_string_len(qn_json_member(object, "nul")), 3);
    assert_string_equal(json_object_get_string(qn_json_member(object, "signs")), "\U0001d800\U0002dfff😀");
    json_object_put(object);
}

static void equal_keys_are_refused_on_request(void **state) {
    (void)state;
    const char *twice = "{\"a\": {\"b\": 1, \"\\u0062\": 2}}";
    assert_refused(qn_json_parse_object(twice, strlen(twice), QN_JSON_UNIQUE_KEYS, &error) != NULL, &error,
                   "column 16: the key \"b\" appears twice");
    json_object_put(parse_object("{\"a\": {\"a\": \"a\"}, \"b\": [{\"a\": 1}, {\"a\": 1}]}", QN_JSON_UNIQUE_KEYS));

    json_object *object = parse_object(twice, 0);
    assert_int_equal(json_object_get_int(qn_json_member(qn_json_member(object, "a"), "b")), 2);
    json_object_put(object);
}

static bool parses_repeated(const char *start, size_t count, const char *middle, const char *end) {
    qn_bytes text = {0};
    for (size_t i = 0; i < 2 * count + 1; i++) {
        const char *piece = i < count ? start : i == count ? middle : end;
        assert_true(qn_bytes_append(&text, piece, strlen(piece), NULL));
    }
    bool succeeded = parses(text.data, text.size);
    qn_bytes_release(&text);
    return succeeded;
}

static void nesting_and_counts_are_limited(void **state) {
    (void)state;
    assert_succeeded(parses_repeated("[", QN_JSON_MAX_DEPTH, "1", "]"), &error);
    assert_refused(parses_repeated("[", QN_JSON_MAX_DEPTH + 1, "1", "]"), &error, "limit of 128 levels");
    assert_int_equal(error.status, QUERN_ERROR_LIMIT);
    assert_refused(parses_repeated("", QN_JSON_MAX_OBJECTS, "[{}", ",{}"), &error, "limit of 250,000 objects");
    assert_refused(parses_repeated("", QN_JSON_MAX_VALUES / 4, "[0", ",0,0,0,0"), &error, "limit of 5,000,000 values");
}

static void getters_keep_defaults_and_name_faults(void **state) {
    (void)state;
    json_object *object =
        parse_object("{\"whole\": 4096.0, \"part\": 1.5, \"minus\": -1, \"none\": null, \"yes\": true,"
                     " \"big\": 9223372036854775808, \"vast\": 1e300, \"nan\": NaN,"
                     " \"text\": \"7\", \"nul\": \"\\u0000\", \"list\": []}",
                     0);
    uint32_t count = 9;
    assert_true(qn_json_get_u32(object, "none", &count, &error) && qn_json_get_u32(NULL, "whole", &count, &error));
    assert_int_equal(count, 9);
    assert_true(qn_json_get_u32(object, "whole", &count, &error) && count == 4096);
    assert_refused(qn_json_get_u32(object, "part", &count, &error), &error, "part must be an integer");
    assert_refused(qn_json_get_u32(object, "minus", &count, &error), &error, "from 0 to 4294967295, not -1");
    assert_refused(qn_json_get_u32(object, "text", &count, &error), &error, "text must be a number, not a string");

    int64_t wide = 0;
    assert_true(qn_json_as_integer(qn_json_member(object, "minus"), "it", INT64_MIN, 0, &wide, &error) && wide == -1);
    assert_refused(qn_json_as_integer(qn_json_member(object, "big"), "it", 0, INT64_MAX, &wide, &error), &error,
                   "it must be an integer");

    float real = 0;
    assert_true(qn_json_get_float(object, "minus", &real, &error) && real == -1);
    assert_refused(qn_json_get_float(object, "vast", &real, &error), &error, "too large");
    assert_refused(qn_json_get_float(object, "nan", &real, &error), &error, "finite");

    bool flag = false;
    const char *text = "";
    json_object *list = NULL;
    assert_true(qn_json_get_bool(object, "yes", &flag, &error) && flag);
    assert_refused(qn_json_get_bool(object, "text", &flag, &error), &error, "must be true or false");
    assert_true(qn_json_get_string(object, "text", &text, &error) && strcmp(text, "7") == 0);
    assert_refused(qn_json_get_string(object, "nul", &text, &error), &error, "U+0000");
    assert_true(qn_json_get_array(object, "list", &list, &error) && list);
    assert_refused(qn_json_get_object(object, "list", &list, &error), &error, "must be an object, not an array");
    assert_refused(qn_json_require(object, "none", &error), &error, "none is missing");
    json_object_put(object);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_value_may_stand_alone),
        cmocka_unit_test(invalid_text_is_refused_with_its_place),
        cmocka_unit_test(every_start_of_a_document_is_refused),
        cmocka_unit_test(text_as_notepad_saves_it_is_read),
        cmocka_unit_test(what_python_writes_keeps_its_value),
        cmocka_unit_test(equal_keys_are_refused_on_request),
        cmocka_unit_test(nesting_and_counts_are_limited),
        cmocka_unit_test(getters_keep_defaults_and_name_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
