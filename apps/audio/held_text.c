// A FILE that writes to memory.
#define _GNU_SOURCE // fopencookie
#include "audio/held_text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include "audio/support.h"

static bool append(qn_held_text *held, const char *bytes, size_t size) {
    if (size >= held->capacity - held->size) {
        size_t capacity = 2 * held->size + size + 1;
        char *data = realloc(held->data, capacity);
        if (!data) {
            return false;
        }
        held->data = data;
        held->capacity = capacity;
    }
    memcpy(held->data + held->size, bytes, size);
    held->size += size;
    held->data[held->size] = '\0';
    return true;
}

#ifdef __APPLE__
static int write_held(void *held, const char *bytes, int size) {
    return append(held, bytes, (size_t)size) ? size : -1;
}

static FILE *open_file(qn_held_text *held) {
    return fwopen(held, write_held);
}
#else
static ssize_t write_held(void *held, const char *bytes, size_t size) {
    return append(held, bytes, size) ? (ssize_t)size : 0;
}

static FILE *open_file(qn_held_text *held) {
    return fopencookie(held, "w", (cookie_io_functions_t){.write = write_held});
}
#endif

bool qn_held_text_open(qn_held_text *held, quern_error *error) {
    if (!held->file && append(held, "", 0)) {
        held->file = open_file(held);
    }
    return held->file || app_out_of_memory(error);
}

bool qn_held_text_settle(qn_held_text *held, quern_error *error) {
    return qn_held_text_open(held, error) &&
           ((fflush(held->file) == 0 && !ferror(held->file)) || app_out_of_memory(error));
}

void qn_held_text_release(qn_held_text *held) {
    if (held->file) {
        (void)fclose(held->file);
    }
    free(held->data);
    *held = (qn_held_text){0};
}
