// Language detection, the test for silence and the temperature fallback.
#include "engine/speech/batch.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/os.h"
#include "engine/speech/choices.h"
#include "engine/speech/compression.h"
#include "engine/speech/segments.h"
#include "engine/speech/speech.h"

enum {
    LONGEST_DOUBTED_REST = 8 * QUERN_SAMPLE_RATE,
};

// OpenAI's.
static const float most_compression = 2.4F;
static const float least_log_probability = -1;
static const float most_no_speech = 0.6F;
static const float temperature_step = 0.2F;

// Tones and music often stay under its no-speech threshold, but give no likely text at any temperature.
static const float doubtful_no_speech = 0.3F;
static const float hopeless_log_probability = -1.5F;

static const float least_language_probability = 0.5F;

typedef struct listening {
    qn_task *task;
    qn_window *windows;
} listening;

// Until a window is clearly speech in one language, each is taken to be in its own likeliest.
static void read_impression(void *context, uint32_t sequence, float *logits) {
    const listening *state = context;
    qn_task *task = state->task;
    qn_impression impression = qn_impression_of(&task->markers, logits);
    if (!task->language && impression.no_speech_probability <= most_no_speech &&
        impression.language_probability >= least_language_probability) {
        task->language = impression.language;
    }

    qn_window *window = &state->windows[sequence];
    window->no_speech_probability = impression.no_speech_probability;
    window->language = task->language ? task->language : impression.language;
}

// The sequential method pads a long recording's features, where a short one has its samples padded.
static bool hear(qn_task *task, qn_window *windows, uint32_t count, quern_error *error) {
    for (uint32_t index = 0; index < count; index++) {
        qn_window *window = &windows[index];
        bool is_long = task->options.no_vad && window->start + window->sample_count > task->window_samples;
        if (!qn_speech_hear(task->engine->speech, index, window->samples, window->sample_count, is_long,
                            &task->cancelled, error)) {
            return false;
        }
        window->is_settled = window->is_silent = false;
        task->stats.windows++;
    }
    return true;
}

static bool form_impressions(qn_task *task, qn_window *windows, uint32_t count, quern_error *error) {
    qn_speech *speech = task->engine->speech;
    qn_speech_input *inputs = qn_alloc(count, sizeof *inputs, error);
    bool ok = inputs != NULL;
    for (uint32_t index = 0; ok && index < count; index++) {
        inputs[index] = (qn_speech_input){index, &task->markers.start, 1};
        ok = qn_speech_start(speech, index, index, error);
    }
    ok = ok &&
         qn_speech_run(speech, inputs, count, read_impression, &(listening){task, windows}, &task->cancelled, error);
    qn_free(inputs);
    return ok;
}

static bool measure_compression(const qn_task *task, qn_window *window, quern_error *error) {
    qn_arena arena = {0};
    size_t size = 0;
    const char *text = qn_spell(task, window->tokens, window->token_count, &arena, &size, error);
    size_t space = text && *text == ' ';
    bool measured = text && qn_compression_ratio(text + space, size - space, &window->compression_ratio, error);
    qn_arena_release(&arena);
    return measured;
}

static bool is_repetitive(const qn_window *window) {
    return window->compression_ratio > most_compression;
}

// Repetitive text is likely too, so that counts first.
static bool is_better(const qn_window *window, const qn_window *other) {
    if (is_repetitive(window) != is_repetitive(other)) {
        return is_repetitive(other);
    }
    return window->average_log_probability > other->average_log_probability;
}

static void copy_try(qn_window *to, const qn_window *from) {
    int32_t *tokens = memcpy(to->tokens, from->tokens, from->token_count * sizeof *tokens);
    *to = *from;
    to->tokens = tokens;
}

// Speech has about three tokens a second. What is invented for music is a few words.
static bool is_sparse(const qn_task *task, const qn_window *window) {
    size_t text = 0;
    for (uint32_t at = 0; at < window->token_count; at++) {
        text += window->tokens[at] < task->markers.end;
    }
    return window->sample_count >= (text + 2) * 2 * QUERN_SAMPLE_RATE;
}

static bool is_hopeless(const qn_task *task, const qn_window *window) {
    if (is_sparse(task, window)) {
        return window->average_log_probability < least_log_probability;
    }
    return window->no_speech_probability > doubtful_no_speech &&
           window->average_log_probability < hopeless_log_probability;
}

// Where the model has once found nothing, it takes less to believe that. Applause alone would yield "Thank you."
// A long rest may hold too much speech to give up after one try.
static bool is_invented(const qn_window *window, bool is_unlikely) {
    return window->was_passed_over && window->sample_count <= LONGEST_DOUBTED_REST &&
           window->no_speech_probability > doubtful_no_speech && (is_unlikely || is_repetitive(window));
}

// When no try will do, the last is the wildest, so the best is kept.
static void judge(const qn_task *task, qn_window *window, qn_window *best, bool is_first, bool is_last) {
    bool is_unlikely = window->average_log_probability < least_log_probability;
    window->is_silent =
        (is_unlikely && window->no_speech_probability > most_no_speech) || is_invented(window, is_unlikely);
    window->is_settled = window->is_silent || task->options.no_fallback || !(is_unlikely || is_repetitive(window));
    if (window->is_settled) {
        return;
    }

    if (is_first || is_better(window, best)) {
        copy_try(best, window);
    }
    if (is_last) {
        copy_try(window, best);
        window->is_settled = true;
        window->is_silent = is_hopeless(task, window);
    }
}

static bool try_until_settled(qn_task *task, qn_search *search, qn_window *windows, qn_window *best, uint32_t count,
                              quern_error *error) {
    for (uint32_t tries = 0, unsettled = count; unsettled > 0; tries++) {
        float temperature = fminf(task->options.temperature + temperature_step * (float)tries, 1);
        if (!qn_search_run(search, windows, count, temperature, error)) {
            return false;
        }

        unsettled = 0;
        for (uint32_t index = 0; index < count; index++) {
            qn_window *window = &windows[index];
            if (window->is_settled) {
                continue;
            }
            if (!measure_compression(task, window, error)) {
                return false;
            }
            judge(task, window, &best[index], tries == 0, temperature > 0.99F);
            task->stats.silent_windows += window->is_silent;
            unsettled += !window->is_settled;
        }
        task->stats.fallbacks += unsettled;
    }
    return true;
}

static bool find_text(qn_task *task, qn_search *search, qn_window *windows, uint32_t count, quern_error *error) {
    qn_window *best = qn_alloc(count, sizeof *best, error);
    int32_t *tokens = qn_alloc(count, task->context * sizeof *tokens, error);
    for (size_t index = 0; best && tokens && index < count; index++) {
        best[index].tokens = tokens + index * task->context;
    }
    bool found = best && tokens && try_until_settled(task, search, windows, best, count, error);
    qn_free(tokens);
    qn_free(best);
    return found;
}

bool qn_batch_decode(qn_task *task, qn_search *search, qn_window *windows, uint32_t count, quern_error *error) {
    uint64_t start = qn_os_time();
    bool ok = hear(task, windows, count, error);
    uint64_t heard = qn_os_time();
    ok = ok && form_impressions(task, windows, count, error) && find_text(task, search, windows, count, error);

    task->stats.encode_ms += qn_milliseconds(heard - start);
    task->stats.decode_ms += qn_milliseconds(qn_os_time() - heard);
    return ok;
}
