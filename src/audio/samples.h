// Audio as the library takes it: one channel of floats at 16 kHz, with full scale at 1.
#ifndef QN_AUDIO_SAMPLES_H
#define QN_AUDIO_SAMPLES_H

#include <stddef.h>

#include "base/error.h"

enum {
    QN_TICK_SAMPLES = QUERN_SAMPLE_RATE / 50,   // 20 ms, the step in which sound is judged
    QN_WINDOW_SAMPLES = 30 * QUERN_SAMPLE_RATE, // what the model hears at once
};

// Fails on a sample that is not finite, or so large that its power would not be. The rest of audio/ takes only samples
// that pass.
bool qn_check_samples(const float *samples, size_t count, quern_error *error);

#endif
