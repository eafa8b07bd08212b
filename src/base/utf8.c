// Reading and writing UTF-8, through utf8proc.
#include "base/utf8.h"

#include <utf8proc.h>

size_t qn_utf8_decode(const char *text, size_t size, uint32_t *character) {
    utf8proc_int32_t value = 0;
    utf8proc_ssize_t length =
        utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)(size < 4 ? size : 4), &value);
    *character = (uint32_t)value;
    return length > 0 ? (size_t)length : 0;
}

size_t qn_utf8_encode(uint32_t character, char text[4]) {
    return (size_t)utf8proc_encode_char((utf8proc_int32_t)character, (utf8proc_uint8_t *)text);
}

size_t qn_utf8_valid_length(const char *text, size_t size) {
    size_t at = 0;
    while (at < size) {
        uint32_t character = 0;
        size_t length = (unsigned char)text[at] < 0x80 ? 1 : qn_utf8_decode(text + at, size - at, &character);
        if (length == 0) {
            break;
        }
        at += length;
    }
    return at;
}
