// The arithmetic operators, on numbers, strings and lists.
#include "text/jinja/arithmetic.h"

#include <math.h>

#include "text/jinja/collections.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

const jinja_operator_syntax qn_jinja_operators[JINJA_OPERATOR_COUNT] = {
    [JINJA_ADD] = {"+", 1},      [JINJA_SUBTRACT] = {"-", 1}, [JINJA_CONCATENATE] = {"~", 2},
    [JINJA_MULTIPLY] = {"*", 3}, [JINJA_DIVIDE] = {"/", 3},   [JINJA_FLOOR_DIVIDE] = {"//", 3},
    [JINJA_MODULO] = {"%", 3},   [JINJA_POWER] = {"**", 4},
};

static jinja_value fail_overflow(jinja_run *run) {
    return qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "arithmetic on integers is limited to 64 bits");
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent /= 2) {
        if ((exponent % 2 == 1 && __builtin_mul_overflow(*result, base, result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base))) {
            return true;
        }
    }
    return false;
}

static jinja_value operate_on_integers(jinja_run *run, jinja_operator operation, int64_t a, int64_t b) {
    int64_t result = 0;
    bool overflow = false;
    if (operation == JINJA_ADD) {
        overflow = __builtin_add_overflow(a, b, &result);
    } else if (operation == JINJA_SUBTRACT) {
        overflow = __builtin_sub_overflow(a, b, &result);
    } else if (operation == JINJA_MULTIPLY) {
        overflow = __builtin_mul_overflow(a, b, &result);
    } else if (operation == JINJA_POWER) {
        overflow = power_overflows(a, b, &result);
    } else if (b == 0) {
        return qn_jinja_fail(run, "division by zero");
    } else if (b == -1) { // C leaves INT64_MIN / -1 undefined
        overflow = operation == JINJA_FLOOR_DIVIDE && __builtin_mul_overflow(a, b, &result);
    } else {
        bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
        result = operation == JINJA_FLOOR_DIVIDE ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
    }
    return overflow ? fail_overflow(run) : qn_jinja_integer(result);
}

static jinja_value divide_floats(jinja_run *run, jinja_operator operation, double a, double b) {
    if (b == 0) {
        return qn_jinja_fail(run, "division by zero");
    }
    if (operation == JINJA_DIVIDE) {
        return qn_jinja_float(a / b);
    }

    double remainder = fmod(a, b);
    double quotient = round((a - remainder) / b);
    if (remainder != 0 && (remainder < 0) != (b < 0)) {
        remainder += b;
        quotient -= 1;
    }
    return qn_jinja_float(operation == JINJA_MODULO ? copysign(remainder, b) : copysign(quotient, a / b));
}

static jinja_value operate_on_floats(jinja_run *run, jinja_operator operation, double a, double b) {
    switch (operation) {
    case JINJA_ADD:
        return qn_jinja_float(a + b);
    case JINJA_SUBTRACT:
        return qn_jinja_float(a - b);
    case JINJA_MULTIPLY:
        return qn_jinja_float(a * b);
    case JINJA_POWER:
        if (isfinite(a) && isfinite(b) && !isfinite(pow(a, b))) {
            return qn_jinja_fail(run, "the power is not a finite real number");
        }
        return qn_jinja_float(pow(a, b));
    default:
        return divide_floats(run, operation, a, b);
    }
}

static jinja_value operate_on_numbers(jinja_run *run, jinja_operator operation, jinja_value left, jinja_value right) {
    if (left.kind == JINJA_BIG_INTEGER || right.kind == JINJA_BIG_INTEGER) {
        return fail_overflow(run);
    }
    if (qn_jinja_is_integer(left) && qn_jinja_is_integer(right) && operation != JINJA_DIVIDE &&
        (operation != JINJA_POWER || right.integer >= 0)) {
        return operate_on_integers(run, operation, left.integer, right.integer);
    }
    return operate_on_floats(run, operation, qn_jinja_to_double(left), qn_jinja_to_double(right));
}

static bool is_list_or_tuple(jinja_value value) {
    return value.kind == JINJA_LIST || value.kind == JINJA_TUPLE;
}

static bool can_repeat(jinja_value value, jinja_value times) {
    return (value.kind == JINJA_STRING || is_list_or_tuple(value)) && qn_jinja_is_integer(times);
}

static jinja_value repeat(jinja_run *run, jinja_value value, int64_t times) {
    if (value.kind == JINJA_STRING) {
        jinja_value text = qn_jinja_substring(value, 0, 0);
        qn_jinja_append_repeated(run, &text, value, times);
        return text;
    }
    jinja_value list = qn_jinja_subsequence(value, 0, 0, 1);
    for (int64_t i = 0; i < times && value.count > 0 && qn_jinja_spend(run, 4 * value.count); i++) {
        qn_jinja_extend(run, &list, value);
    }
    return list;
}

jinja_value qn_jinja_operate(jinja_run *run, jinja_operator operation, jinja_value left, jinja_value right) {
    if (operation == JINJA_CONCATENATE) {
        jinja_value text = qn_jinja_with_flavor(qn_jinja_to_string(run, left), JINJA_PLAIN);
        qn_jinja_append(run, &text, qn_jinja_to_string(run, right));
        return text;
    }
    if (qn_jinja_is_number(left) && qn_jinja_is_number(right)) {
        return qn_jinja_with_origin(operate_on_numbers(run, operation, left, right), left.origin | right.origin);
    }

    if (operation == JINJA_ADD && left.kind == JINJA_STRING && right.kind == JINJA_STRING) {
        jinja_value text = qn_jinja_escape_for(run, right, left);
        qn_jinja_append(run, &text, qn_jinja_escape_for(run, left, right));
        return text;
    }
    if (operation == JINJA_ADD && left.kind == right.kind && is_list_or_tuple(left)) {
        qn_jinja_extend(run, &left, right);
        return left;
    }
    if (operation == JINJA_MULTIPLY && can_repeat(left, right)) {
        return repeat(run, left, right.integer);
    }
    if (operation == JINJA_MULTIPLY && can_repeat(right, left)) {
        return repeat(run, right, left.integer);
    }
    if (operation == JINJA_MODULO && left.kind == JINJA_STRING) {
        return qn_jinja_format_percent(run, left, right);
    }

    if (left.kind == JINJA_UNDEFINED || right.kind == JINJA_UNDEFINED) {
        return qn_jinja_fail_type(run, "compute with", left.kind == JINJA_UNDEFINED ? left : right);
    }
    return qn_jinja_fail(run, "cannot apply %s to values of types %s and %s", qn_jinja_operators[operation].symbol,
                         qn_jinja_type_name(left), qn_jinja_type_name(right));
}

jinja_value qn_jinja_apply_sign(jinja_run *run, jinja_value number, bool negate) {
    if (!qn_jinja_is_number(number)) {
        return qn_jinja_fail_type(run, "put a sign before", number);
    }
    return qn_jinja_operate(run, JINJA_MULTIPLY, number, qn_jinja_integer(negate ? -1 : 1));
}

jinja_value qn_jinja_truncate(jinja_run *run, jinja_value number) {
    if (number.kind == JINJA_BIG_INTEGER) {
        return number;
    }
    if (qn_jinja_is_integer(number)) {
        return qn_jinja_with_origin(qn_jinja_integer(number.integer), number.origin);
    }
    if (number.kind != JINJA_FLOAT) {
        return qn_jinja_fail_type(run, "make an integer of", number);
    }
    if (!(number.number >= -0x1p63 && number.number < 0x1p63)) {
        return fail_overflow(run);
    }
    return qn_jinja_with_origin(qn_jinja_integer((int64_t)number.number), number.origin);
}
