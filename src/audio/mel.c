// Log-mel features: a bank of triangular filters over each frame's spectrum, then a logarithm with a floor.
#include "audio/mel.h"

#include <assert.h>
#include <math.h>

#include "base/alloc.h"

enum {
    HALF_FRAME = QN_SPECTRUM_SAMPLES / 2, // a frame is centred on its position
    GROUP = 8,                            // frames filtered abreast, so that a vector lane owns a frame
};

static const float LEAST_POWER = 1e-10F;
static const float DYNAMIC_RANGE = 1e-8F; // 80 dB

// A triangle covers a few lines, so only those from its first weight to its last are multiplied.
typedef struct filter {
    uint32_t first;
    uint32_t end;
    float weights[QN_SPECTRUM_LINES];
} filter;

struct qn_mel {
    qn_spectrum *spectrum;
    uint32_t bin_count;
    filter filters[]; // [bin_count]
};

// Slaney's scale is linear up to 1 kHz, which is 15 mels. Above, 27 mels multiply the frequency by 6.4.
static double hertz_of(double mels) {
    return mels < 15 ? mels * 1000 / 15 : 1000 * pow(6.4, (mels - 15) / 27);
}

// Each triangle reaches from the peak of one neighbour to that of the other, and has an area of 1.
static void compute_weights(uint32_t bin, uint32_t bin_count, float *weights) {
    double highest = 15 + 27 * log(QUERN_SAMPLE_RATE / 2000.0) / log(6.4);
    double step = highest / (bin_count + 1);
    double low = hertz_of(step * bin);
    double peak = hertz_of(step * (bin + 1));
    double high = hertz_of(step * (bin + 2));

    for (int line = 0; line < QN_SPECTRUM_LINES; line++) {
        double hertz = (double)line * QUERN_SAMPLE_RATE / QN_SPECTRUM_SAMPLES;
        double height = fmin((hertz - low) / (peak - low), (high - hertz) / (high - peak));
        weights[line] = (float)(fmax(height, 0) * 2 / (high - low));
    }
}

static void find_extent(filter *triangle) {
    for (uint32_t line = 0; line < QN_SPECTRUM_LINES; line++) {
        if (triangle->weights[line] > 0) {
            triangle->first = triangle->end == 0 ? line : triangle->first;
            triangle->end = line + 1;
        }
    }
}

qn_mel *qn_mel_create(uint32_t bin_count, quern_error *error) {
    if (bin_count == 0 || bin_count > QN_MEL_MAX_BINS) {
        qn_error_set(error, QUERN_ERROR_LIMIT, "the model has %u mel bins, but there must be 1 to %d", bin_count,
                     QN_MEL_MAX_BINS);
        return NULL;
    }

    qn_mel *mel = qn_alloc(1, sizeof *mel + bin_count * sizeof(filter), error);
    if (!mel) {
        return NULL;
    }
    mel->bin_count = bin_count;
    mel->spectrum = qn_spectrum_create(error);
    if (!mel->spectrum) {
        qn_mel_destroy(mel);
        return NULL;
    }

    for (uint32_t bin = 0; bin < bin_count; bin++) {
        compute_weights(bin, bin_count, mel->filters[bin].weights);
        find_extent(&mel->filters[bin]);
    }
    return mel;
}

void qn_mel_destroy(qn_mel *mel) {
    if (mel) {
        qn_spectrum_destroy(mel->spectrum);
        qn_free(mel);
    }
}

// The samples of a frame, in place if it has them all. The window, with its silence, is mirrored at both ends.
static const float *frame_samples(const float *samples, size_t count, size_t frame, float *copy) {
    ptrdiff_t first = (ptrdiff_t)(frame * QN_MEL_HOP) - HALF_FRAME;
    if (first >= 0 && (size_t)first + QN_SPECTRUM_SAMPLES <= count) {
        return samples + first;
    }

    for (ptrdiff_t i = 0; i < QN_SPECTRUM_SAMPLES; i++) {
        ptrdiff_t at = first + i < 0 ? -(first + i) : first + i;
        if (at >= QN_WINDOW_SAMPLES) {
            at = 2 * (QN_WINDOW_SAMPLES - 1) - at;
        }
        copy[i] = (size_t)at < count ? samples[at] : 0;
    }
    return copy;
}

// Writes the power in each bin of GROUP frames to `rows`, and keeps the greatest so far of each lane in `loudest`.
static void filter_group(qn_mel *mel, const float *samples, size_t count, size_t first_frame, float *rows,
                         float loudest[GROUP]) {
    float lines[QN_SPECTRUM_LINES][GROUP];
    for (size_t lane = 0; lane < GROUP; lane++) {
        float copy[QN_SPECTRUM_SAMPLES];
        float power[QN_SPECTRUM_LINES];
        qn_spectrum_compute(mel->spectrum, frame_samples(samples, count, first_frame + lane, copy), power);
        for (size_t line = 0; line < QN_SPECTRUM_LINES; line++) {
            lines[line][lane] = power[line];
        }
    }

    for (size_t bin = 0; bin < mel->bin_count; bin++) {
        const filter *triangle = &mel->filters[bin];
        float sums[GROUP] = {0};
        for (size_t line = triangle->first; line < triangle->end; line++) {
            for (size_t lane = 0; lane < GROUP; lane++) {
                sums[lane] += triangle->weights[line] * lines[line][lane];
            }
        }
        for (size_t lane = 0; lane < GROUP; lane++) {
            rows[lane * mel->bin_count + bin] = sums[lane];
            loudest[lane] = sums[lane] > loudest[lane] ? sums[lane] : loudest[lane];
        }
    }
}

// (log10(power) + 4) / 4
static float feature_of(float power) {
    return logf(power) * (float)(M_LOG10E / 4) + 1;
}

void qn_mel_compute(qn_mel *mel, const float *samples, size_t count, float *features) {
    static_assert(QN_MEL_FRAMES % GROUP == 0, "the last group ends with the window");
    assert(count <= QN_WINDOW_SAMPLES);

    float loudest[GROUP] = {0};
    size_t frame = 0;
    for (; frame < QN_MEL_FRAMES && frame * QN_MEL_HOP < count + HALF_FRAME; frame += GROUP) {
        filter_group(mel, samples, count, frame, features + frame * mel->bin_count, loudest);
    }

    float least = LEAST_POWER;
    for (size_t lane = 0; lane < GROUP; lane++) {
        least = fmaxf(least, loudest[lane] * DYNAMIC_RANGE);
    }

    size_t heard = frame * mel->bin_count;
    for (size_t i = 0; i < heard; i++) {
        features[i] = feature_of(features[i] > least ? features[i] : least);
    }
    float silence = feature_of(least);
    for (size_t i = heard; i < (size_t)QN_MEL_FRAMES * mel->bin_count; i++) {
        features[i] = silence;
    }
}
