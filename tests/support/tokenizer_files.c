// Tokenizers for tests.
#include "support/tokenizer_files.h"

#include <stdio.h>
#include <string.h>

#include "support/file_writer.h"

json_object *tokenizer_fixture(const char *name) {
    char path[TEST_PATH_SIZE];
    (void)snprintf(path, sizeof path, "%s/tokenizer/%s.json", QN_TEST_FIXTURES, name);
    json_object *fixture = json_object_from_file(path);
    assert_non_null(fixture);
    return fixture;
}

// The member outlives its object.
static json_object *hold_member(const json_object *object, const char *key) {
    json_object *member = json_object_object_get(object, key);
    assert_non_null(member);
    return json_object_get(member);
}

json_object *tokenizer_variant_json(const char *variant) {
    json_object *variants = tokenizer_fixture("variants");
    const json_object *description = json_object_object_get(variants, variant);
    json_object *base = tokenizer_fixture(json_object_get_string(json_object_object_get(description, "base")));

    json_object *root = hold_member(description, "tokenizer");
    json_object *model = json_object_object_get(root, "model");
    json_object_object_add(model, "vocab", hold_member(base, "vocab"));
    json_object_object_add(model, "merges", hold_member(base, "merges"));

    json_object_put(base);
    json_object_put(variants);
    return root;
}

json_object *tokenizer_base_metadata(const char *base) {
    json_object *fixture = tokenizer_fixture(base);
    json_object *metadata = hold_member(fixture, "gguf");
    json_object_put(fixture);
    return metadata;
}

json_object *json_from_quoted(const char *text) {
    // Unless it is strict, json-c takes either kind of quote.
    enum json_tokener_error status = json_tokener_success;
    json_object *json = json_tokener_parse_verbose(text, &status);
    assert_int_equal(status, json_tokener_success);
    return json;
}

qn_tokenizer *tokenizer_from_path(const char *path, quern_error *error) {
    qn_model_file *file = qn_model_file_open(path, error);
    qn_tokenizer *tokenizer = file ? qn_tokenizer_load(file, error) : NULL;
    qn_model_file_close(file);
    return tokenizer;
}

qn_tokenizer *tokenizer_from_json(json_object *tokenizer_json, quern_error *error) {
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "tokenizer.json");
    assert_int_equal(json_object_to_file(path, tokenizer_json), 0);
    return tokenizer_from_path(path, error);
}

qn_tokenizer *tokenizer_from_metadata(json_object *metadata, quern_error *error) {
    gguf_writer writer = {0};
    gguf_add_json(&writer, metadata);

    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "tokenizer.gguf");
    gguf_write(&writer, path);
    return tokenizer_from_path(path, error);
}

qn_tokenizer *tokenizer_of_variant(const char *variant) {
    quern_error error;
    json_object *json = tokenizer_variant_json(variant);
    qn_tokenizer *tokenizer = tokenizer_from_json(json, &error);
    json_object_put(json);
    assert_succeeded(tokenizer != NULL, &error);
    return tokenizer;
}

qn_tokens tokens_of(const qn_tokenizer *tokenizer, qn_marked_text text, qn_encode_options options) {
    quern_error error;
    qn_tokens tokens = {0};
    assert_succeeded(qn_tokenizer_encode(tokenizer, text, options, &tokens, &error), &error);
    return tokens;
}

qn_marked_text unmarked_text(const char *text) {
    return (qn_marked_text){text, NULL, strlen(text)};
}
