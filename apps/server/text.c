// Growing text, and JSON in it. Replies are written as text, since a tree of json-c's for every streamed token would
// take dozens of allocations from cores that are computing.
#include "server/text.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <utf8proc.h>

static bool pay_for(const server_text *text, size_t capacity) {
    size_t paid = text->capacity > SERVER_ALLOWANCE ? text->capacity : SERVER_ALLOWANCE;
    return !text->account || capacity <= paid || server_charge(text->account, capacity - paid);
}

// Room for `size` more bytes and a NUL.
static bool reserve(server_text *text, size_t size) {
    if (text->has_failed || size < text->capacity - text->size) {
        return !text->has_failed;
    }

    size_t capacity = text->size + text->size / 2 + size + 256;
    char *data = size < SIZE_MAX / 4 && pay_for(text, capacity) ? realloc(text->data, capacity) : NULL;
    if (!data) {
        text->has_failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void server_append(server_text *text, const void *data, size_t size) {
    if (!reserve(text, size)) {
        return;
    }
    if (size > 0) {
        memcpy(text->data + text->size, data, size);
    }
    text->size += size;
    text->data[text->size] = '\0';
}

void server_append_string(server_text *text, const char *string) {
    server_append(text, string, strlen(string));
}

void server_print(server_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    if (size >= 0 && reserve(text, (size_t)size)) {
        va_start(arguments, format);
        text->size += (size_t)vsnprintf(text->data + text->size, (size_t)size + 1, format, arguments);
        va_end(arguments);
    }
}

// Some clients split a stream into lines at U+0085, U+2028 and U+2029 too.
static bool needs_escape(int32_t code) {
    return code < 0x20 || code == '"' || code == '\\' || code == 0x85 || code == 0x2028 || code == 0x2029;
}

static void append_escape(server_text *text, int32_t code) {
    if (code == '"' || code == '\\' || code == '\n') {
        server_print(text, "\\%c", code == '\n' ? 'n' : (char)code);
    } else {
        server_print(text, "\\u%04x", (unsigned)code);
    }
}

void server_quote(server_text *text, const char *data, size_t size) {
    server_append(text, "\"", 1);
    size_t written = 0;
    for (size_t at = 0; at < size;) {
        int32_t code = 0;
        utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)data + at, (utf8proc_ssize_t)(size - at), &code);
        size_t next = at + (length > 0 ? (size_t)length : 1);
        if (length <= 0 || needs_escape(code)) {
            server_append(text, data + written, at - written);
            append_escape(text, length > 0 ? code : 0xFFFD);
            written = next;
        }
        at = next;
    }
    if (written < size) {
        server_append(text, data + written, size - written);
    }
    server_append(text, "\"", 1);
}

// A negative size means up to the NUL.
static void write_string(server_text *text, const char *string, int size) {
    if (string) {
        server_quote(text, string, size < 0 ? strlen(string) : (size_t)size);
    } else {
        server_append_string(text, "null");
    }
}

static void write_real(server_text *text, double value) {
    if (isfinite(value)) {
        server_print(text, "%.9g", value);
    } else {
        server_append_string(text, "null");
    }
}

// `format` is just after a %. Returns where the conversion ends.
static const char *write_argument(server_text *text, const char *format, va_list *arguments) {
    int size = *format == '.' ? va_arg(*arguments, int) : -1;
    switch (*format) {
    case 's':
    case '.':
        write_string(text, va_arg(*arguments, const char *), size);
        break;
    case 'd':
        server_print(text, "%d", va_arg(*arguments, int));
        break;
    case 'u':
        server_print(text, "%u", va_arg(*arguments, unsigned));
        break;
    case 'z':
        server_print(text, "%zu", va_arg(*arguments, size_t));
        break;
    case 'l':
        server_print(text, "%lld", va_arg(*arguments, long long));
        break;
    default:
        assert(*format == 'g');
        write_real(text, va_arg(*arguments, double));
    }
    return format + strcspn(format, "sdug") + 1;
}

void server_write(server_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    while (*format) {
        size_t plain = strcspn(format, "'%");
        server_append(text, format, plain);
        format += plain;
        if (*format == '\'') {
            server_append(text, "\"", 1);
            format++;
        } else if (*format == '%') {
            format = write_argument(text, format + 1, &arguments);
        }
    }
    va_end(arguments);
}

void server_write_bytes(server_text *out, const char *bytes, size_t size) {
    server_write(out, "[");
    for (size_t i = 0; i < size; i++) {
        server_separate(out);
        server_write(out, "%d", (unsigned char)bytes[i]);
    }
    server_write(out, "]");
}

void server_separate(server_text *text) {
    if (text->size > 0 && text->data[text->size - 1] != '[' && text->data[text->size - 1] != '{') {
        server_append(text, ",", 1);
    }
}

void server_text_release(server_text *text) {
    free(text->data);
    *text = (server_text){0};
}

bool server_is_utf8(const char *bytes, size_t size) {
    int32_t code = 0;
    for (size_t at = 0; at < size && code >= 0;) {
        at += (size_t)utf8proc_iterate((const uint8_t *)bytes + at, (utf8proc_ssize_t)(size - at), &code);
    }
    return code >= 0;
}
