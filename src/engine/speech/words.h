// Divides segments into words, and times them.
#ifndef QN_ENGINE_SPEECH_WORDS_H
#define QN_ENGINE_SPEECH_WORDS_H

#include "engine/speech/segments.h"

// Within the turn in which the window was heard as `number`. Its segments are those from `first` on, and account for
// `used` samples. They then start and end with their words.
bool qn_words_add(qn_segments *segments, size_t first, qn_task *task, const qn_window *window, uint32_t number,
                  size_t used, quern_error *error);

#endif
