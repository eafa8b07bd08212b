// Transcribes files of raw samples through the public API, for tests that are not written in C.
#include <stdio.h>
#include <string.h>

#include "support/engine_testing.h"

static void print_segment(void *user_data, const quern_segment *segment) {
    (void)user_data;
    printf("segment\t%.2f\t%.2f\t%.1f\t%.4f\t%.4f\t%.4f\t%s\n", segment->start, segment->end, segment->temperature,
           segment->average_log_probability, segment->compression_ratio, segment->no_speech_probability, segment->text);
    for (size_t index = 0; index < segment->token_count; index++) {
        printf("token\t%d\n", segment->tokens[index]);
    }
    for (size_t index = 0; index < segment->word_count; index++) {
        const quern_word *word = segment->words[index];
        printf("word\t%.2f\t%.2f\t%s\n", word->start, word->end, word->text);
    }
}

static void transcribe(quern_engine *engine, const quern_transcription_options *options, const char *path) {
    quern_error error;
    quern_transcription *transcription = NULL;
    assert_succeeded(quern_transcription_create(engine, options, &transcription, &error) == QUERN_OK, &error);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    while (file && !feof(file) && !ferror(file)) {
        float samples[5000];
        size_t count = fread(samples, sizeof *samples, sizeof samples / sizeof *samples, file);
        assert_succeeded(quern_transcription_feed(transcription, samples, count, &error) == QUERN_OK, &error);
    }
    assert_true(file && fclose(file) == 0);
    assert_succeeded(quern_transcription_finish(transcription, &error) == QUERN_OK, &error);

    quern_transcription_stats stats;
    quern_transcription_get_stats(transcription, &stats, sizeof stats);
    printf("end\t%s\t%u\t%u\t%u\n", stats.language ? stats.language : "", (unsigned)stats.windows,
           (unsigned)stats.silent_windows, (unsigned)stats.fallbacks);
    quern_transcription_destroy(transcription);
}

int main(int count, char **arguments) {
    if (count < 5) {
        (void)fputs("usage: transcribe_samples MODEL SWITCHES PROMPT FILE...\n"
                    "SWITCHES holds any of no_vad, no_fallback, translate, words and beams.\n",
                    stderr);
        return 2;
    }

    quern_transcription_options options;
    quern_transcription_options_init(&options, sizeof options);
    options.on_segment = print_segment;
    options.no_vad = strstr(arguments[2], "no_vad") != NULL;
    options.no_fallback = strstr(arguments[2], "no_fallback") != NULL;
    options.translate = strstr(arguments[2], "translate") != NULL;
    options.word_timestamps = strstr(arguments[2], "words") != NULL;
    options.beam_size = strstr(arguments[2], "beams") ? 5 : 1;
    options.prompt = arguments[3];

    quern_model *model = open_model(arguments[1]);
    quern_engine_options settings = engine_options();
    quern_engine *engine = create_engine(model, &settings);
    for (int index = 4; index < count; index++) {
        transcribe(engine, &options, arguments[index]);
    }
    quern_engine_destroy(engine);
    quern_model_close(model);
    return 0;
}
