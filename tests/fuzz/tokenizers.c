// The targets for a tokenizer's files, and for the text that sound tokenizers are given.
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "fuzz/fuzz.h"
#include "support/tokenizer_files.h"
#include "text/stream.h"

// No byte of a caller's text may become a control token, other than as the unknown one.
static void assert_input_stays_text(const qn_tokenizer *tokenizer, const char *text, size_t size) {
    uint8_t *origins = qn_alloc(size, 1, NULL);
    assert_non_null(origins);
    memset(origins, QN_ORIGIN_INPUT, size);
    qn_encode_options options = {.parse_special = true};
    qn_tokens tokens = tokens_of(tokenizer, (qn_marked_text){text, origins, size}, options);
    for (size_t at = 0; at < tokens.count; at++) {
        assert_true(!qn_tokenizer_is_control(tokenizer, tokens.ids[at]) ||
                    tokens.ids[at] == qn_tokenizer_special(tokenizer, QN_TOKEN_UNKNOWN));
    }
    qn_tokens_release(&tokens);
    qn_free(origins);
}

// ---- Files ----------------------------------------------------------------------------------------------------------

static const char sample[] = " It's 2024,\r\n\n  the Ｈéllo e\u0301 世界!<s> <|endoftext|>\t😀 ";

static void add_document(const char *key, json_object *content) {
    json_object *document = json_object_new_object();
    json_object_object_add(document, key, content);
    json_object_object_add(document, "text", json_object_new_string(sample));
    if (strcmp(key, "gguf") != 0) {
        json_object_object_add(document, "config.json", json_object_new_object());
        json_object_object_add(
            document, "tokenizer_config.json",
            json_from_quoted("{'add_bos_token': false, 'eos_token': {'content': 'a'}, 'legacy': true,"
                             "'chat_template': [{'name': 'default', 'template': '{{ 1 }}'}]}"));
    }
    fuzz_add_json_seed(document);
}

// Parsing the rest of a vocabulary would take most of the time. The tiny one has all the bytes.
static json_object *with_few_tokens(json_object *tokenizer, const json_object *tiny) {
    json_object *model = qn_json_member(tokenizer, "model");
    if (qn_json_member(qn_json_member(model, "vocab"), "Ġ")) {
        json_object_object_add(model, "vocab", json_object_get(qn_json_member(qn_json_member(tiny, "model"), "vocab")));
        json_object_object_add(model, "merges", json_from_quoted("['h e', 't he']"));
    }
    return tokenizer;
}

static void prepare_files(void) {
    json_object *common = tiny_model_recipe("common");
    json_object *tiny = qn_json_member(qn_json_member(common, "files"), "tokenizer.json");
    json_object *variants = tokenizer_fixture("variants");
    json_object_iter variant;
    json_object_object_foreachC(variants, variant) {
        add_document("tokenizer.json", with_few_tokens(tokenizer_variant_json(variant.key), tiny));
    }
    json_object_put(variants);

    add_document("gguf", json_object_get(qn_json_member(common, "metadata")));
    add_document("tokenizer.json", json_object_get(tiny));
    json_object_put(common);
    add_document("gguf", tokenizer_base_metadata("byte_level"));
    add_document("gguf", tokenizer_base_metadata("sentencepiece"));
}

static void run_files(const char *data, size_t size) {
    quern_error error = {0};
    quern_model *model = NULL;
    json_object *document = fuzz_parse(data, size);
    if (document &&
        is_done(quern_model_open(fuzz_write_document(document, false), &model, &error) == QUERN_OK, &error)) {
        const char *text = fuzz_text_of(document, "text") ? fuzz_text_of(document, "text") : sample;
        quern_free(fuzz_round_trip(model, text, strlen(text), QUERN_DETOKENIZE_SPECIAL, &(size_t){0}));
        quern_free(fuzz_round_trip(model, text, strlen(text), QUERN_TOKENIZE_NO_PARSE_SPECIAL, &(size_t){0}));

        // A reply's buffer is sized by the longest.
        for (int32_t token = 0; token < (int32_t)qn_min(qn_tokenizer_size(model->tokenizer), 4096); token++) {
            assert_true(qn_tokenizer_text(model->tokenizer, token).size <= qn_tokenizer_longest_text(model->tokenizer));
        }
    }
    quern_model_close(model);
    json_object_put(document);
}

const fuzz_target fuzz_tokenizer = {"tokenizer", prepare_files, run_files, fuzz_mutate_json, 80};

// ---- Text -----------------------------------------------------------------------------------------------------------

// An input's first byte chooses one.
static struct {
    const char *name;
    bool is_lossless;
    qn_tokenizer *tokenizer;
} variants[] = {
    {"gpt2", true, NULL},         {"llama3", true, NULL},         {"gpt4o", true, NULL},
    {"tekken", true, NULL},       {"falcon", true, NULL},         {"deepseek_v3", true, NULL},
    {"qwen2", false, NULL},       {"nfkc", false, NULL},          {"nfd", false, NULL},
    {"llama2", false, NULL},      {"gemma", false, NULL},         {"flags", false, NULL},
    {"flags_first", false, NULL}, {"unknown_fused", false, NULL}, {"empty_matches", false, NULL},
};

static void prepare_text(void) {
    for (size_t index = 0; index < QN_COUNT(variants); index++) {
        variants[index].tokenizer = tokenizer_of_variant(variants[index].name);
    }

    json_object *fixture = tokenizer_fixture("texts");
    const json_object *texts = qn_json_member(fixture, "texts");
    for (size_t index = 0; index < json_object_array_length(texts); index++) {
        qn_bytes seed = {0};
        assert_true(qn_bytes_print(&seed, NULL, "%c%s", (char)('A' + index % QN_COUNT(variants)),
                                   json_object_get_string(json_object_array_get_idx(texts, index))));
        fuzz_add_seed(seed.data, seed.size);
        qn_bytes_release(&seed);
    }
    json_object_put(fixture);
}

// Any bytes become the same valid text, in parts of any size.
static void check_stream(const char *bytes, size_t size) {
    char *texts[2];
    size_t sizes[2] = {0};
    for (size_t way = 0; way < 2; way++) {
        qn_stream stream = {0};
        texts[way] = qn_alloc(size, QN_STREAM_GROWTH, NULL);
        for (size_t at = 0, part = way == 0 ? size : 1; at < size; at += part) {
            sizes[way] += qn_stream_write(&stream, bytes + at, part, texts[way] + sizes[way]);
        }
        sizes[way] += qn_stream_finish(&stream, texts[way] + sizes[way]);
    }
    assert_utf8(texts[0], sizes[0]);
    assert_int_equal(sizes[0], sizes[1]);
    assert_memory_equal(texts[0], texts[1], sizes[0]);
    qn_free(texts[0]);
    qn_free(texts[1]);
}

static void assert_spells(const qn_tokenizer *tokenizer, const qn_tokens *tokens, const char *text, size_t size) {
    size_t spelled = 0;
    for (size_t at = 0; at < tokens->count; at++) {
        qn_span piece = qn_tokenizer_text(tokenizer, tokens->ids[at]);
        assert_true(piece.size <= size - spelled);
        assert_memory_equal(piece.bytes, text + spelled, piece.size);
        spelled += piece.size;
    }
    assert_int_equal(spelled, size);
}

static void run_text(const char *data, size_t size) {
    if (size == 0) {
        return;
    }
    size_t choice = (uint8_t)(data[0] - 'A') % QN_COUNT(variants);
    const qn_tokenizer *tokenizer = variants[choice].tokenizer;
    const char *text = data + 1;
    check_stream(text, size - 1);

    size = qn_utf8_valid_length(text, size - 1);
    qn_tokens tokens = tokens_of(tokenizer, (qn_marked_text){text, NULL, size}, (qn_encode_options){false, true});
    if (variants[choice].is_lossless) {
        assert_spells(tokenizer, &tokens, text, size);
    }
    qn_tokens_release(&tokens);
    assert_input_stays_text(tokenizer, text, size);
}

const fuzz_target fuzz_text = {"text", prepare_text, run_text, fuzz_mutate_words, 1500};
