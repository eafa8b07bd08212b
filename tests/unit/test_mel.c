// Log-mel features. tests/reference/test_mel_features.py compares all their values with transformers'.
#include <math.h>
#include <string.h>

#include "audio/mel.h"
#include "base/alloc.h"
#include "support/testing.h"

enum {
    BINS = 80
};

static float samples[QN_WINDOW_SAMPLES];
static float features[QN_MEL_FRAMES * BINS];

// A tone of amplitude 1 on a spectral line has the magnitude 400 / 4 there, under a Hann window, and half of that on
// each neighbour. Of OpenAI's filters, number 26 then has the most power.
static void a_tone_has_its_power_and_the_rest_lies_80_db_lower(void **state) {
    (void)state;
    const size_t bin = 26;
    const double peak = 1.59017;
    for (int i = 0; i < QUERN_SAMPLE_RATE; i++) {
        samples[i] = (float)cos(2 * M_PI * 1000 * i / QUERN_SAMPLE_RATE);
    }

    qn_mel *mel = qn_mel_create(BINS, NULL);
    qn_mel_compute(mel, samples, QUERN_SAMPLE_RATE, features);
    assert_float_equal(features[bin], peak, 1e-4); // the mirror continues a cosine
    assert_float_equal(features[50 * BINS + bin], peak, 1e-4);
    assert_float_equal(features[50 * BINS], peak - 2, 1e-4);
    assert_float_equal(features[(QN_MEL_FRAMES - 1) * BINS + bin], peak - 2, 1e-4);
    qn_mel_destroy(mel);
}

static void a_short_window_equals_one_filled_with_silence_and_allocates_nothing(void **state) {
    (void)state;
    static float padded[QN_MEL_FRAMES * BINS];
    static const size_t counts[] = {QN_WINDOW_SAMPLES - 1, 5000, 1081, 1080, 1, 0};
    for (size_t i = 0; i < QN_WINDOW_SAMPLES; i++) {
        samples[i] = (float)(i * i % 1009 + 1) / 1009;
    }

    qn_mel *mel = qn_mel_create(BINS, NULL);
    uint64_t allocations = qn_allocation_count();
    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++) {
        qn_mel_compute(mel, samples, counts[i], features);
        memset(samples + counts[i], 0, (QN_WINDOW_SAMPLES - counts[i]) * sizeof(float));
        qn_mel_compute(mel, samples, QN_WINDOW_SAMPLES, padded);
        assert_memory_equal(features, padded, sizeof padded);
    }
    assert_float_equal(features[0], -1.5, 1e-6);
    assert_int_equal(qn_allocation_count(), allocations);
    qn_mel_destroy(mel);
}

static void bad_bin_counts_and_samples_are_refused(void **state) {
    (void)state;
    quern_error error;
    assert_refused(qn_mel_create(0, &error), &error, "0 mel bins");
    assert_refused(qn_mel_create(QN_MEL_MAX_BINS + 1, &error), &error, "1 to 256");

    assert_true(qn_check_samples((float[]){-1, 2147483648.0F}, 2, &error));
    assert_refused(qn_check_samples((float[]){0, NAN}, 2, &error), &error, "sample 1 is");
    assert_refused(qn_check_samples((float[]){-1e30F}, 1, &error), &error, "sample 0 is");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tone_has_its_power_and_the_rest_lies_80_db_lower),
        cmocka_unit_test(a_short_window_equals_one_filled_with_silence_and_allocates_nothing),
        cmocka_unit_test(bad_bin_counts_and_samples_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
