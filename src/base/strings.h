// Small questions about C strings.
#ifndef QN_BASE_STRINGS_H
#define QN_BASE_STRINGS_H

#include <stdbool.h>
#include <string.h>

static inline bool qn_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

#endif
