// OpenAI's verbose_json. Segments are written as they come, one to a line, and the members about the whole follow them.
#include <inttypes.h>
#include <math.h>

#include "audio/characters.h"
#include "audio/formats.h"

// `next` is one of the readers of characters.h.
static void put_string(const char *text, int32_t (*next)(const char **), FILE *file) {
    (void)fputc('"', file);
    for (int32_t character; (character = next(&text)) != 0;) {
        if (character == '"' || character == '\\' || character == '\n') {
            (void)fprintf(file, "\\%c", character == '\n' ? 'n' : (char)character);
        } else if (character < ' ') {
            (void)fprintf(file, "\\u%04x", (unsigned)character);
        } else {
            qn_put_character(character, file);
        }
    }
    (void)fputc('"', file);
}

// Numbers are written as two integers, so that the locale plays no part.
static void put_seconds(const char *key, double seconds, FILE *file) {
    int64_t milliseconds = qn_milliseconds(seconds);
    (void)fprintf(file, ", \"%s\": %" PRId64 ".%03d", key, milliseconds / 1000, (int)(milliseconds % 1000));
}

// JSON has no infinity and no NaN, so the value is kept within a million.
static void put_figure(const char *key, double value, FILE *file) {
    int64_t millionths = llround(fmin(fabs(value), 1e6) * 1e6);
    (void)fprintf(file, ", \"%s\": %s%" PRId64 ".%06d", key, value < 0 ? "-" : "", millionths / 1000000,
                  (int)(millionths % 1000000));
}

static void hold_words(qn_transcript *transcript, const quern_segment *segment) {
    FILE *file = transcript->words.file;
    for (size_t i = 0; i < segment->word_count; i++) {
        const quern_word *word = segment->words[i];
        (void)fputs(transcript->word_count++ > 0 ? ",\n  {\"word\": " : "\n  {\"word\": ", file);
        put_string(qn_skip_blanks(word->text), qn_next_in_line, file);
        put_seconds("start", word->start, file);
        put_seconds("end", word->end, file);
        (void)fputc('}', file);
    }
}

bool qn_verbose_json_add(qn_transcript *transcript, const quern_segment *segment, quern_error *error) {
    FILE *file = transcript->file;
    if (!qn_held_text_open(&transcript->text, error) || !qn_held_text_open(&transcript->words, error)) {
        return false;
    }
    (void)fputs(segment->text, transcript->text.file);

    // `seek` counts frames of 10 ms.
    (void)fprintf(file, "%s\n  {\"id\": %zu, \"seek\": %" PRId64, transcript->count > 0 ? "," : "", transcript->count,
                  qn_milliseconds(segment->window_start) / 10);
    transcript->count++;
    put_seconds("start", segment->start, file);
    put_seconds("end", segment->end, file);
    (void)fputs(", \"text\": ", file);
    put_string(segment->text, qn_next_character, file);

    (void)fputs(", \"tokens\": [", file);
    for (size_t i = 0; i < segment->token_count; i++) {
        (void)fprintf(file, "%s%" PRId32, i > 0 ? ", " : "", segment->tokens[i]);
    }
    (void)fputc(']', file);
    put_figure("temperature", segment->temperature, file);
    put_figure("avg_logprob", segment->average_log_probability, file);
    put_figure("compression_ratio", segment->compression_ratio, file);
    put_figure("no_speech_prob", segment->no_speech_probability, file);
    (void)fputc('}', file);
    hold_words(transcript, segment);
    return true;
}

bool qn_verbose_json_finish(qn_transcript *transcript, const qn_transcript_summary *summary, quern_error *error) {
    FILE *file = transcript->file;
    if (!qn_held_text_settle(&transcript->text, error) || !qn_held_text_settle(&transcript->words, error)) {
        return false;
    }
    if (summary->lists_words) {
        (void)fprintf(file, "\n], \"words\": [%s", transcript->words.data);
    }

    (void)fprintf(file, "\n], \"task\": \"%s\", \"language\": ", summary->is_translation ? "translate" : "transcribe");
    put_string(summary->language ? summary->language : "", qn_next_character, file);
    put_seconds("duration", summary->duration, file);
    (void)fprintf(file, ", \"usage\": {\"type\": \"duration\", \"seconds\": %" PRId64 "},\n\"text\": ",
                  (qn_milliseconds(summary->duration) + 999) / 1000);
    put_string(qn_skip_blanks(transcript->text.data), qn_next_character, file);
    (void)fputs("}\n", file);
    return true;
}
