// Values as text: Python's str and repr, and HTML escaping.
#include "text/jinja/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "text/jinja/collections.h"
#include "text/jinja/letters.h"
#include "text/jinja/text.h"

enum {
    MOST_DIGITS = 17, // that a double needs
    FLOAT_STEPS = 200,
};

// The fewest digits that read back as the same number, with an exponent where Python uses one.
static void append_float(jinja_run *run, jinja_value *target, double number, uint8_t origin) {
    if (!isfinite(number)) {
        const char *infinity = number < 0 ? "-inf" : "inf";
        qn_jinja_append_text(run, target, isnan(number) ? "nan" : infinity, origin);
        return;
    }

    qn_jinja_spend(run, FLOAT_STEPS);
    char text[32];
    int digits = 0;
    do {
        qn_print(text, sizeof text, "%.*e", digits++, number);
    } while (digits < MOST_DIGITS && qn_parse_double(text, NULL) != number);

    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16) {
        qn_jinja_append_text(run, target, text, origin);
    } else {
        int decimals = digits - 1 - exponent;
        qn_jinja_append_format(run, target, origin, "%.*f", decimals > 1 ? decimals : 1, number);
    }
}

void qn_jinja_append_escaped(jinja_run *run, jinja_value *target, jinja_value string, jinja_escaper *escaper) {
    size_t copied = 0;
    jinja_value escape = qn_jinja_literal("");
    qn_jinja_spend_bytes(run, string.size);
    for (size_t offset = 0; offset < string.size && !run->failed;) {
        size_t start = offset;
        uint32_t character = qn_jinja_next_character(string, &offset);
        if (escaper(run, &escape, character, qn_jinja_origin_at(string, start))) {
            qn_jinja_append(run, target, qn_jinja_substring(string, copied, start));
            qn_jinja_append(run, target, escape);
            escape = qn_jinja_substring(escape, escape.size, escape.size);
            copied = offset;
        }
    }
    qn_jinja_append(run, target, qn_jinja_substring(string, copied, string.size));
}

void qn_jinja_append_code(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin) {
    const char *wide = character <= 0xFFFF ? "\\u%04" PRIx32 : "\\U%08" PRIx32;
    qn_jinja_append_format(run, target, origin, character <= 0xFF ? "\\x%02" PRIx32 : wide, character);
}

static bool escape_in_repr(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin) {
    static const char *const named[] = {['\t'] = "\\t", ['\n'] = "\\n", ['\r'] = "\\r", ['\\'] = "\\\\"};
    if (character <= '\\' && named[character]) {
        qn_jinja_append_text(run, target, named[character], origin);
    } else if (qn_jinja_is_printable(character)) {
        return false;
    } else {
        qn_jinja_append_code(run, target, character, origin);
    }
    return true;
}

static bool escape_in_single_quotes(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin) {
    if (character != '\'') {
        return escape_in_repr(run, target, character, origin);
    }
    qn_jinja_append_text(run, target, "\\'", origin);
    return true;
}

static void append_quoted(jinja_run *run, jinja_value *target, jinja_value string) {
    bool double_quotes = memchr(string.text, '\'', string.size) && !memchr(string.text, '"', string.size);
    const char *quote = double_quotes ? "\"" : "'";
    uint8_t origin = qn_jinja_overall_origin(string);

    qn_jinja_append_text(run, target, string.flavor == JINJA_MARKUP ? "Markup(" : "", origin);
    qn_jinja_append_text(run, target, quote, origin);
    qn_jinja_append_escaped(run, target, string, double_quotes ? escape_in_repr : escape_in_single_quotes);
    qn_jinja_append_text(run, target, quote, origin);
    qn_jinja_append_text(run, target, string.flavor == JINJA_MARKUP ? ")" : "", origin);
}

static void append_items(jinja_run *run, jinja_value *target, jinja_value sequence, const char *opening,
                         const char *closing) {
    qn_jinja_append_text(run, target, opening, sequence.origin);
    for (size_t i = 0; i < sequence.count && !run->failed; i++) {
        qn_jinja_append_text(run, target, i > 0 ? ", " : "", sequence.origin);
        qn_jinja_append_repr(run, target, qn_jinja_at(sequence, i));
    }
    qn_jinja_append_text(run, target, closing, sequence.origin);
}

static void append_entries(jinja_run *run, jinja_value *target, jinja_value dict, const char *opening,
                           const char *closing) {
    qn_jinja_append_text(run, target, opening, dict.origin);
    for (size_t i = 0; i < dict.dict->keys.count && !run->failed; i++) {
        qn_jinja_append_text(run, target, i > 0 ? ", " : "", dict.origin);
        qn_jinja_append_repr(run, target, dict.dict->keys.items[i]);
        qn_jinja_append_text(run, target, ": ", dict.origin);
        qn_jinja_append_repr(run, target, dict.dict->values.items[i]);
    }
    qn_jinja_append_text(run, target, closing, dict.origin);
}

static void append_range(jinja_run *run, jinja_value *target, jinja_value range) {
    qn_jinja_append_format(run, target, range.origin, "range(%" PRId64 ", %" PRId64, range.first,
                           qn_jinja_at(range, range.count).integer);
    qn_jinja_append_format(run, target, range.origin, range.stride == 1 ? ")" : ", %" PRId64 ")", range.stride);
}

static void append_scalar(jinja_run *run, jinja_value *target, jinja_value value) {
    switch (value.kind) {
    case JINJA_NONE:
        qn_jinja_append_text(run, target, "None", value.origin);
        break;
    case JINJA_BOOLEAN:
        qn_jinja_append_text(run, target, value.integer ? "True" : "False", value.origin);
        break;
    case JINJA_INTEGER:
        qn_jinja_append_format(run, target, value.origin, "%" PRId64, value.integer);
        break;
    case JINJA_FLOAT:
        append_float(run, target, value.number, value.origin);
        break;
    case JINJA_BIG_INTEGER:
        qn_jinja_append_text(run, target, value.text, value.origin);
        break;
    case JINJA_STRING:
        append_quoted(run, target, value);
        break;
    default:
        qn_jinja_append_text(run, target, "Undefined", value.origin);
    }
}

void qn_jinja_append_repr(jinja_run *run, jinja_value *target, jinja_value value) {
    if (!qn_jinja_enter(run)) {
        return;
    }
    if (value.kind <= JINJA_STRING) {
        append_scalar(run, target, value);
    } else if (value.kind == JINJA_LIST) {
        append_items(run, target, value, "[", "]");
    } else if (value.kind == JINJA_TUPLE) {
        append_items(run, target, value, "(", value.count == 1 ? ",)" : ")");
    } else if (value.kind == JINJA_RANGE) {
        append_range(run, target, value);
    } else if (value.kind == JINJA_VIEW) {
        qn_jinja_append_text(run, target, qn_jinja_type_name(value), value.origin);
        append_items(run, target, value, "([", "])");
    } else if (value.kind == JINJA_DICT) {
        append_entries(run, target, value, "{", "}");
    } else if (value.kind == JINJA_NAMESPACE) {
        append_entries(run, target, value, "<Namespace {", "}>");
    } else {
        // Python prints an address here, so there is nothing to agree with.
        qn_jinja_append_format(run, target, value.origin, "<%s object>", qn_jinja_type_name(value));
    }
    qn_jinja_leave(run);
}

jinja_value qn_jinja_to_string(jinja_run *run, jinja_value value) {
    if (value.kind == JINJA_STRING) {
        return value;
    }
    jinja_value text = qn_jinja_literal("");
    if (value.kind != JINJA_UNDEFINED) {
        qn_jinja_append_repr(run, &text, value);
    }
    return text;
}

jinja_value qn_jinja_join(jinja_run *run, jinja_value items, jinja_value separator) {
    jinja_value text = qn_jinja_with_flavor(qn_jinja_literal(""), separator.flavor);
    for (size_t i = 0; i < items.count && qn_jinja_spend(run, 1); i++) {
        if (i > 0) {
            qn_jinja_append(run, &text, separator);
        }
        qn_jinja_append(run, &text,
                        qn_jinja_escape_for(run, separator, qn_jinja_to_string(run, qn_jinja_at(items, i))));
    }
    return text;
}

static bool escape_in_html(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin) {
    static const char *const entities[] = {
        ['"'] = "&#34;", ['&'] = "&amp;", ['\''] = "&#39;", ['<'] = "&lt;", ['>'] = "&gt;"};
    if (character > '>' || !entities[character]) {
        return false;
    }
    qn_jinja_append_text(run, target, entities[character], origin);
    return true;
}

jinja_value qn_jinja_escape_html(jinja_run *run, jinja_value value) {
    jinja_value string = qn_jinja_to_string(run, value);
    if (string.flavor == JINJA_MARKUP) {
        return string;
    }
    jinja_value markup = qn_jinja_with_flavor(qn_jinja_literal(""), JINJA_MARKUP);
    qn_jinja_append_escaped(run, &markup, string, escape_in_html);
    return markup;
}

jinja_value qn_jinja_escape_for(jinja_run *run, jinja_value host, jinja_value string) {
    return host.flavor == JINJA_MARKUP ? qn_jinja_escape_html(run, string) : string;
}
