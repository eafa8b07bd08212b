// Reads characters a byte at a time, in UTF-8 and in JSON's escapes. The start of one is taken only if some character
// that starts so may come next.
#include <string.h>

#include "text/grammar/readings.h"

// A frame's phase is one of these, plus LEFT times the bytes or digits that are still to come.
enum {
    BETWEEN,
    AFTER_BACKSLASH,
    IN_TWO_BYTES,
    IN_THREE_BYTES,
    IN_FOUR_BYTES,
    IN_HEX,
    BEFORE_LOW_BACKSLASH, // the second half of a surrogate pair
    BEFORE_LOW_U,
    IN_LOW_HEX,
    LEFT = 16,
};

static bool allows_any(const qn_characters *characters, const qn_frame *frame, uint32_t first, uint32_t last) {
    const qn_automaton *automaton = characters->automaton;
    if (first > last || frame->count == characters->most) {
        return false;
    }
    if (!automaton) {
        return first < QN_FIRST_SURROGATE || last > QN_LAST_SURROGATE;
    }
    uint32_t last_class = qn_automaton_class(automaton, last);
    for (uint32_t index = qn_automaton_class(automaton, first); index <= last_class; index++) {
        if (qn_characters_are_live(characters, qn_automaton_next(automaton, frame->at, index), frame->count + 1)) {
            return true;
        }
    }
    return false;
}

static bool add_character(const qn_characters *characters, qn_frame *frame, uint32_t character) {
    frame->phase = BETWEEN;
    frame->bits = 0;
    frame->at = characters->automaton ? qn_automaton_move(characters->automaton, frame->at, character) : frame->at;
    // A count that no longer matters stops, so that readings which differ in nothing else are equal.
    frame->count += frame->count < characters->least || characters->most != QN_UNBOUNDED;
    return qn_characters_are_live(characters, frame->at, frame->count);
}

static bool add_bits(const qn_characters *characters, qn_frame *frame, uint32_t phase, uint32_t left, uint32_t bits) {
    static const uint32_t lowest[] = {[IN_TWO_BYTES] = 0x80, [IN_THREE_BYTES] = 0x800, [IN_FOUR_BYTES] = 0x10000};
    if (left == 0) {
        return add_character(characters, frame, bits);
    }
    frame->phase = (uint16_t)(phase + LEFT * left);
    frame->bits = bits;
    uint32_t first = (uint32_t)qn_max(bits << 6 * left, lowest[phase]);
    return allows_any(characters, frame, first, (uint32_t)qn_min(((bits + 1) << 6 * left) - 1, QN_LAST_CHARACTER));
}

static bool begin_character(const qn_characters *characters, qn_frame *frame, uint8_t byte) {
    if (byte >= 0x80) {
        uint32_t left = byte >= 0xF0 ? 3 : byte >= 0xE0 ? 2 : 1;
        return byte >= 0xC0 && byte < 0xF8 &&
               add_bits(characters, frame, IN_TWO_BYTES + left - 1, left, byte & 0x3FU >> left);
    }
    if (characters->escapes == QN_ESCAPES_NONE) {
        return add_character(characters, frame, byte);
    }
    if (byte == '\\') {
        frame->phase = AFTER_BACKSLASH;
        return allows_any(characters, frame, 0, 0x1F) || allows_any(characters, frame, '"', '"') ||
               allows_any(characters, frame, '\\', '\\');
    }
    return byte >= 0x20 && byte != '"' && add_character(characters, frame, byte);
}

static bool follow_backslash(const qn_characters *characters, qn_frame *frame, uint8_t byte) {
    static const char letters[] = "\"\\bfnrt/";
    static const char meanings[] = "\"\\\b\f\n\r\t/";
    if (byte == 'u') {
        frame->phase = IN_HEX + LEFT * 4;
        return allows_any(characters, frame, 0, 0x1F);
    }
    const char *letter = memchr(letters, byte, sizeof letters - 1 - (characters->escapes != QN_ESCAPES_ANY));
    return letter && add_character(characters, frame, (uint8_t)meanings[letter - letters]);
}

static bool add_hex_digit(const qn_characters *characters, qn_frame *frame, uint8_t byte) {
    uint32_t lower = byte | 0x20U;
    if ((byte < '0' || byte > '9') && (lower < 'a' || lower > 'f')) {
        return false;
    }
    bool is_low = frame->phase % LEFT == IN_LOW_HEX;
    frame->phase -= LEFT;
    frame->bits = frame->bits * 16 + (byte <= '9' ? byte - (uint32_t)'0' : lower - 'a' + 10);

    uint32_t left = frame->phase / LEFT;
    uint32_t first = (uint32_t)frame->bits << 4 * left;
    uint32_t last = first + (1U << 4 * left) - 1;
    bool is_possible = first < QN_FIRST_LOW_SURROGATE || last > QN_LAST_SURROGATE;
    if (is_low) {
        is_possible = last >= QN_FIRST_LOW_SURROGATE && first <= QN_LAST_SURROGATE;
    } else if (characters->escapes == QN_ESCAPES_NEEDED) {
        is_possible = allows_any(characters, frame, first, (uint32_t)qn_min(last, 0x1F));
    }
    if (!is_possible || left > 0) {
        return is_possible;
    }

    if (first >= QN_FIRST_SURROGATE && first < QN_FIRST_LOW_SURROGATE) {
        frame->phase = BEFORE_LOW_BACKSLASH;
        frame->bits = 0;
        return true;
    }
    return add_character(characters, frame, first); // of a pair, with no automaton, only the count matters
}

bool qn_characters_step(const qn_characters *characters, qn_frame *frame, uint8_t byte) {
    uint32_t phase = frame->phase % LEFT;
    switch (phase) {
    case BETWEEN:
        return begin_character(characters, frame, byte);
    case AFTER_BACKSLASH:
        return follow_backslash(characters, frame, byte);
    case IN_HEX:
    case IN_LOW_HEX:
        return add_hex_digit(characters, frame, byte);
    case BEFORE_LOW_BACKSLASH:
        frame->phase = BEFORE_LOW_U;
        return byte == '\\';
    case BEFORE_LOW_U:
        frame->phase = IN_LOW_HEX + LEFT * 4;
        return byte == 'u';
    default:
        return byte >> 6 == 2 &&
               add_bits(characters, frame, phase, frame->phase / LEFT - 1, (uint32_t)frame->bits << 6 | (byte & 0x3F));
    }
}

bool qn_characters_may_end(const qn_characters *characters, const qn_frame *frame) {
    return frame->phase == BETWEEN && frame->count >= characters->least &&
           (!characters->automaton || characters->automaton->distances[frame->at] == 0);
}
