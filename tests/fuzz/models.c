// The targets for model files. Whatever opens is planned, loaded, run and written again. An input holds no weights,
// but for whisper.cpp's, where they lie between the headers.
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "engine/setup/dry_run.h"
#include "fuzz/fuzz.h"
#include "support/file_writer.h"
#include "support/tiny_speech.h"

enum {
    CONTEXT = 32,
    SAMPLES = QUERN_SAMPLE_RATE / 4,
    MOST_MEL_FRAMES = 3000, // as in real models. More would rightly take long
    MOST_SPEECH_CONTEXT = 448,
};

// ---- Using a model --------------------------------------------------------------------------------------------------

char *fuzz_round_trip(const quern_model *model, const char *text, size_t size, uint32_t flags, size_t *result_size) {
    quern_error error = {0};
    int32_t *tokens = NULL;
    size_t count = 0;
    if (!is_done(quern_tokenize(model, text, size, flags, &tokens, &count, &error) == QUERN_OK, &error)) {
        return NULL;
    }
    for (size_t at = 0; at < count; at++) {
        assert_in_range(tokens[at], 0, qn_tokenizer_size(model->tokenizer) - 1);
    }

    char *result = NULL;
    if (is_done(quern_detokenize(model, tokens, count, flags & QUERN_DETOKENIZE_SPECIAL, &result, result_size,
                                 &error) == QUERN_OK,
                &error)) {
        assert_utf8(result, *result_size);
    }
    quern_free(tokens);
    return result;
}

static void check_segment(void *user_data, const quern_segment *segment) {
    (void)user_data;
    assert_utf8(segment->text, strlen(segment->text));
    assert_true(segment->start >= 0 && segment->start <= segment->end);
}

static bool transcribe(quern_engine *engine) {
    float samples[SAMPLES];
    for (int at = 0; at < SAMPLES; at++) {
        samples[at] = sinf((float)(at * at) * 1e-4F) / 4;
    }
    quern_transcription_options options = {sizeof options, .on_segment = check_segment, .word_timestamps = true,
                                           .no_vad = true, .no_fallback = true};

    quern_error error = {0};
    quern_transcription *transcription = NULL;
    bool worked = quern_transcription_create(engine, &options, &transcription, &error) == QUERN_OK &&
                  quern_transcription_feed(transcription, samples, SAMPLES, &error) == QUERN_OK &&
                  quern_transcription_finish(transcription, &error) == QUERN_OK;
    quern_transcription_destroy(transcription);
    return is_done(worked, &error);
}

static bool generate(const quern_model *model, quern_engine *engine) {
    quern_sampling sampling;
    quern_model_get_sampling(model, &sampling, sizeof sampling);
    sampling.seed = 1;
    quern_request_options options = token_request((const int32_t[]){0, 1, 0}, 3, 2);
    options.sampling = &sampling;

    quern_error error = {0};
    char *text = NULL;
    if (!is_done(quern_generate(engine, &options, &text, &error) == QUERN_OK, &error)) {
        return false;
    }
    assert_utf8(text, strlen(text));
    quern_free(text);
    return true;
}

bool fuzz_use_engine(const quern_model *model, quern_engine *engine) {
    return qn_model_is_speech(model) ? transcribe(engine) : generate(model, engine);
}

static bool run_model(const quern_model *model, size_t choice) {
    quern_engine_options options = engine_options();
    options.context = qn_model_is_speech(model) ? 0 : CONTEXT;
    options.parallel = 1;
    options.ubatch = 8;
    options.quant = choice == 1 ? "Q4_K_M" : NULL;
    options.cache_type_k = options.cache_type_v = choice == 2 ? "q8_0" : NULL;

    quern_error error = {0};
    quern_engine *engine = NULL;
    bool worked = is_done(quern_engine_create(model, &options, &engine, &error) == QUERN_OK, &error) &&
                  fuzz_use_engine(model, engine);
    quern_engine_destroy(engine);
    return worked;
}

static void plan_model(const quern_model *model) {
    quern_error error = {0};
    qn_bytes text = {0};
    quern_engine_options options = engine_options();
    if (is_done(qn_engine_dry_run(model, &options, true, &text, &error), &error)) {
        assert_utf8(text.data, text.size);
    }
    qn_bytes_release(&text);
}

// What Quern writes, it must be able to open and load.
static void quantize_model(const quern_model *model) {
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "quantized.gguf");
    quern_error error = {0};
    quern_quantize_options options = {sizeof options, .threads = 1};
    if (is_done(quern_model_quantize(model, path, "Q8_0", &options, &error) == QUERN_OK, &error)) {
        quern_model *written = open_model(path);
        quern_engine_options settings = engine_options();
        settings.context = CONTEXT;
        quern_engine_destroy(create_engine(written, &settings));
        quern_model_close(written);
    }
}

// Any number that varies with the input, such as its size, chooses among the slower things to do.
static void use_model(const char *path, size_t choice) {
    quern_error error = {0};
    quern_model *model = NULL;
    if (!is_done(quern_model_open(path, &model, &error) == QUERN_OK, &error)) {
        return;
    }
    quern_model_info info;
    quern_model_get_info(model, &info, sizeof info);
    static const char text[] = "the <|im_end|> é\n";
    quern_free(fuzz_round_trip(model, text, strlen(text), 0, &(size_t){0}));

    choice %= 8;
    if (choice == 3) {
        plan_model(model);
    }
    bool is_slow =
        info.is_speech && (model->summary.mel_frames > MOST_MEL_FRAMES || info.context > MOST_SPEECH_CONTEXT);
    if (!is_slow && run_model(model, choice) && choice == 4) {
        quantize_model(model);
    }
    quern_model_close(model);
}

// ---- GGUF, byte by byte ---------------------------------------------------------------------------------------------

static void for_each_variant(void (*add)(const char *variant)) {
    json_object *common = tiny_model_recipe("common");
    const json_object *variants = qn_json_member(common, "variants");
    for (size_t index = 0; index < json_object_array_length(variants); index++) {
        add(json_object_get_string(json_object_array_get_idx(variants, index)));
    }
    json_object_put(common);
}

// Where the tensors of a GGUF file start and end. Both are 0 if it has none, or its header is refused.
static void find_data(const char *path, uint64_t size, uint64_t *start, uint64_t *end) {
    quern_error error = {0};
    uint64_t needed = 0;
    qn_model_file *file = qn_model_file_open_header(path, &needed, &error);
    assert_true(needed == 0 || needed > size);

    const qn_tensor *tensors = NULL;
    size_t count = 0;
    if (is_done(file, &error) && qn_model_file_tensors(file, &tensors, &count, NULL) && count > 0) {
        *start = tensors[0].offset;
        *end = tensors[count - 1].offset + tensors[count - 1].bytes;
    }

    const qn_metadata *metadata = file ? qn_model_file_metadata(file) : NULL;
    for (size_t index = 0; metadata && index < metadata->count; index++) {
        qn_bytes text = {0};
        assert_true(qn_metadata_describe(&metadata->entries[index], &text, NULL));
        assert_utf8(text.data, text.size);
        qn_bytes_release(&text);
    }
    qn_model_file_close(file);
}

static void add_header(const char *path) {
    qn_bytes content = {0};
    uint64_t start = 0;
    assert_true(qn_file_read_whole(path, 1 << 24, &content, NULL));
    find_data(path, content.size, &start, &(uint64_t){0});
    fuzz_add_seed(content.data, start);
    qn_bytes_release(&content);
}

static void prepare_gguf(void) {
    static const char *const variants[] = {"llama", "mamba", "gpt-oss", "qwen35moe", "gemma4", "aligned"};
    char path[TEST_PATH_SIZE];
    for (size_t index = 0; index < QN_COUNT(variants); index++) {
        tiny_model_path(path, variants[index], TINY_GGUF);
        add_header(path);
    }

    quern_model *aligned = open_model(path);
    quantize_model(aligned);
    quern_model_close(aligned);
    test_scratch_path(path, "quantized.gguf");
    add_header(path);
    add_header(QN_TEST_FIXTURES "/format/written.gguf");
}

static void run_gguf(const char *data, size_t size) {
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "input.gguf");
    test_write_file(path, data, size);
    quern_error error = {0};
    is_done(quern_model_check(path, NULL, &error) == QUERN_OK, &error);

    uint64_t end = 0;
    find_data(path, size, &(uint64_t){0}, &end);
    fuzz_append_weights(path, end);
    use_model(path, size / 32);
}

const fuzz_target fuzz_gguf = {"gguf", prepare_gguf, run_gguf, fuzz_mutate_numbers, 200};

// ---- GGUF's keys and a folder's files, as documents -----------------------------------------------------------------

// Takes over the recipe, which has been written at `path`.
static json_object *describe(json_object *recipe, tiny_format format, const char *path) {
    json_object *document = json_object_new_object();
    json_object *settings = qn_json_member(recipe, format == TINY_GGUF ? "metadata" : "config");
    json_object_object_add(document, format == TINY_GGUF ? "gguf" : "config.json", json_object_get(settings));
    json_object_object_add(document, "tensors", fuzz_list_tensors(path));
    json_object_put(recipe);
    return document;
}

static json_object *describe_variant(const char *variant, tiny_format format) {
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, variant, format);
    return describe(tiny_model_recipe(variant), format, path);
}

static void add_gguf_keys(const char *variant) {
    fuzz_add_json_seed(describe_variant(variant, TINY_GGUF));
}

static void add_folder(const char *variant) {
    fuzz_add_json_seed(describe_variant(variant, TINY_FOLDER));
}

json_object *fuzz_speech_document(void) {
    char folder[TEST_PATH_SIZE];
    test_scratch_path(folder, "speech");
    tiny_speech_write(folder);
    json_object *document = describe(tiny_speech_recipe(), TINY_FOLDER, folder);
    const int64_t sizes[][2] = {{96, 12}, {64, 48}, {160, 48}, {10, 2}, {TINY_SPEECH_CONTEXT, 17}, {275, 25}};
    for (size_t index = 0; index < QN_COUNT(sizes); index++) {
        fuzz_replace_numbers(document, sizes[index][0], sizes[index][1]);
    }
    json_object_object_add(document, "tokenizer.json", json_object_from_file(test_path_in(folder, "tokenizer.json")));
    return document;
}

static void prepare_gguf_keys(void) {
    for_each_variant(add_gguf_keys);
}

static void prepare_safetensors(void) {
    for_each_variant(add_folder);

    json_object *document = describe_variant("aligned", TINY_FOLDER);
    json_object_object_add(document, "generation_config.json",
                           json_tokener_parse("{'temperature': 0.6, 'top_k': 20, 'top_p': 0.9, 'do_sample': true, "
                                              "'eos_token_id': [1, 260], 'suppress_tokens': [3]}"));
    json_object_object_add(document, "model.safetensors.index.json",
                           json_tokener_parse("{'weight_map': {'model.norm.weight': 'model.safetensors'}}"));
    fuzz_add_json_seed(document);

    document = fuzz_speech_document();
    json_object_object_add(document, "generation_config.json",
                           json_tokener_parse("{'is_multilingual': true, 'alignment_heads': [[1, 0]], "
                                              "'suppress_tokens': [3], 'begin_suppress_tokens': [32]}"));
    fuzz_add_json_seed(document);
}

static void run_document(const char *data, size_t size) {
    json_object *document = fuzz_parse(data, size);
    if (document) {
        use_model(fuzz_write_document(document, true), size);
    }
    json_object_put(document);
}

const fuzz_target fuzz_gguf_keys = {"gguf-keys", prepare_gguf_keys, run_document, fuzz_mutate_json, 70};
const fuzz_target fuzz_safetensors = {"safetensors", prepare_safetensors, run_document, fuzz_mutate_json, 70};

// ---- whisper.cpp's file ---------------------------------------------------------------------------------------------

// Its reader leaves transformers' names as they are.
static void append_whisper_tensor(qn_bytes *file, const char *name, const json_object *shape) {
    name += strlen("model.");
    append_integer(file, json_object_array_length(shape), 4);
    append_integer(file, strlen(name), 4);
    append_integer(file, QN_TYPE_F16, 4);
    uint64_t values = 1;
    for (size_t index = json_object_array_length(shape); index-- > 0;) {
        uint64_t length = json_object_get_uint64(json_object_array_get_idx(shape, index));
        append_integer(file, length, 4);
        values *= length;
    }
    assert_true(qn_bytes_append(file, name, strlen(name), NULL));
    for (uint64_t seed = file->size; values > 0; values--) {
        append_integer(file, 0x3333 | next_random(&seed, 2) << 15, 2);
    }
}

static void prepare_whisper(void) {
    enum {
        WIDTH = 4,
        FRAMES = 25,
        BINS = 2,
        VOCABULARY = 256 + 8 + 3 + FRAMES + 1
    };
    const uint32_t start[] = {0x67676d6c, VOCABULARY, FRAMES, WIDTH, 1, 3, 17, WIDTH, 2, 2, BINS, 1, BINS, 201};
    qn_bytes file = {0};
    assert_true(qn_bytes_append(&file, start, sizeof start, NULL));
    for (int filter = 0; filter < BINS * 201; filter++) {
        append_integer(&file, 0, 4);
    }
    append_integer(&file, 256, 4);
    for (uint64_t byte = 0; byte < 256; byte++) {
        append_integer(&file, 1 | byte << 32, 5);
    }
    fuzz_add_seed(file.data, file.size);

    json_object *document = fuzz_speech_document();
    fuzz_replace_numbers(document, 12, WIDTH);
    fuzz_replace_numbers(document, 48, 4 * WIDTH);
    fuzz_replace_numbers(document, TINY_SPEECH_VOCABULARY, VOCABULARY);
    json_object_iter tensor;
    json_object_object_foreachC(qn_json_member(document, "tensors"), tensor) {
        append_whisper_tensor(&file, tensor.key, qn_json_member(tensor.val, "shape"));
    }
    fuzz_add_seed(file.data, file.size);
    json_object_put(document);
    qn_bytes_release(&file);
}

static void run_whisper(const char *data, size_t size) {
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "input.bin");
    test_write_file(path, data, size);
    use_model(path, size);
}

const fuzz_target fuzz_whisper = {"whisper", prepare_whisper, run_whisper, fuzz_mutate_numbers, 200};
