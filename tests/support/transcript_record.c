// Keeps a transcript as text.
#include "support/transcript_record.h"

#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/utf8.h"

int open_speech_model(void **state) {
    char path[TEST_PATH_SIZE];
    test_scratch_path(path, "speech");
    tiny_speech_write(path);
    *state = open_model(path);
    return 0;
}

float *make_bursts(size_t count) {
    float *samples = test_calloc(count, sizeof *samples);
    uint64_t seed = 1;
    for (size_t at = 0; at < count; at++) {
        size_t second = at / QUERN_SAMPLE_RATE;
        float noise = ((float)next_random(&seed, 2001) - 1000) / (float)(2000 + 3000 * second);
        samples[at] = second % 8 < 2 ? noise : 0;
    }
    return samples;
}

static void note(transcript_record *record, const char *text, double start, double end) {
    size_t room = sizeof record->text - record->size;
    int size = snprintf(record->text + record->size, room, "%.2f %.2f %s\n", start, end, text);
    assert_in_range(size, 1, room - 1);
    record->size += (size_t)size;
}

static void note_words(transcript_record *record, const quern_segment *segment) {
    const char *rest = segment->text;
    double time = segment->start;
    for (size_t index = 0; index < segment->word_count; index++) {
        const quern_word *word = segment->words[index];
        assert_int_equal(strncmp(rest, word->text, strlen(word->text)), 0);
        assert_true(time <= word->start && word->start <= word->end && word->end <= segment->end);
        rest += strlen(word->text);
        time = word->end;
        note(record, word->text, word->start, word->end);
        record->words++;
    }
    assert_true(segment->word_count == 0 || !*rest);
}

static void note_segment(void *user_data, const quern_segment *segment) {
    transcript_record *record = user_data;
    assert_int_equal(qn_utf8_valid_length(segment->text, strlen(segment->text)), strlen(segment->text));
    assert_true(record->last_end <= segment->start && segment->start <= segment->end);
    assert_true(segment->window_start <= segment->start && segment->tokens[0] >= TINY_SPEECH_FIRST_TIMESTAMP);
    record->last_end = segment->end;
    if (segment->temperature > record->highest_temperature) {
        record->highest_temperature = segment->temperature;
    }

    note(record, segment->text, segment->start, segment->end);
    note(record, "", 1000.0 * segment->average_log_probability, segment->temperature);
    note_words(record, segment);
    if (++record->segments == record->cancel_at) {
        quern_transcription_cancel(record->transcription);
    }
}

quern_transcription_options plain_transcription(void) {
    quern_transcription_options options;
    quern_transcription_options_init(&options, sizeof options);
    options.no_fallback = true;
    return options;
}

quern_status record_transcript(quern_engine *engine, quern_transcription_options options, const float *samples,
                               size_t count, size_t piece, transcript_record *record, quern_error *error) {
    options.on_segment = note_segment;
    options.user_data = record;
    quern_status status = quern_transcription_create(engine, &options, &record->transcription, error);
    if (status != QUERN_OK) {
        return status;
    }

    for (size_t at = 0; status == QUERN_OK && at < count; at += piece) {
        status = quern_transcription_feed(record->transcription, samples + at, qn_min(piece, count - at), error);
    }
    quern_status last = quern_transcription_finish(record->transcription, error);
    assert_true(status == QUERN_OK || last == status);
    quern_transcription_get_stats(record->transcription, &record->stats, sizeof record->stats);
    quern_transcription_destroy(record->transcription);
    assert_true(record->last_end <= record->stats.fed_seconds);
    return last;
}
