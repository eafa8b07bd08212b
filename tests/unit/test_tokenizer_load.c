// Loading: the roles of special tokens, and files that are damaged or ask for what Quern lacks.
#include <string.h>

#include "base/checked.h"
#include "support/file_writer.h"
#include "support/tokenizer_files.h"

#define SMALL_MODEL "'model': {'type': 'BPE', 'vocab': {'a': 0, 'b': 1, 'ab': 2}, 'merges': ['a b']}"
#define SPLIT_BY(pattern) "{'pre_tokenizer': {'type': 'Split', 'behavior': 'Isolated', 'pattern': " pattern "}}"
#define GROW_A "{'type': 'Replace', 'pattern': {'String': 'a'}, 'content': 'aaaaaaaaaaaaaaaa'}"

typedef qn_tokenizer *(*loader)(json_object *, quern_error *);

typedef struct refusal {
    const char *change;
    const char *words;
} refusal;

static const char small_json[] = "{" SMALL_MODEL "}";

static const char small_gguf[] = "{'tokenizer.ggml.model': 'gpt2', 'tokenizer.ggml.pre': 'gpt-2',"
                                 " 'tokenizer.ggml.tokens': ['a', 'b', 'ab'], 'tokenizer.ggml.merges': ['a b']}";

// The members of `change` replace those of `base`.
static qn_tokenizer *load_changed(loader load, const char *base, const char *change, quern_error *error) {
    json_object *json = json_from_quoted(base);
    json_object *changes = json_from_quoted(change);
    json_object_iter member;
    json_object_object_foreachC(changes, member) {
        json_object_object_add(json, member.key, json_object_get(member.val));
    }

    qn_tokenizer *tokenizer = load(json, error);
    json_object_put(changes);
    json_object_put(json);
    return tokenizer;
}

static void assert_all_refused(loader load, const char *base, const refusal *rows, size_t count) {
    quern_error error;
    qn_tokenizer *sound = load_changed(load, base, "{}", &error);
    assert_succeeded(sound != NULL, &error);
    qn_tokenizer_destroy(sound);

    for (size_t i = 0; i < count; i++) {
        assert_refused(load_changed(load, base, rows[i].change, &error) != NULL, &error, rows[i].words);
        assert_non_null(strstr(error.message, "/tokenizer."));
    }
}

static void faulty_gguf_vocabularies_are_refused_by_name(void **state) {
    (void)state;
    static const refusal rows[] = {
        {"{'tokenizer.ggml.pre': 'new\\nmodel'}", "\"new\\x0Amodel\" (tokenizer.ggml.pre) is unknown"},
        {"{'tokenizer.ggml.pre': null}", "tokenizer.ggml.pre is absent"},
        {"{'tokenizer.ggml.model': 'bert'}", "WordPiece"},
        {"{'tokenizer.ggml.model': 't5'}", "Unigram"},
        {"{'tokenizer.ggml.model': null}", "has no tokenizer"},
        {"{'tokenizer.ggml.tokens': null}", "tokenizer.ggml.tokens"},
        {"{'tokenizer.ggml.tokens': [1, 2]}", "tokenizer.ggml.tokens"},
        {"{'tokenizer.ggml.tokens': []}", "the vocabulary is empty"},
        {"{'tokenizer.ggml.token_type': [1, 1]}", "tokenizer.ggml.token_type"},
        {"{'tokenizer.ggml.token_type': [1, 1, 9]}", "token 2 has the unknown type 9"},
        {"{'tokenizer.ggml.token_type': [1, 1, 6]}", "token 2 is a byte token"},
        {"{'tokenizer.ggml.merges': null}", "tokenizer.ggml.merges"},
        {"{'tokenizer.ggml.merges': ['a b', 'ab']}", "merge 2, \"ab\", is not two tokens"},
        {"{'tokenizer.ggml.merges': ['']}", "is not two tokens"},
        {"{'tokenizer.ggml.merges': ['b a']}", "needs the token \"ba\""},
        {"{'tokenizer.ggml.eos_token_id': 3}", "eos_token_id is 3, but the vocabulary has 3 tokens"},
        {"{'tokenizer.ggml.eot_token_id': -7}", "eot_token_id is -7"},
        {"{'tokenizer.ggml.add_bos_token': true}", "no tokenizer.ggml.bos_token_id"},
        {"{'tokenizer.ggml.model': 'llama'}", "tokenizer.ggml.scores"},
        {"{'tokenizer.ggml.model': 'llama', 'tokenizer.ggml.scores': [0.0]}", "tokenizer.ggml.scores"},
        {"{'tokenizer.ggml.model': 'llama', 'tokenizer.ggml.scores': [0.0, NaN, 0.0]}", "score"},
    };
    assert_all_refused(tokenizer_from_metadata, small_gguf, rows, QN_COUNT(rows));
}

static void faulty_tokenizer_json_is_refused_by_name(void **state) {
    (void)state;
    static const refusal rows[] = {
        {"{'model': {'type': 'WordPiece', 'vocab': {}}}", "\"WordPiece\" is not supported"},
        {"{'model': {'unk_id': 0, 'vocab': [['a', 0.0]]}}", "\"Unigram\" is not supported"},
        {"{'model': {'end_of_word_suffix': '</w>', 'vocab': {}}}", "end_of_word_suffix"},
        {"{'model': {'vocab': {}, 'merges': []}}", "the vocabulary is empty"},
        {"{'model': {'vocab': {'a': 0}}}", "model.merges: it is missing"},
        {"{'model': {'vocab': {'a': -1}, 'merges': []}}", "model.vocab: expected a token id"},
        {"{'model': {'vocab': {'a': 0.5}, 'merges': []}}", "model.vocab: expected '}'"},
        {"{'model': {'vocab': {'a': 4000000000}, 'merges': []}}", "4,000,000,000 is too high"},
        {"{'model': {'vocab': {'a': 0, 'b': 0}, 'merges': []}}", "two tokens have the id 0"},
        {"{'model': {'vocab': {'a': 0}, 'merges': [['a', 'c']]}}", "needs the token \"c\""},
        {"{'model': {'vocab': {'a': 0}, 'merges': [['a']]}}", "model.merges: expected ','"},
        {"{'model': {'vocab': {'a': 0}, 'merges': [7]}}", "model.merges: expected a string"},
        {"{'added_tokens': [{'id': 3}]}", "added_tokens[0]"},
        {"{'added_tokens': [{'id': 3, 'content': 'x', 'lstrip': 'yes'}]}", "lstrip"},
        {"{'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'Lowercase'}]}}", "\"Lowercase\""},
        {"{'normalizer': {'type': 'Replace', 'pattern': {'Regex': ' +'}, 'content': ' '}}", "Replace: a Regex"},
        {"{'normalizer': {'type': 'Replace', 'pattern': {'String': ''}, 'content': ' '}}", "a pattern is empty"},
        {"{'pre_tokenizer': {'type': 'Whitespace'}}", "pre_tokenizer: the type \"Whitespace\""},
        {"{'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [null]}}", "type"},
        {"{'pre_tokenizer': {'type': 'Punctuation', 'behavior': 'Doubled'}}", "\"Doubled\""},
        {SPLIT_BY("{'Regex': '(a'}"), "pattern \"(a\": missing closing parenthesis"},
        {SPLIT_BY("{'Regex': 'a|\\\\w+'}"), "the syntax at \"\\w+\""},
        {SPLIT_BY("{'Regex': '[a-z&&[^b]]'}"), "the syntax at \"&&"},
        {SPLIT_BY("{'Regex': 'a{1,3}+'}"), "the syntax at \"{1,3}+\""},
        {SPLIT_BY("{'Regex': '(?m:.)'}"), "the syntax at \"(?m"},
        {SPLIT_BY("{'Regex': 'a\\\\'}"), "the syntax at"},
        {"{'post_processor': {'type': 'RobertaProcessing'}}", "\"RobertaProcessing\""},
        {"{'post_processor': {'type': 'TemplateProcessing', 'single': [{'SpecialToken': {'id': 's'}}],"
         "                    'special_tokens': {'s': {'ids': [3]}}}}",
         "the first token's id"},
        {"{'decoder': {'type': 'CTC'}}", "decoder: the type \"CTC\""},
    };
    assert_all_refused(tokenizer_from_json, small_json, rows, QN_COUNT(rows));
}

static void a_runaway_tokenizer_is_stopped(void **state) {
    (void)state;
    static const refusal rows[] = {
        {SPLIT_BY("{'Regex': '(a|aa|a?a)+$'}"), "pattern could not split the text"},
        {"{'normalizer': {'type': 'Sequence', 'normalizers': [" GROW_A "," GROW_A "," GROW_A "]}}",
         "replacements make the text longer"},
    };
    for (size_t i = 0; i < QN_COUNT(rows); i++) {
        quern_error error;
        qn_tokenizer *tokenizer = load_changed(tokenizer_from_json, small_json, rows[i].change, &error);
        assert_succeeded(tokenizer != NULL, &error);

        qn_tokens tokens = {0};
        qn_marked_text text = unmarked_text("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab");
        assert_refused(qn_tokenizer_encode(tokenizer, text, (qn_encode_options){0}, &tokens, &error), &error,
                       rows[i].words);
        qn_tokens_release(&tokens);
        qn_tokenizer_destroy(tokenizer);
    }
}

static void write_quoted(const char *folder, const char *name, const char *text) {
    json_object *json = json_from_quoted(text);
    test_write_text(folder, name, json_object_to_json_string(json));
    json_object_put(json);
}

static void new_model_folder(char folder[TEST_PATH_SIZE]) {
    test_new_folder(folder);
    write_quoted(folder, "config.json", "{}");
}

static void assert_text(const qn_tokenizer *tokenizer, int32_t token, const char *expected) {
    assert_string_equal(qn_tokenizer_text(tokenizer, token).bytes, expected);
}

static const char escaped_json[] =
    "{\"model\": {\"merges\": [[\"\\\"\", \"\\u005c\"], \"\\n \\u00E9\"],\r\n\"vocab\": {\"\\\"\": 0, \"\\\\\": 1, "
    "\"\\\"\\\\\": 2, \"\\n\": 3, \"é\": 4, \"\\né\": 5, \"\\ud83d\\ude80\\/\": 7, \"\\u0000\": 8}}, \"decoder\": "
    "null}";

static void escapes_and_gaps_in_the_tables_are_read(void **state) {
    (void)state;
    char folder[TEST_PATH_SIZE];
    new_model_folder(folder);
    test_write_text(folder, "tokenizer.json", escaped_json);
    quern_error error;
    qn_tokenizer *tokenizer = tokenizer_from_path(folder, &error);
    assert_succeeded(tokenizer != NULL, &error);

    assert_text(tokenizer, 6, "");
    assert_text(tokenizer, 7, "🚀/");
    qn_tokens tokens = tokens_of(tokenizer, (qn_marked_text){"\"\\\né", NULL, 6}, (qn_encode_options){0});
    static const int32_t expected[] = {2, 5, 8};
    assert_int_equal(tokens.count, QN_COUNT(expected));
    assert_memory_equal(tokens.ids, expected, sizeof expected);

    qn_tokens_release(&tokens);
    qn_tokenizer_destroy(tokenizer);
}

static void a_cut_or_altered_tokenizer_json_is_refused_or_works(void **state) {
    (void)state;
    char folder[TEST_PATH_SIZE];
    new_model_folder(folder);
    quern_error error;
    for (size_t at = 0; at < strlen(escaped_json); at++) {
        test_write_file(test_path_in(folder, "tokenizer.json"), escaped_json, at);
        assert_refused(tokenizer_from_path(folder, &error) != NULL, &error, "tokenizer.json");

        for (const char *byte = "\"\\{]9\xE6"; *byte; byte++) {
            char altered[sizeof escaped_json];
            memcpy(altered, escaped_json, sizeof altered);
            altered[at] = *byte;
            test_write_text(folder, "tokenizer.json", altered);

            qn_tokenizer *tokenizer = tokenizer_from_path(folder, &error);
            if (!tokenizer) {
                assert_refused(false, &error, "tokenizer.json");
                continue;
            }
            qn_tokens tokens = tokens_of(tokenizer, unmarked_text("\"\\\né"), (qn_encode_options){0});
            assert_in_range(tokens.count, 1, 4);
            qn_tokens_release(&tokens);
            qn_tokenizer_destroy(tokenizer);
        }
    }
}

static void assert_end_tokens(const qn_tokenizer *tokenizer, const int32_t *expected, size_t expected_count) {
    size_t count = 0;
    const int32_t *tokens = qn_tokenizer_end_tokens(tokenizer, &count);
    assert_int_equal(count, expected_count);
    assert_memory_equal(tokens, expected, count * sizeof *tokens);
}

static void a_folders_files_give_roles_and_end_tokens(void **state) {
    (void)state;
    char folder[TEST_PATH_SIZE];
    new_model_folder(folder);
    write_quoted(folder, "tokenizer.json",
                 "{" SMALL_MODEL ", 'added_tokens': [{'id': 3, 'content': '[B]'}, {'id': 4, 'content': '[E]'},"
                 " {'id': 5, 'content': '[P]'}, {'id': 6, 'content': '[X]'}, {'id': 7, 'content': '[Y]'},"
                 " {'id': 8, 'content': '<end_of_turn>'}, {'id': 9, 'content': '<think>'}]}");
    write_quoted(folder, "tokenizer_config.json",
                 "{'bos_token': {'content': '[B]'}, 'eos_token': '[E]', 'unk_token': null,"
                 " 'added_tokens_decoder': {'10': {'content': '[late]', 'special': true}}}");
    write_quoted(folder, "special_tokens_map.json", "{'eos_token': '[P]', 'pad_token': '[P]'}");
    write_quoted(folder, "generation_config.json", "{'eos_token_id': [6, 50256], 'pad_token_id': -1}");
    write_quoted(folder, "config.json", "{'bos_token_id': 0, 'text_config': {'eos_token_id': 7}}");

    quern_error error;
    qn_tokenizer *tokenizer = tokenizer_from_path(folder, &error);
    assert_succeeded(tokenizer != NULL, &error);
    assert_text(tokenizer, qn_tokenizer_special(tokenizer, QN_TOKEN_BOS), "[B]");
    assert_text(tokenizer, qn_tokenizer_special(tokenizer, QN_TOKEN_EOS), "[E]");
    assert_text(tokenizer, qn_tokenizer_special(tokenizer, QN_TOKEN_PAD), "[P]");
    assert_int_equal(qn_tokenizer_special(tokenizer, QN_TOKEN_UNKNOWN), QN_NO_TOKEN);
    assert_text(tokenizer, 10, "[late]");
    assert_end_tokens(tokenizer, (const int32_t[]){4, 6, 7, 8}, 4);
    for (int32_t token = 0; token <= 10; token++) {
        assert_int_equal(qn_tokenizer_is_control(tokenizer, token), token >= 3 && token != 9);
    }
    qn_tokenizer_destroy(tokenizer);

    write_quoted(folder, "generation_config.json", "{'eos_token_id': 'six'}");
    assert_refused(tokenizer_from_path(folder, &error) != NULL, &error, "generation_config.json: ");
}

static void a_folder_without_tokenizer_json_is_refused(void **state) {
    (void)state;
    char folder[TEST_PATH_SIZE];
    new_model_folder(folder);
    quern_error error;
    assert_refused(tokenizer_from_path(folder, &error) != NULL, &error, "tokenizer.json");
    test_write_text(folder, "tokenizer.model", "\n");
    assert_refused(tokenizer_from_path(folder, &error) != NULL, &error, "has a tokenizer.model but no tokenizer.json");
}

static void gguf_gives_roles_and_end_tokens(void **state) {
    (void)state;
    quern_error error;
    qn_tokenizer *tokenizer = load_changed(
        tokenizer_from_metadata, small_gguf,
        "{'tokenizer.ggml.tokens': ['a', 'b', 'ab', '</s>', '[E]', '[T]', '[M]', '<|im_end|>', '<|end|>',"
        "                           '<|channel|>', '[PAD10]', '<|eot_id|>'],"
        " 'tokenizer.ggml.token_type': [1, 1, 1, 1, 3, 3, 3, 4, 3, 3, 5, 1], 'tokenizer.ggml.padding_token_id': -1,"
        " 'tokenizer.ggml.eos_token_id': 4, 'tokenizer.ggml.eot_token_id': 5, 'tokenizer.ggml.eom_token_id': 6}",
        &error);
    assert_succeeded(tokenizer != NULL, &error);

    assert_int_equal(qn_tokenizer_special(tokenizer, QN_TOKEN_EOS), 4);
    assert_int_equal(qn_tokenizer_special(tokenizer, QN_TOKEN_PAD), QN_NO_TOKEN);
    assert_end_tokens(tokenizer, (const int32_t[]){4, 5, 6, 7, 11}, 5);
    assert_true(qn_tokenizer_is_control(tokenizer, 7));
    assert_text(tokenizer, 10, "");
    qn_tokenizer_destroy(tokenizer);
}

// The tokens after "a", "b" and "ab" are user-defined. EOS is the first of them, and the file also names the second.
static void markers_end_a_reply_only_in_the_families_that_mean_that(void **state) {
    (void)state;
    static const struct {
        const char *tokens;
        int32_t ends[4];
        size_t count;
    } rows[] = {
        {"'<|return|>', '<|end|>', '<|call|>', '<|channel|>', '<|endoftext|>'", {3, 5, 7}, 3},
        {"'<|end|>', '<|endoftext|>', '<|channel|>', '<|user|>', '</s>'", {3, 4, 7}, 3},
        {"'<eos>', '<end_of_turn>', '<start_of_turn>', '<s>', '</s>'", {3, 4}, 2},
        {"'<eos>', '<bos>', '<turn|>', '<|tool_response>', '<channel|>'", {3, 4, 5, 6}, 4},
    };
    for (size_t i = 0; i < QN_COUNT(rows); i++) {
        char change[512];
        qn_print(
            change, sizeof change,
            "{'tokenizer.ggml.tokens': ['a', 'b', 'ab', %s], 'tokenizer.ggml.token_type': [1, 1, 1, 4, 4, 4, 4, 4],"
            " 'tokenizer.ggml.eos_token_id': 3, 'tokenizer.ggml.eot_token_id': 4}",
            rows[i].tokens);
        quern_error error;
        qn_tokenizer *tokenizer = load_changed(tokenizer_from_metadata, small_gguf, change, &error);
        assert_succeeded(tokenizer != NULL, &error);
        assert_end_tokens(tokenizer, rows[i].ends, rows[i].count);
        qn_tokenizer_destroy(tokenizer);
    }
}

static void a_gemma4_file_adds_bos_and_keeps_its_markers_from_input(void **state) {
    (void)state;
    quern_error error;
    qn_tokenizer *tokenizer =
        load_changed(tokenizer_from_metadata, small_gguf,
                     "{'tokenizer.ggml.model': 'gemma4', 'tokenizer.ggml.token_type': [1, 1, 1, 3, 4, 4, 4],"
                     " 'tokenizer.ggml.tokens': ['a', 'b', 'ab', '<bos>', '<|channel>', '<channel|>', '<table>'],"
                     " 'tokenizer.ggml.bos_token_id': 3, 'tokenizer.ggml.add_bos_token': false}",
                     &error);
    assert_succeeded(tokenizer != NULL, &error);
    assert_true(qn_tokenizer_adds_bos(tokenizer));
    for (int32_t token = 3; token <= 6; token++) {
        assert_int_equal(qn_tokenizer_is_control(tokenizer, token), token != 6);
    }
    qn_tokenizer_destroy(tokenizer);
}

static void gpt_neoxs_vocabulary_needs_no_name_for_its_pattern(void **state) {
    (void)state;
    quern_error error;
    qn_tokenizer *tokenizer = load_changed(
        tokenizer_from_metadata, small_gguf,
        "{'tokenizer.ggml.pre': null, 'tokenizer.ggml.tokens': ['<|endoftext|>', '<|padding|>', 'a', 'b', 'ab']}",
        &error);
    assert_succeeded(tokenizer != NULL, &error);
    qn_tokenizer_destroy(tokenizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faulty_gguf_vocabularies_are_refused_by_name),
        cmocka_unit_test(faulty_tokenizer_json_is_refused_by_name),
        cmocka_unit_test(a_runaway_tokenizer_is_stopped),
        cmocka_unit_test(escapes_and_gaps_in_the_tables_are_read),
        cmocka_unit_test(a_cut_or_altered_tokenizer_json_is_refused_or_works),
        cmocka_unit_test(a_folders_files_give_roles_and_end_tokens),
        cmocka_unit_test(a_folder_without_tokenizer_json_is_refused),
        cmocka_unit_test(gguf_gives_roles_and_end_tokens),
        cmocka_unit_test(markers_end_a_reply_only_in_the_families_that_mean_that),
        cmocka_unit_test(a_gemma4_file_adds_bos_and_keeps_its_markers_from_input),
        cmocka_unit_test(gpt_neoxs_vocabulary_needs_no_name_for_its_pattern),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
