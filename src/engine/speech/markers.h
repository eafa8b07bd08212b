// The tokens of a Whisper's vocabulary that are not text.
#ifndef QN_ENGINE_SPEECH_MARKERS_H
#define QN_ENGINE_SPEECH_MARKERS_H

#include "engine/model.h"
#include "engine/speech/languages.h"

// Text comes before `end`, then the other markers, and timestamps from `first_timestamp` to the vocabulary's end.
typedef struct qn_markers {
    int32_t end;
    int32_t start;
    int32_t translate;
    int32_t transcribe;
    int32_t previous;
    int32_t no_speech;
    int32_t no_timestamps;
    int32_t first_timestamp;
    int32_t vocabulary;
    int32_t languages[QN_LANGUAGE_COUNT]; // QN_NO_TOKEN for one that the model lacks
    bool is_multilingual;
} qn_markers;

// Reads a file of the model's, so an engine does it once.
bool qn_markers_find(qn_markers *markers, const quern_model *model, quern_error *error);

#endif
