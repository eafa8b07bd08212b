// Strings: building, cutting and searching them, with each byte's origin kept.
#include "text/jinja/text.h"

#include "base/checked.h"
#include "base/utf8.h"
#include "text/jinja/collections.h"
#include "text/jinja/letters.h"

enum {
    SPARE_BYTES = 32,
    FORMATTED_BYTES = 512, // holds any double in fixed notation
};

uint8_t qn_jinja_overall_origin(jinja_value value) {
    if (value.kind == JINJA_STRING && value.origins) {
        return memchr(value.origins, QN_ORIGIN_INPUT, value.size) ? QN_ORIGIN_INPUT : QN_ORIGIN_TEMPLATE;
    }
    return value.origin;
}

// A string's room holds `capacity` bytes of text, then as many origins.
static void write_piece(jinja_room *room, size_t offset, jinja_value piece) {
    char *origins = room->bytes + room->capacity + offset;
    memcpy(room->bytes + offset, piece.text, piece.size);
    if (piece.origins) {
        memcpy(origins, piece.origins, piece.size);
    } else {
        memset(origins, piece.origin, piece.size);
    }
}

static void point_into(jinja_value *string, jinja_room *room, size_t offset, size_t size) {
    string->kind = JINJA_STRING;
    string->text = room->bytes + offset;
    string->origins = (const uint8_t *)string->text + room->capacity;
    string->size = size;
    string->text_room = room;
}

static void copy_to_end(jinja_run *run, jinja_value *target, jinja_value piece) {
    size_t size = target->size + piece.size;
    if (size > JINJA_MAX_TEXT_BYTES) {
        qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "the text passes the limit of %s",
                           qn_byte_size(JINJA_MAX_TEXT_BYTES).text);
    }
    if (!qn_jinja_spend(run, 1 + piece.size / 64)) {
        return;
    }

    jinja_room *room = target->text_room;
    if (room && target->text + target->size == room->bytes + room->used_to &&
        room->capacity - room->used_to >= piece.size) {
        write_piece(room, room->used_to, piece);
        room->used_to += piece.size;
        target->size = size;
        return;
    }

    room = piece.text_room;
    if (room && piece.text == room->bytes + room->used_from && room->used_from >= target->size) {
        room->used_from -= target->size;
        write_piece(room, room->used_from, *target);
        point_into(target, room, room->used_from, size);
        return;
    }

    size_t before = piece.size > target->size ? size / 4 : size / 16;
    size_t capacity = before + size + size / 2 + SPARE_BYTES;
    room = qn_jinja_alloc(run, 1, sizeof *room + 2 * capacity);
    if (room) {
        *room = (jinja_room){(char *)(room + 1), capacity, before, before + size};
        write_piece(room, before, *target);
        write_piece(room, before + target->size, piece);
        point_into(target, room, before, size);
    }
}

void qn_jinja_append(jinja_run *run, jinja_value *target, jinja_value piece) {
    if (piece.size == 0) {
        return;
    }
    if (target->size == 0 && piece.size <= JINJA_MAX_TEXT_BYTES) {
        *target = qn_jinja_with_flavor(piece, target->flavor);
    } else {
        copy_to_end(run, target, piece);
    }
}

void qn_jinja_append_repeated(jinja_run *run, jinja_value *target, jinja_value piece, int64_t times) {
    // By doubling, so that a huge count meets the limit on size at once.
    while (times > 0 && piece.size > 0 && !run->failed) {
        if (times % 2 == 1) {
            qn_jinja_append(run, target, piece);
        }
        times /= 2;
        if (times > 0) {
            qn_jinja_append(run, &piece, piece);
        }
    }
}

void qn_jinja_append_text(jinja_run *run, jinja_value *target, const char *text, uint8_t origin) {
    copy_to_end(run, target, qn_jinja_with_origin(qn_jinja_literal(text), origin));
}

void qn_jinja_append_character(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin) {
    char text[4];
    size_t size = character >= 0xD800 && character <= 0xDFFF ? 0 : qn_utf8_encode(character, text);
    if (size == 0) {
        qn_jinja_fail(run, "U+%04X is not a character that UTF-8 can hold", (unsigned)character);
        return;
    }
    copy_to_end(run, target, qn_jinja_with_origin(qn_jinja_string(text, size), origin));
}

void qn_jinja_append_format(jinja_run *run, jinja_value *target, uint8_t origin, const char *format, ...) {
    char text[FORMATTED_BYTES];
    va_list arguments;
    va_start(arguments, format);
    size_t size = qn_vprint(text, sizeof text, format, arguments);
    va_end(arguments);

    if (size >= sizeof text) {
        qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "a number passes the limit of %d digits", FORMATTED_BYTES - 1);
    }
    qn_jinja_spend(run, 8 + size);
    qn_jinja_append_text(run, target, text, origin);
}

jinja_value qn_jinja_substring(jinja_value string, size_t from, size_t to) {
    string.text += from;
    string.size = to > from ? to - from : 0;
    if (string.origins) {
        string.origins += from;
    }
    return string;
}

uint32_t qn_jinja_next_character(jinja_value string, size_t *offset) {
    uint32_t character = (uint8_t)string.text[*offset];
    *offset +=
        character < 0x80 ? 1 : qn_max(qn_utf8_decode(string.text + *offset, string.size - *offset, &character), 1);
    return character;
}

uint32_t qn_jinja_previous_character(jinja_value string, size_t *offset) {
    do {
        --*offset;
    } while (*offset > 0 && qn_utf8_is_continuation(string.text[*offset]));

    size_t start = *offset;
    return qn_jinja_next_character(string, &start);
}

size_t qn_jinja_character_count(jinja_run *run, jinja_value string) {
    qn_jinja_spend_bytes(run, string.size);
    size_t count = 0;
    for (size_t i = 0; i < string.size; i++) {
        count += !qn_utf8_is_continuation(string.text[i]);
    }
    return count;
}

size_t qn_jinja_character_offset(jinja_run *run, jinja_value string, int64_t index) {
    if (index >= (int64_t)string.size) {
        return string.size;
    }
    size_t start = index < 0 ? string.size : 0;
    size_t offset = start;
    for (; index > 0 && offset < string.size; index--) {
        qn_jinja_next_character(string, &offset);
    }
    for (; index < 0 && offset > 0; index++) {
        qn_jinja_previous_character(string, &offset);
    }
    qn_jinja_spend_bytes(run, start > offset ? start - offset : offset);
    return offset;
}

bool qn_jinja_text_has_at(jinja_value string, size_t offset, const char *text) {
    for (; *text; text++, offset++) {
        if (offset >= string.size || string.text[offset] != *text) {
            return false;
        }
    }
    return true;
}

bool qn_jinja_text_is(jinja_value string, const char *text) {
    return qn_jinja_text_has_at(string, 0, text) && strlen(text) == string.size;
}

// Charges for the comparison, since a needle that nearly matches everywhere makes a search quadratic.
static bool matches_at(jinja_run *run, jinja_value string, size_t offset, jinja_value needle) {
    size_t matched = 0;
    while (matched < needle.size && string.text[offset + matched] == needle.text[matched]) {
        matched++;
    }
    return qn_jinja_spend_bytes(run, matched) && matched == needle.size;
}

size_t qn_jinja_find(jinja_run *run, jinja_value string, jinja_value needle, size_t from) {
    if (needle.size == 0) {
        return from;
    }
    while (from + needle.size <= string.size && !run->failed) {
        size_t span = string.size - needle.size - from + 1;
        const char *candidate = memchr(string.text + from, needle.text[0], span);
        size_t skipped = candidate ? (size_t)(candidate - string.text) - from : span;
        qn_jinja_spend(run, skipped / 64);
        if (candidate && matches_at(run, string, from + skipped, needle)) {
            return from + skipped;
        }
        from += skipped + 1;
    }
    return JINJA_NOT_FOUND;
}

size_t qn_jinja_find_last(jinja_run *run, jinja_value string, jinja_value needle) {
    for (size_t end = string.size + 1; end > needle.size && !run->failed; end--) {
        if (matches_at(run, string, end - 1 - needle.size, needle)) {
            return end - 1 - needle.size;
        }
    }
    return JINJA_NOT_FOUND;
}

static bool is_stripped(jinja_run *run, uint32_t character, jinja_value characters) {
    if (characters.kind != JINJA_STRING) {
        return qn_jinja_spend(run, 1) && qn_jinja_is_space(character);
    }
    char text[4];
    return qn_jinja_find(run, characters, qn_jinja_string(text, qn_utf8_encode(character, text)), 0) != JINJA_NOT_FOUND;
}

jinja_value qn_jinja_strip(jinja_run *run, jinja_value string, jinja_value characters, jinja_side sides) {
    size_t from = 0;
    for (size_t next = 0; (sides & JINJA_LEFT) && from < string.size; from = next) {
        if (!is_stripped(run, qn_jinja_next_character(string, &next), characters)) {
            break;
        }
    }
    size_t to = string.size;
    for (size_t next = to; (sides & JINJA_RIGHT) && to > from; to = next) {
        if (!is_stripped(run, qn_jinja_previous_character(string, &next), characters)) {
            break;
        }
    }
    return qn_jinja_substring(string, from, to);
}

jinja_value qn_jinja_replace(jinja_run *run, jinja_value string, jinja_value old, jinja_value replacement,
                             int64_t limit) {
    jinja_value result = qn_jinja_with_flavor(qn_jinja_literal(""), string.flavor);
    size_t copied = 0;
    size_t from = 0;
    for (int64_t count = 0; count != limit && qn_jinja_spend(run, 1); count++) {
        size_t match = qn_jinja_find(run, string, old, from);
        if (match == JINJA_NOT_FOUND) {
            break;
        }
        qn_jinja_append(run, &result, qn_jinja_substring(string, copied, match));
        qn_jinja_append(run, &result, replacement);
        copied = from = match + old.size;
        if (from == string.size && old.size == 0) {
            break;
        }
        if (old.size == 0) {
            qn_jinja_next_character(string, &from);
        }
    }
    qn_jinja_append(run, &result, qn_jinja_substring(string, copied, string.size));
    return result;
}

jinja_value qn_jinja_split_lines(jinja_run *run, jinja_value string, bool keep_ends) {
    jinja_value lines = qn_jinja_list(NULL, 0);
    size_t start = 0;
    qn_jinja_spend_bytes(run, string.size);
    for (size_t offset = 0; offset < string.size && !run->failed;) {
        size_t end = offset;
        if (qn_jinja_is_line_break(qn_jinja_next_character(string, &offset))) {
            offset += qn_jinja_text_has_at(string, end, "\r\n");
            qn_jinja_push(run, &lines, qn_jinja_substring(string, start, keep_ends ? offset : end));
            start = offset;
        }
    }
    if (start < string.size) {
        qn_jinja_push(run, &lines, qn_jinja_substring(string, start, string.size));
    }
    return lines;
}

jinja_value qn_jinja_pad(jinja_run *run, jinja_value string, int64_t width, jinja_value fill, jinja_side sides) {
    int64_t count = (int64_t)qn_jinja_character_count(run, string);
    int64_t missing = width > count ? width - count : 0;
    int64_t left = sides == JINJA_LEFT ? missing : 0;
    if (sides == JINJA_BOTH_SIDES) {
        left = missing / 2 + (missing & width & 1); // where Python's str.center puts an odd one
    }

    jinja_value result = qn_jinja_with_flavor(qn_jinja_literal(""), string.flavor);
    qn_jinja_append_repeated(run, &result, fill, left);
    qn_jinja_append(run, &result, string);
    qn_jinja_append_repeated(run, &result, fill, missing - left);
    return result;
}
