// Writes a transcript with apps/audio, for tests that are not written in C. Standard input has it as verbose_json,
// but with each segment's words inside the segment.
#include <json.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audio/transcript.h"

enum {
    MOST_ITEMS = 4096 // words or tokens in a segment
};

static const char *text_of(const json_object *object, const char *key) {
    return json_object_get_string(json_object_object_get(object, key));
}

static double number_of(const json_object *object, const char *key) {
    return json_object_get_double(json_object_object_get(object, key));
}

static const json_object *item_of(const json_object *object, const char *key, size_t index) {
    const json_object *array = json_object_object_get(object, key);
    return array ? json_object_array_get_idx(array, index) : NULL;
}

static bool add_segment(qn_transcript *transcript, const json_object *json, quern_error *error) {
    static quern_word words[MOST_ITEMS];
    static const quern_word *word_list[MOST_ITEMS];
    static int32_t tokens[MOST_ITEMS];
    quern_segment segment = {
        .text = text_of(json, "text"),
        .start = number_of(json, "start"),
        .end = number_of(json, "end"),
        .words = word_list,
        .tokens = tokens,
        .window_start = number_of(json, "seek") / 100,
        .temperature = (float)number_of(json, "temperature"),
        .average_log_probability = (float)number_of(json, "avg_logprob"),
        .compression_ratio = (float)number_of(json, "compression_ratio"),
        .no_speech_probability = (float)number_of(json, "no_speech_prob"),
    };

    const json_object *item = NULL;
    while (segment.word_count < MOST_ITEMS && (item = item_of(json, "words", segment.word_count))) {
        word_list[segment.word_count] = &words[segment.word_count];
        words[segment.word_count++] =
            (quern_word){text_of(item, "word"), number_of(item, "start"), number_of(item, "end")};
    }
    while (segment.token_count < MOST_ITEMS && (item = item_of(json, "tokens", segment.token_count))) {
        tokens[segment.token_count++] = json_object_get_int(item);
    }
    return qn_transcript_add(transcript, &segment, error);
}

int main(int count, char **arguments) {
    qn_transcript_format format = QN_TRANSCRIPT_TXT;
    json_object *json =
        count == 2 && qn_transcript_find_format(arguments[1], &format) ? json_object_from_fd(STDIN_FILENO) : NULL;
    if (!json) {
        (void)fputs("usage: write_transcript txt|srt|vtt|json < JSON\n", stderr);
        return 2;
    }
    (void)setlocale(LC_ALL, "");

    const char *task = text_of(json, "task");
    qn_transcript_summary summary = {
        .language = text_of(json, "language"),
        .duration = number_of(json, "duration"),
        .is_translation = task && strcmp(task, "translate") == 0,
        .lists_words = number_of(json, "lists_words") != 0,
    };

    quern_error error;
    qn_transcript *transcript = qn_transcript_create(stdout, format, &error);
    bool is_well = transcript != NULL;
    for (size_t i = 0; is_well && item_of(json, "segments", i); i++) {
        is_well = add_segment(transcript, item_of(json, "segments", i), &error);
    }
    is_well = is_well && qn_transcript_finish(transcript, &summary, &error);

    if (!is_well) {
        (void)fprintf(stderr, "%s\n", error.message);
    }
    qn_transcript_destroy(transcript);
    json_object_put(json);
    return !is_well;
}
