// Errors, the clock and other small things for all parts of the program, which cannot use the library's own.
#ifndef APP_COMMON_H
#define APP_COMMON_H

#include <stdarg.h>

#include "quern.h"

#define APP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define APP_PRINTF(format_index, first_value) __attribute__((format(printf, format_index, first_value)))

// `error` may be NULL, and its old message may be one of the values.
void app_error_set(quern_error *error, quern_status status, const char *format, ...) APP_PRINTF(3, 4);
void app_error_vset(quern_error *error, quern_status status, const char *format, va_list values) APP_PRINTF(3, 0);

// Macros, so that the static analyzer sees the false.
#define app_fail(...) (app_error_set(__VA_ARGS__), false)
#define app_out_of_memory(error) app_fail(error, QUERN_ERROR_MEMORY, "out of memory")

// From an arbitrary start. It never goes back.
double app_seconds(void);

// Whether a byte of UTF-8 is of the kind that follows the first of a character.
static inline bool app_is_continuation(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

#endif
