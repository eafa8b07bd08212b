// Compares the power of short spans with that of their surroundings.
#include "audio/pause.h"

#include "base/checked.h"

enum {
    HALF_PAUSE = QUERN_SAMPLE_RATE / 10,
    REACH = QUERN_SAMPLE_RATE,
    QUIETER = 32, // times, in power
};

static double power_around(const float *samples, size_t count, size_t middle, size_t half) {
    size_t first = middle - qn_min(middle, half);
    size_t end = qn_min(middle + half, count);
    double sum = 0;
    for (size_t at = first; at < end; at++) {
        sum += (double)samples[at] * samples[at];
    }
    return first < end ? sum / (double)(end - first) : 0;
}

size_t qn_nearest_pause(const float *samples, size_t count, size_t at) {
    double loudest = power_around(samples, count, at, REACH) / QUIETER;
    for (size_t distance = 0; distance <= REACH; distance += QN_TICK_SAMPLES) {
        if (distance <= at && power_around(samples, count, at - distance, HALF_PAUSE) <= loudest) {
            return at - distance;
        }
        if (at + distance <= count && power_around(samples, count, at + distance, HALF_PAUSE) <= loudest) {
            return at + distance;
        }
    }
    return at;
}
