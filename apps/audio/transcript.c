// The table of a transcript's formats, and plain text.
#include "audio/transcript.h"

#include <stdlib.h>
#include <strings.h>

#include "audio/characters.h"
#include "audio/formats.h"
#include "audio/support.h"

static bool add_line(qn_transcript *transcript, const quern_segment *segment, quern_error *error) {
    (void)error;
    const char *text = qn_skip_blanks(segment->text);
    if (*text) {
        for (int32_t character; (character = qn_next_in_line(&text)) != 0;) {
            qn_put_character(character, transcript->file);
        }
        (void)fputc('\n', transcript->file);
    }
    return true;
}

static const struct {
    const char *name;
    const char *opening;
    bool (*add)(qn_transcript *transcript, const quern_segment *segment, quern_error *error);
    bool (*finish)(qn_transcript *transcript, const qn_transcript_summary *summary, quern_error *error);
} formats[] = {
    [QN_TRANSCRIPT_TXT] = {"txt", "", add_line, NULL},
    [QN_TRANSCRIPT_SRT] = {"srt", "", qn_subtitles_add, NULL},
    [QN_TRANSCRIPT_VTT] = {"vtt", "WEBVTT\n\n", qn_subtitles_add, NULL},
    [QN_TRANSCRIPT_JSON] = {"json", "{\"segments\": [", qn_verbose_json_add, qn_verbose_json_finish},
};

bool qn_transcript_find_format(const char *name, qn_transcript_format *format) {
    for (size_t i = 0; i < APP_COUNT(formats); i++) {
        if (strcasecmp(name, formats[i].name) == 0) {
            *format = (qn_transcript_format)i;
            return true;
        }
    }
    return false;
}

static bool flush(const qn_transcript *transcript, quern_error *error) {
    return (fflush(transcript->file) == 0 && !ferror(transcript->file)) ||
           qn_audio_fail_errno(error, "write the transcript");
}

qn_transcript *qn_transcript_create(FILE *file, qn_transcript_format format, quern_error *error) {
    qn_transcript *transcript = qn_audio_alloc(1, sizeof *transcript, error);
    if (transcript) {
        transcript->file = file;
        transcript->format = format;
        (void)fputs(formats[format].opening, file);
    }
    return transcript;
}

bool qn_transcript_add(qn_transcript *transcript, const quern_segment *segment, quern_error *error) {
    return formats[transcript->format].add(transcript, segment, error) && flush(transcript, error);
}

bool qn_transcript_finish(qn_transcript *transcript, const qn_transcript_summary *summary, quern_error *error) {
    if (formats[transcript->format].finish && !formats[transcript->format].finish(transcript, summary, error)) {
        return false;
    }
    return flush(transcript, error);
}

void qn_transcript_destroy(qn_transcript *transcript) {
    if (transcript) {
        qn_held_text_release(&transcript->text);
        qn_held_text_release(&transcript->words);
        free(transcript);
    }
}
