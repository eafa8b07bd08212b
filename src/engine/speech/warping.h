// When each token is spoken, from the attention that the alignment heads pay to the audio.
#ifndef QN_ENGINE_SPEECH_WARPING_H
#define QN_ENGINE_SPEECH_WARPING_H

#include <stdint.h>

#include "base/error.h"

typedef struct qn_attention_maps {
    float *weights; // [rows, heads, stride], of which the first `frames` of each map count. They are overwritten
    uint32_t rows;
    uint32_t heads;
    uint32_t stride;
    uint32_t frames; // at least 1
} qn_attention_maps;

// OpenAI's method: each frame's weights are standardized over the rows, smoothed by a median of 7 frames and averaged
// over the heads. Then dynamic time warping finds the heaviest path through `count` rows from `first` on. `starts` gets
// the frame at which it enters each of them.
bool qn_warp(const qn_attention_maps *maps, uint32_t first, uint32_t count, uint32_t *starts, quern_error *error);

#endif
