// Errors and allocation, for every file of apps/audio.
#ifndef QN_AUDIO_SUPPORT_H
#define QN_AUDIO_SUPPORT_H

#include "quern.h"

#define QN_AUDIO_COUNT(array) (sizeof(array) / sizeof((array)[0]))

// `error` may be NULL, and its old message may be one of the values.
void qn_audio_error_set(quern_error *error, quern_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// "cannot ACTION: ", then what errno says.
void qn_audio_error_from_errno(quern_error *error, const char *action);

// calloc that fills `error`.
void *qn_audio_alloc(size_t count, size_t size, quern_error *error);

// Macros, so that the static analyzer sees the false.
#define qn_audio_fail(...) (qn_audio_error_set(__VA_ARGS__), false)
#define qn_audio_fail_errno(...) (qn_audio_error_from_errno(__VA_ARGS__), false)
#define qn_audio_out_of_memory(error) qn_audio_fail(error, QUERN_ERROR_MEMORY, "out of memory")

#endif
