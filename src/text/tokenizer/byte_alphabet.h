// GPT-2's spelling of bytes: each of the 256 is one printable character, so that a space is written Ġ.
#ifndef QN_TEXT_TOKENIZER_BYTE_ALPHABET_H
#define QN_TEXT_TOKENIZER_BYTE_ALPHABET_H

#include <stdint.h>

// Bytes that print in Latin-1 stand for themselves. The other 68 follow one another from U+0100.
enum {
    QN_ALPHABET_LOW = 0x100,         // bytes 00 to 20
    QN_ALPHABET_MIDDLE = 0x121,      // bytes 7F to A0
    QN_ALPHABET_SOFT_HYPHEN = 0x143, // byte AD
    QN_ALPHABET_END = 0x144,
};

static inline uint32_t qn_alphabet_character(uint8_t byte) {
    if (byte <= 0x20) {
        return QN_ALPHABET_LOW + byte;
    }
    if (byte >= 0x7F && byte <= 0xA0) {
        return QN_ALPHABET_MIDDLE + (byte - 0x7F);
    }
    return byte == 0xAD ? QN_ALPHABET_SOFT_HYPHEN : byte;
}

// -1 for a character outside the alphabet.
static inline int qn_alphabet_byte(uint32_t character) {
    if (character < QN_ALPHABET_LOW) {
        return qn_alphabet_character((uint8_t)character) == character ? (int)character : -1;
    }
    if (character < QN_ALPHABET_MIDDLE) {
        return (int)character - QN_ALPHABET_LOW;
    }
    if (character < QN_ALPHABET_SOFT_HYPHEN) {
        return (int)character - QN_ALPHABET_MIDDLE + 0x7F;
    }
    return character == QN_ALPHABET_SOFT_HYPHEN ? 0xAD : -1;
}

#endif
