// Windows and sequences in the state, and the steps over them. In the state's numbering the windows follow the
// sequences, as sequences that stay empty and so take no page.
#include "engine/speech/speech.h"

#include <assert.h>
#include <string.h>

#include "audio/mel.h"
#include "base/alloc.h"
#include "base/checked.h"
#include "base/lock.h"
#include "base/os.h"
#include "graph/graph.h"
#include "state/kv_pages.h"
#include "state/write_once.h"

struct qn_speech {
    quern_engine *engine;
    qn_runner *runner;
    uint32_t capacity;
    qn_markers markers;

    pthread_mutex_t turn; // guards what follows, and the engine's runner, step and profile
    uint64_t turn_start;
    qn_state state;
    qn_state_kind *blocks; // among the state's kinds
    uint32_t *lengths;     // [capacity]: the tokens of each sequence that have been added to a step
    qn_mel *mel;
    float *features; // [QN_MEL_FRAMES, mel bins]
};

static bool copy_page(void *context, qn_state_store store, uint32_t from, uint32_t to, quern_error *error) {
    return qn_runner_copy_unit(context, store, from, to, error);
}

static void reset_block(void *context, uint32_t block) {
    qn_runner_reset_block(context, block);
}

static bool create_state(qn_speech *speech, quern_error *error) {
    const qn_setup *setup = &speech->engine->setup;
    const qn_kv_pages_options paging = {
        .page_count = setup->capacity.pages,
        .page_bytes = setup->unit_bytes[QN_STORE_PAGES],
        .sequences = 2 * speech->capacity,
        .positions = setup->limits.positions,
        .copy = copy_page,
        .context = speech->runner,
    };
    if (!qn_state_add(&speech->state, qn_kv_pages_create(&paging, error))) {
        return false;
    }

    const qn_write_once_options blocks = {paging.sequences, setup->unit_bytes[QN_STORE_BLOCKS], reset_block,
                                          speech->runner};
    speech->blocks = qn_write_once_create(&blocks, error);
    return qn_state_add(&speech->state, speech->blocks);
}

qn_speech *qn_speech_create(quern_engine *engine, quern_error *error) {
    qn_speech *speech = qn_alloc(1, sizeof *speech, error);
    if (!speech) {
        return NULL;
    }
    if (!qn_lock_init(&speech->turn, error)) {
        qn_free(speech);
        return NULL;
    }

    uint32_t bins = engine->model->summary.mel_bins;
    speech->engine = engine;
    speech->runner = engine->setup.runner;
    speech->capacity = engine->setup.capacity.sequences;
    speech->lengths = qn_alloc(speech->capacity, sizeof *speech->lengths, error);
    speech->features = qn_alloc((size_t)QN_MEL_FRAMES * bins, sizeof *speech->features, error);
    speech->mel = qn_mel_create(bins, error);
    if (!speech->lengths || !speech->features || !speech->mel || !create_state(speech, error) ||
        !qn_markers_find(&speech->markers, engine->model, error)) {
        qn_speech_destroy(speech);
        return NULL;
    }
    return speech;
}

void qn_speech_destroy(qn_speech *speech) {
    if (speech) {
        qn_state_clear(&speech->state);
        qn_mel_destroy(speech->mel);
        qn_free(speech->features);
        qn_free(speech->lengths);
        pthread_mutex_destroy(&speech->turn);
        qn_free(speech);
    }
}

const qn_markers *qn_speech_markers(const qn_speech *speech) {
    return &speech->markers;
}

static void publish_counts(qn_speech *speech) {
    quern_engine *engine = speech->engine;
    pthread_mutex_lock(&engine->lock);
    qn_runner_read_counts(speech->runner, &engine->counts);
    engine->speech_bytes = qn_state_bytes_used(&speech->state);
    pthread_mutex_unlock(&engine->lock);
}

void qn_speech_begin_turn(qn_speech *speech) {
    pthread_mutex_lock(&speech->turn);
    speech->turn_start = qn_os_time();
}

void qn_speech_end_turn(qn_speech *speech) {
    for (uint32_t sequence = 0; sequence < 2 * speech->capacity; sequence++) {
        qn_state_release(&speech->state, sequence, false);
    }
    publish_counts(speech);
    pthread_mutex_unlock(&speech->turn);
}

bool qn_speech_hear(qn_speech *speech, uint32_t window, const float *samples, size_t count, bool pads_with_zeros,
                    const atomic_bool *cancel, quern_error *error) {
    uint32_t holder = speech->capacity + window;
    if (!qn_state_open(&speech->state, holder, NULL, 0, NULL, error)) {
        return false;
    }
    qn_mel_compute(speech->mel, samples, count, speech->features);
    if (pads_with_zeros) {
        size_t bins = speech->engine->model->summary.mel_bins;
        size_t frames = count / QN_MEL_HOP;
        memset(speech->features + frames * bins, 0, (QN_MEL_FRAMES - frames) * bins * sizeof *speech->features);
    }
    return qn_runner_initialize(speech->runner, qn_write_once_block(speech->blocks, holder), speech->features, cancel,
                                error);
}

static bool replace(qn_speech *speech, uint32_t sequence, uint32_t source, uint32_t length, quern_error *error) {
    qn_state_release(&speech->state, sequence, false);
    speech->lengths[sequence] = length;
    return qn_state_fork(&speech->state, sequence, source, length, error);
}

bool qn_speech_start(qn_speech *speech, uint32_t sequence, uint32_t window, quern_error *error) {
    return replace(speech, sequence, speech->capacity + window, 0, error);
}

bool qn_speech_copy(qn_speech *speech, uint32_t sequence, uint32_t source, quern_error *error) {
    return replace(speech, sequence, source, speech->lengths[source], error);
}

// Adds as many new tokens as the step has room for. Returns whether the last was among them.
static bool add_to_step(qn_speech *speech, const qn_speech_input *input, bool wants_logits) {
    qn_step *step = speech->engine->step;
    uint32_t start = speech->lengths[input->sequence];
    uint32_t room = step->limits.rows[QN_AXIS_TOKENS] - step->live[QN_AXIS_TOKENS];
    uint32_t end = (uint32_t)qn_min(input->length, start + room);

    bool reserved = qn_state_reserve(&speech->state, input->sequence, end);
    assert(reserved); // the budget gives every sequence its whole context
    (void)reserved;
    qn_state_place place = qn_state_prepare(&speech->state, input->sequence, (qn_state_rows){end, 0, true});
    qn_state_fill_step(step, &place, input->tokens, start, end, wants_logits && end == input->length);
    speech->lengths[input->sequence] = end;
    return end == input->length;
}

static void commit(qn_speech *speech, const qn_speech_input *input) {
    qn_state_commit(&speech->state, input->sequence, input->tokens, speech->lengths[input->sequence]);
}

static bool check_finite(const float *values, size_t count, quern_error *error) {
    return qn_all_finite(values, (uint32_t)count) ||
           qn_fail(error, QUERN_ERROR_DEVICE,
                   "the model computed values that are not finite. Its weights are probably damaged.");
}

// One step, over inputs from `*next` on, which it moves past those that it completes.
static bool run_step(qn_speech *speech, const qn_speech_input *inputs, uint32_t count, uint32_t *next,
                     qn_speech_reader *read, void *context, const atomic_bool *cancel, quern_error *error) {
    quern_engine *engine = speech->engine;
    qn_step *step = engine->step;
    uint32_t first = *next;
    qn_profile_begin(engine->profile, speech->turn_start, qn_os_time());
    qn_step_clear(step);
    while (*next < count && step->live[QN_AXIS_TOKENS] < step->limits.rows[QN_AXIS_TOKENS]) {
        *next += add_to_step(speech, &inputs[*next], true);
    }

    float *logits = NULL;
    size_t vocabulary = qn_model_vocabulary(engine->model);
    bool ran = qn_runner_run(speech->runner, step, cancel, &logits, error);
    bool is_sound = ran;
    for (uint32_t index = first; is_sound && index < first + step->sequence_count; index++) {
        commit(speech, &inputs[index]);
        if (index < *next) {
            float *row = logits + (index - first) * vocabulary;
            is_sound = check_finite(row, vocabulary, error);
            if (is_sound) {
                read(context, inputs[index].sequence, row);
            }
        }
    }

    qn_profile_lap(engine->profile, QN_ACTIVITY_SAMPLING);
    qn_phase phase = step->live[QN_AXIS_TOKENS] > step->sequence_count ? QN_PHASE_PREFILL : QN_PHASE_DECODE;
    qn_profile_end(engine->profile, phase, ran ? step : NULL);
    return is_sound;
}

bool qn_speech_run(qn_speech *speech, const qn_speech_input *inputs, uint32_t count, qn_speech_reader *read,
                   void *context, const atomic_bool *cancel, quern_error *error) {
    for (uint32_t next = 0; next < count;) {
        if (!run_step(speech, inputs, count, &next, read, context, cancel, error)) {
            return false;
        }
    }
    publish_counts(speech);
    return true;
}

float *qn_speech_attend(qn_speech *speech, const qn_speech_input *input, uint32_t *heads, const atomic_bool *cancel,
                        quern_error *error) {
    quern_engine *engine = speech->engine;
    size_t width = qn_width(engine->setup.graph, engine->setup.graph->readout);
    *heads = (uint32_t)(width / (engine->model->summary.mel_frames / 2));
    float *maps = qn_alloc(input->length, width * sizeof *maps, error);

    for (uint32_t done = 0; maps && done < input->length; done = speech->lengths[input->sequence]) {
        qn_profile_begin(engine->profile, speech->turn_start, qn_os_time());
        qn_step_clear(engine->step);
        add_to_step(speech, input, false);
        float *rows = NULL;
        size_t count = engine->step->live[QN_AXIS_TOKENS] * width;
        bool ran = qn_runner_read_out(speech->runner, engine->step, cancel, &rows, error);
        qn_profile_end(engine->profile, QN_PHASE_PREFILL, ran ? engine->step : NULL);
        if (!ran || !check_finite(rows, count, error)) {
            qn_free(maps);
            return NULL;
        }
        commit(speech, input);
        memcpy(maps + done * width, rows, count * sizeof *maps);
    }
    return maps;
}
