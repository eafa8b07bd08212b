// The numbers of a schema, as exact decimals, and automata for the spellings of those within bounds.
#ifndef QN_TEXT_GRAMMAR_SCHEMA_NUMBERS_H
#define QN_TEXT_GRAMMAR_SCHEMA_NUMBERS_H

#include "base/json.h"
#include "text/grammar/automaton.h"

// Room for any double.
enum {
    QN_WHOLE_PLACES = 310,
    QN_FRACTION_PLACES = 344,
    QN_DECIMAL_TEXT_SIZE = QN_WHOLE_PLACES + QN_FRACTION_PLACES + 3,
};

typedef struct qn_decimal {
    int16_t sign;           // -1, 0 or 1
    uint16_t whole_size;    // without leading zeros
    uint16_t fraction_size; // without trailing zeros
    uint8_t digits[QN_WHOLE_PLACES + QN_FRACTION_PLACES];
} qn_decimal;

// `text` spells a finite double.
void qn_decimal_parse(const char *text, qn_decimal *decimal);

// False unless `json` is a finite number. A fraction gets the fewest digits that give the same double.
bool qn_decimal_read(const json_object *json, qn_decimal *decimal);

int qn_decimal_compare(const qn_decimal *a, const qn_decimal *b);

// With no exponent. Returns the size.
size_t qn_decimal_spell(const qn_decimal *decimal, char text[QN_DECIMAL_TEXT_SIZE]);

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
