// Prints what is said in raw audio, as it comes:
//     ffmpeg -i talk.mp3 -ac 1 -ar 16000 -f f32le - | example_transcribe MODEL
#include <stdio.h>

#include <quern.h>

static void print_segment(void *user_data, const quern_segment *segment) {
    (void)user_data;
    printf("[%7.2f %7.2f]%s\n", segment->start, segment->end, segment->text);
}

static quern_status feed_input(quern_transcription *transcription, quern_error *error) {
    float samples[4096];
    while (!feof(stdin) && !ferror(stdin)) {
        size_t count = fread(samples, sizeof *samples, sizeof samples / sizeof *samples, stdin);
        if (quern_transcription_feed(transcription, samples, count, error) != QUERN_OK) {
            return error->status;
        }
    }
    return quern_transcription_finish(transcription, error);
}

int main(int count, char **arguments) {
    if (count != 2) {
        fprintf(stderr, "usage: %s MODEL < SAMPLES\n", arguments[0]);
        return 2;
    }

    quern_transcription_options options;
    quern_transcription_options_init(&options, sizeof options);
    options.on_segment = print_segment;

    quern_error error;
    quern_model *model = NULL;
    quern_engine *engine = NULL;
    quern_transcription *transcription = NULL;
    bool failed = quern_model_open(arguments[1], &model, &error) || quern_engine_create(model, NULL, &engine, &error) ||
                  quern_transcription_create(engine, &options, &transcription, &error) ||
                  feed_input(transcription, &error);
    if (failed || ferror(stdin)) {
        fprintf(stderr, "%s\n", failed ? error.message : "the input could not be read to its end");
    }

    quern_transcription_destroy(transcription);
    quern_engine_destroy(engine);
    quern_model_close(model);
    return failed || ferror(stdin);
}
