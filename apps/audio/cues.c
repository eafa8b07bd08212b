// Chooses the breaks of a whole segment at once, by least cost: few cues, of like length, that end where phrases do.
#include "audio/cues.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "audio/characters.h"
#include "audio/support.h"

// The cost of a break, where that of a cue is 1 to 2.
static const double AT_PAUSE = -1.5; // a cue should not give away what comes after a long silence
static const double AT_SENTENCE = 0;
static const double AT_CLAUSE = 0.4;
static const double AT_WORD = 0.8;
static const double IN_WORD = 10; // one that fits no line, or text such as Thai, whose words only a dictionary knows
static const double IN_GRAPHEME = 100;

static const double LOOSE_END = 1.5; // of a cue that ends one sentence, and breaks off in the next

static const double PAUSE_SECONDS = 1.5;

// Place i lies before character i, and one more follows the last character.
typedef struct place {
    double start; // of the character, in seconds
    double end;
    size_t offset;     // the width of all before it
    double break_cost; // of beginning a line or a cue here; infinite at a space
    double cost;       // of the best cues up to here
    size_t previous;   // where the last of those begins
    size_t next;       // where the cue ends that begins here, if it was chosen
} place;

typedef struct layout {
    int32_t *text; // ends with 0
    place *places;
    size_t count;
} layout;

static bool is_among(int32_t character, const char *list) {
    while (*list) {
        if (qn_next_character(&list) == character) {
            return true;
        }
    }
    return false;
}

static void measure(layout *line, const qn_cue_writer *writer) {
    for (size_t i = 0; i < line->count; i++) {
        bool is_double =
            utf8proc_charwidth(line->text[i]) == 2 || (writer->needs_room && writer->needs_room(&line->text[i]));
        line->places[i + 1].offset = line->places[i].offset + (is_double ? 2 : 1);
    }
}

// Gives characters `first` to `end` their shares of a stretch of time.
static void spread(layout *line, size_t first, size_t end, double start_time, double end_time) {
    place *places = line->places;
    double pace = (end_time - start_time) / (double)(places[end].offset - places[first].offset);
    for (size_t i = first; i < end; i++) {
        places[i].start = start_time + pace * (double)(places[i].offset - places[first].offset);
        places[i].end = start_time + pace * (double)(places[i + 1].offset - places[first].offset);
    }
}

// False if the words do not spell the text.
static bool time_by_words(layout *line, const quern_segment *segment) {
    size_t at = 0;
    for (size_t i = 0; i < segment->word_count; i++) {
        const quern_word *word = segment->words[i];
        const char *text = qn_skip_blanks(word->text);
        at += line->text[at] == ' ';

        size_t first = at;
        for (int32_t character; (character = qn_next_in_line(&text)) != 0; at++) {
            if (character != line->text[at]) {
                return false;
            }
        }
        if (at > first) {
            spread(line, first, at, word->start, word->end);
        }
    }
    return at == line->count;
}

// Chinese and Japanese break between any two characters, but for punctuation. Korean has spaces.
static bool is_ideographic_break(int32_t before, int32_t after) {
    bool is_hangul = before >= 0xAC00 && before <= 0xD7A3;
    utf8proc_category_t opening = utf8proc_category(before);
    utf8proc_category_t closing = utf8proc_category(after);
    return !is_hangul && (utf8proc_charwidth(before) == 2 || utf8proc_charwidth(after) == 2) &&
           opening != UTF8PROC_CATEGORY_PS && opening != UTF8PROC_CATEGORY_PI && closing != UTF8PROC_CATEGORY_PE &&
           closing != UTF8PROC_CATEGORY_PF && closing != UTF8PROC_CATEGORY_PO && closing != UTF8PROC_CATEGORY_LM;
}

// Where the text before a place ends: a break takes the place of a space.
static size_t trimmed(const layout *line, size_t at) {
    return at - (line->text[at - 1] == ' ');
}

static double cost_between_words(const layout *line, size_t at) {
    size_t last = trimmed(line, at) - 1;
    if (line->places[at].start - line->places[last].end >= PAUSE_SECONDS) {
        return AT_PAUSE;
    }
    last -= last > 0 && is_among(line->text[last], "\"')»”’」』）");
    if (is_among(line->text[last], ".?!…。？！؟।")) {
        return AT_SENTENCE;
    }
    return is_among(line->text[last], ",;:—、，；：،") ? AT_CLAUSE : AT_WORD;
}

static void price_breaks(layout *line) {
    utf8proc_int32_t state = 0;
    for (size_t i = 1; i < line->count; i++) {
        int32_t before = line->text[i - 1];
        int32_t after = line->text[i];
        double *cost = &line->places[i].break_cost;
        if (!utf8proc_grapheme_break_stateful(before, after, &state)) {
            *cost = IN_GRAPHEME;
        } else if (after == ' ') {
            *cost = INFINITY;
        } else if (before == ' ' && is_among(after, "?!:;»")) {
            *cost = IN_WORD / 2; // French puts a space before these
        } else {
            *cost = before == ' ' || is_ideographic_break(before, after) ? cost_between_words(line, i) : IN_WORD;
        }
    }
}

static size_t width_of(const layout *line, size_t first, size_t end) {
    return line->places[trimmed(line, end)].offset - line->places[first].offset;
}

// Sets `*second` to where the second line begins, or to `end`. The cost is infinite if the text fits no two lines.
static double choose_lines(const layout *line, size_t first, size_t end, size_t *second) {
    *second = end;
    if (width_of(line, first, end) <= QN_LINE_WIDTH) {
        return 0;
    }

    double lowest = INFINITY;
    for (size_t at = first + 1; at < end && width_of(line, first, at) <= QN_LINE_WIDTH; at++) {
        double imbalance = ((double)width_of(line, first, at) - (double)width_of(line, at, end)) / QN_LINE_WIDTH;
        double cost = fmax(line->places[at].break_cost, 0) + imbalance * imbalance;
        if (width_of(line, at, end) <= QN_LINE_WIDTH && cost < lowest) {
            lowest = cost;
            *second = at;
        }
    }
    return lowest / 2;
}

// Finds the best cue to end at `end`, given the best ways to every earlier place.
static void choose_cue(layout *line, size_t end) {
    place *places = line->places;
    places[end].cost = INFINITY;
    bool is_one_word = true;
    double loose_end = 0;
    for (size_t first = end; first-- > 0 && width_of(line, first, end) <= 2 * QN_LINE_WIDTH + 1;) {
        double milliseconds = 1000 * (places[trimmed(line, end) - 1].end - places[first].start);
        if (isfinite(places[first].cost) && (is_one_word || !(milliseconds > QN_CUE_MILLISECONDS))) {
            size_t second = 0;
            double fullness = (double)width_of(line, first, end) / (2 * QN_LINE_WIDTH);
            double cost = places[first].cost + places[first].break_cost + 1 + loose_end + fullness * fullness +
                          choose_lines(line, first, end, &second);
            if (cost < places[end].cost) {
                places[end].cost = cost;
                places[end].previous = first;
            }
        }
        is_one_word = is_one_word && places[first].break_cost > AT_WORD;
        if (places[first].break_cost <= AT_SENTENCE && places[end].break_cost >= AT_WORD) {
            loose_end = LOOSE_END;
        }
    }
}

static void write_cue(const layout *line, size_t first, size_t end, const qn_cue_writer *writer) {
    qn_cue cue = {
        .start = qn_milliseconds(line->places[first].start),
        .end = qn_milliseconds(line->places[trimmed(line, end) - 1].end),
    };
    size_t second = 0;
    choose_lines(line, first, end, &second);

    size_t length = trimmed(line, second) - first;
    memcpy(cue.text, line->text + first, length * sizeof(int32_t));
    if (second < end) {
        cue.text[length] = '\n';
        memcpy(cue.text + length + 1, line->text + second, (trimmed(line, end) - second) * sizeof(int32_t));
    }
    writer->write(writer->context, &cue);
}

static void lay_out(layout *line, const quern_segment *segment, const qn_cue_writer *writer) {
    measure(line, writer);
    if (!time_by_words(line, segment)) {
        spread(line, 0, line->count, segment->start, segment->end);
    }
    price_breaks(line);

    for (size_t end = 1; end <= line->count; end++) {
        choose_cue(line, end);
    }
    for (size_t end = line->count; end > 0; end = line->places[end].previous) {
        line->places[line->places[end].previous].next = end;
    }
    for (size_t first = 0; first < line->count; first = line->places[first].next) {
        write_cue(line, first, line->places[first].next, writer);
    }
}

bool qn_write_cues(const quern_segment *segment, const qn_cue_writer *writer, quern_error *error) {
    const char *text = qn_skip_blanks(segment->text);
    layout line = {
        .text = qn_audio_alloc(strlen(text) + 1, sizeof(int32_t), error),
        .places = qn_audio_alloc(strlen(text) + 1, sizeof(place), error),
    };
    bool has_memory = line.text && line.places;
    while (has_memory && (line.text[line.count] = qn_next_in_line(&text)) != 0) {
        line.count++;
    }
    if (line.count > 0) {
        lay_out(&line, segment, writer);
    }
    free(line.text);
    free(line.places);
    return has_memory;
}
