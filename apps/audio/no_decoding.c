// The reader of a build with QUERN_AUDIO_FILES=OFF.
#include "audio/reader.h"
#include "audio/support.h"

static bool refuse(const char *name, quern_error *error) {
    return app_fail(error, QUERN_ERROR_UNSUPPORTED,
                    "%.300s: this program was built with QUERN_AUDIO_FILES=OFF, so it cannot read audio", name);
}

qn_audio_reader *qn_audio_open(const char *path, const qn_audio_options *options, quern_error *error) {
    return qn_audio_open_descriptor(-1, path, options, error);
}

qn_audio_reader *qn_audio_open_descriptor(int descriptor, const char *name, const qn_audio_options *options,
                                          quern_error *error) {
    (void)descriptor;
    (void)options;
    refuse(name, error);
    return NULL;
}

double qn_audio_duration(const qn_audio_reader *reader) {
    (void)reader;
    return -1;
}

bool qn_audio_read(qn_audio_reader *reader, float *samples, size_t capacity, size_t *count, quern_error *error) {
    (void)reader;
    (void)samples;
    (void)capacity;
    *count = 0;
    return refuse("audio", error);
}

void qn_audio_close(qn_audio_reader *reader) {
    (void)reader;
}
