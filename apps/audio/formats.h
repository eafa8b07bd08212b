// What the formats of a transcript share. A failed write is left in the FILE's error flag.
#ifndef QN_AUDIO_FORMATS_H
#define QN_AUDIO_FORMATS_H

#include "audio/held_text.h"
#include "audio/transcript.h"

struct qn_transcript {
    FILE *file;
    qn_transcript_format format;
    size_t count;      // of cues, or of segments
    int64_t shown;     // when the last cue ends, in milliseconds
    qn_held_text text; // JSON lists these after the segments
    qn_held_text words;
    size_t word_count;
};

bool qn_subtitles_add(qn_transcript *transcript, const quern_segment *segment, quern_error *error);

bool qn_verbose_json_add(qn_transcript *transcript, const quern_segment *segment, quern_error *error);
bool qn_verbose_json_finish(qn_transcript *transcript, const qn_transcript_summary *summary, quern_error *error);

#endif
