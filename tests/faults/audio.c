// The scenarios of the audio reader. The setting "recording" names the file.
#include <unistd.h>

#include "audio/reader.h"
#include "base/file.h"
#include "faults/work.h"
#include "support/testing.h"

static int pipe_ends[2];

static const char *path_of(const work *self) {
    return json_object_get_string(qn_json_member(self->settings, "recording"));
}

static bool read_all(work *self, qn_audio_reader *reader, quern_error *error) {
    static float samples[4 * QUERN_SAMPLE_RATE];
    size_t total = 0;
    bool is_well = reader != NULL;
    for (size_t count = 1; is_well && count > 0; total += count) {
        assert_true(total <= 3 * QUERN_SAMPLE_RATE);
        is_well = qn_audio_read(reader, samples + total, QUERN_SAMPLE_RATE, &count, error);
    }
    qn_audio_close(reader);
    if (is_well) {
        work_note_bytes(self->results[0], samples, total * sizeof *samples);
    }
    return is_well;
}

static bool read_file(work *self, quern_error *error) {
    return read_all(self, qn_audio_open(path_of(self), NULL, error), error);
}

// The file must fit in a pipe's buffer.
static bool fill_pipe(work *self, quern_error *error) {
    qn_bytes file = {0};
    bool is_full = qn_file_read_whole(path_of(self), 60000, &file, error) && pipe(pipe_ends) == 0 &&
                   write(pipe_ends[1], file.data, file.size) == (ssize_t)file.size && close(pipe_ends[1]) == 0;
    qn_bytes_release(&file);
    return is_full;
}

static bool read_pipe(work *self, quern_error *error) {
    bool is_well = read_all(self, qn_audio_open_descriptor(pipe_ends[0], "a pipe", NULL, error), error);
    (void)close(pipe_ends[0]);
    return is_well;
}

const scenario audio_scenarios[] = {
    {"audio-file", NULL, read_file, NULL, false},
    {"audio-pipe", fill_pipe, read_pipe, NULL, false},
    {NULL, NULL, NULL, NULL, false},
};
