// Filters that make or round numbers.
#include "text/jinja/builtins.h"

#include <math.h>

#include "base/checked.h"
#include "text/jinja/arithmetic.h"
#include "text/jinja/letters.h"
#include "text/jinja/literals.h"
#include "text/jinja/text.h"

enum {
    MOST_DECIMALS = 340, // past these, rounding changes no double
    MOST_WHOLE_DIGITS = 308,
};

// As Python's int(text, base), or float(text) if `base` is negative. Absent where Python raises ValueError.
static jinja_value parse_number(jinja_run *run, jinja_value string, int base) {
    jinja_value text = qn_jinja_strip(run, string, qn_jinja_none(), JINJA_BOTH_SIDES);
    bool negative = qn_jinja_text_has_at(text, 0, "-");
    size_t offset = negative || qn_jinja_text_has_at(text, 0, "+");
    jinja_value word = qn_jinja_substring(text, offset, text.size);
    qn_jinja_spend_bytes(run, text.size);

    jinja_value number =
        base < 0 ? qn_jinja_read_float(run, text, &offset, true) : qn_jinja_read_integer(run, text, &offset, base);
    if (base < 0 && number.kind == JINJA_ABSENT && word.size < sizeof "infinity") {
        word = qn_jinja_change_case(run, word, JINJA_LOWER);
        if (qn_jinja_text_is(word, "inf") || qn_jinja_text_is(word, "infinity") || qn_jinja_text_is(word, "nan")) {
            number = qn_jinja_float(qn_jinja_text_is(word, "nan") ? NAN : INFINITY);
            offset = text.size;
        }
    }
    if (number.kind == JINJA_ABSENT || offset < text.size) {
        return (jinja_value){0};
    }
    number.origin = qn_jinja_overall_origin(text);
    return negative ? qn_jinja_apply_sign(run, number, true) : number;
}

// Absent for what is no number.
static jinja_value to_float(jinja_run *run, jinja_value value) {
    if (value.kind == JINJA_UNDEFINED) {
        return qn_jinja_fail_type(run, "make a number of", value);
    }
    if (value.kind == JINJA_STRING) {
        return parse_number(run, value, -1);
    }
    return qn_jinja_is_number(value) ? qn_jinja_with_origin(qn_jinja_float(qn_jinja_to_double(value)), value.origin)
                                     : (jinja_value){0};
}

static jinja_value filter_float(jinja_run *run, const jinja_call *call) {
    return qn_jinja_or(to_float(run, call->self), qn_jinja_or(call->given[0], qn_jinja_float(0)));
}

static jinja_value filter_integer(jinja_run *run, const jinja_call *call) {
    int64_t base = qn_jinja_integer_or(call->given[1], 10);
    jinja_value number = qn_jinja_is_number(call->self) ? call->self : (jinja_value){0};
    if (call->self.kind == JINJA_STRING && (base == 0 || (base >= 2 && base <= 36))) {
        number = parse_number(run, call->self, (int)base);
    }
    if (number.kind == JINJA_ABSENT) {
        number = to_float(run, call->self); // so that "42.5" gives 42
    }
    if (number.kind == JINJA_ABSENT || (number.kind == JINJA_FLOAT && !isfinite(number.number))) {
        return qn_jinja_or(call->given[0], qn_jinja_integer(0));
    }
    return qn_jinja_truncate(run, number);
}

static jinja_value filter_absolute(jinja_run *run, const jinja_call *call) {
    if (!qn_jinja_is_number(call->self)) {
        return qn_jinja_fail_type(run, "take the absolute value of", call->self);
    }
    return qn_jinja_apply_sign(run, call->self, signbit(qn_jinja_to_double(call->self)));
}

// To the nearest, and a tie to the even. Going through decimal text rounds the exact value, as Python does.
static double round_to_nearest(double number, int64_t decimals) {
    if (decimals > MOST_DECIMALS || !isfinite(number)) {
        return number;
    }
    if (decimals < 0) {
        double unit = pow(10, -(double)decimals);
        return isfinite(unit) ? nearbyint(number / unit) * unit : 0 * number;
    }
    char text[MOST_WHOLE_DIGITS + MOST_DECIMALS + 8];
    qn_print(text, sizeof text, "%.*f", (int)decimals, number);
    return qn_parse_double(text, NULL);
}

static jinja_value filter_round(jinja_run *run, const jinja_call *call) {
    jinja_value number = call->self;
    int64_t decimals = qn_jinja_integer_or(call->given[0], 0);
    jinja_value method = qn_jinja_given_or(call->given[1], qn_jinja_literal("common"));
    if (!qn_jinja_is_number(number) || !qn_jinja_spend(run, 50)) {
        return qn_jinja_fail_type(run, "round", number);
    }

    if (qn_jinja_text_is(method, "ceil") || qn_jinja_text_is(method, "floor")) {
        double scale = pow(10, (double)decimals);
        double scaled = qn_jinja_to_double(number) * scale;
        double whole = qn_jinja_text_is(method, "ceil") ? ceil(scaled) : floor(scaled);
        return qn_jinja_with_origin(qn_jinja_float((whole + 0.0) / scale),
                                    number.origin); // Python's are integers, so never -0
    }
    if (!qn_jinja_text_is(method, "common")) {
        return qn_jinja_fail(run, "the method of round must be common, ceil or floor");
    }
    if (number.kind != JINJA_FLOAT && decimals >= 0) {
        return qn_jinja_truncate(run, number);
    }
    jinja_value rounded =
        qn_jinja_with_origin(qn_jinja_float(round_to_nearest(qn_jinja_to_double(number), decimals)), number.origin);
    return number.kind == JINJA_FLOAT ? rounded : qn_jinja_truncate(run, rounded);
}

static jinja_value filter_file_size(jinja_run *run, const jinja_call *call) {
    static const char *const units[][2] = {{"kB", "KiB"}, {"MB", "MiB"}, {"GB", "GiB"}, {"TB", "TiB"},
                                           {"PB", "PiB"}, {"EB", "EiB"}, {"ZB", "ZiB"}, {"YB", "YiB"}};

    jinja_value bytes = to_float(run, call->self);
    if (bytes.kind != JINJA_FLOAT) {
        return qn_jinja_fail_type(run, "make a number of", call->self);
    }
    bool binary = qn_jinja_is_true(call->given[0]);
    double base = binary ? 1024 : 1000;

    jinja_value text = qn_jinja_literal("");
    if (bytes.number < base) {
        qn_jinja_append_format(run, &text, bytes.origin, "%.0f Byte%s", trunc(bytes.number),
                               bytes.number == 1 ? "" : "s");
        return text;
    }
    size_t unit = 0;
    double limit = base * base;
    for (; unit + 1 < QN_COUNT(units) && bytes.number >= limit; unit++) {
        limit *= base;
    }
    qn_jinja_append_format(run, &text, bytes.origin, "%.1f %s", base * bytes.number / limit, units[unit][binary]);
    return text;
}

const jinja_builtin qn_jinja_number_filters[] = {
    {"int", filter_integer, 0, "default? base:i?"},
    {"float", filter_float, 0, "default?"},
    {"abs", filter_absolute, 0, ""},
    {"round", filter_round, 0, "precision:i? method:s?"},
    {"filesizeformat", filter_file_size, 0, "binary?"},
    {0},
};
