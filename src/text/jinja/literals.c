// Reading numbers and quoted strings, as Python writes them.
#include "text/jinja/literals.h"

#include "text/jinja/text.h"

static char byte_at(jinja_value text, size_t offset) {
    return (char)(offset < text.size ? text.text[offset] : '\0');
}

int qn_jinja_digit_value(char digit) {
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    int letter = digit | 0x20;
    return letter >= 'a' && letter <= 'z' ? letter - 'a' + 10 : 36;
}

// Past digits that may have single underscores between them.
static size_t skip_digits(jinja_value text, size_t offset, int base) {
    size_t end = offset;
    while (qn_jinja_digit_value(byte_at(text, offset)) < base) {
        end = offset + 1;
        offset = end + (byte_at(text, end) == '_');
    }
    return end;
}

static int prefix_base(jinja_value text, size_t offset) {
    static const int bases[37] = {['b' - 'a' + 10] = 2, ['o' - 'a' + 10] = 8, ['x' - 'a' + 10] = 16};
    return byte_at(text, offset) == '0' ? bases[qn_jinja_digit_value(byte_at(text, offset + 1))] : 0;
}

// A copy of [from, to) without its underscores, and with a NUL after it.
static jinja_value without_underscores(jinja_run *run, jinja_value text, size_t from, size_t to) {
    char *copy = qn_jinja_alloc(run, to - from + 1, 1);
    size_t size = 0;
    for (size_t i = from; copy && i < to; i++) {
        if (text.text[i] != '_') {
            copy[size++] = text.text[i];
        }
    }
    return qn_jinja_string(copy ? copy : "", size);
}

jinja_value qn_jinja_read_integer(jinja_run *run, jinja_value text, size_t *offset, int base) {
    size_t start = *offset;
    int prefixed = prefix_base(text, start);
    if (prefixed && (base == 0 || base == prefixed)) {
        base = prefixed;
        start += 2 + (byte_at(text, start + 2) == '_');
    } else if (base == 0) {
        base = byte_at(text, start) == '0' ? 1 : 10; // only zeros may follow a leading zero
    }
    size_t end = skip_digits(text, start, base);
    if (end == start) {
        return (jinja_value){0};
    }
    *offset = end;

    int64_t integer = 0;
    bool overflow = false;
    for (size_t i = start; i < end && !overflow; i++) {
        overflow =
            text.text[i] != '_' && (__builtin_mul_overflow(integer, base, &integer) ||
                                    __builtin_add_overflow(integer, qn_jinja_digit_value(text.text[i]), &integer));
    }
    if (!overflow) {
        return qn_jinja_integer(integer);
    }
    if (base != 10 || text.text[start] == '0' || end - start > JINJA_MAX_INTEGER_DIGITS) {
        return qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "the integer is too large");
    }
    jinja_value big = without_underscores(run, text, start, end);
    big.kind = run->failed ? JINJA_UNDEFINED : JINJA_BIG_INTEGER;
    return big;
}

jinja_value qn_jinja_read_float(jinja_run *run, jinja_value text, size_t *offset, bool loose) {
    size_t whole_end = skip_digits(text, *offset, 10);
    size_t end = whole_end;
    bool any_digit = end > *offset;
    if (byte_at(text, end) == '.') {
        size_t fraction_end = skip_digits(text, end + 1, 10);
        any_digit |= fraction_end > end + 1;
        end = loose || fraction_end > end + 1 ? fraction_end : end;
    }
    if ((byte_at(text, end) | 0x20) == 'e') {
        size_t exponent = end + 1 + (byte_at(text, end + 1) == '+' || byte_at(text, end + 1) == '-');
        size_t exponent_end = skip_digits(text, exponent, 10);
        end = exponent_end > exponent ? exponent_end : end;
    }
    if (!any_digit || (end == whole_end && !loose)) {
        return (jinja_value){0};
    }

    jinja_value digits = without_underscores(run, text, *offset, end);
    *offset = end;
    return qn_jinja_float(qn_parse_double(digits.text, NULL));
}

static uint32_t read_code(jinja_run *run, jinja_value text, size_t *offset, int base, int least, int most) {
    uint32_t code = 0;
    int count = 0;
    for (; count < most && qn_jinja_digit_value(byte_at(text, *offset)) < base; count++) {
        code = code * (uint32_t)base + (uint32_t)qn_jinja_digit_value(text.text[(*offset)++]);
    }
    if (count < least) {
        qn_jinja_fail(run, "an escape in a string needs %d hexadecimal digits", least);
    }
    return code;
}

// Starts after the backslash.
static void read_escape(jinja_run *run, jinja_value text, size_t *offset, jinja_value *string) {
    static const char simple[0x80] = {['\\'] = '\\', ['\''] = '\'', ['"'] = '"',  ['a'] = '\a', ['b'] = '\b',
                                      ['f'] = '\f',  ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t', ['v'] = '\v'};
    static const int hexadecimal_digits[0x80] = {['x'] = 2, ['u'] = 4, ['U'] = 8};

    uint8_t letter = (uint8_t)byte_at(text, *offset);
    uint32_t character = '\\'; // an unknown escape keeps its backslash
    if (letter == '\n') {
        ++*offset;
        return;
    }
    if (letter == 'N') {
        qn_jinja_fail(run, "escapes by name (\\N) are not supported");
    } else if (letter < 0x80 && simple[letter]) {
        character = (uint32_t)simple[letter];
        ++*offset;
    } else if (letter < 0x80 && hexadecimal_digits[letter]) {
        ++*offset;
        character = read_code(run, text, offset, 16, hexadecimal_digits[letter], hexadecimal_digits[letter]);
    } else if (letter >= '0' && letter <= '7') {
        character = read_code(run, text, offset, 8, 1, 3);
    }
    qn_jinja_append_character(run, string, character, QN_ORIGIN_TEMPLATE);
}

jinja_value qn_jinja_read_string(jinja_run *run, jinja_value text, size_t *offset) {
    char quote = text.text[(*offset)++];
    jinja_value string = qn_jinja_literal("");
    size_t copied = *offset;
    while (*offset < text.size && !run->failed) {
        char byte = text.text[(*offset)++];
        if (byte != quote && byte != '\\') {
            continue;
        }
        qn_jinja_append(run, &string, qn_jinja_substring(text, copied, *offset - 1));
        if (byte == quote) {
            return string;
        }
        read_escape(run, text, offset, &string);
        copied = *offset;
    }
    return qn_jinja_fail(run, "a string has no closing quote");
}
