// The arguments of `quern transcribe`: which is the model, which are recordings, and where each transcript goes.
#ifndef CLI_RECORDINGS_H
#define CLI_RECORDINGS_H

#include "audio/transcript.h"
#include "settings.h"

typedef struct cli_recording {
    char *path;   // "-" is standard input
    char *output; // NULL for standard output
} cli_recording;

typedef struct cli_recordings {
    const char *model; // NULL if none is named
    qn_transcript_format format;
    const char *folder; // of the outputs, if -o names one. It may not exist yet
    cli_recording *items;
    size_t count;
    size_t capacity;
} cli_recordings;

// A folder stands for the audio and video files in it. No two outputs are the same, and none is an input. Nothing is
// written. Release the list whether or not this succeeds.
bool cli_recordings_list(cli_recordings *list, const cli_settings *settings, quern_error *error);

void cli_recordings_release(cli_recordings *list);

#endif
