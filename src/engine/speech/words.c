// A word starts at a space or, in a language that has none, at any token that starts a character. Punctuation joins the
// word before it, or the word that it opens, and the pause that it stands for is part of neither.
#include "engine/speech/words.h"

#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/utf8.h"
#include "engine/speech/speech.h"
#include "engine/speech/warping.h"
#include "text/stream.h"

// A word takes in the pauses around it. Past this many seconds, the segment's own timestamp is the better guess.
static const double slack = 0.5;

// A segment's text, token by token.
typedef struct timed_text {
    const int32_t *tokens;
    const uint32_t *frames; // [count + 1]: where each starts, and where the last ends
    uint32_t count;
} timed_text;

// The fewest tokens that spell whole characters.
typedef struct unit {
    uint32_t end;
    bool follows_space;
    bool is_spoken; // it holds more than spaces and punctuation
    bool opens;     // it starts with an opening bracket or quote
} unit;

static void note_character(unit *found, uint32_t character, bool is_first) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)character);
    bool is_punctuation = category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
    found->is_spoken |= !is_punctuation && character > ' ';
    if (is_first) {
        found->follows_space = character == ' ';
        found->opens = category == UTF8PROC_CATEGORY_PS || category == UTF8PROC_CATEGORY_PI;
    }
}

static unit unit_at(const qn_task *task, const timed_text *text, uint32_t first) {
    unit found = {.end = first};
    qn_stream stream = {0};
    bool is_first = true;
    do {
        qn_span token = qn_tokenizer_text(task->engine->model->tokenizer, text->tokens[found.end++]);
        for (size_t at = 0; at < token.size; at++) {
            char written[4 * QN_STREAM_GROWTH];
            uint32_t character = 0;
            if (qn_utf8_decode(written, qn_stream_write(&stream, token.bytes + at, 1, written), &character) > 0) {
                note_character(&found, character, is_first);
                is_first = false;
            }
        }
    } while (stream.held_size > 0 && found.end < text->count);
    return found;
}

// Returns the end of the word that starts at `first`. `*spoken_end` is the same without the punctuation after it.
static uint32_t find_word(const qn_task *task, const timed_text *text, bool has_spaces, uint32_t first,
                          uint32_t *spoken_end) {
    uint32_t end = first;
    *spoken_end = first;
    while (end < text->count) {
        unit next = unit_at(task, text, end);
        if (*spoken_end > first && (next.follows_space || (!has_spaces && (next.is_spoken || next.opens)))) {
            break;
        }
        end = next.end;
        *spoken_end = next.is_spoken ? end : *spoken_end;
    }
    *spoken_end = *spoken_end > first ? *spoken_end : end;
    return end;
}

static void reconcile(quern_segment *segment, quern_word *first, quern_word *last) {
    if (segment->start < first->end && segment->start > first->start + slack) {
        first->start = segment->start;
    }
    if (segment->end > last->start && segment->end < last->end - slack) {
        last->end = segment->end;
    }
    segment->start = first->start;
    segment->end = last->end;
}

static bool divide(quern_segment *segment, const qn_task *task, const qn_window *window, const timed_text *text,
                   qn_arena *arena, quern_error *error) {
    quern_word *words = qn_arena_alloc(arena, text->count, sizeof *words, error);
    const quern_word **list = (const quern_word **)qn_arena_alloc(arena, text->count, sizeof(quern_word *), error);
    if (!words || !list) {
        return false;
    }

    bool has_spaces = task->options.translate || qn_language_has_spaces(window->language);
    size_t count = 0;
    for (uint32_t first = 0, end = 0; first < text->count; first = end, count++) {
        uint32_t spoken_end = 0;
        size_t size = 0;
        end = find_word(task, text, has_spaces, first, &spoken_end);
        words[count] = (quern_word){
            .text = qn_spell(task, text->tokens + first, end - first, arena, &size, error),
            .start = qn_seconds(window->start + (uint64_t)text->frames[first] * QN_TIMESTAMP_SAMPLES),
            .end = qn_seconds(window->start + (uint64_t)text->frames[spoken_end] * QN_TIMESTAMP_SAMPLES),
        };
        if (!words[count].text) {
            return false;
        }
        list[count] = &words[count];
    }
    segment->words = list;
    segment->word_count = count;
    reconcile(segment, words, &words[count - 1]);
    return true;
}

// Copies a segment's text tokens, and returns their count.
static uint32_t copy_text(const qn_task *task, const quern_segment *segment, int32_t *tokens) {
    uint32_t count = 0;
    for (size_t at = 0; at < segment->token_count; at++) {
        if (segment->tokens[at] < task->markers.end) {
            tokens[count++] = segment->tokens[at];
        }
    }
    return count;
}

// The row before a token is the one that looks for it in the audio.
static bool find_frames(qn_task *task, uint32_t number, size_t used, const qn_speech_input *input, uint32_t opened,
                        uint32_t *frames, quern_error *error) {
    qn_speech *speech = task->engine->speech;
    qn_attention_maps maps = {
        .rows = input->length,
        .stride = task->window_samples / QN_TIMESTAMP_SAMPLES,
        .frames = (uint32_t)qn_max(used / QN_TIMESTAMP_SAMPLES, 1),
    };
    if (!qn_speech_start(speech, input->sequence, number, error)) {
        return false;
    }
    maps.weights = qn_speech_attend(speech, input, &maps.heads, &task->cancelled, error);
    bool found = maps.weights && qn_warp(&maps, opened - 1, input->length - opened, frames, error);
    qn_free(maps.weights);
    return found;
}

bool qn_words_add(qn_segments *segments, size_t first, qn_task *task, const qn_window *window, uint32_t number,
                  size_t used, quern_error *error) {
    if (first == segments->count) {
        return true;
    }
    int32_t *tokens = qn_arena_alloc(&segments->arena, (size_t)task->context + 1, sizeof *tokens, error);
    uint32_t *frames = qn_arena_alloc(&segments->arena, (size_t)task->context + 1, sizeof *frames, error);
    if (!tokens || !frames) {
        return false;
    }

    uint32_t opened = qn_task_opening(task, window->language, tokens);
    tokens[opened++] = task->markers.no_timestamps;
    uint32_t length = opened;
    for (size_t index = first; index < segments->count; index++) {
        length += copy_text(task, &segments->items[index], tokens + length);
    }
    tokens[length++] = task->markers.end;

    // Text that fills the context leaves no room for the end marker, and its last token then takes no time.
    qn_speech_input input = {0, tokens, (uint32_t)qn_min(length, task->context)};
    if (!find_frames(task, number, used, &input, opened, frames, error)) {
        return false;
    }
    frames[input.length - opened] = frames[input.length - opened - 1];

    timed_text text = {.tokens = tokens, .frames = frames};
    for (size_t index = first; index < segments->count; index++) {
        text.frames += text.count;
        text.count = copy_text(task, &segments->items[index], tokens);
        if (!divide(&segments->items[index], task, window, &text, &segments->arena, error)) {
            return false;
        }
    }
    return true;
}
