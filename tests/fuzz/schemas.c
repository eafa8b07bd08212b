// The target for JSON schemas. One that compiles is walked at random: no reply may meet a dead end, and one that ends
// must be JSON.
#include <string.h>

#include "base/hash.h"
#include "fuzz/fuzz.h"
#include "support/grammar_testing.h"
#include "support/tokenizer_files.h"

enum {
    MOST_TOKENS = 60
};

static const char *const own_seeds[] = {
    "{'type': 'string', 'pattern': '^(?:[a-c\\\\d]{2,4}|é+\\\\.[^x]?)*\\\\u00e9\\\\s$', 'maxLength': 9}",
    "{'type': 'number', 'minimum': -1.5, 'exclusiveMaximum': 1e3, 'multipleOf': 0.25}",
    "{'type': 'object', 'properties': {'a': {'format': 'date', 'type': 'string'}, 'b': {'$ref': '#'}}}",
};

static qn_token_trie *trie;

static void add_suite(const qn_bytes *content) {
    json_object *groups = json_tokener_parse(content->data);
    for (size_t index = 0; index < json_object_array_length(groups); index++) {
        json_object *schema = qn_json_member(json_object_array_get_idx(groups, index), "schema");
        if (json_object_is_type(schema, json_type_object)) {
            json_object_object_del(schema, "$schema");
        }
        fuzz_add_json_seed(json_object_get(schema));
    }
    json_object_put(groups);
}

static void prepare(void) {
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, "aligned", TINY_GGUF);
    trie = qn_token_trie_create(tokenizer_from_path(path, NULL), TINY_VOCABULARY, NULL);

    fuzz_visit_data("json-schema/draft2020-12", ".json", add_suite);
    for (size_t index = 0; index < QN_COUNT(own_seeds); index++) {
        fuzz_add_json_seed(json_from_quoted(own_seeds[index]));
    }
}

static void walk(const qn_grammar *grammar, uint64_t seed, bool is_object) {
    qn_bytes text = {0};
    if (grammar_walk(grammar, trie, &seed, MOST_TOKENS, &text)) {
        quern_error error;
        json_object *value = NULL;
        if (!qn_json_parse(text.data, text.size, &value, &error) && error.status == QUERN_ERROR_FORMAT) {
            fail_msg("%s: %s", error.message, text.data);
        }
        assert_true(!is_object || text.data[0] == '{');
        json_object_put(value);
    }
    qn_bytes_release(&text);
}

static void run(const char *data, size_t size) {
    quern_error error = {0};
    json_object *schema = NULL;
    if (!is_done(qn_json_parse(data, size, &schema, &error), &error)) {
        return;
    }

    // Strict, or as for a tool that is not.
    bool is_loose = size % 4 == 0;
    qn_json_style style = {.is_object = size % 8 == 0, .has_any_order = is_loose};
    qn_grammar *grammar = qn_grammar_create(NULL);
    qn_json_job job = {.schema = schema};
    qn_grammar_json_jobs(grammar, &job, 1, &style, is_loose ? QN_CARE_LENIENT : QN_CARE_STRICT);
    if (is_done(qn_grammar_finish(grammar, job.rule, &error), &error)) {
        walk(grammar, qn_hash(data, size, 0), style.is_object);
    }
    qn_grammar_destroy(grammar);
    json_object_put(schema);
}

const fuzz_target fuzz_schema = {"schema", prepare, run, fuzz_mutate_json, 480};
