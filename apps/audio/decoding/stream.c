// Reading in order from a descriptor that may be a pipe.
#include "audio/decoding/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audio/support.h"

enum {
    POLL_MILLISECONDS = 100,
    CHUNK = 1 << 16,
};

bool qn_audio_is_cancelled(const qn_audio_options *options, quern_error *error) {
    bool is_cancelled = options->cancelled && options->cancelled(options->context);
    if (is_cancelled) {
        app_error_set(error, QUERN_ERROR_CANCELLED, "cancelled");
    }
    return is_cancelled;
}

static bool await_bytes(qn_stream *stream, quern_error *error) {
    while (!qn_audio_is_cancelled(stream->options, error)) {
        struct pollfd pipes[] = {
            {.fd = stream->descriptor, .events = POLLIN},
            {.fd = stream->side ? stream->side->descriptor : -1, .events = POLLIN},
        };
        if (poll(pipes, 2, POLL_MILLISECONDS) < 0 && errno != EINTR) {
            return qn_audio_fail_errno(error, "wait for it");
        }
        if (stream->side && pipes[1].revents) {
            stream->side->drain(stream->side);
        } else if (pipes[0].revents) {
            return true;
        }
    }
    return false;
}

// Adds to `*count` until it is `size`, or the stream ends.
static bool fill(qn_stream *stream, unsigned char *bytes, size_t size, size_t *count, quern_error *error) {
    while (*count < size && !stream->has_ended) {
        if (!await_bytes(stream, error)) {
            return false;
        }
        ssize_t got = read(stream->descriptor, bytes + *count, size - *count);
        if (got < 0 && errno != EINTR && errno != EAGAIN) {
            return qn_audio_fail_errno(error, "read it");
        }
        stream->has_ended = got == 0;
        *count += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool qn_stream_look(qn_stream *stream, size_t size, quern_error *error) {
    if (stream->ahead_size >= size) {
        return true;
    }
    unsigned char *grown = realloc(stream->ahead, size);
    if (!grown) {
        return app_out_of_memory(error);
    }
    stream->ahead = grown;
    return fill(stream, stream->ahead, size, &stream->ahead_size, error);
}

bool qn_stream_read(qn_stream *stream, void *bytes, size_t size, size_t *count, quern_error *error) {
    *count = size < stream->ahead_size ? size : stream->ahead_size;
    if (*count > 0) {
        memcpy(bytes, stream->ahead, *count);
        stream->ahead_size -= *count;
        memmove(stream->ahead, stream->ahead + *count, stream->ahead_size);
    }
    return fill(stream, bytes, size, count, error);
}

bool qn_stream_skip(qn_stream *stream, uint64_t size, quern_error *error) {
    unsigned char bytes[CHUNK];
    for (size_t count = 1; size > 0 && count > 0; size -= count) {
        if (!qn_stream_read(stream, bytes, size < CHUNK ? (size_t)size : CHUNK, &count, error)) {
            return false;
        }
    }
    return true;
}

static bool fail_to_spool(const char *folder, quern_error *error) {
    return app_fail(error, QUERN_ERROR_IO,
                    "cannot copy the pipe to a file in %.300s: %s. Set TMPDIR, or name the audio file itself", folder,
                    strerror(errno));
}

static bool copy_all(qn_stream *stream, int file, const char *folder, quern_error *error) {
    unsigned char bytes[CHUNK];
    size_t count = 0;
    for (uint64_t total = 0; total <= (uint64_t)QN_AUDIO_PIPE_LIMIT_GIB << 30; total += count) {
        if (!qn_stream_read(stream, bytes, sizeof bytes, &count, error)) {
            return false;
        }
        if (count == 0) {
            return true;
        }
        for (size_t done = 0; done < count;) {
            ssize_t written = write(file, bytes + done, count - done);
            if (written < 0 && errno != EINTR) {
                return fail_to_spool(folder, error);
            }
            done += written > 0 ? (size_t)written : 0;
        }
    }
    return app_fail(error, QUERN_ERROR_LIMIT,
                    "a pipe may bring %d GiB, unless it brings WAV. Name the audio file itself",
                    QN_AUDIO_PIPE_LIMIT_GIB);
}

int qn_stream_spool(qn_stream *stream, quern_error *error) {
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";

    char path[4096];
    (void)snprintf(path, sizeof path, "%s/quern-XXXXXX", folder); // mkstemp refuses one that was cut
    int file = mkstemp(path);
    if (file < 0) {
        fail_to_spool(folder, error);
        return -1;
    }

    unlink(path);
    fcntl(file, F_SETFD, FD_CLOEXEC);
    if (!copy_all(stream, file, folder, error)) {
        close(file);
        return -1;
    }
    return file;
}

void qn_stream_release(qn_stream *stream) {
    free(stream->ahead);
    stream->ahead = NULL;
    stream->ahead_size = 0;
}

bool qn_read_at(int file, int64_t offset, void *bytes, size_t size, size_t *count, quern_error *error) {
    ssize_t got = 1;
    for (*count = 0; *count < size && got != 0; *count += got > 0 ? (size_t)got : 0) {
        got = pread(file, (char *)bytes + *count, size - *count, offset + (off_t)*count);
        if (got < 0 && errno != EINTR) {
            return qn_audio_fail_errno(error, "read it");
        }
    }
    return true;
}
