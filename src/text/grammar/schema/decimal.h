// The numbers of a schema as exact decimals, so that 0.3 is a multiple of 0.1.
#ifndef QN_TEXT_GRAMMAR_SCHEMA_DECIMAL_H
#define QN_TEXT_GRAMMAR_SCHEMA_DECIMAL_H

#include "base/json.h"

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

// Place 0 is the units', and place -1 the tenths'.
static inline int qn_decimal_digit(const qn_decimal *decimal, int place) {
    return place < -QN_FRACTION_PLACES ? 0 : decimal->digits[QN_WHOLE_PLACES - 1 - place];
}

static inline int qn_sign_of(int value) {
    return (value > 0) - (value < 0);
}

#endif
