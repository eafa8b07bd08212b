// Keeps step times. Noise only ever lengthens a step, so a shorter time is believed sooner than a longer one.
#include "engine/speculation/step_costs.h"

#include <math.h>
#include <stdbool.h>

enum {
    TRUSTED_SAMPLES = 2
};

// What a further row is taken to cost, as a part of a plain step, until one is timed. Hopeful, so that one is.
static const double guessed_row_cost = 0.1;

static bool is_fresh(const qn_step_costs *costs, const qn_step_cost *cost) {
    return cost->samples > 0 && costs->steps - cost->last_step < QN_STEP_COST_LIFE;
}

static bool is_known(const qn_step_costs *costs, uint32_t rows) {
    return is_fresh(costs, &costs->by_rows[rows]) && costs->by_rows[rows].samples >= TRUSTED_SAMPLES;
}

void qn_step_costs_add(qn_step_costs *costs, uint32_t rows, uint64_t time) {
    costs->steps++;
    if (rows > QN_MOST_VERIFIED_ROWS) {
        return;
    }

    qn_step_cost *cost = &costs->by_rows[rows];
    double sample = fmax((double)time, 1);
    if (!is_fresh(costs, cost)) {
        *cost = (qn_step_cost){.time = sample, .samples = 1};
    } else if (cost->samples < TRUSTED_SAMPLES) {
        cost->time = fmin(cost->time, sample);
        cost->samples++;
    } else if (sample < cost->time) {
        cost->time += (sample - cost->time) / 2;
    } else {
        cost->time += (fmin(sample, 2 * cost->time) - cost->time) / 8;
    }
    cost->last_step = costs->steps;
}

// A time that is not known lies on the line between its known neighbours, or goes on as those below it rise.
double qn_step_costs_ratio(const qn_step_costs *costs, uint32_t plain_rows, uint32_t rows) {
    if (!is_known(costs, plain_rows)) {
        return 0;
    }

    uint32_t below = rows;
    while (!is_known(costs, below)) {
        below--;
    }
    uint32_t above = rows + 1;
    while (above <= QN_MOST_VERIFIED_ROWS && !is_known(costs, above)) {
        above++;
    }

    double plain = costs->by_rows[plain_rows].time;
    double ratio = costs->by_rows[below].time / plain;
    double slope = guessed_row_cost;
    if (above <= QN_MOST_VERIFIED_ROWS) {
        slope = (costs->by_rows[above].time / plain - ratio) / (above - below);
    } else if (below > plain_rows) {
        slope = fmax(ratio - 1, 0) / (below - plain_rows);
    }
    return fmax(ratio + slope * (rows - below), 1);
}
