// Decodes windows together: hears them, settles the language, and tries each until its text will do.
#ifndef QN_ENGINE_SPEECH_BATCH_H
#define QN_ENGINE_SPEECH_BATCH_H

#include "engine/speech/search.h"

// Within a turn. The windows come in the recording's order, with their audio and room for their tokens.
bool qn_batch_decode(qn_task *task, qn_search *search, qn_window *windows, uint32_t count, quern_error *error);

#endif
