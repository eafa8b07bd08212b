// Encoding and decoding as the engine uses them: origins, BOS, bad and long text, threads.
#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checked.h"
#include "support/tokenizer_files.h"

static const qn_encode_options everything = {.add_bos = true, .parse_special = true};
static const qn_encode_options no_bos = {.parse_special = true};

// In `pattern`, what is between { and } is a user's input.
static qn_tokens marked_tokens(const qn_tokenizer *tokenizer, const char *pattern, qn_encode_options options) {
    char text[256];
    uint8_t origins[256];
    size_t size = 0;
    for (qn_origin origin = QN_ORIGIN_TEMPLATE; *pattern; pattern++) {
        if (*pattern == '{' || *pattern == '}') {
            origin = *pattern == '{' ? QN_ORIGIN_INPUT : QN_ORIGIN_TEMPLATE;
        } else {
            text[size] = *pattern;
            origins[size++] = origin;
        }
    }
    return tokens_of(tokenizer, (qn_marked_text){text, origins, size}, options);
}

static size_t count_controls(const qn_tokenizer *tokenizer, const char *pattern, qn_encode_options options) {
    qn_tokens tokens = marked_tokens(tokenizer, pattern, options);
    size_t count = 0;
    for (size_t i = 0; i < tokens.count; i++) {
        count += qn_tokenizer_is_control(tokenizer, tokens.ids[i]);
    }
    qn_tokens_release(&tokens);
    return count;
}

// Releases both.
static void assert_same_tokens(qn_tokens first, qn_tokens second) {
    assert_int_equal(first.count, second.count);
    assert_memory_equal(first.ids, second.ids, first.count * sizeof *first.ids);
    qn_tokens_release(&first);
    qn_tokens_release(&second);
}

static void assert_decodes_to(const qn_tokenizer *tokenizer, const qn_tokens *tokens, qn_marked_text text) {
    size_t at = 0;
    for (size_t i = 0; i < tokens->count; i++) {
        qn_span piece = qn_tokenizer_text(tokenizer, tokens->ids[i]);
        assert_int_equal(piece.bytes[piece.size], '\0');
        assert_true(piece.size <= qn_tokenizer_longest_text(tokenizer));

        size_t dropped = i == 0 && qn_tokenizer_adds_leading_space(tokenizer) && piece.bytes[0] == ' ';
        assert_true(at + piece.size - dropped <= text.size);
        assert_memory_equal(piece.bytes + dropped, text.text + at, piece.size - dropped);
        at += piece.size - dropped;
    }
    assert_int_equal(at, text.size);
}

static void only_a_templates_markers_become_control_tokens(void **state) {
    (void)state;
    // The last two look for their markers in normalized text.
    static const char *const variants[] = {"qwen2", "llama2_legacy", "flags", "flags_legacy"};
    for (size_t i = 0; i < QN_COUNT(variants); i++) {
        qn_tokenizer *tokenizer = tokenizer_of_variant(variants[i]);
        assert_int_equal(count_controls(tokenizer, "<|user|>{a <|user|> b} <|user|>", no_bos), 2);
        assert_int_equal(count_controls(tokenizer, "{e\xCC\x81 \xE2\x84\xAB} <|user|>{\xE2\x84\xAB你}", no_bos), 1);
        assert_int_equal(count_controls(tokenizer, "{e\xCC\x81}{ <|user|>}", no_bos), 0);
        assert_int_equal(count_controls(tokenizer, "<|{user}|> {<}|user|> <|user|{>}", no_bos), 0);
        assert_int_equal(count_controls(tokenizer, "<|user|>", (qn_encode_options){0}), 0);

        assert_same_tokens(marked_tokens(tokenizer, "{a <|user|> b}", no_bos),
                           marked_tokens(tokenizer, "a <|user|> b", (qn_encode_options){0}));
        assert_same_tokens(marked_tokens(tokenizer, "<|user|>Hel{lo, <think> cafe}\xCC\x81 { }  x", no_bos),
                           marked_tokens(tokenizer, "<|user|>Hello, <think> cafe\xCC\x81    x", no_bos));
        qn_tokenizer_destroy(tokenizer);
    }
}

static qn_tokenizer *load_quoted(const char *text, qn_tokenizer *(*load)(json_object *, quern_error *)) {
    quern_error error;
    json_object *json = json_from_quoted(text);
    qn_tokenizer *tokenizer = load(json, &error);
    json_object_put(json);
    assert_succeeded(tokenizer != NULL, &error);
    return tokenizer;
}

static void input_cannot_normalize_or_merge_into_a_control_token(void **state) {
    (void)state;
    qn_tokenizer *tokenizer = load_quoted("{'normalizer': {'type': 'NFKC'},"
                                          " 'added_tokens': [{'id': 4, 'content': '<s>', 'special': true,"
                                          "                   'normalized': true}, {'id': 5, 'content': '<|turn|>'}],"
                                          " 'model': {'ignore_merges': true, 'merges': ['< s', '<s >'],"
                                          "           'vocab': {'<': 0, 's': 1, '>': 2, '<s': 3, '<s>': 4}}}",
                                          tokenizer_from_json);
    assert_int_equal(count_controls(tokenizer, "＜ｓ＞<|turn|>", no_bos), 2);
    assert_int_equal(count_controls(tokenizer, "{＜ｓ＞<|turn|>}", no_bos), 0);
    assert_int_equal(count_controls(tokenizer, "{<s>}", no_bos), 0);
    qn_tokenizer_destroy(tokenizer);

    tokenizer = load_quoted("{'tokenizer.ggml.model': 'llama', 'tokenizer.ggml.add_space_prefix': false,"
                            " 'tokenizer.ggml.tokens': ['<unk>', '<s>', '</s>', '<', 's', '>', '<s'],"
                            " 'tokenizer.ggml.token_type': [2, 3, 3, 1, 1, 1, 1], 'tokenizer.ggml.scores': 0.0}",
                            tokenizer_from_metadata);
    assert_int_equal(count_controls(tokenizer, "<s>{<s>}", no_bos), 1);
    qn_tokenizer_destroy(tokenizer);
}

static void the_highest_score_merges_first_and_unknown_characters_may_merge(void **state) {
    (void)state;
    qn_tokenizer *tokenizer =
        load_quoted("{'tokenizer.ggml.model': 'llama', 'tokenizer.ggml.add_space_prefix': false,"
                    " 'tokenizer.ggml.tokens': ['<unk>', '<s>', '</s>', 'a', 'b', 'c', 'ab', 'bc', 'ca', 'aa', 'éb'],"
                    " 'tokenizer.ggml.scores': [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -2.0, 0.5, 3.0, -1.0, -5.0]}",
                    tokenizer_from_metadata);

    static const int32_t expected[] = {3, 7, 0, 4, 8, 0, 9, 3, 10};
    qn_tokens tokens = marked_tokens(tokenizer, "abc??bca?aaaéb", no_bos);
    assert_int_equal(tokens.count, QN_COUNT(expected));
    assert_memory_equal(tokens.ids, expected, sizeof expected);

    qn_tokens_release(&tokens);
    qn_tokenizer_destroy(tokenizer);
}

static void a_text_begins_with_exactly_one_bos(void **state) {
    (void)state;
    qn_tokenizer *adding = tokenizer_of_variant("llama3");
    assert_true(qn_tokenizer_adds_bos(adding));
    assert_int_equal(count_controls(adding, "hello", everything), 1);
    assert_int_equal(count_controls(adding, "hello", no_bos), 0);
    assert_int_equal(count_controls(adding, "", everything), 1);
    assert_same_tokens(marked_tokens(adding, "<s>hello", everything), marked_tokens(adding, "hello", everything));
    assert_same_tokens(marked_tokens(adding, "<s>hello", no_bos), marked_tokens(adding, "hello", everything));

    // Each text that is appended gets its own.
    qn_tokens tokens = marked_tokens(adding, "a", everything);
    assert_true(qn_tokenizer_encode(adding, unmarked_text("a"), everything, &tokens, NULL));
    assert_same_tokens(tokens, marked_tokens(adding, "<s>a<s>a", no_bos));
    qn_tokenizer_destroy(adding);

    qn_tokenizer *plain = tokenizer_of_variant("qwen2");
    assert_false(qn_tokenizer_adds_bos(plain));
    assert_int_equal(count_controls(plain, "hello", everything), 0);
    assert_int_equal(count_controls(plain, "<s>hello", everything), 1);
    qn_tokenizer_destroy(plain);
}

static void token_texts_spell_the_text_again(void **state) {
    (void)state;
    static const char sample[] = "  Hello,\tκόσμε 你好 🚀\r\n<0x41> Ġ \xC2\xAD\x7F\0 end ";
    static const char *const variants[] = {"gpt2", "llama2_legacy", "gemma"};
    for (size_t i = 0; i < QN_COUNT(variants); i++) {
        qn_tokenizer *tokenizer = tokenizer_of_variant(variants[i]);
        assert_int_equal(qn_tokenizer_adds_leading_space(tokenizer), i == 1);
        qn_marked_text text = {sample, NULL, sizeof sample - 1};
        qn_tokens tokens = tokens_of(tokenizer, text, no_bos);

        uint64_t allocations = qn_allocation_count();
        assert_decodes_to(tokenizer, &tokens, text);
        assert_int_equal(qn_allocation_count(), allocations);

        const int32_t outside[] = {QN_NO_TOKEN, INT32_MIN, (int32_t)qn_tokenizer_size(tokenizer), INT32_MAX};
        for (size_t j = 0; j < QN_COUNT(outside); j++) {
            assert_int_equal(qn_tokenizer_text(tokenizer, outside[j]).size, 0);
            assert_false(qn_tokenizer_is_control(tokenizer, outside[j]) || qn_tokenizer_is_end(tokenizer, outside[j]));
        }
        qn_tokens_release(&tokens);
        qn_tokenizer_destroy(tokenizer);
    }
}

static void text_past_the_limit_is_refused(void **state) {
    (void)state;
    quern_error error;
    qn_tokens tokens = {0};
    qn_tokenizer *tokenizer = tokenizer_of_variant("gpt2");
    size_t size = (256 << 20) + 1;
    char *zeros = qn_alloc_pages(size, false, NULL);
    assert_refused(qn_tokenizer_encode(tokenizer, (qn_marked_text){zeros, NULL, size}, no_bos, &tokens, &error), &error,
                   "at most 268,435,456");
    qn_free_pages(zeros, size);
    qn_tokenizer_destroy(tokenizer);
}

static void text_that_is_not_utf8_is_refused(void **state) {
    (void)state;
    static const char *const texts[] = {"ab\xE6\xAD", "ab\x80", "ab\xC0\x80", "ab\xED\xA0\x80", "ab\xF4\x90\x80\x80"};
    qn_tokenizer *tokenizer = tokenizer_of_variant("qwen2");
    qn_tokens tokens = marked_tokens(tokenizer, "a", no_bos);
    for (size_t i = 0; i < QN_COUNT(texts); i++) {
        quern_error error;
        assert_refused(qn_tokenizer_encode(tokenizer, unmarked_text(texts[i]), no_bos, &tokens, &error), &error,
                       "at offset 2");
        assert_int_equal(tokens.count, 1);
    }
    qn_tokens_release(&tokens);
    qn_tokenizer_destroy(tokenizer);
}

// utf8proc 2.8 would drop the second character.
static void nfc_keeps_a_vowel_that_follows_a_hangul_syllable(void **state) {
    (void)state;
    qn_tokenizer *tokenizer = tokenizer_of_variant("qwen2");
    qn_tokens tokens = marked_tokens(tokenizer, "\xE1\x84\x80\xE1\x85\xA1\xE1\x86\xA7", no_bos);
    assert_decodes_to(tokenizer, &tokens, unmarked_text("가\xE1\x86\xA7"));
    qn_tokens_release(&tokens);
    qn_tokenizer_destroy(tokenizer);
}

static qn_bytes repeated(const char *unit, size_t size) {
    qn_bytes text = {0};
    while (text.size < size) {
        assert_true(qn_bytes_append(&text, unit, strlen(unit), NULL));
    }
    return text;
}

// Quadratic work on any of these would outlast the suite's time limit.
static void a_megabyte_with_no_break_finishes(void **state) {
    (void)state;
    static const struct {
        const char *variant;
        const char *unit;
        bool is_normal;
    } rows[] = {
        {"qwen2", "The quick brown fox jumps over the lazy dog. ", true},
        {"qwen2", "l", true},
        {"gpt4o", " ", true},
        {"qwen35", "\xCC\x81\xCC\xA3", false},
        {"llama2_legacy", "The quick brown fox jumps over the lazy dog. ", true},
        {"llama2_legacy", "l", true},
    };

    for (size_t i = 0; i < QN_COUNT(rows); i++) {
        qn_tokenizer *tokenizer = tokenizer_of_variant(rows[i].variant);
        qn_bytes bytes = repeated(rows[i].unit, 1000000);
        qn_marked_text text = {bytes.data, NULL, bytes.size};
        qn_tokens tokens = tokens_of(tokenizer, text, no_bos);
        assert_true(tokens.count > 0);
        if (rows[i].is_normal) {
            assert_decodes_to(tokenizer, &tokens, text);
        }
        qn_tokens_release(&tokens);
        qn_bytes_release(&bytes);
        qn_tokenizer_destroy(tokenizer);
    }
}

typedef struct job {
    pthread_t thread;
    const qn_tokenizer *tokenizer;
    qn_marked_text text;
    qn_tokens tokens;
    bool succeeded;
} job;

static void *run_job(void *argument) {
    job *work = argument;
    work->succeeded = qn_tokenizer_encode(work->tokenizer, work->text, everything, &work->tokens, NULL);
    return NULL;
}

static void threads_may_share_a_tokenizer(void **state) {
    (void)state;
    qn_tokenizer *tokenizer = tokenizer_of_variant("qwen2");
    qn_bytes bytes = repeated("Hello, cafe\xCC\x81 123 <|user|>你好\n", 100000);

    job jobs[4];
    for (size_t i = 0; i < QN_COUNT(jobs); i++) {
        jobs[i] = (job){.tokenizer = tokenizer, .text = unmarked_text(bytes.data + i)};
        assert_int_equal(pthread_create(&jobs[i].thread, NULL, run_job, &jobs[i]), 0);
    }
    for (size_t i = 0; i < QN_COUNT(jobs); i++) {
        assert_int_equal(pthread_join(jobs[i].thread, NULL), 0);
        assert_true(jobs[i].succeeded);
        assert_same_tokens(jobs[i].tokens, tokens_of(tokenizer, jobs[i].text, everything));
    }

    qn_bytes_release(&bytes);
    qn_tokenizer_destroy(tokenizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_templates_markers_become_control_tokens),
        cmocka_unit_test(input_cannot_normalize_or_merge_into_a_control_token),
        cmocka_unit_test(the_highest_score_merges_first_and_unknown_characters_may_merge),
        cmocka_unit_test(a_text_begins_with_exactly_one_bos),
        cmocka_unit_test(token_texts_spell_the_text_again),
        cmocka_unit_test(text_that_is_not_utf8_is_refused),
        cmocka_unit_test(text_past_the_limit_is_refused),
        cmocka_unit_test(nfc_keeps_a_vowel_that_follows_a_hangul_syllable),
        cmocka_unit_test(a_megabyte_with_no_break_finishes),
        cmocka_unit_test(threads_may_share_a_tokenizer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
