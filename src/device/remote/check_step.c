// Checks that a step names only the rows, tokens and state that a list has room for.
#include "device/remote/check.h"

static bool is_within_limits(const qn_step *step, const qn_step_limits *limits) {
    for (uint32_t axis = 0; axis < QN_AXIS_COUNT; axis++) {
        if (step->live[axis] > limits->rows[axis] || step->live[axis] != step->limits.rows[axis]) {
            return false;
        }
    }
    uint64_t most_pages = (uint64_t)qn_pages_of(limits->positions) * limits->sequences * QN_PAGED_STORES;
    return step->live[QN_AXIS_LOGITS] <= step->live[QN_AXIS_TOKENS] && step->sequence_count <= limits->sequences &&
           step->sequence_count == step->limits.sequences && step->logit_sequence_count <= step->sequence_count &&
           step->page_count <= most_pages;
}

static uint64_t size_of(const qn_step *step) {
    return sizeof *step + (uint64_t)step->live[QN_AXIS_TOKENS] * sizeof(qn_step_row) +
           (uint64_t)step->sequence_count * QN_AXIS_COUNT * sizeof(qn_step_sequence) +
           ((uint64_t)step->live[QN_AXIS_LOGITS] + step->page_count) * sizeof(uint32_t);
}

static bool is_slot(uint32_t slot, const qn_step_bounds *bounds) {
    return slot == QN_NO_SLOT || slot < bounds->units[QN_STORE_SLOTS];
}

static const char *check_rows(const qn_step *step, const qn_step_bounds *bounds) {
    for (uint32_t index = 0; index < step->live[QN_AXIS_TOKENS]; index++) {
        const qn_step_row *row = &qn_step_rows(step)[index];
        if (row->token >= bounds->tokens || row->position >= bounds->positions) {
            return "a token or a position is past its table";
        }
        for (uint32_t store = 0; store < QN_PAGED_STORES; store++) {
            if (row->pages[store] >= bounds->units[store]) {
                return "a row's page is outside its buffer";
            }
        }
        if (!is_slot(row->snapshot, bounds)) {
            return "a row's slot is outside its buffer";
        }
    }
    for (uint32_t index = 0; index < step->live[QN_AXIS_LOGITS]; index++) {
        if (qn_step_logit_rows(step)[index] >= step->live[QN_AXIS_TOKENS]) {
            return "it asks for the logits of a row that it lacks";
        }
    }
    return NULL;
}

static const char *check_state(const qn_step *step, const qn_step_sequence *sequence, const qn_step_bounds *bounds) {
    if (!qn_lies_within(sequence->position, sequence->row_count, bounds->limits.positions)) {
        return "a sequence is longer than the context";
    }
    if (!is_slot(sequence->source, bounds) || sequence->block >= bounds->units[QN_STORE_BLOCKS]) {
        return "a sequence's slot or block is outside its buffer";
    }

    uint32_t pages = qn_pages_of(sequence->position + sequence->row_count);
    for (uint32_t store = 0; store < QN_PAGED_STORES; store++) {
        if (bounds->units[store] == QN_NO_BOUND) {
            continue;
        }
        if (!qn_lies_within(sequence->first_pages[store], pages, step->page_count)) {
            return "a page table is cut short";
        }
        for (uint32_t page = 0; page < pages; page++) {
            if (qn_step_pages(step)[sequence->first_pages[store] + page] >= bounds->units[store]) {
                return "a page table names a page outside its buffer";
            }
        }
    }
    return NULL;
}

static const char *check_sequences(const qn_step *step, uint32_t axis, const qn_step_bounds *bounds) {
    qn_sequence_list list = qn_step_sequences_on(step, axis);
    uint64_t rows = 0;
    for (const qn_step_sequence *sequence = list.items; sequence < list.items + list.count; sequence++) {
        if (sequence->first_row != rows || sequence->row_count == 0) {
            return "its sequences do not cover its rows";
        }
        const char *fault = check_state(step, sequence, bounds);
        if (fault) {
            return fault;
        }
        rows += sequence->row_count;
    }
    return rows == step->live[axis] ? NULL : "its sequences do not cover its rows";
}

const char *qn_check_step(const qn_step *step, uint64_t size, const qn_step_bounds *bounds) {
    if (size < sizeof *step || size != size_of(step)) {
        return "its size does not match its counts";
    }
    if (!is_within_limits(step, &bounds->limits)) {
        return "it is larger than its list allows";
    }
    if (step->block >= bounds->units[QN_STORE_BLOCKS]) {
        return "its block is outside its buffer";
    }

    const char *fault = check_rows(step, bounds);
    for (uint32_t axis = 0; axis < QN_AXIS_COUNT && !fault; axis++) {
        fault = check_sequences(step, axis, bounds);
    }
    return fault;
}
