// What the formats of a transcript share. A failed write is left in the FILE's error flag.
#ifndef QN_AUDIO_FORMATS_H
#define QN_AUDIO_FORMATS_H

#include "audio/transcript.h"

// Text that is held back until the end. `file` is NULL until something is written.
typedef struct qn_held_text {
    FILE *file;
    char *data;
    size_t size;
} qn_held_text;

struct qn_transcript {
    FILE *file;
    qn_transcript_format format;
    size_t count;      // of cues, or of segments
    int64_t shown;     // when the last cue ends, in milliseconds
    qn_held_text text; // JSON lists these apart from the segments
    qn_held_text words;
};

bool qn_subtitles_add(qn_transcript *transcript, const qn_transcript_segment *segment, quern_error *error);

bool qn_verbose_json_add(qn_transcript *transcript, const qn_transcript_segment *segment, quern_error *error);
bool qn_verbose_json_finish(qn_transcript *transcript, const qn_transcript_summary *summary, quern_error *error);

#endif
