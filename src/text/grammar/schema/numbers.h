// The numbers that a schema allows, and automata for their spellings.
#ifndef QN_TEXT_GRAMMAR_SCHEMA_NUMBERS_H
#define QN_TEXT_GRAMMAR_SCHEMA_NUMBERS_H

#include "text/grammar/automaton.h"
#include "text/grammar/schema/decimal.h"

enum {
    QN_LOWER,
    QN_UPPER,
};

// It has no padding, so it can be a memo's key. A zeroed one allows every number.
typedef struct qn_number_range {
    qn_decimal bounds[2];
    uint16_t has_bound[2];
    uint16_t is_exclusive[2];
    uint32_t step; // numbers are multiples of step / 10^step_places; 0 if of nothing
    uint32_t step_places;
} qn_number_range;

void qn_range_bound(qn_number_range *range, int side, const qn_decimal *bound, bool is_exclusive);

// Keeps only multiples of `step`, which is positive. False, with no change, if that takes too many digits.
bool qn_range_step(qn_number_range *range, const qn_decimal *step);

bool qn_range_holds(const qn_number_range *range, const qn_decimal *number);

// Whether the bounds alone leave no number.
bool qn_range_is_empty(const qn_number_range *range);

// Spellings with no exponent, whose digits are few enough to stay in the range when read as a double or an int64.
const qn_automaton *qn_range_automaton(qn_workshop *shop, const qn_number_range *range);

#endif
