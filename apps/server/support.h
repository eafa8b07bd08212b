// Small things that all of the server uses: errors, the clock, and growing text with JSON in it.
#ifndef SERVER_SUPPORT_H
#define SERVER_SUPPORT_H

#include "quern.h"
#include "server/account.h"

#define SERVER_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SERVER_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

void server_error_set(quern_error *error, quern_status status, const char *format, ...) SERVER_PRINTF(3, 4);

// A macro, so that the static analyzer sees the false.
#define server_error(...) (server_error_set(__VA_ARGS__), false)

// From an arbitrary start. It never goes back.
double server_seconds(void);

// A zeroed one is empty. After an append, even of nothing, data[size] is a NUL. If memory runs out it stops growing and
// remembers that, so writers need no checks: sending it then fails.
typedef struct server_text {
    char *data;
    size_t size;
    size_t capacity;
    bool has_failed;
    server_account *account; // if set, it pays for all past SERVER_ALLOWANCE, and a refusal is memory running out
} server_text;

void server_append(server_text *text, const void *data, size_t size);
void server_append_string(server_text *text, const char *string);
void server_print(server_text *text, const char *format, ...) SERVER_PRINTF(2, 3);

// Appends a JSON string. Bytes that are not UTF-8 become U+FFFD.
void server_quote(server_text *text, const char *data, size_t size);

// Appends JSON, as in server_write(out, "{'name':%s,'index':%u}", name, index). Each ' of the format becomes a ".
//   %s, %.*s    a string, quoted. NULL is null. With a size it may hold NULs
//   %d %u %zu %lld   an integer
//   %g          a double, to 9 digits. One that is not finite is null
void server_write(server_text *text, const char *format, ...) SERVER_PRINTF(2, 3);

// Appends true or false.
void server_write_bool(server_text *text, bool value);

// Appends a comma, unless the text ends with the [ or { that opens a list.
void server_separate(server_text *text);

void server_text_release(server_text *text);

#endif
