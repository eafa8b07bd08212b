// What a transcription asks of a model: its options, checked, and the tokens that say so.
#ifndef QN_ENGINE_SPEECH_TASK_H
#define QN_ENGINE_SPEECH_TASK_H

#include "engine/engine.h"
#include "engine/speech/markers.h"

enum {
    QN_TIMESTAMP_SAMPLES = 320, // from one timestamp token to the next, and from one frame of the encoder to the next
    QN_OPENING_TOKENS = 3,      // at most: the start, the language and the task
};

typedef struct qn_task {
    quern_engine *engine;
    quern_transcription_options options; // without its strings, and with a beam size
    qn_markers markers;
    const qn_language *language; // NULL until it is settled
    qn_tokens prompt;            // with its marker, or empty
    uint32_t context;
    uint32_t window_samples;

    atomic_bool cancelled;
    quern_transcription_stats stats;
} qn_task;

// Fills a zeroed `task`, which the caller releases even after a failure. `options` may be NULL.
bool qn_task_init(qn_task *task, quern_engine *engine, const quern_transcription_options *options, quern_error *error);
void qn_task_release(qn_task *task);

// Writes the markers that come just before a window's text, and returns their count.
uint32_t qn_task_opening(const qn_task *task, const qn_language *language, int32_t tokens[QN_OPENING_TOKENS]);

#endif
