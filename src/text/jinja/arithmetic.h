// The arithmetic operators, on numbers, strings and lists.
#ifndef QN_TEXT_JINJA_ARITHMETIC_H
#define QN_TEXT_JINJA_ARITHMETIC_H

#include "text/jinja/run.h"

typedef enum jinja_operator {
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
    JINJA_CONCATENATE,
    JINJA_OPERATOR_COUNT,
} jinja_operator;

typedef struct jinja_operator_syntax {
    const char *symbol;
    int precedence; // the higher binds more tightly. All group to the left, ** too
} jinja_operator_syntax;

extern const jinja_operator_syntax qn_jinja_operators[JINJA_OPERATOR_COUNT];

jinja_value qn_jinja_operate(jinja_run *run, jinja_operator operation, jinja_value left, jinja_value right);

// Unary minus or plus.
jinja_value qn_jinja_apply_sign(jinja_run *run, jinja_value number, bool negate);

// Drops the fraction of a number.
jinja_value qn_jinja_truncate(jinja_run *run, jinja_value number);

#endif
