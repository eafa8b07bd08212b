// Transcribes made-up sounds and keeps what comes of it.
#ifndef QN_TESTS_TRANSCRIPT_RECORD_H
#define QN_TESTS_TRANSCRIPT_RECORD_H

#include "support/engine_testing.h"
#include "support/tiny_speech.h"

// A cmocka group's setup: each test's state is then the tiny speech model, for close_group_model.
int open_speech_model(void **state);

// Bursts of noise, which speech detection lets through: 2 s in every 8, so that each is a window. For test_free.
float *make_bursts(size_t count);

typedef struct transcript_record {
    char text[1 << 16]; // the times, text and figures of each segment and word
    size_t size;
    uint32_t segments;
    uint32_t words;
    double last_end;
    float highest_temperature;
    uint32_t cancel_at; // the number of the segment that cancels, from 1
    quern_transcription *transcription;
    quern_transcription_stats stats;
} transcript_record;

// Greedy, with no fallback.
quern_transcription_options plain_transcription(void);

// Fills a zeroed record, feeding `piece` samples at a time, and checks that each segment is well formed.
quern_status record_transcript(quern_engine *engine, quern_transcription_options options, const float *samples,
                               size_t count, size_t piece, transcript_record *record, quern_error *error);

#endif
