// Divides a segment into subtitle cues, and a cue into lines.
#ifndef QN_AUDIO_CUES_H
#define QN_AUDIO_CUES_H

#include "audio/transcript.h"

enum {
    QN_LINE_WIDTH = 42, // characters, of which a wide one, as in Chinese, counts twice
    QN_CUE_MILLISECONDS = 7000,
};

typedef struct qn_cue {
    int64_t start; // milliseconds. The times are the speech's own, so a cue of one word may be too long, or empty
    int64_t end;
    int32_t text[2 * QN_LINE_WIDTH + 2]; // one or two lines, with a newline between them and a 0 after them
} qn_cue;

typedef struct qn_cue_writer {
    // Whether the format puts an invisible character after this one, which needs room in the line too. May be NULL.
    bool (*needs_room)(const int32_t *character);
    void (*write)(void *context, const qn_cue *cue);
    void *context;
} qn_cue_writer;

bool qn_write_cues(const quern_segment *segment, const qn_cue_writer *writer, quern_error *error);

#endif
