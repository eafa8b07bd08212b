// Filling the data of a step.
#include "graph/step.h"

#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

static uint64_t page_capacity(const qn_step_limits *limits) {
    return qn_divide_up(limits->positions, QN_PAGE_POSITIONS) * limits->sequences * QN_PAGED_STORES;
}

qn_step *qn_step_create(const qn_step_limits *limits, quern_error *error) {
    uint64_t bytes = sizeof(qn_step) + limits->rows[QN_AXIS_TOKENS] * sizeof(qn_step_row) +
                     limits->rows[QN_AXIS_LOGITS] * sizeof(uint32_t) +
                     limits->sequences * sizeof(qn_step_sequence[QN_AXIS_COUNT]) +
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

// Returns where it starts.
static uint32_t add_page_table(qn_step *step, const uint32_t *pages, uint32_t length) {
    uint32_t first = step->page_count;
    if (pages) {
        step->page_count += (uint32_t)qn_divide_up(length, QN_PAGE_POSITIONS);
        memcpy((uint32_t *)qn_step_pages(step) + first, pages, (step->page_count - first) * sizeof *pages);
    }
    return first;
}

static void add_logit_rows(qn_step *step, qn_step_sequence sequence, uint32_t count) {
    uint32_t skipped = sequence.row_count - count;
    uint32_t *logit_rows = (uint32_t *)qn_step_logit_rows(step) + step->live[QN_AXIS_LOGITS];
    for (uint32_t i = 0; i < count; i++) {
        logit_rows[i] = sequence.first_row + skipped + i;
    }

    sequence.first_row = step->live[QN_AXIS_LOGITS];
    sequence.row_count = count;
    sequence.position += skipped;
    ((qn_step_sequence *)qn_step_sequences_on(step, QN_AXIS_LOGITS).items)[step->logit_sequence_count++] = sequence;
    step->live[QN_AXIS_LOGITS] += count;
}

void qn_step_add(qn_step *step, const int32_t *tokens, uint32_t count, uint32_t position, const qn_step_place *place,
                 uint32_t logit_count) {
    uint32_t first_row = step->live[QN_AXIS_TOKENS];
    assert(count > 0 && logit_count <= count && position + count <= step->limits.positions);
    assert(first_row + count <= step->limits.rows[QN_AXIS_TOKENS]);
    assert(step->live[QN_AXIS_LOGITS] + logit_count <= step->limits.rows[QN_AXIS_LOGITS]);
    assert(step->sequence_count < step->limits.sequences);

    qn_step_row *rows = (qn_step_row *)qn_step_rows(step) + first_row;
    for (uint32_t i = 0; i < count; i++) {
        rows[i] = (qn_step_row){.token = (uint32_t)tokens[i], .position = position + i, .snapshot = QN_NO_SLOT};
    }
    step->live[QN_AXIS_TOKENS] += count;

    qn_step_sequence sequence = {first_row, count, position, .source = position > 0 ? place->source : QN_NO_SLOT,
                                 .block = place->block};
    for (uint32_t store = 0; store < QN_PAGED_STORES; store++) {
        sequence.first_pages[store] = add_page_table(step, place->pages[store], position + count);
        for (uint32_t i = 0; i < count && place->pages[store]; i++) {
            rows[i].pages[store] = place->pages[store][(position + i) / QN_PAGE_POSITIONS];
        }
    }
    ((qn_step_sequence *)qn_step_sequences(step))[step->sequence_count++] = sequence;

    if (logit_count > 0) {
        add_logit_rows(step, sequence, logit_count);
    }
}

void qn_step_limit_tokens(qn_step *step, uint32_t vocabulary) {
    qn_step_row *rows = (qn_step_row *)qn_step_rows(step);
    for (uint32_t row = 0; row < step->live[QN_AXIS_TOKENS]; row++) {
        rows[row].token = rows[row].token < vocabulary ? rows[row].token : 0;
    }
}

void qn_step_snapshot(qn_step *step, uint32_t length, uint32_t slot) {
    const qn_step_sequence *sequence = &qn_step_sequences(step)[step->sequence_count - 1];
    assert(length > sequence->position && length - sequence->position <= sequence->row_count);
    assert(slot != sequence->source || sequence->row_count == 1);
    ((qn_step_row *)qn_step_rows(step))[sequence->first_row + length - sequence->position - 1].snapshot = slot;
}
