// Runs src/audio on floats from standard input, for tests that are not written in C.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audio/cutter.h"
#include "audio/mel.h"

static float samples[QN_WINDOW_SAMPLES];

static bool write_features(uint32_t bin_count, quern_error *error) {
    static float features[QN_MEL_FRAMES * QN_MEL_MAX_BINS];
    qn_mel *mel = qn_mel_create(bin_count, error);
    if (!mel) {
        return false;
    }
    qn_mel_compute(mel, samples, fread(samples, sizeof(float), QN_WINDOW_SAMPLES, stdin), features);
    qn_mel_destroy(mel);
    return fwrite(features, bin_count * sizeof(float), QN_MEL_FRAMES, stdout) == QN_MEL_FRAMES ||
           qn_fail(error, QUERN_ERROR_IO, "cannot write the features");
}

static void print_ready(qn_cutter *cutter) {
    qn_audio_window window;
    while (qn_cutter_next(cutter, &window)) {
        printf("%" PRIu64 " %" PRIu64 "\n", window.start, window.start + window.count);
    }
}

static bool print_windows(quern_error *error) {
    qn_cutter *cutter = qn_cutter_create(error);
    if (!cutter) {
        return false;
    }
    for (size_t count; (count = fread(samples, sizeof(float), QN_WINDOW_SAMPLES, stdin)) > 0;) {
        for (size_t done = 0; done < count;) {
            done += qn_cutter_feed(cutter, samples + done, count - done);
            print_ready(cutter);
        }
    }
    qn_cutter_finish(cutter);
    print_ready(cutter);
    qn_cutter_destroy(cutter);
    return true;
}

int main(int count, char **arguments) {
    quern_error error = {.message = "usage: analyse_audio mel BINS   the features\n"
                                    "       analyse_audio windows    the first sample and the end of each"};
    bool is_done = false;
    if (count == 3 && strcmp(arguments[1], "mel") == 0) {
        is_done = write_features((uint32_t)strtoul(arguments[2], NULL, 10), &error);
    } else if (count == 2 && strcmp(arguments[1], "windows") == 0) {
        is_done = print_windows(&error);
    }
    if (!is_done) {
        (void)fprintf(stderr, "%s\n", error.message);
    }
    return !is_done;
}
