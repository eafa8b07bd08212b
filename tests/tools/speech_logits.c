// Runs a speech model from given features, for tests that are not written in C.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "support/speech_run.h"

static void write_floats(const char *prefix, const char *ending, const float *values, size_t count) {
    char path[TEST_PATH_SIZE];
    qn_print(path, sizeof path, "%s.%s", prefix, ending);
    test_write_file(path, values, count * sizeof *values);
}

static qn_bytes read_file(const char *prefix, const char *ending) {
    char path[TEST_PATH_SIZE];
    qn_print(path, sizeof path, "%s.%s", prefix, ending);
    quern_error error;
    qn_bytes bytes = {0};
    if (!qn_file_read_whole(path, UINT32_MAX, &bytes, &error)) {
        (void)fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
    return bytes;
}

int main(int count, char **arguments) {
    if (count != 4 && count != 5) {
        (void)fputs("usage: speech_logits MODEL PREFIX DEVICE [QUANT]\n"
                    "Reads PREFIX.features, as floats [frames, mel bins], and PREFIX.tokens, as 32-bit integers.\n"
                    "Writes PREFIX.logits and PREFIX.maps, as floats with a row for each token.\n",
                    stderr);
        return 2;
    }

    qn_bytes features = read_file(arguments[2], "features");
    qn_bytes tokens = read_file(arguments[2], "tokens");
    speech_run run = {
        .path = arguments[1],
        .device = arguments[3],
        .quant = count == 5 ? arguments[4] : NULL,
        .features = (const float *)features.data,
        .feature_count = features.size / sizeof(float),
        .tokens = (const int32_t *)tokens.data,
        .token_count = (uint32_t)(tokens.size / sizeof(int32_t)),
    };
    speech_outcome outcome;
    quern_error error;
    bool ran = speech_run_model(&run, &outcome, &error);
    if (ran) {
        write_floats(arguments[2], "logits", outcome.logits, (size_t)run.token_count * outcome.vocabulary);
        write_floats(arguments[2], "maps", outcome.maps, (size_t)run.token_count * outcome.map_width);
    } else {
        (void)fprintf(stderr, "%s\n", error.message);
    }

    speech_outcome_release(&outcome);
    qn_bytes_release(&features);
    qn_bytes_release(&tokens);
    return !ran;
}
