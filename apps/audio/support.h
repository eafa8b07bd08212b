// Errors of the system and allocation, for every file of apps/audio.
#ifndef QN_AUDIO_SUPPORT_H
#define QN_AUDIO_SUPPORT_H

#include "common/common.h"

// "cannot ACTION: ", then what errno says.
void qn_audio_error_from_errno(quern_error *error, const char *action);

// calloc that fills `error`.
void *qn_audio_alloc(size_t count, size_t size, quern_error *error);

// A macro, so that the static analyzer sees the false.
#define qn_audio_fail_errno(...) (qn_audio_error_from_errno(__VA_ARGS__), false)

#endif
