// For tests/reference/test_json_schemas.py: walk_schemas MODEL reads lines such as
//     {"schema": "{}", "texts": ["1"], "walks": 5}
// and answers each with whether the texts are accepted and the ended walks in hex, or else with the refusal.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/grammar_testing.h"
#include "support/tokenizer_files.h"

enum {
    MOST_TOKENS = 1000
};

static void print_walks(const qn_grammar *grammar, const qn_token_trie *trie, int count, uint64_t *seed) {
    const char *separator = "";
    for (int walk = 0; walk < count; walk++) {
        qn_bytes text = {0};
        if (grammar_walk(grammar, trie, seed, MOST_TOKENS, &text)) {
            printf("%s\"", separator);
            for (size_t at = 0; at < text.size; at++) {
                printf("%02x", (unsigned char)text.data[at]);
            }
            printf("\"");
            separator = ",";
        }
        qn_bytes_release(&text);
    }
}

static void answer(const qn_token_trie *trie, const json_object *job, uint64_t *seed) {
    quern_error error;
    const char *source = json_object_get_string(qn_json_member(job, "schema"));
    json_object *schema = NULL;
    qn_grammar *grammar = qn_grammar_create(&error);
    assert_succeeded(grammar != NULL, &error);

    const qn_json_style style = {.has_any_order = json_object_get_boolean(qn_json_member(job, "any_order"))};
    if (qn_json_parse(source, strlen(source), &schema, &error) &&
        qn_grammar_finish(grammar, qn_grammar_json(grammar, schema, &style), &error)) {
        const json_object *texts = qn_json_member(job, "texts");
        printf("{\"accepted\": [");
        for (size_t at = 0; at < json_object_array_length(texts); at++) {
            const char *text = json_object_get_string(json_object_array_get_idx(texts, at));
            printf("%s%s", at > 0 ? "," : "", grammar_accepts(grammar, trie, text) ? "true" : "false");
        }
        printf("], \"walks\": [");
        print_walks(grammar, trie, json_object_get_int(qn_json_member(job, "walks")), seed);
        printf("]}\n");
    } else {
        json_object *message = json_object_new_string(error.message);
        printf("{\"refusal\": %s}\n", json_object_to_json_string(message));
        json_object_put(message);
    }
    json_object_put(schema);
    qn_grammar_destroy(grammar);
}

int main(int count, char **arguments) {
    quern_error error = {.message = "usage: walk_schemas MODEL"};
    qn_tokenizer *tokenizer = count == 2 ? tokenizer_from_path(arguments[1], &error) : NULL;
    qn_token_trie *trie = tokenizer ? qn_token_trie_create(tokenizer, qn_tokenizer_size(tokenizer), &error) : NULL;
    assert_succeeded(trie != NULL, &error);

    uint64_t seed = 1;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_object *job = qn_json_parse_object(line, strlen(line), 0, &error);
        assert_succeeded(job != NULL, &error);
        answer(trie, job, &seed);
        json_object_put(job);
    }
    free(line);
    qn_token_trie_destroy(trie);
    qn_tokenizer_destroy(tokenizer);
    return 0;
}
