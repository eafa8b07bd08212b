// The power spectrum of 25 ms of audio under a Hann window.
#ifndef QN_AUDIO_SPECTRUM_H
#define QN_AUDIO_SPECTRUM_H

#include "base/error.h"

enum {
    QN_SPECTRUM_SAMPLES = 400,
    QN_SPECTRUM_LINES = QN_SPECTRUM_SAMPLES / 2 + 1, // 40 Hz apart, from 0 to 8 kHz
};

// It holds scratch memory, so one thread uses it at a time.
typedef struct qn_spectrum qn_spectrum;

qn_spectrum *qn_spectrum_create(quern_error *error);
void qn_spectrum_destroy(qn_spectrum *spectrum);

// Squared magnitudes, not normalized.
void qn_spectrum_compute(qn_spectrum *spectrum, const float samples[QN_SPECTRUM_SAMPLES],
                         float power[QN_SPECTRUM_LINES]);

#endif
