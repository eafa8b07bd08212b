// Writes a transcript as it is made: plain text, SubRip, WebVTT or OpenAI's verbose_json.
//
// Any bytes may be given as text. What is not UTF-8 becomes U+FFFD, and nothing in it is taken for markup or for a cue.
#ifndef QN_AUDIO_TRANSCRIPT_H
#define QN_AUDIO_TRANSCRIPT_H

#include <stdint.h>
#include <stdio.h>

#include "quern.h"

typedef enum qn_transcript_format {
    QN_TRANSCRIPT_TXT, // a line for each segment
    QN_TRANSCRIPT_SRT, // cues of at most 7 s and two lines of 42 characters
    QN_TRANSCRIPT_VTT, // the same
    QN_TRANSCRIPT_JSON,
} qn_transcript_format;

// For JSON alone.
typedef struct qn_transcript_summary {
    const char *language; // its name, such as "english"; may be NULL if nothing was said
    double duration;
    bool is_translation;
    bool lists_words; // word timestamps were asked for
} qn_transcript_summary;

typedef struct qn_transcript qn_transcript;

// By its name in any letter case, which is also the extension of its files: "txt", "srt", "vtt" or "json".
bool qn_transcript_find_format(const char *name, qn_transcript_format *format);

// The caller keeps `file`, which is flushed after each segment. Errors do not name it.
qn_transcript *qn_transcript_create(FILE *file, qn_transcript_format format, quern_error *error);

// Segments come in order, and are not needed once this returns. If a segment's words spell its text, spaces aside, its
// cues are timed by them. Otherwise its characters are taken to come at an even pace.
bool qn_transcript_add(qn_transcript *transcript, const quern_segment *segment, quern_error *error);

// Completes the file, which may have no segment. Call it once.
bool qn_transcript_finish(qn_transcript *transcript, const qn_transcript_summary *summary, quern_error *error);

// Accepts NULL.
void qn_transcript_destroy(qn_transcript *transcript);

#endif
