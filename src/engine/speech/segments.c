// A segment is a timestamp, text and a timestamp. If the last one is closed, the model heard nothing after it. If
// another was opened, the speech runs past the window's end.
#include "engine/speech/segments.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "text/stream.h"

enum {
    // A window that was cut at a pause ends in silence. Heard alone, so short a rest would invite invented text.
    SHORTEST_REST = QUERN_SAMPLE_RATE
};

void qn_segments_release(qn_segments *segments) {
    qn_free(segments->items);
    qn_arena_release(&segments->arena);
    *segments = (qn_segments){0};
}

char *qn_spell(const qn_task *task, const int32_t *tokens, size_t count, qn_arena *arena, size_t *size,
               quern_error *error) {
    qn_decoder decoder = {.tokenizer = task->engine->model->tokenizer};
    size_t bytes = 0;
    for (size_t at = 0; at < count; at++) {
        bytes += qn_tokenizer_text(decoder.tokenizer, tokens[at]).size;
    }
    char *text = qn_arena_alloc(arena, bytes + 1, QN_STREAM_GROWTH, error);
    if (!text) {
        return NULL;
    }

    *size = 0;
    for (size_t at = 0; at < count; at++) {
        *size += tokens[at] < task->markers.end ? qn_decoder_write(&decoder, tokens[at], text + *size) : 0;
    }
    *size += qn_stream_finish(&decoder.stream, text + *size);
    for (size_t at = 0; at < *size; at++) {
        if (text[at] == 0) {
            text[at] = ' ';
        }
    }
    return text;
}

static bool is_timestamp(const qn_task *task, int32_t token) {
    return token >= task->markers.first_timestamp;
}

// In samples from the window's start. Any other token stands for its end.
static size_t time_of(const qn_task *task, const qn_window *window, int32_t token) {
    if (!is_timestamp(task, token)) {
        return window->sample_count;
    }
    return qn_min((size_t)(token - task->markers.first_timestamp) * QN_TIMESTAMP_SAMPLES, window->sample_count);
}

static bool add_segment(qn_segments *segments, const qn_task *task, const qn_window *window, uint32_t first,
                        uint32_t end, quern_error *error) {
    size_t start = time_of(task, window, window->tokens[first]);
    size_t size = 0;
    const char *text = qn_spell(task, window->tokens + first, end - first, &segments->arena, &size, error);
    if (!text) {
        return false;
    }
    bool is_invented = start == window->sample_count && !task->options.no_vad;
    if (is_invented || strspn(text, " \t\r\n") == size) {
        return true;
    }

    int32_t *tokens = qn_arena_alloc(&segments->arena, end - first, sizeof *tokens, error);
    if (!tokens ||
        !qn_reserve(&segments->items, &segments->capacity, segments->count + 1, sizeof *segments->items, error)) {
        return false;
    }
    segments->items[segments->count++] = (quern_segment){
        .text = text,
        .start = qn_seconds(window->start + start),
        .end = qn_seconds(window->start + time_of(task, window, window->tokens[end - 1])),
        .tokens = memcpy(tokens, window->tokens + first, (end - first) * sizeof *tokens),
        .token_count = end - first,
        .window_start = qn_seconds(window->start),
        .temperature = window->temperature,
        .average_log_probability = window->average_log_probability,
        .compression_ratio = window->compression_ratio,
        .no_speech_probability = window->no_speech_probability,
    };
    return true;
}

bool qn_segments_add(qn_segments *segments, const qn_task *task, const qn_window *window, size_t *used,
                     quern_error *error) {
    const int32_t *tokens = window->tokens;
    uint32_t count = window->token_count;
    *used = window->sample_count;
    if (window->is_silent) {
        return true;
    }

    uint32_t first = 0;
    for (uint32_t at = 1; at < count; at++) {
        if (is_timestamp(task, tokens[at - 1]) && is_timestamp(task, tokens[at])) {
            if (!add_segment(segments, task, window, first, at, error)) {
                return false;
            }
            first = at;
        }
    }

    bool is_closed = count - first > 1 && is_timestamp(task, tokens[count - 1]);
    if (first > 0 && !is_closed) {
        size_t reached = time_of(task, window, tokens[first - 1]);
        if (task->options.no_vad || window->sample_count == task->window_samples ||
            window->sample_count - reached >= SHORTEST_REST) {
            *used = reached;
            return true;
        }
    }
    return add_segment(segments, task, window, first, count, error);
}
