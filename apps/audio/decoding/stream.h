// A file or pipe that is read once, in order, with a look ahead. Waiting for it can be cancelled.
#ifndef QN_AUDIO_STREAM_H
#define QN_AUDIO_STREAM_H

#include <stdint.h>

#include "audio/reader.h"

// A second pipe, which must be emptied while the first is awaited. `drain` closes it and sets -1 at its end.
typedef struct qn_side_pipe {
    int descriptor;
    void (*drain)(struct qn_side_pipe *side);
} qn_side_pipe;

// The first four fields are the caller's to set, and the rest start as zeros.
typedef struct qn_stream {
    int descriptor; // not owned
    int64_t size;   // -1 unless it is a regular file that is read from its start
    const qn_audio_options *options;
    qn_side_pipe *side; // or NULL

    unsigned char *ahead; // bytes that were looked at and not yet read
    size_t ahead_size;
    bool has_ended;
} qn_stream;

// Fills `error` if the caller has cancelled.
bool qn_audio_is_cancelled(const qn_audio_options *options, quern_error *error);

// Makes `ahead` hold at least `size` bytes, or all that is left.
bool qn_stream_look(qn_stream *stream, size_t size, quern_error *error);

// `*count` is less than `size` only at the end.
bool qn_stream_read(qn_stream *stream, void *bytes, size_t size, size_t *count, quern_error *error);

bool qn_stream_skip(qn_stream *stream, uint64_t size, quern_error *error);

// Copies all that is left to a temporary file with no name, and returns its descriptor, or -1.
int qn_stream_spool(qn_stream *stream, quern_error *error);

void qn_stream_release(qn_stream *stream);

// From a regular file. It gives fewer than `size` bytes only at the end.
bool qn_read_at(int file, int64_t offset, void *bytes, size_t size, size_t *count, quern_error *error);

#endif
