// Errors of the system and allocation, for every file of apps/audio.
#include "audio/support.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void qn_audio_error_from_errno(quern_error *error, const char *action) {
    app_error_set(error, errno == ENOMEM ? QUERN_ERROR_MEMORY : QUERN_ERROR_IO, "cannot %s: %s", action,
                  strerror(errno));
}

void *qn_audio_alloc(size_t count, size_t size, quern_error *error) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        (void)app_out_of_memory(error);
    }
    return memory;
}
