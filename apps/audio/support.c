// Errors and allocation, for every file of apps/audio.
#include "audio/support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void qn_audio_error_set(quern_error *error, quern_status status, const char *format, ...) {
    quern_error filled = {.status = status};
    va_list values;
    va_start(values, format);
    (void)vsnprintf(filled.message, sizeof filled.message, format, values);
    va_end(values);
    if (error) {
        *error = filled;
    }
}

void qn_audio_error_from_errno(quern_error *error, const char *action) {
    qn_audio_error_set(error, errno == ENOMEM ? QUERN_ERROR_MEMORY : QUERN_ERROR_IO, "cannot %s: %s", action,
                       strerror(errno));
}

void *qn_audio_alloc(size_t count, size_t size, quern_error *error) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        (void)qn_audio_out_of_memory(error);
    }
    return memory;
}
