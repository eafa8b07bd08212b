// Text files as editors save them.
#include "base/encoding.h"

#include <string.h>

#include "base/utf8.h"

static bool has_utf8_mark(const char *text, size_t size) {
    return size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0;
}

static bool has_utf16_mark(const char *text, size_t size) {
    return size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0);
}

bool qn_has_byte_order_mark(const char *text, size_t size) {
    return has_utf8_mark(text, size) || has_utf16_mark(text, size);
}

static uint32_t unit_at(const qn_bytes *utf16, size_t at) {
    const uint8_t *bytes = (const uint8_t *)utf16->data;
    size_t big_endian = bytes[0] == 0xfe;
    return (uint32_t)bytes[at + 1 - big_endian] << 8 | bytes[at + big_endian];
}

static bool convert_utf16(const qn_bytes *utf16, qn_bytes *utf8, quern_error *error) {
    if (utf16->size % 2 != 0) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "the text is UTF-16, and ends in the middle of a character");
    }
    if (!qn_bytes_reserve(utf8, utf16->size / 2 * 3, error)) {
        return false;
    }

    for (size_t at = 2; at < utf16->size; at += 2) {
        uint32_t character = unit_at(utf16, at);
        if ((character & 0xfc00) == 0xd800 && at + 2 < utf16->size && (unit_at(utf16, at + 2) & 0xfc00) == 0xdc00) {
            at += 2;
            character = 0x10000 + ((character & 0x3ff) << 10 | (unit_at(utf16, at) & 0x3ff));
        } else if ((character & 0xf800) == 0xd800) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "the text is UTF-16, with half a surrogate pair at byte %s",
                           qn_grouped(at).text);
        }
        utf8->size += qn_utf8_encode(character, utf8->data + utf8->size);
    }
    utf8->data[utf8->size] = '\0';
    return true;
}

bool qn_convert_to_utf8(qn_bytes *text, quern_error *error) {
    if (has_utf8_mark(text->data, text->size)) {
        text->size -= 3;
        memmove(text->data, text->data + 3, text->size + 1);
    } else if (has_utf16_mark(text->data, text->size)) {
        qn_bytes utf8 = {0};
        if (!convert_utf16(text, &utf8, error)) {
            qn_bytes_release(&utf8);
            return false;
        }
        qn_bytes_release(text);
        *text = utf8;
    }
    return true;
}
