// What ffmpeg says on standard error, under `-loglevel level+info`. Its exit status is 0 even for a file that is cut.
#ifndef QN_AUDIO_FFMPEG_LOG_H
#define QN_AUDIO_FFMPEG_LOG_H

#include "audio/decoding/stream.h"

enum {
    QN_FFMPEG_LINE_SIZE = 200 // the rest of a line is dropped
};

typedef struct qn_ffmpeg_log {
    qn_side_pipe pipe;
    double duration;   // seconds; negative until it is told
    bool is_unknown;   // the format
    bool has_no_sound; // no audio stream
    bool is_cut;       // the file ends early
    bool has_corrupt_packet;
    char complaint[QN_FFMPEG_LINE_SIZE]; // the first error, or the first since it began to decode; printable ASCII
    char line[QN_FFMPEG_LINE_SIZE];
    size_t line_length;
} qn_ffmpeg_log;

// The log owns `descriptor`.
void qn_ffmpeg_log_init(qn_ffmpeg_log *log, int descriptor);

#endif
