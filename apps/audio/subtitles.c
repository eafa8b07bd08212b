// Cues as SubRip and as WebVTT.
#include <inttypes.h>

#include "audio/characters.h"
#include "audio/cues.h"
#include "audio/formats.h"

enum {
    SHORTEST_CUE = 100, // milliseconds. A player never shows one that ends as it starts
    WORD_JOINER = 0x2060,
};

// SubRip has no escapes, yet players read <i>, {\an8}, \N and the arrow of a cue. A word joiner, which is invisible,
// breaks each of them up.
static bool needs_joiner(const int32_t *at) {
    return at[0] == '<' || at[0] == '{' || at[0] == '\\' || (at[0] == '-' && at[1] == '>');
}

static void put_srt_character(const int32_t *at, FILE *file) {
    qn_put_character(*at, file);
    if (needs_joiner(at)) {
        qn_put_character(WORD_JOINER, file);
    }
}

static void put_vtt_character(const int32_t *at, FILE *file) {
    const char *escape = *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : NULL;
    if (escape) {
        (void)fputs(escape, file);
    } else {
        qn_put_character(*at, file);
    }
}

static void put_time(int64_t milliseconds, char separator, const char *after, FILE *file) {
    int64_t seconds = milliseconds / 1000;
    (void)fprintf(file, "%02" PRId64 ":%02d:%02d%c%03d%s", seconds / 3600, (int)(seconds / 60 % 60),
                  (int)(seconds % 60), separator, (int)(milliseconds % 1000), after);
}

static void write_cue(void *context, const qn_cue *cue) {
    qn_transcript *transcript = context;
    FILE *file = transcript->file;
    bool is_srt = transcript->format == QN_TRANSCRIPT_SRT;

    int64_t start = cue->start > transcript->shown ? cue->start : transcript->shown;
    int64_t length = cue->end - start > SHORTEST_CUE ? cue->end - start : SHORTEST_CUE;
    transcript->shown = start + (length < QN_CUE_MILLISECONDS ? length : QN_CUE_MILLISECONDS);
    transcript->count++;

    if (is_srt) {
        (void)fprintf(file, "%zu\n", transcript->count);
    }
    put_time(start, is_srt ? ',' : '.', " --> ", file);
    put_time(transcript->shown, is_srt ? ',' : '.', "\n", file);
    for (const int32_t *at = cue->text; *at; at++) {
        (is_srt ? put_srt_character : put_vtt_character)(at, file);
    }
    (void)fputs("\n\n", file);
}

bool qn_subtitles_add(qn_transcript *transcript, const quern_segment *segment, quern_error *error) {
    qn_cue_writer writer = {
        .needs_room = transcript->format == QN_TRANSCRIPT_SRT ? needs_joiner : NULL,
        .write = write_cue,
        .context = transcript,
    };
    return qn_write_cues(segment, &writer, error);
}
