// The three ways to decode a file. Each gives frames at the file's own rate and with its own channels.
//
// QUERN_ERROR_UNSUPPORTED, from an open or a read, says that the next way may do better. `error` is never NULL here.
#ifndef QN_AUDIO_DECODER_H
#define QN_AUDIO_DECODER_H

#include "audio/decoding/stream.h"

typedef struct qn_decoder {
    int rate;
    int channels;
    double duration;  // seconds; negative if not known
    char damage[300]; // by the end: what was read past, or ""

    // `frames` is [capacity, channels]. `*count` is 0 at the end.
    bool (*read)(struct qn_decoder *decoder, float *frames, size_t capacity, size_t *count, quern_error *error);
    void (*close)(struct qn_decoder *decoder);
} qn_decoder;

// Uncompressed WAV, with no seeking. It borrows `stream`, and has only looked ahead in it if it declines.
qn_decoder *qn_wav_open(qn_stream *stream, quern_error *error);

// These two borrow the descriptor of a regular file.
qn_decoder *qn_sound_file_open(int file, quern_error *error);
qn_decoder *qn_ffmpeg_open(int file, const qn_audio_options *options, quern_error *error);

// Programs that write to a pipe cannot go back to a header, so they put a size near 2 or 4 GiB in it.
static inline bool qn_is_placeholder_size(uint64_t size) {
    return (size >= 0x7EFF0000 && size <= 0x80010000) || (size >= 0xFFFF0000 && size <= 0xFFFFFFFF);
}

#define QN_CUT_SHORT "it ends after %.1f s, but should last %.1f s. It is damaged, or was not copied whole"
#define QN_NO_END "it has no proper end, so it may have been cut after %.1f s"

#endif
