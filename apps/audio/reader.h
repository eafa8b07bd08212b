// Audio and video files, read as a stream of what the library takes: one channel of floats at QUERN_SAMPLE_RATE.
//
// Content decides what a file is. WAV, FLAC, MP3, Ogg, Opus and AIFF are read here, and the rest through an `ffmpeg`
// found on the PATH. Memory does not grow with the length. From a pipe, plain WAV is read as it arrives, and anything
// else is first copied to a file in TMPDIR. A build with QUERN_AUDIO_FILES=OFF refuses to open anything.
#ifndef QN_AUDIO_READER_H
#define QN_AUDIO_READER_H

#include <stdbool.h>
#include <stddef.h>

#include "quern.h"

enum {
    QN_AUDIO_LOWEST_RATE = 1000, // of a file
    QN_AUDIO_HIGHEST_RATE = 768000,
    QN_AUDIO_PIPE_LIMIT_GIB = 16, // of what is copied from a pipe
};

// All zeros is valid. Callbacks run on the calling thread and may be NULL.
typedef struct qn_audio_options {
    void (*notice)(void *context, const char *line); // damage that was read past. It names the file; no newline
    bool (*cancelled)(void *context);                // polled ten times a second; true gives QUERN_ERROR_CANCELLED
    void *context;
} qn_audio_options;

typedef struct qn_audio_reader qn_audio_reader;

// "-" is standard input. `options` is copied, and may be NULL. Every error, here and later, names the file.
qn_audio_reader *qn_audio_open(const char *path, const qn_audio_options *options, quern_error *error);

// The same for a file or pipe that is open, and is called `name` in messages. The caller still owns `descriptor`.
qn_audio_reader *qn_audio_open_descriptor(int descriptor, const char *name, const qn_audio_options *options,
                                          quern_error *error);

// In seconds, as the file states it or as its size suggests, so it serves a progress bar. Negative if not known.
double qn_audio_duration(const qn_audio_reader *reader);

// Gives 1 to `capacity` finite samples, or 0 at the end. Sample 0 is the start of the file: if a video's sound begins
// late, silence comes first. A file that is cut short gives all that it has, and then an error in place of the end.
bool qn_audio_read(qn_audio_reader *reader, float *samples, size_t capacity, size_t *count, quern_error *error);

// Stops ffmpeg if it still runs. Accepts NULL.
void qn_audio_close(qn_audio_reader *reader);

#endif
