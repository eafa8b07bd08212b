// How long a decode step takes by its rows, as the engine has seen it. That differs widely between processors, tensor
// types and depths, so nothing but a first guess is assumed.
#ifndef QN_ENGINE_SPECULATION_STEP_COSTS_H
#define QN_ENGINE_SPECULATION_STEP_COSTS_H

#include <stdint.h>

enum {
    QN_MOST_VERIFIED_ROWS = 16, // in a step with drafts: what the decode plan holds
    QN_STEP_COST_LIFE = 128,    // steps. A time that no step has renewed for so long is forgotten
};

typedef struct qn_step_cost {
    double time;
    uint32_t samples;
    uint64_t last_step;
} qn_step_cost;

// A zeroed one knows nothing.
typedef struct qn_step_costs {
    qn_step_cost by_rows[QN_MOST_VERIFIED_ROWS + 1];
    uint64_t steps;
} qn_step_costs;

void qn_step_costs_add(qn_step_costs *costs, uint32_t rows, uint64_t time);

// The time of a step of `rows` rows over that of a step of `plain_rows`, which are fewer. 0 while the latter is
// unknown.
double qn_step_costs_ratio(const qn_step_costs *costs, uint32_t plain_rows, uint32_t rows);

#endif
