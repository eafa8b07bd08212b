// Goes through the sounds that rise above the background, and stops at the first that is not a tone.
#include "audio/tones.h"

#include <math.h>

enum {
    SHORTEST_TONE = 15, // ticks
    EDGE = 2,           // ticks at each end of a tone, which click
    PITCHES = 2,
    PEAK_REACH = 3,  // spectral lines that a pitch spreads over, to each side
    LOWEST_LINE = 7, // 280 Hz: below it are hum and the pitch of a voice
};

static const float least_rise = 2;
static const float most_impurity = 1e-3F;
static const float silent_energy = QN_TICK_SAMPLES / (32768.0F * 32768.0F);

static float energy_at(const float *samples, size_t tick) {
    float energy = 0;
    for (size_t at = tick * QN_TICK_SAMPLES; at < (tick + 1) * QN_TICK_SAMPLES; at++) {
        energy += samples[at] * samples[at];
    }
    return energy;
}

static float sum_lines(const float power[QN_SPECTRUM_LINES]) {
    float sum = 0;
    for (int line = 0; line < QN_SPECTRUM_LINES; line++) {
        sum += power[line];
    }
    return sum;
}

// Returns its line.
static int remove_peak(float power[QN_SPECTRUM_LINES]) {
    int peak = 0;
    for (int line = 0; line < QN_SPECTRUM_LINES; line++) {
        peak = power[line] > power[peak] ? line : peak;
    }
    for (int line = peak > PEAK_REACH ? peak - PEAK_REACH : 0; line <= peak + PEAK_REACH && line < QN_SPECTRUM_LINES;
         line++) {
        power[line] = 0;
    }
    return peak;
}

static bool is_pure(qn_spectrum *spectrum, const float *samples) {
    float power[QN_SPECTRUM_LINES];
    qn_spectrum_compute(spectrum, samples, power);
    float total = sum_lines(power);
    bool is_high = remove_peak(power) >= LOWEST_LINE;
    for (int pitch = 1; pitch < PITCHES; pitch++) {
        remove_peak(power);
    }
    return is_high && sum_lines(power) < total * most_impurity;
}

static bool is_tone(qn_spectrum *spectrum, const float *samples, size_t first, size_t end) {
    bool is_one = end - first >= SHORTEST_TONE;
    for (size_t tick = first + EDGE; is_one && tick + EDGE + 1 < end; tick++) {
        is_one = is_pure(spectrum, samples + tick * QN_TICK_SAMPLES);
    }
    return is_one;
}

size_t qn_leading_tones(qn_spectrum *spectrum, const float *samples, size_t count) {
    size_t ticks = count / QN_TICK_SAMPLES;
    float background = INFINITY;
    for (size_t tick = 0; tick < ticks; tick++) {
        background = fminf(background, energy_at(samples, tick));
    }
    float loud = least_rise * fmaxf(background, silent_energy);

    size_t skipped = 0;
    for (size_t first = 0, end = 0; first < ticks; first = end + 1) {
        end = first;
        while (end < ticks && energy_at(samples, end) > loud) {
            end++;
        }
        if (end > first && !is_tone(spectrum, samples, first, end)) {
            return skipped;
        }
        skipped = end > first ? end * QN_TICK_SAMPLES : skipped;
    }
    return skipped > 0 && count - skipped < QUERN_SAMPLE_RATE ? count : skipped;
}
