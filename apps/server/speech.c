// A transcription's thread: it waits for room, reads the upload, feeds the model and writes the transcript.
#define _GNU_SOURCE // memfd_create
#include "server/speech.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "audio/held_text.h"
#include "audio/reader.h"

#define FILE_NAME "the uploaded file"

struct server_speech {
    server_call *call;
    server_model *model;
    quern_transcription *transcription;
    qn_transcript_summary summary;
    int file; // in memory, or -1
    pthread_t thread;
    bool has_thread;
    bool has_place; // in the model's queue
    atomic_bool is_cancelled;

    // The thread's own, until it has finished.
    qn_held_text written;
    qn_transcript *transcript;
    quern_error write_error;
    quern_error error;
    char damage[400];

    // The model's lock guards these.
    server_text text;
    size_t polled;
    bool has_finished;
};

// ---- The thread -----------------------------------------------------------------------------------------------------

static void take_segment(void *user_data, const quern_segment *segment) {
    server_speech *self = user_data;
    if (!qn_transcript_add(self->transcript, segment, &self->write_error)) {
        quern_transcription_cancel(self->transcription);
    }
    pthread_mutex_lock(&self->model->lock);
    server_append_string(&self->text, segment->text + (self->text.size == 0 ? strspn(segment->text, " ") : 0));
    pthread_mutex_unlock(&self->model->lock);
    server_ring(self->call);
}

// It goes into a header, so it keeps to plain ASCII.
static void note_damage(void *context, const char *line) {
    server_speech *self = context;
    snprintf(self->damage, sizeof self->damage, "%s", line);
    for (char *at = self->damage; *at; at++) {
        if (*at < ' ' || *at > '~') {
            *at = '?';
        }
    }
}

static bool is_cancelled(void *context) {
    server_speech *self = context;
    return self->is_cancelled;
}

// A device's error may be one recording's alone, as with values that are not finite. A moment of silence tells.
static bool is_device_lost(quern_engine *engine) {
    static const float silence[QUERN_SAMPLE_RATE / 4];
    quern_transcription_options options;
    quern_transcription_options_init(&options, sizeof options);
    options.no_vad = true;
    options.no_fallback = true;

    quern_transcription *probe = NULL;
    quern_status status = quern_transcription_create(engine, &options, &probe, NULL);
    status = status == QUERN_OK ? quern_transcription_feed(probe, silence, APP_COUNT(silence), NULL) : status;
    status = status == QUERN_OK ? quern_transcription_finish(probe, NULL) : status;
    quern_transcription_destroy(probe);
    return status == QUERN_ERROR_DEVICE;
}

// No samples are the end.
static bool compute(server_speech *self, const float *samples, size_t count, quern_error *error) {
    server_model *model = self->model;
    server_take_turn(&model->turn);
    quern_status status = count > 0 ? quern_transcription_feed(self->transcription, samples, count, error)
                                    : quern_transcription_finish(self->transcription, error);
    if (status == QUERN_ERROR_DEVICE || (count == 0 && model->is_lost)) {
        model->is_lost = is_device_lost(model->options.engine);
    }
    return status == QUERN_OK;
}

static bool feed(server_speech *self, qn_audio_reader *reader, quern_error *error) {
    server_model *model = self->model;
    server_turn among_transcribers = {.turns = model->turns ? &model->transcribers : NULL};
    float samples[QUERN_SAMPLE_RATE];
    bool is_well = true;
    for (bool has_more = true; has_more;) {
        size_t count = 0;
        is_well = qn_audio_read(reader, samples, APP_COUNT(samples), &count, error);

        server_take_turn(&among_transcribers);
        is_well = is_well && compute(self, samples, count, error);
        has_more = is_well && count > 0;
        if (!has_more) {
            server_end_turn(&model->turn);
        }
        server_end_turn(&among_transcribers);
    }
    return is_well;
}

static void transcribe(server_speech *self) {
    quern_error error;
    qn_audio_options options = {note_damage, is_cancelled, self};
    qn_audio_reader *reader = qn_audio_open_descriptor(self->file, FILE_NAME, &options, &error);
    bool is_heard = reader && feed(self, reader, &error);
    qn_audio_close(reader);

    quern_transcription_stats stats;
    quern_transcription_get_stats(self->transcription, &stats, sizeof stats);
    self->summary.language = stats.language_name;
    self->summary.duration = stats.fed_seconds;
    is_heard = is_heard && self->write_error.status == QUERN_OK; // a cancel in the last segment comes too late
    if (!is_heard || !qn_transcript_finish(self->transcript, &self->summary, &error)) {
        self->error = self->write_error.status != QUERN_OK ? self->write_error : error;
    }
}

static void *run(void *argument) {
    server_speech *self = argument;
    server_model *model = self->model;
    pthread_mutex_lock(&model->lock);
    while (model->transcriptions >= SERVER_MOST_TRANSCRIPTIONS && !self->is_cancelled) {
        pthread_cond_wait(&model->stirred, &model->lock);
    }

    if (!self->is_cancelled) {
        model->transcriptions++;
        pthread_mutex_unlock(&model->lock);
        transcribe(self);
        pthread_mutex_lock(&model->lock);
        model->transcriptions--;
        pthread_cond_broadcast(&model->stirred);
    }
    self->has_finished = true;
    pthread_mutex_unlock(&model->lock);
    server_ring(self->call);
    return NULL;
}

// ---- The call's side ------------------------------------------------------------------------------------------------

// Waits for the thread, and gives back all but the results. It may be called again.
static void stop(server_speech *self) {
    server_model *model = self->model;
    if (self->has_thread) {
        quern_transcription_cancel(self->transcription);
        pthread_mutex_lock(&model->lock);
        self->is_cancelled = true;
        pthread_cond_broadcast(&model->stirred);
        pthread_mutex_unlock(&model->lock);
        pthread_join(self->thread, NULL);
        self->has_thread = false;
    }
    if (self->file >= 0) {
        close(self->file);
        self->file = -1;
    }
    quern_transcription_destroy(self->transcription);
    self->transcription = NULL;
    if (self->has_place) {
        server_give_up_places(model, 1);
        self->has_place = false;
    }
}

static void release(void *object) {
    server_speech *self = object;
    stop(self);
    qn_transcript_destroy(self->transcript);
    qn_held_text_release(&self->written);
    server_text_release(&self->text);
}

// The decoders want a file that they can seek in. This one has no name, so nothing is left whatever happens.
static bool hold_file(server_speech *self, const char *data, size_t size) {
    self->file = memfd_create("upload", MFD_CLOEXEC);
    size_t done = 0;
    while (self->file >= 0 && done < size) {
        ssize_t count = pwrite(self->file, data + done, size - done, (off_t)done);
        if (count < 0 && errno != EINTR) {
            break;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return (self->file >= 0 && done == size) ||
           server_fail(self->call, 503, "overloaded", "the server cannot hold " FILE_NAME ": %s", strerror(errno));
}

static bool prepare(server_speech *self, const server_speech_request *request) {
    quern_transcription_options options = request->options;
    options.on_segment = take_segment;
    options.user_data = self;
    self->summary =
        (qn_transcript_summary){.is_translation = options.translate, .lists_words = options.word_timestamps};

    quern_error error;
    if (quern_transcription_create(self->model->options.engine, &options, &self->transcription, &error) != QUERN_OK) {
        return server_fail_from(self->call, &error);
    }
    if (qn_held_text_open(&self->written, &error)) {
        self->transcript = qn_transcript_create(self->written.file, request->format, &error);
    }
    return self->transcript ? hold_file(self, request->file, request->file_size) : server_out_of_memory(self->call);
}

server_speech *server_speech_start(server_call *call, const server_speech_request *request) {
    server_speech *self = server_alloc(call, 1, sizeof *self);
    if (!self) {
        return NULL;
    }
    self->call = call;
    self->model = request->model;
    self->file = -1;
    if (!server_defer(call, release, self) || !server_hang_bell(call)) {
        return NULL;
    }
    self->has_place = server_take_places(call, self->model, 1);
    if (!self->has_place || !prepare(self, request)) {
        return NULL;
    }

    self->has_thread = pthread_create(&self->thread, NULL, run, self) == 0;
    if (!self->has_thread) {
        server_failure_set(call, 503, "overloaded", NULL, "the server cannot start another thread");
    }
    return self->has_thread ? self : NULL;
}

bool server_speech_poll(server_speech *self, server_text *text) {
    pthread_mutex_lock(&self->model->lock);
    if (self->polled < self->text.size) {
        server_append(text, self->text.data + self->polled, self->text.size - self->polled);
        self->polled = self->text.size;
    }
    bool has_finished = self->has_finished;
    pthread_mutex_unlock(&self->model->lock);
    return has_finished;
}

bool server_speech_get_result(server_speech *self, server_speech_result *result) {
    stop(self);
    if (self->error.status != QUERN_OK) {
        return server_fail_from(self->call, &self->error);
    }
    server_append(&self->text, "", 0);
    *result = (server_speech_result){self->text.data,    self->text.size,        self->written.data,
                                     self->written.size, self->summary.duration, self->damage};
    return !self->text.has_failed || server_out_of_memory(self->call);
}
