// Small questions about C strings.
#ifndef QN_BASE_STRINGS_H
#define QN_BASE_STRINGS_H

#include <stdbool.h>
#include <string.h>

static inline bool qn_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool qn_ends_with(const char *text, const char *end) {
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

// These are for ASCII's letters alone. tolower and strcasecmp follow the host's locale, and a Turkish one keeps "i" and
// "I" apart.
static inline char qn_lower_case(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

static inline bool qn_starts_with_any_case(const char *text, const char *start) {
    for (; *start; text++, start++) {
        if (qn_lower_case(*text) != qn_lower_case(*start)) {
            return false;
        }
    }
    return true;
}

static inline bool qn_equals_any_case(const char *text, const char *other) {
    return qn_starts_with_any_case(text, other) && text[strlen(other)] == '\0';
}

// False for a NUL, which strchr would find.
static inline bool qn_is_one_of(char byte, const char *choices) {
    return byte != '\0' && strchr(choices, byte);
}

#endif
