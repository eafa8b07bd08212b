// Energy against the noise floor, in four bands, so that speech shows wherever the noise leaves room for it.
#include "audio/activity.h"

#include <assert.h>
#include <string.h>

#include "audio/spectrum.h"
#include "base/alloc.h"

enum {
    SMOOTHING = 4,     // ticks on each side that a level is the mean of
    CLICK = 2,         // the loudest ticks among those are left out, so that a click is not activity
    FLOOR_REACH = 150, // ticks on each side in which the floor is sought: speech dips many times in 3 s
    HISTORY = 512,     // ticks kept
    OVERLAP = QN_SPECTRUM_SAMPLES - QN_TICK_SAMPLES,
};

static_assert(QN_ACTIVITY_DELAY == SMOOTHING + FLOOR_REACH, "a verdict needs the levels of all its reach");
static_assert(HISTORY > QN_ACTIVITY_DELAY + FLOOR_REACH, "and so does the other side");

// In spectral lines. Noise varies more in a narrow band, so the rise that counts as activity is greater there.
static const struct {
    int first;
    int end;
    float rise;
} bands[QN_ACTIVITY_BANDS] = {
    {4, 16, 3.2F},   // 160 to 640 Hz, by 5 dB
    {16, 36, 2.3F},  // to 1,440 Hz
    {36, 72, 1.9F},  // to 2,880 Hz
    {72, 150, 1.7F}, // to 6 kHz, by 2.3 dB
};

// The power in a line of white noise whose RMS is one step of 16 bits. The squares of the Hann window add up to 150.
static const float SILENT_LINE = 150.0F / (32768.0F * 32768.0F);

struct qn_activity {
    qn_spectrum *spectrum;
    float samples[QN_SPECTRUM_SAMPLES]; // the newest
    unsigned newest;                    // the rings' index, which may wrap
    qn_tick ticks[HISTORY];
    float levels[HISTORY][QN_ACTIVITY_BANDS]; // smoothed energy
};

static float silent_energy(int band) {
    return SILENT_LINE * (float)(bands[band].end - bands[band].first);
}

static qn_tick measure(const float power[QN_SPECTRUM_LINES]) {
    qn_tick tick = {.is_silent = true};
    for (int band = 0; band < QN_ACTIVITY_BANDS; band++) {
        float energy = 0;
        for (int line = bands[band].first; line < bands[band].end; line++) {
            energy += power[line];
        }
        bool is_heard = energy > silent_energy(band);
        tick.energy[band] = is_heard ? energy : silent_energy(band);
        tick.is_silent = tick.is_silent && !is_heard;
    }
    return tick;
}

// Sets the level of the tick at `centre`.
static void smooth(qn_activity *activity, unsigned centre) {
    for (int band = 0; band < QN_ACTIVITY_BANDS; band++) {
        float loudest[CLICK] = {0};
        float sum = 0;
        for (unsigned i = 0; i <= 2 * SMOOTHING; i++) {
            float energy = activity->ticks[(centre - SMOOTHING + i) % HISTORY].energy[band];
            for (int rank = 0; rank < CLICK; rank++) {
                float held = loudest[rank];
                loudest[rank] = energy > held ? energy : held;
                energy = energy > held ? held : energy;
            }
            sum += energy;
        }
        activity->levels[centre % HISTORY][band] = sum / (2 * SMOOTHING + 1 - CLICK);
    }
}

static void fill_with_silence(qn_activity *activity) {
    static const float no_power[QN_SPECTRUM_LINES];
    for (unsigned i = 0; i < HISTORY; i++) {
        activity->ticks[i] = measure(no_power);
    }
    for (unsigned i = 0; i < HISTORY; i++) {
        smooth(activity, i);
    }
}

qn_activity *qn_activity_create(quern_error *error) {
    qn_activity *activity = qn_alloc(1, sizeof *activity, error);
    if (!activity) {
        return NULL;
    }
    activity->spectrum = qn_spectrum_create(error);
    if (!activity->spectrum) {
        qn_free(activity);
        return NULL;
    }
    fill_with_silence(activity);
    return activity;
}

void qn_activity_destroy(qn_activity *activity) {
    if (activity) {
        qn_spectrum_destroy(activity->spectrum);
        qn_free(activity);
    }
}

static void find_lowest(const qn_activity *activity, unsigned first, float lowest[QN_ACTIVITY_BANDS]) {
    memcpy(lowest, activity->levels[first % HISTORY], sizeof activity->levels[0]);
    for (unsigned i = 1; i <= FLOOR_REACH; i++) {
        const float *levels = activity->levels[(first + i) % HISTORY];
        for (int band = 0; band < QN_ACTIVITY_BANDS; band++) {
            lowest[band] = levels[band] < lowest[band] ? levels[band] : lowest[band];
        }
    }
}

// A sound must stand above the lowest level both before and after it. So a fan that starts or stops is not activity.
static bool is_active(const qn_activity *activity, unsigned at) {
    float before[QN_ACTIVITY_BANDS];
    float after[QN_ACTIVITY_BANDS];
    find_lowest(activity, at - FLOOR_REACH, before);
    find_lowest(activity, at, after);

    for (int band = 0; band < QN_ACTIVITY_BANDS; band++) {
        float noise_floor = before[band] > after[band] ? before[band] : after[band];
        if (activity->levels[at % HISTORY][band] > noise_floor * bands[band].rise) {
            return true;
        }
    }
    return false;
}

qn_tick qn_activity_push(qn_activity *activity, const float samples[QN_TICK_SAMPLES]) {
    float power[QN_SPECTRUM_LINES];
    memcpy(activity->samples, activity->samples + QN_TICK_SAMPLES, OVERLAP * sizeof(float));
    memcpy(activity->samples + OVERLAP, samples, QN_TICK_SAMPLES * sizeof(float));
    qn_spectrum_compute(activity->spectrum, activity->samples, power);

    activity->newest++;
    activity->ticks[activity->newest % HISTORY] = measure(power);
    smooth(activity, activity->newest - SMOOTHING);

    unsigned judged = activity->newest - QN_ACTIVITY_DELAY;
    qn_tick tick = activity->ticks[judged % HISTORY];
    tick.is_active = !tick.is_silent && is_active(activity, judged);
    return tick;
}
