// One try at the text of several windows together: by beam search, of which greedy is the case of one beam, or by
// drawing at a temperature.
#ifndef QN_ENGINE_SPEECH_SEARCH_H
#define QN_ENGINE_SPEECH_SEARCH_H

#include "engine/speech/task.h"

// Up to one window of audio, and what the model makes of it.
typedef struct qn_window {
    const float *samples;
    size_t sample_count;
    uint64_t start;       // samples before it in the recording
    bool was_passed_over; // it is the rest of a window, in which the model found nothing

    const qn_language *language;
    float no_speech_probability;
    bool is_settled; // no further try is wanted
    bool is_silent;

    // Of the last try.
    int32_t *tokens; // [context]: text and timestamps, without the end marker
    uint32_t token_count;
    float temperature;
    float average_log_probability; // with the end marker's
    float compression_ratio;
} qn_window;

typedef struct qn_search qn_search;

// For up to `windows` at once. Borrows the task.
qn_search *qn_search_create(qn_task *task, uint32_t windows, quern_error *error);
void qn_search_destroy(qn_search *search);

// Tries those that are not settled. Each has been heard in this turn, with its index as its number. A window's result
// does not depend on the others.
bool qn_search_run(qn_search *search, qn_window *windows, uint32_t count, float temperature, quern_error *error);

#endif
