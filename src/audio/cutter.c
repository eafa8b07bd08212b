// Gathers active ticks into windows. Each decision is made as a tick is judged, so the caller's chunks play no part.
#include "audio/cutter.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "audio/activity.h"
#include "base/alloc.h"

// In ticks.
enum {
    SECOND = QUERN_SAMPLE_RATE / QN_TICK_SAMPLES,
    WINDOW = QN_WINDOW_SAMPLES / QN_TICK_SAMPLES,
    MARGIN = SECOND / 2,     // kept on each side of activity, for the weak starts and ends of words
    LONG_PAUSE = 5 * SECOND, // ends a window. Shorter ones stay inside, since every window costs as much as a full one
    EARLIEST_CUT = 15 * SECOND,
    NEAR = 3,  // a cut should have quiet this far on each side, so that it is in no word,
    WIDE = 12, // and better this far, so that it is between phrases
    CAPACITY = WINDOW + WIDE + QN_ACTIVITY_DELAY + 10 * SECOND, // with room to spare, so that samples seldom move
};

// Decibels that a pause may be louder for each tick that it is later.
static const float LATER_IS_BETTER = 0.8F / SECOND;

// Positions are in ticks from the start of the stream.
struct qn_cutter {
    qn_activity *activity;
    uint64_t fed;      // samples
    uint64_t measured; // ticks given to `activity`, with the silence that follows the stream
    uint64_t origin;   // of both arrays
    uint64_t start;    // no window to come starts earlier
    uint64_t scanned;  // the ticks before it have had their effect
    uint64_t active;   // just past the last active tick that was scanned; a window is open if this is past `start`
    uint64_t cut;      // the end of a window that is ready, or 0
    bool is_finished;
    qn_tick ticks[CAPACITY];
    float samples[CAPACITY * QN_TICK_SAMPLES];
};

qn_cutter *qn_cutter_create(quern_error *error) {
    qn_cutter *cutter = qn_alloc(1, sizeof *cutter, error);
    if (!cutter) {
        return NULL;
    }
    cutter->activity = qn_activity_create(error);
    if (!cutter->activity) {
        qn_free(cutter);
        return NULL;
    }
    return cutter;
}

void qn_cutter_destroy(qn_cutter *cutter) {
    if (cutter) {
        qn_activity_destroy(cutter->activity);
        qn_free(cutter);
    }
}

static const qn_tick *tick_at(const qn_cutter *cutter, uint64_t position) {
    return &cutter->ticks[position - cutter->origin];
}

static float *samples_at(qn_cutter *cutter, uint64_t position) {
    return cutter->samples + (position - cutter->origin) * QN_TICK_SAMPLES;
}

// Decibels within `reach` of a cut, as a mean of the bands: a quiet "s" counts for as much as a vowel.
static float loudness_around(const qn_cutter *cutter, uint64_t cut, unsigned reach) {
    float decibels = 0;
    for (int band = 0; band < QN_ACTIVITY_BANDS; band++) {
        float sum = 0;
        for (uint64_t at = cut - reach; at < cut + reach; at++) {
            sum += tick_at(cutter, at)->energy[band];
        }
        decibels += 10 * log10f(sum);
    }
    return decibels / QN_ACTIVITY_BANDS;
}

// Where to end a full window. It goes by loudness and not by activity, because under music every tick is active.
static uint64_t find_best_pause(const qn_cutter *cutter) {
    uint64_t best = cutter->start + WINDOW;
    float lowest = INFINITY;
    for (unsigned length = EARLIEST_CUT; length <= WINDOW; length++) {
        uint64_t cut = cutter->start + length;
        float loudness = (loudness_around(cutter, cut, NEAR) + loudness_around(cutter, cut, WIDE)) / 2;
        float cost = loudness - LATER_IS_BETTER * (float)length;
        if (cost < lowest) {
            lowest = cost;
            best = cut;
        }
    }
    return best;
}

// Readies the open window, to end at `limit` or a margin after its last activity.
static void close_window(qn_cutter *cutter, uint64_t limit) {
    uint64_t active = limit;
    while (!tick_at(cutter, active - 1)->is_active) {
        active--;
    }
    cutter->cut = active + MARGIN < limit ? active + MARGIN : limit;
}

static void scan_tick(qn_cutter *cutter) {
    const qn_tick *tick = tick_at(cutter, cutter->scanned++);
    if (tick->is_active) {
        cutter->active = cutter->scanned;
    }

    if (cutter->active <= cutter->start) {
        // A margin never begins with silence, so silence put before a stream only moves its windows.
        while (cutter->start < cutter->scanned &&
               (cutter->start + MARGIN < cutter->scanned || tick_at(cutter, cutter->start)->is_silent)) {
            cutter->start++;
        }
    } else if (cutter->scanned - cutter->start == WINDOW + WIDE) {
        uint64_t limit = cutter->start + WINDOW;
        bool fits = cutter->active + (tick_at(cutter, limit + 1)->is_silent ? 0 : MARGIN) <= limit;
        close_window(cutter, fits ? limit : find_best_pause(cutter));
    } else if (cutter->scanned - cutter->active == LONG_PAUSE) {
        close_window(cutter, cutter->scanned);
    }
}

// Scans the ticks that have been judged, until a window is ready.
static void scan(qn_cutter *cutter) {
    while (cutter->cut == 0 && cutter->scanned + QN_ACTIVITY_DELAY < cutter->measured) {
        scan_tick(cutter);
    }
}

// Makes room for the tick that is to be measured next.
static void make_room(qn_cutter *cutter) {
    if (cutter->measured - cutter->origin < CAPACITY) {
        return;
    }
    size_t kept = (size_t)(cutter->measured - cutter->start);
    assert(kept < CAPACITY);
    memmove(cutter->ticks, tick_at(cutter, cutter->start), kept * sizeof(qn_tick));
    memmove(cutter->samples, samples_at(cutter, cutter->start), kept * QN_TICK_SAMPLES * sizeof(float));
    cutter->origin = cutter->start;
}

static void measure_tick(qn_cutter *cutter) {
    qn_tick judged = qn_activity_push(cutter->activity, samples_at(cutter, cutter->measured));
    if (cutter->measured >= QN_ACTIVITY_DELAY) {
        cutter->ticks[cutter->measured - QN_ACTIVITY_DELAY - cutter->origin] = judged;
    }
    cutter->measured++;
    scan(cutter);
}

size_t qn_cutter_feed(qn_cutter *cutter, const float *samples, size_t count) {
    assert(!cutter->is_finished);
    size_t taken = 0;
    while (cutter->cut == 0 && taken < count) {
        size_t filled = cutter->fed % QN_TICK_SAMPLES;
        size_t part = count - taken < QN_TICK_SAMPLES - filled ? count - taken : QN_TICK_SAMPLES - filled;
        make_room(cutter);
        memcpy(samples_at(cutter, cutter->measured) + filled, samples + taken, part * sizeof(float));
        taken += part;
        cutter->fed += part;
        if (filled + part == QN_TICK_SAMPLES) {
            measure_tick(cutter);
        }
    }
    return taken;
}

void qn_cutter_finish(qn_cutter *cutter) {
    cutter->is_finished = true;
}

// The end of a stream is the same as silence that goes on for ever.
static void run_out(qn_cutter *cutter) {
    while (cutter->cut == 0 && cutter->start * QN_TICK_SAMPLES < cutter->fed) {
        size_t filled = cutter->measured == cutter->fed / QN_TICK_SAMPLES ? cutter->fed % QN_TICK_SAMPLES : 0;
        make_room(cutter);
        memset(samples_at(cutter, cutter->measured) + filled, 0, (QN_TICK_SAMPLES - filled) * sizeof(float));
        measure_tick(cutter);
    }
}

// The samples of the window that is ready, less any silence at its end.
static size_t window_length(qn_cutter *cutter) {
    uint64_t end = cutter->cut;
    while (tick_at(cutter, end - 1)->is_silent && tick_at(cutter, end - 2)->is_silent) {
        end--;
    }

    const float *samples = samples_at(cutter, cutter->start);
    size_t count = (size_t)(end - cutter->start) * QN_TICK_SAMPLES;
    while (count > 0 && samples[count - 1] == 0) {
        count--;
    }
    return count;
}

bool qn_cutter_next(qn_cutter *cutter, qn_audio_window *window) {
    for (;;) {
        if (cutter->is_finished) {
            run_out(cutter);
        }
        if (cutter->cut == 0) {
            return false;
        }
        *window = (qn_audio_window){
            .samples = samples_at(cutter, cutter->start),
            .count = window_length(cutter),
            .start = cutter->start * QN_TICK_SAMPLES,
        };

        // What followed the cut is scanned again, for the next window.
        cutter->start = cutter->scanned = cutter->active = cutter->cut;
        cutter->cut = 0;
        scan(cutter);
        if (window->count > 0) {
            return true;
        }
    }
}
