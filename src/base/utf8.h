// Reading and writing UTF-8.
#ifndef QN_BASE_UTF8_H
#define QN_BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The length of the character at `text`, or 0 if no whole, well-formed one starts there.
size_t qn_utf8_decode(const char *text, size_t size, uint32_t *character);

// Returns the length written, or 0 for a value past U+10FFFF.
size_t qn_utf8_encode(uint32_t character, char text[4]);

// The length of the longest well-formed start of `text`.
size_t qn_utf8_valid_length(const char *text, size_t size);

// Whether a byte is of the kind that follows the first of a character.
static inline bool qn_utf8_is_continuation(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

// Whether a terminal may take the character for a command. U+009B starts an escape code, as ESC [ does.
static inline bool qn_is_control(uint32_t character) {
    return character < ' ' || (character >= 0x7f && character < 0xa0);
}

#endif
