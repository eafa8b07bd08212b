// Reading and writing characters, with utf8proc.
#include "audio/characters.h"

#include <math.h>
#include <string.h>
#include <utf8proc.h>

int32_t qn_next_character(const char **text) {
    if (**text == '\0') {
        return 0;
    }
    int32_t character = 0;
    utf8proc_ssize_t length =
        utf8proc_iterate((const utf8proc_uint8_t *)*text, (utf8proc_ssize_t)strnlen(*text, 4), &character);
    *text += length > 0 ? length : 1;
    return length > 0 ? character : 0xFFFD;
}

static bool is_blank(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return character == ' ' || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP || character == 0x3000;
}

const char *qn_skip_blanks(const char *text) {
    for (const char *next = text; *text && is_blank(qn_next_character(&next));) {
        text = next;
    }
    return text;
}

int32_t qn_next_in_line(const char **text) {
    const char *visible = qn_skip_blanks(*text);
    if (visible == *text) {
        return qn_next_character(text);
    }
    *text = visible;
    return *visible ? ' ' : 0;
}

void qn_put_character(int32_t character, FILE *file) {
    utf8proc_uint8_t bytes[4];
    (void)fwrite(bytes, 1, (size_t)utf8proc_encode_char(character, bytes), file);
}

int64_t qn_milliseconds(double seconds) {
    return llround(fmin(fmax(seconds, 0), 1e9) * 1000);
}
