// Speech detection: cuts a stream of audio, at pauses, into the windows that may hold speech.
//
// A window is an unbroken stretch of at most 30 s, so a time in it plus its start is a time in the stream. Windows come
// in order and never overlap. Silence and steady noise yield none; music and other changing sounds do, for the model to
// judge. The windows do not depend on how the stream is divided among calls, and nothing is allocated after creation.
//
//     while (count > 0) {
//         size_t taken = qn_cutter_feed(cutter, samples, count);
//         samples += taken, count -= taken;
//         while (qn_cutter_next(cutter, &window)) { ... }
//     }
//     qn_cutter_finish(cutter);
//     while (qn_cutter_next(cutter, &window)) { ... }
#ifndef QN_AUDIO_CUTTER_H
#define QN_AUDIO_CUTTER_H

#include <stdint.h>

#include "audio/samples.h"

typedef struct qn_audio_window {
    const float *samples; // the cutter's own, valid until the next call on it
    size_t count;         // 1 to QN_WINDOW_SAMPLES
    uint64_t start;       // samples before it in the stream: a multiple of 20 ms
} qn_audio_window;

typedef struct qn_cutter qn_cutter;

// It takes under 3 MB, whatever the length of the stream.
qn_cutter *qn_cutter_create(quern_error *error);
void qn_cutter_destroy(qn_cutter *cutter);

// Returns how many samples it took: fewer than `count` only if a window is waiting for qn_cutter_next.
size_t qn_cutter_feed(qn_cutter *cutter, const float *samples, size_t count);

// Says that the stream has ended. Nothing may be fed after it.
void qn_cutter_finish(qn_cutter *cutter);

// False if no window is ready: more must be fed or, once finished, there are no more.
bool qn_cutter_next(qn_cutter *cutter, qn_audio_window *window);

#endif
