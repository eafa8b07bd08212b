// Reading, comparing and spelling exact decimals.
#include "text/grammar/schema/decimal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"

static bool print_number(const json_object *json, char text[QN_DECIMAL_TEXT_SIZE]) {
    if (json_object_is_type(json, json_type_int)) {
        int64_t value = json_object_get_int64(json);
        uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : json_object_get_uint64(json);
        qn_print(text, QN_DECIMAL_TEXT_SIZE, "%s%llu", value < 0 ? "-" : "", (unsigned long long)magnitude);
        return true;
    }

    double value = json_object_is_type(json, json_type_double) ? json_object_get_double(json) : NAN;
    if (!isfinite(value)) {
        return false;
    }
    qn_print(text, QN_DECIMAL_TEXT_SIZE, "%.0f", value);
    for (int places = 0; qn_parse_double(text, NULL) != value; places++) {
        qn_print(text, QN_DECIMAL_TEXT_SIZE, "%.*e", places, value);
    }
    return true;
}

void qn_decimal_parse(const char *text, qn_decimal *decimal) {
    *decimal = (qn_decimal){0};
    const char *first = text + (text[0] == '-');
    const char *exponent = strchr(first, 'e');
    long place = (long)strcspn(first, ".e") - 1 + (exponent ? strtol(exponent + 1, NULL, 10) : 0);
    for (const char *at = first; *at && at != exponent; at++) {
        if (*at > '0') {
            decimal->digits[QN_WHOLE_PLACES - 1 - place] = (uint8_t)(*at - '0');
            decimal->sign = first == text ? 1 : -1;
            decimal->whole_size = (uint16_t)qn_max(decimal->whole_size, place < 0 ? 0 : place + 1);
            decimal->fraction_size = (uint16_t)(place < 0 ? -place : 0);
        }
        place -= *at != '.';
    }
}

bool qn_decimal_read(const json_object *json, qn_decimal *decimal) {
    char text[QN_DECIMAL_TEXT_SIZE];
    bool is_number = print_number(json, text);
    qn_decimal_parse(is_number ? text : "0", decimal);
    return is_number;
}

int qn_decimal_compare(const qn_decimal *a, const qn_decimal *b) {
    if (a->sign != b->sign) {
        return qn_sign_of(a->sign - b->sign);
    }
    return a->sign * qn_sign_of(memcmp(a->digits, b->digits, sizeof a->digits));
}

size_t qn_decimal_spell(const qn_decimal *decimal, char text[QN_DECIMAL_TEXT_SIZE]) {
    size_t size = 0;
    if (decimal->sign < 0) {
        text[size++] = '-';
    }
    for (int place = (int)qn_max(decimal->whole_size, 1) - 1; place >= -decimal->fraction_size; place--) {
        if (place == -1) {
            text[size++] = '.';
        }
        text[size++] = (char)('0' + qn_decimal_digit(decimal, place));
    }
    return size;
}
