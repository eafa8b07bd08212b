// Divides a window's tokens into segments, at their timestamps.
#ifndef QN_ENGINE_SPEECH_SEGMENTS_H
#define QN_ENGINE_SPEECH_SEGMENTS_H

#include "engine/speech/search.h"

// A zeroed one is empty and ready.
typedef struct qn_segments {
    quern_segment *items;
    size_t count;
    size_t capacity;
    qn_arena arena; // of all that they point to
} qn_segments;

// Leaves it empty.
void qn_segments_release(qn_segments *segments);

// Appends the window's segments. `*used` is the samples that they account for, never 0: the rest of the window holds
// speech that the model left unfinished, and must be heard again.
bool qn_segments_add(qn_segments *segments, const qn_task *task, const qn_window *window, size_t *used,
                     quern_error *error);

// Whether the model said that nothing follows its last segment.
bool qn_segments_are_closed(const qn_task *task, const qn_window *window);

// The text among `tokens`, as valid UTF-8 with a NUL only at its end.
char *qn_spell(const qn_task *task, const int32_t *tokens, size_t count, qn_arena *arena, size_t *size,
               quern_error *error);

static inline double qn_seconds(uint64_t samples) {
    return (double)samples / QUERN_SAMPLE_RATE;
}

// Whether the text may not end after these tokens. The model leaves a last sentence for the next window, not knowing
// that this one ends at a pause. Going on costs a few tokens, where hearing the rest costs a run of the encoder.
bool qn_segments_must_go_on(const qn_task *task, const qn_window *window, const int32_t *tokens, uint32_t count);

// The first timestamp that is too long after the last, for the text between them. The model passes over speech by
// stretching a sentence, or the pause after it.
int32_t qn_segments_plausible_end(const qn_task *task, const int32_t *tokens, uint32_t count);

#endif
