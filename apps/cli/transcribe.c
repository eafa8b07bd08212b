// `quern transcribe`: streams each recording through a speech model, and writes its segments as they come.
#include <stdlib.h>
#include <string.h>

#include "audio/reader.h"
#include "commands.h"
#include "common/common.h"
#include "input.h"
#include "interrupt.h"
#include "output.h"
#include "recordings.h"
#include "reports.h"
#include "result_file.h"
#include "session.h"

enum {
    PIECE_SAMPLES = QUERN_SAMPLE_RATE,
    DEFAULT_PARALLEL = 10, // the library's, for speech
};

// One recording on its way.
typedef struct job {
    cli_session *session;
    const char *name;
    qn_audio_reader *reader;
    quern_transcription *transcription;
    cli_result_file file;
    qn_transcript *transcript;
    size_t segments;
    quern_error write_error; // from the callback, or QUERN_OK
    bool is_fatal;           // the failure is not this recording's own
} job;

static quern_transcription_stats stats_of(const job *work) {
    quern_transcription_stats stats;
    quern_transcription_get_stats(work->transcription, &stats, sizeof stats);
    return stats;
}

static cli_figure clock_time(double seconds) {
    cli_figure figure;
    unsigned long whole = (unsigned long)(seconds + 0.5);
    snprintf(figure.text, sizeof figure.text, "%lu:%02lu", whole / 60, whole % 60);
    return figure;
}

static void show_progress(const job *work, double seconds) {
    double duration = qn_audio_duration(work->reader);
    if (duration <= 0) {
        cli_status("%s %s", clock_time(seconds).text, work->name);
        return;
    }
    char detail[256];
    snprintf(detail, sizeof detail, "%s of %s %.160s", clock_time(seconds).text, clock_time(duration).text, work->name);
    cli_status_bar("", (uint64_t)(seconds * 1000), (uint64_t)(duration * 1000), detail);
}

// ---- Segments -------------------------------------------------------------------------------------------------------

// Names the output in an error from the transcript. Returns false.
static bool fail_output(job *work, quern_error *error) {
    quern_error cause = *error;
    if (work->file.stream == stdout) {
        work->is_fatal = true;
        (void)cli_flush(error);
        return false;
    }
    return app_fail(error, cause.status, "%s: %s", work->file.path, cause.message);
}

static void take_segment(void *user_data, const quern_segment *segment) {
    job *work = user_data;
    if (work->write_error.status != QUERN_OK) {
        return;
    }
    cli_status_clear();
    if (qn_transcript_add(work->transcript, segment, &work->write_error)) {
        work->segments++;
        show_progress(work, segment->end);
    } else {
        fail_output(work, &work->write_error);
        quern_transcription_cancel(work->transcription);
    }
}

// ---- One recording --------------------------------------------------------------------------------------------------

// A recording that is cut short is transcribed as far as it goes, and then fails.
static bool feed_recording(job *work, quern_error *error) {
    static float samples[PIECE_SAMPLES];
    quern_error cause;
    size_t count = 0;
    bool is_read = true;
    bool is_heard = true;
    do {
        show_progress(work, stats_of(work).transcribed_seconds);
        is_read = qn_audio_read(work->reader, samples, PIECE_SAMPLES, &count, error);
        is_heard = !is_read || quern_transcription_feed(work->transcription, samples, count, &cause) == QUERN_OK;
    } while (is_read && is_heard && count > 0);

    if (!is_heard || quern_transcription_finish(work->transcription, &cause) != QUERN_OK) {
        return app_fail(error, cause.status == QUERN_ERROR_ARGUMENT ? QUERN_ERROR_FORMAT : cause.status, "%s: %s",
                        work->name, cause.message);
    }
    return is_read;
}

// Even after a failure the transcript is completed, so that what it has can be read.
static bool write_transcript(job *work, quern_error *error) {
    bool is_whole = feed_recording(work, error);
    if (work->write_error.status != QUERN_OK) {
        *error = work->write_error;
        return false;
    }

    const quern_transcription_options *options = &work->session->settings->transcription;
    quern_transcription_stats stats = stats_of(work);
    qn_transcript_summary summary = {.language = stats.language_name,
                                     .duration = stats.fed_seconds,
                                     .is_translation = options->translate,
                                     .lists_words = options->word_timestamps};
    cli_status_clear();
    if (!qn_transcript_finish(work->transcript, &summary, is_whole ? error : &work->write_error)) {
        return is_whole && fail_output(work, error);
    }
    return is_whole && cli_result_file_commit(&work->file, error);
}

static void add_to_totals(const job *work) {
    quern_transcription_stats stats = stats_of(work);
    quern_transcription_stats *totals = &work->session->speech;
    totals->fed_seconds += stats.fed_seconds;
    totals->windows += stats.windows;
    totals->silent_windows += stats.silent_windows;
    totals->fallbacks += stats.fallbacks;
    totals->generated_tokens += stats.generated_tokens;
    totals->encode_ms += stats.encode_ms;
    totals->decode_ms += stats.decode_ms;
}

static bool transcribe(job *work, const cli_recordings *list, const char *output, quern_error *error) {
    quern_transcription_options options = work->session->settings->transcription;
    options.on_segment = take_segment;
    options.user_data = work;
    if (quern_transcription_create(work->session->engine, &options, &work->transcription, error) != QUERN_OK) {
        work->is_fatal = true;
        return false;
    }
    if (!cli_result_file_open(&work->file, output, error)) {
        return false;
    }

    double start = app_seconds();
    cli_interrupt_cancels_transcription(work->transcription);
    work->transcript = qn_transcript_create(work->file.stream, list->format, error);
    bool ok = work->transcript && write_transcript(work, error);
    cli_interrupt_cancels_transcription(NULL);
    add_to_totals(work);

    quern_transcription_stats stats = stats_of(work);
    if (ok) {
        cli_note("%s: %.1f s, %s, in %.1f s", work->name, stats.fed_seconds,
                 work->segments > 0 && stats.language_name ? stats.language_name : "no speech", app_seconds() - start);
    }
    return ok;
}

// ---- All of them ----------------------------------------------------------------------------------------------------

static bool load_model(cli_session *session, const cli_settings *settings, const cli_recordings *list,
                       quern_error *error) {
    const char *model = list->model ? list->model : CLI_DEFAULT_SPEECH_MODEL;
    if (!cli_session_open(session, settings, model, CLI_NEEDS_SPEECH, error)) {
        return false;
    }
    if (!list->model && !session->options.quant) {
        session->options.quant = CLI_DEFAULT_SPEECH_QUANT;
        session->has_advised = true;
    }
    if (session->options.parallel == 0 && settings->transcription.beam_size > DEFAULT_PARALLEL) {
        session->options.parallel = settings->transcription.beam_size;
    }

    if (!cli_session_load(session, error) || (list->folder && !cli_make_folder(list->folder, error))) {
        return false;
    }
    cli_catch_interrupts();
    return true;
}

static void show_notice(void *context, const char *line) {
    (void)context;
    cli_warn("%s", line);
}

static bool is_cancelled(void *context) {
    (void)context;
    return cli_is_interrupted();
}

// The model is loaded for the first recording that opens, so a mistyped name costs no download.
static bool take_recording(job *work, const cli_settings *settings, const cli_recordings *list, size_t index,
                           quern_error *error) {
    const cli_recording *recording = &list->items[index];
    work->name = cli_input_name(recording->path);
    qn_audio_options options = {.notice = show_notice, .cancelled = is_cancelled};
    work->reader = qn_audio_open(recording->path, &options, error);
    work->is_fatal = work->reader && !work->session->engine && !load_model(work->session, settings, list, error);
    bool ok = work->reader && !work->is_fatal && transcribe(work, list, recording->output, error);

    qn_transcript_destroy(work->transcript);
    cli_result_file_abandon(&work->file, work->segments > 0);
    quern_transcription_destroy(work->transcription);
    qn_audio_close(work->reader);

    if (cli_is_interrupted()) {
        work->is_fatal = true;
        return app_fail(error, QUERN_ERROR_CANCELLED, "interrupted");
    }
    return ok;
}

static bool take_recordings(cli_session *session, const cli_settings *settings, const cli_recordings *list,
                            quern_error *error) {
    size_t failures = 0;
    for (size_t i = 0; i < list->count; i++) {
        job work = {.session = session};
        if (take_recording(&work, settings, list, i, error)) {
            continue;
        }
        if (work.is_fatal) {
            return false;
        }
        if (list->count > 1) {
            cli_report(error);
        }
        failures++;
    }

    quern_error cause;
    if (session->engine && !cli_write_reports(session, &cause)) {
        if (failures > 0 && list->count == 1) {
            cli_report(error);
        }
        *error = cause;
        return false;
    }
    if (failures > 0 && list->count > 1) {
        return app_fail(error, QUERN_ERROR_IO, "%zu of %zu recordings failed", failures, list->count);
    }
    return failures == 0;
}

bool cli_transcribe(const cli_settings *settings, quern_error *error) {
    cli_recordings list;
    cli_session session = {0};
    bool ok = cli_recordings_list(&list, settings, error) &&
              (list.folder || cli_check_writable(list.items[0].output, error)) &&
              take_recordings(&session, settings, &list, error);
    cli_session_close(&session);
    cli_recordings_release(&list);
    return ok;
}
