// Transcription through the public API, on the tiny random Whisper.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/file_writer.h"
#include "support/transcript_record.h"

enum {
    SECOND = QUERN_SAMPLE_RATE,
    LENGTH = 19 * SECOND, // three bursts
};

static transcript_record first;
static transcript_record second;

static void transcribe(const quern_model *model, quern_engine_options settings, quern_transcription_options options,
                       size_t count, size_t piece, transcript_record *record) {
    quern_error error;
    quern_engine *engine = create_engine(model, &settings);
    float *samples = make_bursts(count);
    memset(record, 0, sizeof *record);
    assert_succeeded(record_transcript(engine, options, samples, count, piece, record, &error) == QUERN_OK, &error);

    assert_true(record->segments > 0);
    assert_true(record->stats.transcribed_seconds == (double)count / SECOND);
    assert_int_equal(stats_of(engine).state_bytes, 0);
    if (settings.disable) {
        assert_true(stats_of(engine).initializer_runs > record->stats.windows);
    } else {
        assert_int_equal(stats_of(engine).initializer_runs, record->stats.windows);
    }
    test_free(samples);
    quern_engine_destroy(engine);
}

static void assert_same_however_divided(const quern_model *model, quern_transcription_options options) {
    quern_engine_options narrow = engine_options();
    narrow.parallel = options.beam_size ? options.beam_size : 1;
    narrow.ubatch = 2;
    transcribe(model, engine_options(), options, LENGTH, LENGTH, &first);
    transcribe(model, narrow, options, LENGTH, 777, &second);
    assert_string_equal(first.text, second.text);
    assert_string_equal(first.stats.language, second.stats.language);
}

static void test_greedy_text_is_the_same_for_any_batch_and_pieces(void **state) {
    quern_transcription_options options = plain_transcription();
    assert_same_however_divided(*state, options);
    assert_true(first.stats.windows >= 3 && first.stats.fallbacks == 0 && first.words == 0);

    options.no_vad = true;
    assert_same_however_divided(*state, options);
    assert_true(first.stats.windows >= LENGTH / TINY_SPEECH_WINDOW + 1);
}

static void test_so_are_beams_and_words_after_a_prompt(void **state) {
    quern_transcription_options options = plain_transcription();
    options.beam_size = 3;
    options.word_timestamps = true;
    options.prompt = " the weather ";
    options.language = "Japanese";
    assert_same_however_divided(*state, options);
    assert_true(first.words >= first.segments);
    assert_string_equal(first.stats.language, "ja");
}

// Random weights find no text likely.
static void test_unlikely_text_is_tried_at_five_more_temperatures(void **state) {
    quern_transcription_options options = plain_transcription();
    options.no_fallback = false;
    assert_same_however_divided(*state, options);
    assert_in_range(first.stats.fallbacks, 5, 5 * first.stats.windows);
}

static void test_each_option_changes_the_text(void **state) {
    quern_transcription_options base = plain_transcription();
    base.language = "es";
    quern_transcription_options changed[] = {base, base, base, base, base};
    changed[0].language = "en";
    changed[1].translate = true;
    changed[2].prompt = "the";
    changed[3].beam_size = 4;
    changed[4].temperature = 1;

    transcribe(*state, engine_options(), base, LENGTH, LENGTH, &first);
    for (size_t index = 0; index < sizeof changed / sizeof *changed; index++) {
        transcribe(*state, engine_options(), changed[index], LENGTH, LENGTH, &second);
        assert_string_not_equal(first.text, second.text);
    }
    assert_true(second.highest_temperature == 1);
    changed[4].seed = 1;
    transcribe(*state, engine_options(), changed[4], LENGTH, LENGTH, &first);
    assert_string_not_equal(first.text, second.text);
}

static void test_the_text_is_the_same_without_state_init(void **state) {
    quern_engine_options settings = engine_options();
    settings.context = 16;
    transcribe(*state, settings, plain_transcription(), (size_t)3 * SECOND, SECOND, &first);
    settings.disable = "state-init";
    transcribe(*state, settings, plain_transcription(), (size_t)3 * SECOND, SECOND, &second);
    assert_string_equal(first.text, second.text);
}

static void test_silence_ringing_and_no_samples_give_nothing(void **state) {
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    float *samples = test_calloc(LENGTH, sizeof *samples);
    for (size_t at = (size_t)10 * SECOND; at < LENGTH; at++) {
        samples[at] = at / SECOND % 3 == 1 ? 0.2F * (float)(sin(0.173 * (double)at) + sin(0.188 * (double)at)) : 0;
    }

    for (size_t count = 0; count <= LENGTH; count += LENGTH / 2) {
        memset(&first, 0, sizeof first);
        assert_int_equal(record_transcript(engine, plain_transcription(), samples, count, SECOND, &first, NULL), 0);
        assert_true(first.segments == 0 && first.stats.windows == 0 && !first.stats.language);
    }
    test_free(samples);
    quern_engine_destroy(engine);
}

static void test_a_cancel_stops_the_segments_and_spares_the_engine(void **state) {
    quern_error error;
    quern_engine_options settings = engine_options();
    transcribe(*state, settings, plain_transcription(), LENGTH, LENGTH, &first);
    quern_engine *engine = create_engine(*state, &settings);
    float *samples = make_bursts(LENGTH);

    second = (transcript_record){.cancel_at = 1};
    assert_int_equal(record_transcript(engine, plain_transcription(), samples, LENGTH, SECOND, &second, &error),
                     QUERN_ERROR_CANCELLED);
    assert_true(second.segments == 1 && first.segments > 1);

    memset(&second, 0, sizeof second);
    assert_int_equal(record_transcript(engine, plain_transcription(), samples, LENGTH, SECOND, &second, &error), 0);
    assert_string_equal(first.text, second.text);
    test_free(samples);
    quern_engine_destroy(engine);
}

static void assert_refuses(const quern_model *model, quern_transcription_options options, const char *words) {
    quern_error error;
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(model, &settings);
    quern_transcription *transcription = NULL;
    assert_refused(quern_transcription_create(engine, &options, &transcription, &error) == QUERN_OK, &error, words);
    assert_null(transcription);
    quern_engine_destroy(engine);
}

static void test_bad_options_are_refused(void **state) {
    const size_t size = sizeof(quern_transcription_options);
    assert_refuses(*state, (quern_transcription_options){0}, "quern_transcription_options_init");
    assert_refuses(*state, (quern_transcription_options){size, .language = "elvish"}, "\"elvish\" is not a language");
    assert_refuses(*state, (quern_transcription_options){size, .language = "de"}, "does not know german");
    assert_refuses(*state, (quern_transcription_options){size, .temperature = NAN}, "from 0 to 1");
    assert_refuses(*state, (quern_transcription_options){size, .beam_size = 11}, "decodes 10 sequences");
    assert_refuses(*state, (quern_transcription_options){size, .prompt = "\xFF"}, "the prompt");
    assert_refuses(*state, (quern_transcription_options){size, .prompt = "0123456789012345678901234567890123456789"},
                   "has 41 tokens, and the limit is 39");
}

static void test_bad_samples_and_calls_out_of_order_are_refused(void **state) {
    quern_error error;
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(*state, &settings);
    memset(&first, 0, sizeof first);
    assert_int_equal(record_transcript(engine, plain_transcription(), (const float[]){0, NAN}, 2, 1, &first, &error),
                     QUERN_ERROR_ARGUMENT);

    quern_transcription *transcription = NULL;
    assert_int_equal(quern_transcription_create(engine, NULL, &transcription, NULL), QUERN_OK);
    assert_int_equal(quern_transcription_finish(transcription, NULL), QUERN_OK);
    assert_refused(quern_transcription_feed(transcription, NULL, 0, &error) == QUERN_OK, &error, "has been finished");
    quern_transcription_destroy(transcription);

    quern_request *request = NULL;
    quern_request_options text = token_request((const int32_t[]){1}, 1, 1);
    assert_refused(quern_engine_submit(engine, &text, &request, &error) == QUERN_OK, &error, "is a speech model");
    assert_false(quern_engine_step(engine));
    quern_engine_destroy(engine);
}

static void assert_model_refuses(const char *path, bool is_speech, const char *words) {
    quern_model *model = open_model(path);
    quern_model_info info;
    quern_model_get_info(model, &info, sizeof info);
    assert_int_equal(info.is_speech, is_speech);
    assert_refuses(model, (quern_transcription_options){sizeof(quern_transcription_options), .translate = true}, words);
    quern_model_close(model);
}

static void test_models_that_cannot_translate_say_so(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, "aligned", TINY_GGUF);
    assert_model_refuses(path, false, "is a language model");

    char config[TEST_PATH_SIZE];
    static const char english[] = "{\"is_multilingual\": false}";
    test_scratch_path(path, "english");
    test_scratch_path(config, "english/generation_config.json");
    tiny_speech_write(path);
    test_write_file(config, english, strlen(english));
    assert_model_refuses(path, true, "knows only English, and cannot translate.\nUse a model that can, such as openai");

    json_object *recipe = tiny_speech_recipe();
    json_object_set_int(json_object_object_get(recipe, "layers"), 1);
    json_object_set_int(json_object_object_get(json_object_object_get(recipe, "config"), "decoder_layers"), 1);
    json_object_set_int(json_object_object_get(json_object_object_get(recipe, "config"), "encoder_layers"), 4);
    const json_object *tensors = json_object_object_get(recipe, "tensors");
    for (size_t index = 0; index < json_object_array_length(tensors); index++) {
        json_object *layers = json_object_object_get(json_object_array_get_idx(tensors, index), "layers");
        if (layers) {
            json_object_array_add(layers, json_object_new_int(3));
        }
    }
    test_scratch_path(path, "pruned");
    tiny_speech_write_recipe(recipe, path);
    json_object_put(recipe);
    assert_model_refuses(path, true, "turbo or distilled model");
}

static void test_a_tokenizer_without_the_markers_is_refused_before_loading(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    tiny_model_path(path, "whisper", TINY_FOLDER);
    quern_model *model = open_model(path);

    quern_error error;
    quern_engine *engine = NULL;
    quern_engine_options settings = engine_options();
    assert_refused(quern_engine_create(model, &settings, &engine, &error) == QUERN_OK, &error,
                   "has no <|startoftranscript|>");
    quern_model_close(model);
}

static void test_a_transcription_reads_none_of_the_models_settings_again(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "changing");
    tiny_speech_write(path);
    quern_model *model = open_model(path);
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(model, &settings);
    test_write_text(path, "generation_config.json", "{");

    quern_error error;
    quern_transcription *transcription = NULL;
    assert_succeeded(quern_transcription_create(engine, NULL, &transcription, &error) == QUERN_OK, &error);
    quern_transcription_destroy(transcription);
    quern_engine_destroy(engine);
    quern_model_close(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_greedy_text_is_the_same_for_any_batch_and_pieces),
        cmocka_unit_test(test_so_are_beams_and_words_after_a_prompt),
        cmocka_unit_test(test_unlikely_text_is_tried_at_five_more_temperatures),
        cmocka_unit_test(test_each_option_changes_the_text),
        cmocka_unit_test(test_the_text_is_the_same_without_state_init),
        cmocka_unit_test(test_silence_ringing_and_no_samples_give_nothing),
        cmocka_unit_test(test_a_cancel_stops_the_segments_and_spares_the_engine),
        cmocka_unit_test(test_bad_options_are_refused),
        cmocka_unit_test(test_bad_samples_and_calls_out_of_order_are_refused),
        cmocka_unit_test(test_models_that_cannot_translate_say_so),
        cmocka_unit_test(test_a_tokenizer_without_the_markers_is_refused_before_loading),
        cmocka_unit_test(test_a_transcription_reads_none_of_the_models_settings_again),
    };
    return cmocka_run_group_tests(tests, open_speech_model, close_group_model);
}
