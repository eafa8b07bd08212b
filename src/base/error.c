// Filling a quern_error.
#include "base/error.h"

#include <string.h>

#include "base/utf8.h"

// Messages quote names from files, and may be cut to fit: neither may leave broken UTF-8 or a terminal's escape codes.
static void make_printable(char *message) {
    size_t size = strlen(message);
    for (size_t at = 0; at < size;) {
        uint32_t character = 0;
        size_t length = qn_utf8_decode(message + at, size - at, &character);
        if (length == 0 || (qn_is_control(character) && character != '\n')) {
            message[at] = '?';
            length = 1;
        }
        at += length;
    }
}

void qn_error_set(quern_error *error, quern_status status, const char *format, ...) {
    if (!error) {
        return;
    }

    char message[sizeof error->message]; // apart, since an argument may be the old message
    va_list arguments;
    va_start(arguments, format);
    qn_vprint(message, sizeof message, format, arguments);
    va_end(arguments);

    make_printable(message);
    memcpy(error->message, message, strlen(message) + 1);
    error->status = status;
}

void qn_error_copy(quern_error *error, const quern_error *cause) {
    qn_error_set(error, cause->status, "%s", cause->message);
}

void qn_error_prefix(quern_error *error, const char *format, ...) {
    if (!error) {
        return;
    }

    char prefix[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    qn_vprint(prefix, sizeof prefix, format, arguments);
    va_end(arguments);

    qn_error_set(error, error->status, "%s: %s", prefix, error->message);
}
