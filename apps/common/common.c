// Errors and the clock.
#include "common/common.h"

#include <stdio.h>
#include <time.h>

void app_error_vset(quern_error *error, quern_status status, const char *format, va_list values) {
    if (error) {
        quern_error filled = {.status = status};
        (void)vsnprintf(filled.message, sizeof filled.message, format, values);
        *error = filled;
    }
}

void app_error_set(quern_error *error, quern_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    app_error_vset(error, status, format, values);
    va_end(values);
}

double app_seconds(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
