// Reading numbers and quoted strings, as Python writes them. Each function moves `*offset` past what it read.
#ifndef QN_TEXT_JINJA_LITERALS_H
#define QN_TEXT_JINJA_LITERALS_H

#include "text/jinja/run.h"

// Digits without a sign, perhaps with underscores. In base 0, a prefix such as 0x decides. Absent if there are none.
jinja_value qn_jinja_read_integer(jinja_run *run, jinja_value text, size_t *offset, int base);

// A number with a fraction or an exponent, and without a sign. `loose` admits "1", "1." and ".5" too. Absent if there
// is none.
jinja_value qn_jinja_read_float(jinja_run *run, jinja_value text, size_t *offset, bool loose);

// Starts at the opening quote.
jinja_value qn_jinja_read_string(jinja_run *run, jinja_value text, size_t *offset);

// What a digit of any base up to 36 is worth, or 36.
int qn_jinja_digit_value(char digit);

#endif
