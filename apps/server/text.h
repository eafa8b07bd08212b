// Text that grows, with JSON in it.
#ifndef SERVER_TEXT_H
#define SERVER_TEXT_H

#include "common/common.h"
#include "server/account.h"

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
void server_print(server_text *text, const char *format, ...) APP_PRINTF(2, 3);

// Appends a JSON string. Bytes that are not UTF-8 become U+FFFD.
void server_quote(server_text *text, const char *data, size_t size);

// Appends JSON, as in server_write(out, "{'name':%s,'index':%u}", name, index). Each ' of the format becomes a ".
//   %s, %.*s    a string, quoted. NULL is null. With a size it may hold NULs
//   %d %u %zu %lld   an integer
//   %g          a double, to 9 digits. One that is not finite is null
void server_write(server_text *text, const char *format, ...) APP_PRINTF(2, 3);

// Appends them as an array of numbers.
void server_write_bytes(server_text *out, const char *bytes, size_t size);

// Appends a comma, unless the text ends with the [ or { that opens a list.
void server_separate(server_text *text);

void server_text_release(server_text *text);

bool server_is_utf8(const char *bytes, size_t size);

#endif
