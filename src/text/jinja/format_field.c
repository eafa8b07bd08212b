// Lays out one string or number, for both ways to format.
#include "text/jinja/format.h"

#include <math.h>

#include "text/jinja/print.h"
#include "text/jinja/text.h"

enum {
    DEFAULT_PRECISION = 6,
    MOST_PRECISION = 1000,
};

jinja_field qn_jinja_default_field(void) {
    return (jinja_field){.fill = qn_jinja_literal(" "), .precision = -1};
}

static bool has_type(const jinja_field *field, const char *types) {
    return field->type && strchr(types, field->type);
}

// The prefix is a number's sign and base.
static jinja_value align(jinja_run *run, jinja_value prefix, jinja_value body, const jinja_field *field, char usual) {
    int64_t length = (int64_t)(prefix.size + qn_jinja_character_count(run, body));
    int64_t missing = field->width > length ? field->width - length : 0;
    int side = field->align ? field->align : usual;
    int64_t before = side == '>' ? missing : side == '^' ? missing / 2 : 0;
    int64_t between = side == '=' ? missing : 0;

    jinja_value text = qn_jinja_literal("");
    qn_jinja_append_repeated(run, &text, field->fill, before);
    qn_jinja_append(run, &text, prefix);
    qn_jinja_append_repeated(run, &text, field->fill, between);
    qn_jinja_append(run, &text, body);
    qn_jinja_append_repeated(run, &text, field->fill, missing - before - between);
    return text;
}

static jinja_value integer_digits(jinja_run *run, jinja_value number, const jinja_field *field) {
    unsigned base = has_type(field, "xX") ? 16 : field->type == 'o' ? 8 : field->type == 'b' ? 2 : 10;
    if (number.kind == JINJA_BIG_INTEGER) {
        return base == 10 ? qn_jinja_to_string(run, number)
                          : qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "the integer is too large");
    }

    char digits[64 + 1] = {0};
    size_t start = sizeof digits - 1;
    uint64_t rest = number.integer < 0 ? -(uint64_t)number.integer : (uint64_t)number.integer;
    do {
        digits[--start] = (field->type == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[rest % base];
        rest /= base;
    } while (rest > 0);

    jinja_value text = qn_jinja_literal("");
    qn_jinja_append_text(run, &text, digits + start, number.origin);
    return qn_jinja_pad(run, text, field->least_digits, qn_jinja_literal("0"), JINJA_LEFT);
}

// With a precision and no type: as 'g', but with a digit after the point, and so an exponent one place sooner.
static jinja_value general_digits(jinja_run *run, double magnitude, int precision, uint8_t origin) {
    jinja_value text = qn_jinja_literal("");
    qn_jinja_append_format(run, &text, origin, "%.*g", precision, magnitude);
    if (run->failed || !isfinite(magnitude) || memchr(text.text, '.', text.size) || memchr(text.text, 'e', text.size)) {
        return text;
    }
    if ((int)text.size < precision) {
        qn_jinja_append_text(run, &text, ".0", origin);
        return text;
    }

    jinja_value fraction =
        qn_jinja_strip(run, qn_jinja_substring(text, 1, text.size), qn_jinja_literal("0"), JINJA_RIGHT);
    jinja_value result = qn_jinja_substring(text, 0, 1);
    qn_jinja_append_text(run, &result, fraction.size > 0 ? "." : "", origin);
    qn_jinja_append(run, &result, fraction);
    qn_jinja_append_format(run, &result, origin, "e+%02zu", text.size - 1);
    return result;
}

static jinja_value float_digits(jinja_run *run, jinja_value number, const jinja_field *field) {
    double magnitude = fabs(qn_jinja_to_double(number));
    if (field->precision > MOST_PRECISION) {
        return qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "the precision passes the limit of %s digits",
                                  qn_grouped(MOST_PRECISION).text);
    }
    int precision = field->precision < 0 ? DEFAULT_PRECISION : (int)field->precision;
    if (!field->type && field->precision < 0) {
        return qn_jinja_to_string(run, qn_jinja_with_origin(qn_jinja_float(magnitude), number.origin));
    }
    if (!field->type) {
        return general_digits(run, magnitude, precision, number.origin);
    }

    bool percent = field->type == '%';
    char format[16];
    qn_print(format, sizeof format, "%%%s.*%c%s", field->alternate ? "#" : "", percent ? 'f' : field->type,
             percent ? "%%" : "");
    jinja_value text = qn_jinja_literal("");
    qn_jinja_append_format(run, &text, number.origin, format, precision, percent ? 100 * magnitude : magnitude);
    return text;
}

// Zeros that pad to `width` are grouped too.
static jinja_value group_digits(jinja_run *run, jinja_value digits, const jinja_field *field, int64_t width) {
    bool decimal = !has_type(field, "boxX");
    int64_t group = decimal ? 3 : 4;
    size_t whole = decimal ? 0 : digits.size;
    while (whole < digits.size && digits.text[whole] >= '0' && digits.text[whole] <= '9') {
        whole++;
    }
    width -= (int64_t)(digits.size - whole);
    jinja_value padded = qn_jinja_pad(run, qn_jinja_substring(digits, 0, whole), width - (width - 1) / (group + 1),
                                      qn_jinja_literal("0"), JINJA_LEFT);

    jinja_value text = qn_jinja_literal("");
    for (size_t i = 0; i < padded.size && !run->failed; i++) {
        if (i > 0 && (padded.size - i) % (size_t)group == 0) {
            qn_jinja_append_character(run, &text, (uint32_t)field->grouping, QN_ORIGIN_TEMPLATE);
        }
        qn_jinja_append(run, &text, qn_jinja_substring(padded, i, i + 1));
    }
    qn_jinja_append(run, &text, qn_jinja_substring(digits, whole, digits.size));
    return text;
}

static jinja_value format_number(jinja_run *run, jinja_value number, const jinja_field *field) {
    bool as_integer = number.kind != JINJA_FLOAT && (!field->type || has_type(field, "dboxX"));
    if (as_integer ? field->precision >= 0 : field->type && !has_type(field, "eEfFgG%")) {
        return qn_jinja_fail(run, "the format does not suit a value of type %s", qn_jinja_type_name(number));
    }
    jinja_value digits = as_integer ? integer_digits(run, number, field) : float_digits(run, number, field);

    jinja_value prefix = qn_jinja_literal("");
    double approximate = qn_jinja_to_double(number);
    bool negative = signbit(approximate) && !isnan(approximate);
    if (negative || field->sign == '+' || field->sign == ' ') {
        qn_jinja_append_character(run, &prefix, negative ? '-' : (uint32_t)field->sign, number.origin);
    }
    if (field->alternate && has_type(field, "boxX")) {
        qn_jinja_append_format(run, &prefix, number.origin, "0%c", field->type);
    }
    if (field->grouping) {
        bool zero_padded = field->align == '=' && qn_jinja_text_is(field->fill, "0");
        digits = group_digits(run, digits, field, zero_padded ? field->width - (int64_t)prefix.size : 0);
    }
    return align(run, prefix, digits, field, '>');
}

jinja_value qn_jinja_format_field(jinja_run *run, jinja_value value, const jinja_field *field) {
    if (field->type == 'c' && qn_jinja_is_integer(value)) {
        jinja_value character = qn_jinja_literal("");
        bool fits = value.integer >= 0 && value.integer <= UINT32_MAX;
        qn_jinja_append_character(run, &character, fits ? (uint32_t)value.integer : UINT32_MAX, value.origin);
        return align(run, qn_jinja_literal(""), character, field, '>');
    }
    if (qn_jinja_is_number(value)) {
        return format_number(run, value, field);
    }
    if (value.kind != JINJA_STRING || (field->type && field->type != 's') || field->sign || field->grouping) {
        return qn_jinja_fail_type(run, "apply that format to", value);
    }
    if (field->precision >= 0) {
        value = qn_jinja_substring(value, 0, qn_jinja_character_offset(run, value, field->precision));
    }
    return align(run, qn_jinja_literal(""), value, field, '<');
}
