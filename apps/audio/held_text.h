// Text that is written through a FILE and held in memory. glibc's open_memstream would drop text when memory runs out,
// and leave no error.
#ifndef QN_AUDIO_HELD_TEXT_H
#define QN_AUDIO_HELD_TEXT_H

#include <stdio.h>

#include "quern.h"

// A zeroed one is closed. An open one must not move.
typedef struct qn_held_text {
    FILE *file;
    char *data; // with a NUL after it. It is up to date after fflush
    size_t size;
    size_t capacity;
} qn_held_text;

// Does nothing if it is open.
bool qn_held_text_open(qn_held_text *held, quern_error *error);

// Brings `data` and `size` up to date, and fails if any text was lost.
bool qn_held_text_settle(qn_held_text *held, quern_error *error);

void qn_held_text_release(qn_held_text *held);

#endif
