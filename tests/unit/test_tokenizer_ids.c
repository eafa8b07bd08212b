// Token ids equal those of the tokenizers package, and those recorded for the public vocabularies.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/file.h"
#include "support/tokenizer_files.h"

static const qn_encode_options everything = {.add_bos = true, .parse_special = true};

// As in generate/tokenizer_fixtures.py. reference/test_tokenizer_ids.py shows where ids differ.
static uint32_t digest(const qn_tokens *tokens) {
    uint32_t value = 0x811C9DC5;
    for (size_t i = 0; i < tokens->count; i++) {
        value = (value ^ (uint32_t)tokens->ids[i]) * 0x01000193;
    }
    return value;
}

// Destroys the tokenizer.
static void check_digests(qn_tokenizer *tokenizer, const char *name, const json_object *variant) {
    json_object *fixture = tokenizer_fixture("texts");
    const json_object *texts = json_object_object_get(fixture, "texts");
    const json_object *digests = json_object_object_get(variant, "digests");
    assert_true(json_object_array_length(texts) > 20);

    for (size_t i = 0; i < json_object_array_length(texts); i++) {
        const char *text = json_object_get_string(json_object_array_get_idx(texts, i));
        qn_tokens tokens = tokens_of(tokenizer, unmarked_text(text), everything);
        if (digest(&tokens) != json_object_get_uint64(json_object_array_get_idx(digests, i))) {
            fail_msg("%s gives other ids for text %zu: %s", name, i, text);
        }
        qn_tokens_release(&tokens);
    }
    json_object_put(fixture);
    qn_tokenizer_destroy(tokenizer);
}

static void each_variant_matches_as_tokenizer_json(void **state) {
    (void)state;
    json_object *variants = tokenizer_fixture("variants");
    json_object_iter variant;
    json_object_object_foreachC(variants, variant) {
        check_digests(tokenizer_of_variant(variant.key), variant.key, variant.val);
    }
    json_object_put(variants);
}

static json_object *merge_lines(const char *base) {
    json_object *fixture = tokenizer_fixture(base);
    const json_object *pairs = json_object_object_get(fixture, "merges");
    json_object *lines = json_object_new_array();
    for (size_t i = 0; i < json_object_array_length(pairs); i++) {
        const json_object *pair = json_object_array_get_idx(pairs, i);
        char line[256];
        (void)snprintf(line, sizeof line, "%s %s", json_object_get_string(json_object_array_get_idx(pair, 0)),
                       json_object_get_string(json_object_array_get_idx(pair, 1)));
        json_object_array_add(lines, json_object_new_string(line));
    }
    json_object_put(fixture);
    return lines;
}

static void each_name_matches_as_gguf(void **state) {
    (void)state;
    json_object *variants = tokenizer_fixture("variants");
    json_object_iter variant;
    json_object_object_foreachC(variants, variant) {
        const json_object *names = json_object_object_get(variant.val, "gguf_names");
        const char *base = json_object_get_string(json_object_object_get(variant.val, "base"));
        json_object *metadata = tokenizer_base_metadata(base);

        for (size_t i = 0; i < json_object_array_length(names); i++) {
            quern_error error;
            json_object *name = json_object_array_get_idx(names, i);
            json_object_object_add(metadata, "tokenizer.ggml.pre", json_object_get(name));
            if (strcmp(json_object_get_string(name), "gemma4") == 0) {
                json_object_object_add(metadata, "tokenizer.ggml.model", json_object_get(name));
                json_object_object_add(metadata, "tokenizer.ggml.merges", merge_lines(base));
            }
            qn_tokenizer *tokenizer = tokenizer_from_metadata(metadata, &error);
            assert_succeeded(tokenizer != NULL, &error);
            check_digests(tokenizer, json_object_get_string(name), variant.val);
        }
        json_object_put(metadata);
    }
    json_object_put(variants);
}

static void merges_may_be_written_as_lines(void **state) {
    (void)state;
    json_object *variants = tokenizer_fixture("variants");
    json_object *metadata = tokenizer_base_metadata("byte_level");
    json_object *json = tokenizer_variant_json("qwen2");
    json_object *lines = json_object_get(json_object_object_get(metadata, "tokenizer.ggml.merges"));
    json_object_object_add(json_object_object_get(json, "model"), "merges", lines);

    quern_error error;
    qn_tokenizer *tokenizer = tokenizer_from_json(json, &error);
    assert_succeeded(tokenizer != NULL, &error);
    check_digests(tokenizer, "qwen2", json_object_object_get(variants, "qwen2"));

    json_object_put(json);
    json_object_put(metadata);
    json_object_put(variants);
}

static void vocabulary_path(char path[TEST_PATH_SIZE], const char *name, const char *ending) {
    char file[64];
    (void)snprintf(file, sizeof file, "vocab/ggml-vocab-%s.gguf%s", name, ending);
    test_data_path(path, file);
}

static qn_bytes read_cases(const char *name, const char *ending) {
    char path[TEST_PATH_SIZE];
    vocabulary_path(path, name, ending);
    quern_error error;
    qn_bytes bytes = {0};
    assert_succeeded(qn_file_read_whole(path, 1 << 20, &bytes, &error), &error);
    return bytes;
}

// Returns the next line.
static char *check_line(const qn_tokens *tokens, char *line) {
    for (size_t i = 0; i < tokens->count; i++) {
        assert_int_not_equal(*line, '\n');
        assert_int_equal(tokens->ids[i], strtol(line, &line, 10));
    }
    assert_int_equal(*line, '\n');
    return line + 1;
}

static void public_vocabularies_give_the_recorded_ids(void **state) {
    (void)state;
    static const char separator[] = "\n__ggml_vocab_test__\n";
    static const char *const vocabulary_and_cases[][2] = {
        {"gpt-2", "gpt-2"}, {"mpt", "mpt"}, {"phi-3", "phi-3"}, {"phi-3", "llama-spm"}};

    for (size_t i = 0; i < QN_COUNT(vocabulary_and_cases); i++) {
        char path[TEST_PATH_SIZE];
        vocabulary_path(path, vocabulary_and_cases[i][0], "");
        quern_error error;
        qn_tokenizer *tokenizer = tokenizer_from_path(path, &error);
        assert_succeeded(tokenizer != NULL, &error);
        qn_bytes texts = read_cases(vocabulary_and_cases[i][1], ".inp");
        qn_bytes lines = read_cases(vocabulary_and_cases[i][1], ".out");

        char *line = lines.data;
        const char *text = texts.data;
        for (const char *end = strstr(text, separator); end; end = strstr(text, separator)) {
            qn_marked_text one_case = {text, NULL, (size_t)(end - text)};
            qn_tokens tokens = tokens_of(tokenizer, one_case, (qn_encode_options){0});
            line = check_line(&tokens, line);
            qn_tokens_release(&tokens);
            text = end + strlen(separator);
        }
        assert_ptr_equal(line, lines.data + lines.size);

        qn_bytes_release(&texts);
        qn_bytes_release(&lines);
        qn_tokenizer_destroy(tokenizer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_variant_matches_as_tokenizer_json),
        cmocka_unit_test(each_name_matches_as_gguf),
        cmocka_unit_test(merges_may_be_written_as_lines),
        cmocka_unit_test(public_vocabularies_give_the_recorded_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
