// Strings: building, cutting and searching them, with each byte's origin kept. Offsets count bytes.
#ifndef QN_TEXT_JINJA_TEXT_H
#define QN_TEXT_JINJA_TEXT_H

#include "text/jinja/run.h"

#define JINJA_NOT_FOUND SIZE_MAX

typedef enum jinja_side {
    JINJA_LEFT = 1,
    JINJA_RIGHT = 2,
    JINJA_BOTH_SIDES = JINJA_LEFT | JINJA_RIGHT,
} jinja_side;

static inline uint8_t qn_jinja_origin_at(jinja_value string, size_t offset) {
    return string.origins ? string.origins[offset] : string.origin;
}

// QN_ORIGIN_INPUT if any part of a string or a number is.
uint8_t qn_jinja_overall_origin(jinja_value value);

// Appending takes time in proportion to the piece, on average. The target keeps its flavor.
void qn_jinja_append(jinja_run *run, jinja_value *target, jinja_value piece);
void qn_jinja_append_repeated(jinja_run *run, jinja_value *target, jinja_value piece, int64_t times);

// These copy the text.
void qn_jinja_append_text(jinja_run *run, jinja_value *target, const char *text, uint8_t origin);
void qn_jinja_append_character(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin);
void qn_jinja_append_format(jinja_run *run, jinja_value *target, uint8_t origin, const char *format, ...)
    QN_PRINTF(4, 5);

// A view of the bytes in [from, to).
jinja_value qn_jinja_substring(jinja_value string, size_t from, size_t to);

// The character at `*offset`, which moves past it.
uint32_t qn_jinja_next_character(jinja_value string, size_t *offset);

// The character before `*offset`, which moves to its start.
uint32_t qn_jinja_previous_character(jinja_value string, size_t *offset);

size_t qn_jinja_character_count(jinja_run *run, jinja_value string);

// Where a character starts, counting from the end if `index` is negative, and stopping at either end.
size_t qn_jinja_character_offset(jinja_run *run, jinja_value string, int64_t index);

bool qn_jinja_text_is(jinja_value string, const char *text);
bool qn_jinja_text_has_at(jinja_value string, size_t offset, const char *text);

// The first match at or after `from`, or the last one, or JINJA_NOT_FOUND.
size_t qn_jinja_find(jinja_run *run, jinja_value string, jinja_value needle, size_t from);
size_t qn_jinja_find_last(jinja_run *run, jinja_value string, jinja_value needle);

// Strips the given characters, or white space if `characters` is not a string.
jinja_value qn_jinja_strip(jinja_run *run, jinja_value string, jinja_value characters, jinja_side sides);

// Replaces at most `limit` matches, or all of them if it is negative.
jinja_value qn_jinja_replace(jinja_run *run, jinja_value string, jinja_value old, jinja_value replacement,
                             int64_t limit);

// A list, as from Python's splitlines.
jinja_value qn_jinja_split_lines(jinja_run *run, jinja_value string, bool keep_ends);

// Pads to `width` characters on the given sides.
jinja_value qn_jinja_pad(jinja_run *run, jinja_value string, int64_t width, jinja_value fill, jinja_side sides);

#endif
