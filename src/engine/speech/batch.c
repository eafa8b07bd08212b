// Language detection, the test for silence and the temperature fallback. The thresholds are OpenAI's.
#include "engine/speech/batch.h"

#include <math.h>

#include "base/alloc.h"
#include "base/os.h"
#include "engine/speech/choices.h"
#include "engine/speech/compression.h"
#include "engine/speech/segments.h"
#include "engine/speech/speech.h"

static const float most_compression = 2.4F;
static const float least_log_probability = -1;
static const float most_no_speech = 0.6F;
static const float temperature_step = 0.2F;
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

static bool hear(qn_task *task, qn_window *windows, uint32_t count, quern_error *error) {
    for (uint32_t index = 0; index < count; index++) {
        qn_window *window = &windows[index];
        if (!qn_speech_hear(task->engine->speech, index, window->samples, window->sample_count, &task->cancelled,
                            error)) {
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

static bool judge(qn_task *task, qn_window *window, bool is_last_try, quern_error *error) {
    if (!measure_compression(task, window, error)) {
        return false;
    }
    bool is_unlikely = window->average_log_probability < least_log_probability;
    bool is_repetitive = window->compression_ratio > most_compression;
    window->is_silent = is_unlikely && window->no_speech_probability > most_no_speech;
    window->is_settled = window->is_silent || is_last_try || !(is_unlikely || is_repetitive);
    task->stats.silent_windows += window->is_silent;
    task->stats.fallbacks += !window->is_settled;
    return true;
}

static bool try_until_settled(qn_task *task, qn_search *search, qn_window *windows, uint32_t count,
                              quern_error *error) {
    for (uint32_t tries = 0, unsettled = count; unsettled > 0; tries++) {
        float temperature = fminf(task->options.temperature + temperature_step * (float)tries, 1);
        if (!qn_search_run(search, windows, count, temperature, error)) {
            return false;
        }

        unsettled = 0;
        for (qn_window *window = windows; window < windows + count; window++) {
            if (!window->is_settled && !judge(task, window, task->options.no_fallback || temperature > 0.99F, error)) {
                return false;
            }
            unsettled += !window->is_settled;
        }
    }
    return true;
}

bool qn_batch_decode(qn_task *task, qn_search *search, qn_window *windows, uint32_t count, quern_error *error) {
    uint64_t start = qn_os_time();
    bool ok = hear(task, windows, count, error);
    uint64_t heard = qn_os_time();
    ok = ok && form_impressions(task, windows, count, error) && try_until_settled(task, search, windows, count, error);

    task->stats.encode_ms += qn_milliseconds(heard - start);
    task->stats.decode_ms += qn_milliseconds(qn_os_time() - heard);
    return ok;
}
