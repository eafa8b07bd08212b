// Chooses a decoder for a file, and goes on with ffmpeg where libsndfile gives up.
#include "audio/reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audio/decoding/converter.h"
#include "audio/support.h"

enum {
    SNIFF_SIZE = 4096,
    NAME_SIZE = 512,
};

struct qn_audio_reader {
    char name[NAME_SIZE];
    qn_audio_options options;
    qn_stream stream; // its descriptor is the reader's own
    int copy;         // of a pipe, or -1
    qn_decoder *decoder;
    qn_converter *converter;
    double duration;
    uint64_t delivered; // samples
    uint64_t to_skip;   // those that an earlier decoder gave
    bool uses_ffmpeg;
    quern_error failure; // every read after one that failed fails alike
};

// Ends a long name with "..." at a whole character, and keeps a terminal's control codes out of messages.
static void set_name(char *copy, const char *name) {
    size_t length = strlen(name);
    bool is_long = length >= NAME_SIZE;
    if (is_long) {
        for (length = NAME_SIZE - 4; length > 0 && app_is_continuation(name[length]);) {
            length--;
        }
    }
    for (size_t i = 0; i < length; i++) {
        copy[i] = (char)((unsigned char)name[i] < ' ' ? '?' : name[i]);
    }
    (void)snprintf(copy + length, NAME_SIZE - length, "%s", is_long ? "..." : "");
}

static bool report(const qn_audio_reader *reader, quern_error *error) {
    return app_fail(error, reader->failure.status, "%s: %s", reader->name, reader->failure.message);
}

// UTF-16's byte order mark is also how a frame of MPEG layer 1 may begin, but nobody has those.
static bool is_text(const unsigned char *bytes, size_t size) {
    if (size >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0)) {
        return true;
    }
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] < '\t' || (bytes[i] > '\r' && bytes[i] < ' ')) {
            return false;
        }
    }
    return true;
}

// Refuses at once what is plainly not a recording.
static bool inspect(qn_stream *stream, quern_error *error) {
    struct stat status;
    if (fstat(stream->descriptor, &status) != 0) {
        return qn_audio_fail_errno(error, "read it");
    }
    if (S_ISDIR(status.st_mode) || isatty(stream->descriptor)) {
        return app_fail(error, QUERN_ERROR_IO, "it is a %s, not audio",
                        S_ISDIR(status.st_mode) ? "folder" : "terminal");
    }
    stream->size = S_ISREG(status.st_mode) && lseek(stream->descriptor, 0, SEEK_CUR) == 0 ? status.st_size : -1;

    if (!qn_stream_look(stream, SNIFF_SIZE, error)) {
        return false;
    }
    if (stream->ahead_size == 0) {
        return app_fail(error, QUERN_ERROR_FORMAT, "it is empty");
    }
    if (S_ISCHR(status.st_mode)) {
        return app_fail(error, QUERN_ERROR_IO, "it is a device, not audio");
    }
    return !is_text(stream->ahead, stream->ahead_size) ||
           app_fail(error, QUERN_ERROR_FORMAT, "it holds text, not audio");
}

static int regular_file(const qn_audio_reader *reader) {
    return reader->copy >= 0 ? reader->copy : reader->stream.descriptor;
}

static void close_decoder(qn_audio_reader *reader) {
    qn_converter_destroy(reader->converter);
    if (reader->decoder) {
        reader->decoder->close(reader->decoder);
    }
    reader->converter = NULL;
    reader->decoder = NULL;
}

static bool use_decoder(qn_audio_reader *reader, qn_decoder *decoder, quern_error *error) {
    reader->decoder = decoder;
    reader->converter = decoder ? qn_converter_create(decoder, error) : NULL;
    if (!reader->converter) {
        return false;
    }
    reader->duration = decoder->duration;
    *error = (quern_error){0};
    return true;
}

static void tell_of_damage(qn_audio_reader *reader) {
    char *damage = reader->decoder->damage;
    if (damage[0] && reader->options.notice) {
        char line[NAME_SIZE + 2 + sizeof reader->decoder->damage];
        (void)snprintf(line, sizeof line, "%s: %s", reader->name, damage);
        reader->options.notice(reader->options.context, line);
    }
    damage[0] = '\0';
}

// `error` says why libsndfile would not do.
static bool turn_to_ffmpeg(qn_audio_reader *reader, quern_error *error) {
    quern_error reason = *error;
    if (reader->decoder) {
        tell_of_damage(reader);
    }
    close_decoder(reader);
    reader->uses_ffmpeg = true;
    reader->to_skip = reader->delivered;
    if (use_decoder(reader, qn_ffmpeg_open(regular_file(reader), &reader->options, error), error)) {
        return true;
    }
    if (error->status == QUERN_ERROR_UNSUPPORTED) {
        app_error_set(error, error->status, "%s, and %s", reason.message, error->message);
    }
    return false;
}

static bool choose_decoder(qn_audio_reader *reader, quern_error *error) {
    if (use_decoder(reader, qn_wav_open(&reader->stream, error), error)) {
        return true;
    }
    if (error->status != QUERN_ERROR_UNSUPPORTED) {
        return false;
    }

    // An m4a may have its index at its end, and libsndfile seeks in most formats.
    if (reader->stream.size < 0 && (reader->copy = qn_stream_spool(&reader->stream, error)) < 0) {
        return false;
    }
    return use_decoder(reader, qn_sound_file_open(regular_file(reader), error), error) ||
           (error->status == QUERN_ERROR_UNSUPPORTED && turn_to_ffmpeg(reader, error));
}

// Opens `path`, or else takes a copy of `descriptor`.
static qn_audio_reader *open_reader(const char *path, int descriptor, const char *name, const qn_audio_options *options,
                                    quern_error *error) {
    qn_audio_reader *reader = qn_audio_alloc(1, sizeof *reader, error);
    if (!reader) {
        return NULL;
    }
    set_name(reader->name, name);
    reader->options = options ? *options : reader->options;
    reader->copy = -1;
    reader->stream.options = &reader->options;
    reader->stream.descriptor =
        path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

    quern_error *failure = &reader->failure;
    bool is_open = reader->stream.descriptor >= 0 || qn_audio_fail_errno(failure, "open it");
    if (!is_open || !inspect(&reader->stream, failure) || !choose_decoder(reader, failure)) {
        report(reader, error);
        qn_audio_close(reader);
        return NULL;
    }
    return reader;
}

qn_audio_reader *qn_audio_open(const char *path, const qn_audio_options *options, quern_error *error) {
    if (strcmp(path, "-") == 0) {
        return qn_audio_open_descriptor(STDIN_FILENO, "standard input", options, error);
    }
    return open_reader(path, -1, path, options, error);
}

qn_audio_reader *qn_audio_open_descriptor(int descriptor, const char *name, const qn_audio_options *options,
                                          quern_error *error) {
    return open_reader(NULL, descriptor, name, options, error);
}

double qn_audio_duration(const qn_audio_reader *reader) {
    return reader->duration;
}

bool qn_audio_read(qn_audio_reader *reader, float *samples, size_t capacity, size_t *count, quern_error *error) {
    quern_error *failure = &reader->failure;
    while (failure->status == QUERN_OK && !qn_audio_is_cancelled(&reader->options, failure)) {
        size_t wanted = reader->to_skip > 0 && reader->to_skip < capacity ? (size_t)reader->to_skip : capacity;
        if (!qn_converter_read(reader->converter, samples, wanted, count, failure)) {
            if (failure->status == QUERN_ERROR_UNSUPPORTED && !reader->uses_ffmpeg) {
                turn_to_ffmpeg(reader, failure);
            }
        } else if (*count == 0) {
            tell_of_damage(reader);
            return true;
        } else if (reader->to_skip > 0) {
            reader->to_skip -= *count;
        } else {
            reader->delivered += *count;
            return true;
        }
    }
    *count = 0;
    return report(reader, error);
}

void qn_audio_close(qn_audio_reader *reader) {
    if (!reader) {
        return;
    }
    close_decoder(reader);
    qn_stream_release(&reader->stream);
    if (reader->stream.descriptor >= 0) {
        close(reader->stream.descriptor);
    }
    if (reader->copy >= 0) {
        close(reader->copy);
    }
    free(reader);
}
