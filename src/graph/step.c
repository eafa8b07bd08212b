// Filling the data of a step.
#include "graph/step.h"

#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

static uint64_t page_capacity(const qn_step_limits *limits) {
    return limits->sequences * qn_divide_up(limits->positions, QN_PAGE_POSITIONS);
}

qn_step *qn_step_create(const qn_step_limits *limits, quern_error *error) {
    uint64_t bytes = sizeof(qn_step) + limits->rows[QN_AXIS_TOKENS] * sizeof(qn_step_row) +
                     limits->rows[QN_AXIS_LOGITS] * sizeof(uint32_t) + limits->sequences * sizeof(qn_step_sequence) +
                     page_capacity(limits) * sizeof(uint32_t);
    qn_step *step = qn_alloc(1, bytes, error);
    if (step) {
        step->limits = *limits;
    }
    return step;
}

void qn_step_destroy(qn_step *step) {
    qn_free(step);
}

void qn_step_clear(qn_step *step) {
    *step = (qn_step){.limits = step->limits};
}

void qn_step_add(qn_step *step, const int32_t *tokens, uint32_t count, uint32_t position, const uint32_t *pages,
                 uint32_t logit_count) {
    uint32_t first_row = step->live[QN_AXIS_TOKENS];
    uint32_t page_count = (uint32_t)qn_divide_up(position + count, QN_PAGE_POSITIONS);
    assert(count > 0 && logit_count <= count && position + count <= step->limits.positions);
    assert(first_row + count <= step->limits.rows[QN_AXIS_TOKENS]);
    assert(step->live[QN_AXIS_LOGITS] + logit_count <= step->limits.rows[QN_AXIS_LOGITS]);
    assert(step->sequence_count < step->limits.sequences);

    qn_step_row *rows = (qn_step_row *)qn_step_rows(step) + first_row;
    for (uint32_t i = 0; i < count; i++) {
        rows[i] = (qn_step_row){(uint32_t)tokens[i], position + i, pages[(position + i) / QN_PAGE_POSITIONS]};
    }
    step->live[QN_AXIS_TOKENS] += count;

    uint32_t *logit_rows = (uint32_t *)qn_step_logit_rows(step);
    for (uint32_t i = count - logit_count; i < count; i++) {
        logit_rows[step->live[QN_AXIS_LOGITS]++] = first_row + i;
    }

    qn_step_sequence *sequences = (qn_step_sequence *)qn_step_sequences(step);
    sequences[step->sequence_count++] = (qn_step_sequence){first_row, count, position, step->page_count};

    memcpy((uint32_t *)qn_step_pages(step) + step->page_count, pages, page_count * sizeof *pages);
    step->page_count += page_count;
}
