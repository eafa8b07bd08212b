// Writes what apps/audio reads from a file to standard output, as floats, for tests that are not written in C.
// Standard error gets the duration, then any notice or error. SIGUSR1 cancels.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "audio/reader.h"

static volatile sig_atomic_t was_signalled;

static void on_signal(int number) {
    was_signalled = number;
}

static bool is_cancelled(void *context) {
    (void)context;
    return was_signalled != 0;
}

static void print_notice(void *context, const char *line) {
    (void)context;
    (void)fprintf(stderr, "notice: %s\n", line);
}

int main(int count, char **arguments) {
    static float samples[QUERN_SAMPLE_RATE];
    size_t capacity = count == 3 ? strtoul(arguments[2], NULL, 10) : QUERN_SAMPLE_RATE;
    if (count < 2 || capacity == 0 || capacity > QUERN_SAMPLE_RATE) {
        (void)fputs("usage: read_audio FILE [SAMPLES_AT_A_TIME]\n", stderr);
        return 2;
    }
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);

    quern_error error;
    qn_audio_options options = {.notice = print_notice, .cancelled = is_cancelled};
    qn_audio_reader *reader = qn_audio_open(arguments[1], &options, &error);
    bool is_well = reader != NULL;
    if (reader) {
        (void)fprintf(stderr, "duration: %.3f\n", qn_audio_duration(reader));
    }
    for (size_t got = 1; is_well && got > 0;) {
        is_well = qn_audio_read(reader, samples, capacity, &got, &error);
        (void)fwrite(samples, sizeof(float), got, stdout);
        (void)fflush(stdout);
    }

    qn_audio_close(reader);
    if (!is_well) {
        (void)fprintf(stderr, "error: %s\n", error.message);
    }
    return !is_well;
}
