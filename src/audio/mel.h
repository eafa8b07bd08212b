// Whisper's log-mel features of one window of audio.
//
// A window stands alone: its features are what transformers' WhisperFeatureExtractor gives for those samples. For a
// longer recording, that extractor puts the floor 80 dB under the loudest value of the whole input, which a stream
// cannot know. Here it is under the loudest of the window, so a bang in one minute does not erase a whisper in another.
#ifndef QN_AUDIO_MEL_H
#define QN_AUDIO_MEL_H

#include <stdint.h>

#include "audio/samples.h"
#include "audio/spectrum.h"

enum {
    QN_MEL_HOP = 160,                               // samples from one frame to the next
    QN_MEL_FRAMES = QN_WINDOW_SAMPLES / QN_MEL_HOP, // 3,000
    QN_MEL_MAX_BINS = 256,
};

// It holds scratch memory, so one thread uses it at a time.
typedef struct qn_mel qn_mel;

// Its filters are Slaney's, from 0 to 8 kHz.
qn_mel *qn_mel_create(uint32_t bin_count, quern_error *error);
void qn_mel_destroy(qn_mel *mel);

// Fills `features`, [QN_MEL_FRAMES, bin_count]: a row for each frame, which is the transpose of transformers' layout.
// `count` is at most QN_WINDOW_SAMPLES. Silence makes up the rest, at almost no cost. Allocates nothing.
void qn_mel_compute(qn_mel *mel, const float *samples, size_t count, float *features);

#endif
