// A recording on its way to text. Its audio waits in stretches, which are decoded together once all are full.
//
// With speech detection, each stretch is cut at pauses. In the sequential method there is one, which takes in further
// audio behind whatever the model left unfinished.
#include <string.h>

#include "audio/cutter.h"
#include "audio/tones.h"
#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "engine/boundary.h"
#include "engine/speech/batch.h"
#include "engine/speech/speech.h"
#include "engine/speech/words.h"

typedef struct stretch {
    float *samples; // [QN_WINDOW_SAMPLES]
    size_t count;
    size_t done;
    size_t passed_over;   // the end of a rest in which the model found nothing, or 0
    uint64_t start;       // samples before it in the recording
    qn_segments segments; // that wait for those of earlier stretches
} stretch;

struct quern_transcription {
    qn_task task;
    qn_search *search;
    qn_cutter *cutter; // NULL in the sequential method
    qn_spectrum *spectrum;
    uint64_t fed;

    uint32_t capacity;
    uint32_t count;
    stretch *stretches; // [capacity], in order
    qn_window *windows; // [capacity]

    bool is_finished;
    quern_error failure;
};

static bool allocate(quern_transcription *own, quern_error *error) {
    const qn_task *task = &own->task;
    uint32_t capacity = task->options.no_vad ? 1 : task->engine->setup.capacity.sequences / task->options.beam_size;
    own->stretches = qn_alloc(capacity, sizeof *own->stretches, error);
    own->windows = qn_alloc(capacity, sizeof *own->windows, error);
    own->search = qn_search_create(&own->task, capacity, error);
    own->cutter = task->options.no_vad ? NULL : qn_cutter_create(error);
    own->spectrum = qn_spectrum_create(error);
    if (!own->stretches || !own->windows || !own->search || !own->spectrum || (!own->cutter && !task->options.no_vad)) {
        return false;
    }

    own->capacity = capacity;
    for (uint32_t index = 0; index < capacity; index++) {
        own->stretches[index].samples = qn_alloc(QN_WINDOW_SAMPLES, sizeof(float), error);
        own->windows[index].tokens = qn_alloc(task->context, sizeof(int32_t), error);
        if (!own->stretches[index].samples || !own->windows[index].tokens) {
            return false;
        }
    }
    return true;
}

quern_status quern_transcription_create(quern_engine *engine, const quern_transcription_options *options,
                                        quern_transcription **transcription, quern_error *error) {
    quern_error cause;
    quern_transcription *own = qn_alloc(1, sizeof *own, &cause);
    if (own && !(qn_task_init(&own->task, engine, options, &cause) && allocate(own, &cause))) {
        quern_transcription_destroy(own);
        own = NULL;
    }
    *transcription = own;
    return qn_report(own != NULL, &cause, error);
}

void quern_transcription_destroy(quern_transcription *transcription) {
    if (!transcription) {
        return;
    }
    for (uint32_t index = 0; index < transcription->capacity; index++) {
        qn_segments_release(&transcription->stretches[index].segments);
        qn_free(transcription->stretches[index].samples);
        qn_free(transcription->windows[index].tokens);
    }
    qn_free(transcription->stretches);
    qn_free(transcription->windows);
    qn_cutter_destroy(transcription->cutter);
    qn_spectrum_destroy(transcription->spectrum);
    qn_search_destroy(transcription->search);
    qn_task_release(&transcription->task);
    qn_free(transcription);
}

static bool check_cancel(const quern_transcription *own, quern_error *error) {
    return !atomic_load(&own->task.cancelled) ||
           qn_fail(error, QUERN_ERROR_CANCELLED, "the transcription was cancelled");
}

// What is shorter than a timestamp's step holds no word.
static bool is_done(const stretch *audio) {
    return audio->count - audio->done < QN_TIMESTAMP_SAMPLES;
}

static bool take_text(qn_task *task, stretch *audio, const qn_window *window, uint32_t number, quern_error *error) {
    size_t earlier = audio->segments.count;
    size_t used = 0;
    if (!qn_segments_add(&audio->segments, task, window, &used, error)) {
        return false;
    }
    bool is_passed_over = used < window->sample_count && qn_segments_are_closed(task, window);
    audio->passed_over = is_passed_over ? audio->done + window->sample_count : 0;
    audio->done += used;
    if (audio->segments.count > earlier && !task->stats.language) {
        task->stats.language = window->language->code;
        task->stats.language_name = window->language->name;
    }

    uint64_t start = qn_os_time();
    bool taken =
        !task->options.word_timestamps || qn_words_add(&audio->segments, earlier, task, window, number, used, error);
    task->stats.decode_ms += qn_milliseconds(qn_os_time() - start);
    return taken;
}

// Decodes the next window of each stretch that has one.
static bool take_turn(quern_transcription *own, quern_error *error) {
    qn_task *task = &own->task;
    uint32_t count = 0;
    for (const stretch *audio = own->stretches; audio < own->stretches + own->count; audio++) {
        if (!is_done(audio)) {
            qn_window *window = &own->windows[count++];
            window->samples = audio->samples + audio->done;
            window->sample_count = qn_min(audio->count - audio->done, task->window_samples);
            window->start = audio->start + audio->done;
            window->was_passed_over = audio->done + window->sample_count == audio->passed_over;
        }
    }

    qn_speech_begin_turn(task->engine->speech);
    bool ok = qn_batch_decode(task, own->search, own->windows, count, error);
    for (uint32_t index = 0, number = 0; ok && index < own->count; index++) {
        if (!is_done(&own->stretches[index])) {
            ok = take_text(task, &own->stretches[index], &own->windows[number], number, error);
            number++;
        }
    }
    qn_speech_end_turn(task->engine->speech);
    return ok;
}

// Hands over the segments that nothing unfinished comes before, and frees the stretches that are done.
static bool deliver(quern_transcription *own, quern_error *error) {
    const quern_transcription_options *options = &own->task.options;
    while (own->count > 0) {
        stretch *first = own->stretches;
        for (size_t index = 0; options->on_segment && index < first->segments.count; index++) {
            if (!check_cancel(own, error)) {
                return false;
            }
            options->on_segment(options->user_data, &first->segments.items[index]);
        }
        qn_segments_release(&first->segments);
        own->task.stats.transcribed_seconds = qn_seconds(first->start + first->done);
        if (!is_done(first)) {
            break;
        }

        stretch freed = *first;
        own->count--;
        memmove(first, first + 1, own->count * sizeof *first);
        own->stretches[own->count] = freed;
    }
    return true;
}

static bool transcribe(quern_transcription *own, quern_error *error) {
    // A cancel that stops a step is reported in this file's words.
    bool ok = check_cancel(own, error) && take_turn(own, error);
    return check_cancel(own, error) && ok && deliver(own, error);
}

static bool take_cuts(quern_transcription *own, quern_error *error) {
    qn_audio_window cut;
    while (qn_cutter_next(own->cutter, &cut)) {
        stretch *audio = &own->stretches[own->count++];
        memcpy(audio->samples, cut.samples, cut.count * sizeof *cut.samples);
        audio->count = cut.count;
        audio->done = qn_leading_tones(own->spectrum, cut.samples, cut.count);
        audio->passed_over = 0;
        audio->start = cut.start;
        while (own->count == own->capacity) {
            if (!transcribe(own, error)) {
                return false;
            }
        }
    }
    return true;
}

// Returns how many it took.
static size_t append(quern_transcription *own, const float *samples, size_t count) {
    stretch *audio = own->stretches;
    if (audio->done > 0) {
        audio->count -= audio->done;
        audio->start += audio->done;
        memmove(audio->samples, audio->samples + audio->done, audio->count * sizeof *samples);
        audio->done = 0;
    }
    size_t taken = qn_min(count, own->task.window_samples - audio->count);
    memcpy(audio->samples + audio->count, samples, taken * sizeof *samples);
    audio->count += taken;
    own->count = 1;
    return taken;
}

static bool feed(quern_transcription *own, const float *samples, size_t count, quern_error *error) {
    if (!qn_check_samples(samples, count, error)) {
        return false;
    }
    own->fed += count;
    while (count > 0) {
        size_t taken = own->cutter ? qn_cutter_feed(own->cutter, samples, count) : append(own, samples, count);
        samples += taken;
        count -= taken;
        if (own->cutter ? !take_cuts(own, error)
                        : own->stretches->count == own->task.window_samples && !transcribe(own, error)) {
            return false;
        }
    }
    return true;
}

static bool finish(quern_transcription *own, quern_error *error) {
    own->is_finished = true;
    if (own->cutter) {
        qn_cutter_finish(own->cutter);
        if (!take_cuts(own, error)) {
            return false;
        }
    }
    while (own->count > 0) {
        if (!transcribe(own, error)) {
            return false;
        }
    }
    own->task.stats.transcribed_seconds = qn_seconds(own->fed);
    return true;
}

static bool may_go_on(quern_transcription *own) {
    return own->failure.status == QUERN_OK && check_cancel(own, &own->failure) &&
           (!own->is_finished || qn_fail(&own->failure, QUERN_ERROR_ARGUMENT, "the transcription has been finished"));
}

quern_status quern_transcription_feed(quern_transcription *transcription, const float *samples, size_t count,
                                      quern_error *error) {
    quern_error *cause = &transcription->failure;
    return qn_report(may_go_on(transcription) && feed(transcription, samples, count, cause), cause, error);
}

quern_status quern_transcription_finish(quern_transcription *transcription, quern_error *error) {
    quern_error *cause = &transcription->failure;
    return qn_report(may_go_on(transcription) && finish(transcription, cause), cause, error);
}

void quern_transcription_get_stats(const quern_transcription *transcription, quern_transcription_stats *stats,
                                   size_t size) {
    quern_transcription_stats ours = transcription->task.stats;
    ours.fed_seconds = qn_seconds(transcription->fed);
    if (transcription->task.language) {
        ours.language = transcription->task.language->code;
        ours.language_name = transcription->task.language->name;
    }
    qn_export_struct(stats, size, &ours, sizeof ours);
}

void quern_transcription_cancel(quern_transcription *transcription) {
    atomic_store(&transcription->task.cancelled, true);
}
