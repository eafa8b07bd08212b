// Tells, for each 20 ms of a stream, whether something rises above the noise floor. That may be speech, music or a
// door: only what is steady, such as silence, hiss and hum, is ruled out.
#ifndef QN_AUDIO_ACTIVITY_H
#define QN_AUDIO_ACTIVITY_H

#include "audio/samples.h"

enum {
    QN_ACTIVITY_BANDS = 4,
    QN_ACTIVITY_DELAY = 154, // ticks that must follow one before it can be judged
};

typedef struct qn_tick {
    float energy[QN_ACTIVITY_BANDS]; // never 0: at least that of silence
    bool is_silent;                  // no louder than the last bit of a 16-bit recording
    bool is_active;
} qn_tick;

typedef struct qn_activity qn_activity;

// Silence is taken to have come before the stream.
qn_activity *qn_activity_create(quern_error *error);
void qn_activity_destroy(qn_activity *activity);

// Takes the next tick's samples, and judges the one QN_ACTIVITY_DELAY ticks earlier.
qn_tick qn_activity_push(qn_activity *activity, const float samples[QN_TICK_SAMPLES]);

#endif
