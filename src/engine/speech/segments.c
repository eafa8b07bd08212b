// A segment is a timestamp, text and a timestamp. If the last one is closed, the model heard nothing after it. If
// another was opened, the speech runs past the window's end. A window that was cut at a pause is known to end just
// after its last sound, so there neither is taken on trust.
#include "engine/speech/segments.h"

#include <string.h>

#include "audio/pause.h"
#include "base/alloc.h"
#include "base/checked.h"
#include "text/stream.h"

enum {
    // A window that was cut at a pause ends in silence. Heard alone, so short a rest would invite invented text.
    SHORTEST_REST = QUERN_SAMPLE_RATE,
    LONGEST_URGED_REST = 8 * QUERN_SAMPLE_RATE, // a longer one may be no speech, which only a window of its own shows
    SHORTEST_MISSED_REST =
        3 * QUERN_SAMPLE_RATE, // after a closed segment. The model often stops where the voice changes

    SLOWEST_TOKEN = QUERN_SAMPLE_RATE / 2,
    SPARE_SAMPLES = 5 * QUERN_SAMPLE_RATE, // for pauses in a segment
};

// Text that is less sure than this was probably invented, and the rest of its sound would only yield more.
static const float most_no_speech = 0.3F;
static const float least_log_probability = -0.8F;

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

bool qn_segments_must_go_on(const qn_task *task, const qn_window *window, const int32_t *tokens, uint32_t count) {
    if (task->options.no_vad || count < 2 || !is_timestamp(task, tokens[count - 2]) ||
        !is_timestamp(task, tokens[count - 1])) {
        return false;
    }
    size_t rest = window->sample_count - time_of(task, window, tokens[count - 1]);
    return rest >= SHORTEST_REST && rest <= LONGEST_URGED_REST && window->no_speech_probability <= most_no_speech;
}

int32_t qn_segments_plausible_end(const qn_task *task, const int32_t *tokens, uint32_t count) {
    uint32_t text = 0;
    while (text < count && !is_timestamp(task, tokens[count - 1 - text])) {
        text++;
    }
    if (task->options.no_vad || text == count) {
        return task->markers.vocabulary;
    }
    return tokens[count - 1 - text] + (int32_t)((SPARE_SAMPLES + text * SLOWEST_TOKEN) / QN_TIMESTAMP_SAMPLES);
}

// Where the audio after a segment begins. The model may close one half a second early, and its last word would then be
// heard twice.
static size_t start_of_rest(const qn_task *task, const qn_window *window, int32_t closing) {
    size_t reached = time_of(task, window, closing);
    if (task->options.no_vad || reached == 0) {
        return reached;
    }
    return qn_max(reached, qn_nearest_pause(window->samples, window->sample_count, reached));
}

bool qn_segments_are_closed(const qn_task *task, const qn_window *window) {
    const int32_t *end = window->tokens + window->token_count;
    return window->token_count > 1 && is_timestamp(task, end[-1]) && !is_timestamp(task, end[-2]);
}

// Where the text of a window that ends in a closed segment leaves off.
static size_t end_of_closed(const qn_task *task, const qn_window *window) {
    size_t reached = start_of_rest(task, window, window->tokens[window->token_count - 1]);
    bool is_speech =
        window->no_speech_probability <= most_no_speech && window->average_log_probability >= least_log_probability;
    bool has_missed =
        !task->options.no_vad && is_speech && reached > 0 && window->sample_count - reached >= SHORTEST_MISSED_REST;
    return has_missed ? reached : window->sample_count;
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

    // After music, the model starts a segment where the music starts.
    size_t stop = time_of(task, window, window->tokens[end - 1]);
    size_t spoken = (size_t)(end - first - 1) * SLOWEST_TOKEN;
    if (!task->options.no_vad && is_timestamp(task, window->tokens[end - 1]) && stop > start + spoken + SPARE_SAMPLES) {
        start = stop - spoken;
    }

    int32_t *tokens = qn_arena_alloc(&segments->arena, end - first, sizeof *tokens, error);
    if (!tokens ||
        !qn_reserve(&segments->items, &segments->capacity, segments->count + 1, sizeof *segments->items, error)) {
        return false;
    }
    segments->items[segments->count++] = (quern_segment){
        .text = text,
        .start = qn_seconds(window->start + start),
        .end = qn_seconds(window->start + stop),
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

    if (qn_segments_are_closed(task, window)) {
        *used = end_of_closed(task, window);
    } else if (first > 0) {
        size_t reached = start_of_rest(task, window, tokens[first - 1]);
        if (task->options.no_vad || window->sample_count == task->window_samples ||
            window->sample_count - reached >= SHORTEST_REST) {
            *used = reached;
            return true;
        }
    }
    return add_segment(segments, task, window, first, count, error);
}
