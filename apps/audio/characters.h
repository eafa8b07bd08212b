// A model's text and times, made fit to write.
#ifndef QN_AUDIO_CHARACTERS_H
#define QN_AUDIO_CHARACTERS_H

#include <stdint.h>
#include <stdio.h>

#include "quern.h"

// The character at `*text`, which then moves past it; 0 at the end. A byte that is not UTF-8 is U+FFFD.
int32_t qn_next_character(const char **text);

// The same for text on one line: a run of spaces, line ends and control codes is one space, or nothing at the end.
int32_t qn_next_in_line(const char **text);

// `text` from its first character that is not of those.
const char *qn_skip_blanks(const char *text);

void qn_put_character(int32_t character, FILE *file);

// A time in whole milliseconds, from 0 on, whatever `seconds` is.
int64_t qn_milliseconds(double seconds);

#endif
