// Reads the format strings of the % operator and of str.format.
#include "text/jinja/format.h"

#include "base/checked.h"
#include "base/strings.h"
#include "text/jinja/access.h"
#include "text/jinja/arithmetic.h"
#include "text/jinja/collections.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

typedef struct format_reader {
    jinja_run *run;
    jinja_value format;
    size_t offset;
    jinja_arguments arguments;
    size_t taken;  // of the positional arguments, in turn
    bool numbered; // a field has named one by its number
} format_reader;

static char peek(const format_reader *reader) {
    return (char)(reader->offset < reader->format.size ? reader->format.text[reader->offset] : '\0');
}

// Passes and returns the next byte if it is one of the choices; else 0.
static char accept(format_reader *reader, const char *choices) {
    return (char)(qn_is_one_of(peek(reader), choices) ? reader->format.text[reader->offset++] : '\0');
}

static jinja_value read_until(format_reader *reader, const char *stops) {
    size_t start = reader->offset;
    while (reader->offset < reader->format.size && !qn_is_one_of(peek(reader), stops)) {
        reader->offset++;
    }
    return qn_jinja_substring(reader->format, start, reader->offset);
}

static int64_t read_count(format_reader *reader) {
    int64_t count = 0;
    for (char digit = 0; (digit = accept(reader, "0123456789"));) {
        count = (int64_t)qn_min((uint64_t)(10 * count + (digit - '0')), INT32_MAX);
    }
    return count;
}

static jinja_value argument_at(format_reader *reader, size_t index) {
    if (index >= reader->arguments.positional.count) {
        return qn_jinja_fail(reader->run, "the format has more fields than there are arguments");
    }
    return qn_jinja_at(reader->arguments.positional, index);
}

static jinja_value argument_named(format_reader *reader, jinja_value name) {
    jinja_value value = qn_jinja_dict_get(reader->run, reader->arguments.keywords, name);
    if (value.kind == JINJA_ABSENT) {
        return qn_jinja_fail(reader->run, "the format names '%.*s', which is not given", qn_jinja_quoted_size(name),
                             name.text);
    }
    return value;
}

static bool escape_past_ascii(jinja_run *run, jinja_value *target, uint32_t character, uint8_t origin) {
    if (character >= 0x80) {
        qn_jinja_append_code(run, target, character, origin);
    }
    return character >= 0x80;
}

// 's' is str, 'r' is repr and 'a' is ascii.
static jinja_value convert(jinja_run *run, jinja_value value, char conversion) {
    if (conversion == 's') {
        return qn_jinja_to_string(run, value);
    }
    jinja_value repr = qn_jinja_literal("");
    qn_jinja_append_repr(run, &repr, value);
    if (conversion == 'r') {
        return repr;
    }
    jinja_value ascii = qn_jinja_literal("");
    qn_jinja_append_escaped(run, &ascii, repr, escape_past_ascii);
    return ascii;
}

static void append_field(format_reader *reader, jinja_value *text, jinja_value value, const jinja_field *field) {
    jinja_value formatted = qn_jinja_with_flavor(qn_jinja_format_field(reader->run, value, field),
                                                 value.kind == JINJA_STRING ? value.flavor : JINJA_PLAIN);
    qn_jinja_append(reader->run, text, qn_jinja_escape_for(reader->run, reader->format, formatted));
}

// Digits, or a star that takes the count from the arguments.
static int64_t read_percent_count(format_reader *reader) {
    if (!accept(reader, "*")) {
        return read_count(reader);
    }
    jinja_value count = argument_at(reader, reader->taken++);
    if (!qn_jinja_is_integer(count) || count.integer < -INT32_MAX || count.integer > INT32_MAX) {
        qn_jinja_fail(reader->run, "a * in a format needs an integer");
        return 0;
    }
    return count.integer;
}

static jinja_field read_percent_field(format_reader *reader) {
    jinja_field field = qn_jinja_default_field();
    bool left = false;
    bool zeros = false;
    for (char flag = 0; (flag = accept(reader, "-0#+ "));) {
        left |= flag == '-';
        zeros |= flag == '0';
        field.alternate |= flag == '#';
        if (flag == '+' || (flag == ' ' && !field.sign)) {
            field.sign = flag;
        }
    }
    field.width = read_percent_count(reader);
    if (field.width < 0) {
        field.width = -field.width;
        left = true;
    }
    field.precision = accept(reader, ".") ? read_percent_count(reader) : -1;
    accept(reader, "hlL");
    field.type = accept(reader, "sracdiuoxXeEfFgG");
    if (!field.type) {
        qn_jinja_fail(reader->run, "a %% in a format is not followed by a known conversion");
    }

    field.align = left ? '<' : '>';
    if (zeros && !left && !qn_is_one_of(field.type, "srac")) {
        field.align = '=';
        field.fill = qn_jinja_literal("0");
    }
    return field;
}

// Starts after the percent sign.
static void append_percent_field(format_reader *reader, jinja_value *text) {
    jinja_value value = {0};
    if (accept(reader, "(")) {
        value = argument_named(reader, read_until(reader, ")"));
        accept(reader, ")");
    }
    jinja_field field = read_percent_field(reader);
    if (value.kind == JINJA_ABSENT) {
        value = argument_at(reader, reader->taken++);
    }

    if (qn_is_one_of(field.type, "sra") || (field.type == 'c' && value.kind == JINJA_STRING)) {
        value = convert(reader->run, value, (char)(field.type == 'c' ? 's' : field.type));
        field.type = 's';
        field.sign = 0;
    } else if (qn_is_one_of(field.type, "diuoxX")) {
        if (qn_is_one_of(field.type, "diu")) {
            value = qn_jinja_truncate(reader->run, value);
            field.type = 'd';
        }
        field.least_digits = field.precision;
        field.precision = -1;
    }
    append_field(reader, text, value, &field);
}

jinja_value qn_jinja_format_percent(jinja_run *run, jinja_value format, jinja_value values) {
    format_reader reader = {.run = run, .format = format};
    reader.arguments.positional = values.kind == JINJA_TUPLE ? values : qn_jinja_list(&values, 1);
    if (values.kind == JINJA_DICT) {
        reader.arguments.keywords = values;
    }

    jinja_value text = qn_jinja_substring(format, 0, 0);
    qn_jinja_spend_bytes(run, format.size);
    while (reader.offset < format.size && qn_jinja_spend(run, 1)) {
        if (!accept(&reader, "%")) {
            qn_jinja_append(run, &text, read_until(&reader, "%"));
        } else if (accept(&reader, "%")) {
            qn_jinja_append(run, &text, qn_jinja_substring(format, reader.offset - 1, reader.offset));
        } else {
            append_percent_field(&reader, &text);
        }
    }

    // Python takes anything with items for a mapping, which need not be used up.
    bool is_mapping = values.kind == JINJA_DICT || values.kind == JINJA_LIST || values.kind == JINJA_UNDEFINED;
    if (reader.taken < reader.arguments.positional.count && !is_mapping) {
        return qn_jinja_fail(run, "the format has fewer fields than there are arguments");
    }
    return text;
}

// [[fill]align][sign][#][0][width][grouping][.precision][type]
static jinja_field parse_specification(jinja_run *run, jinja_value specification, bool is_number) {
    format_reader reader = {.run = run, .format = specification};
    jinja_field field = qn_jinja_default_field();

    size_t after_first = qn_jinja_character_offset(run, specification, 1);
    bool has_fill = after_first < specification.size && qn_is_one_of(specification.text[after_first], "<>^=");
    if (has_fill) {
        field.fill = qn_jinja_substring(specification, 0, after_first);
        reader.offset = after_first;
    }
    field.align = accept(&reader, "<>^=");
    field.sign = accept(&reader, "+- ");
    field.alternate = accept(&reader, "#");
    if (!has_fill && accept(&reader, "0")) {
        field.fill = qn_jinja_literal("0");
        field.align = (char)(field.align || !is_number ? field.align : '=');
    }
    field.width = read_count(&reader);
    field.grouping = accept(&reader, ",_");
    field.precision = accept(&reader, ".") ? read_count(&reader) : -1;
    field.type = accept(&reader, "sbcdoxXeEfFgG%");

    if (reader.offset < specification.size) {
        qn_jinja_fail(run, "'%.*s' is not a valid format", qn_jinja_quoted_size(specification), specification.text);
    }
    return field;
}

// The argument that a field names, then any .attribute and [item] after it.
static jinja_value read_field_value(format_reader *reader) {
    jinja_run *run = reader->run;
    jinja_value value;
    if (qn_is_one_of(peek(reader), "0123456789")) {
        value = argument_at(reader, (size_t)read_count(reader));
        reader->numbered = true;
    } else {
        jinja_value name = read_until(reader, ".[!:}");
        value = name.size > 0 ? argument_named(reader, name) : argument_at(reader, reader->taken++);
    }
    if (reader->numbered && reader->taken > 0) {
        qn_jinja_fail(run, "a format cannot mix numbered and unnumbered fields");
    }

    for (char opening = 0; (opening = accept(reader, ".["));) {
        if (opening == '.') {
            value = qn_jinja_get_attribute(run, value, read_until(reader, ".[!:}"));
        } else {
            bool is_index = qn_is_one_of(peek(reader), "0123456789");
            value = qn_jinja_get_item(run, value,
                                      is_index ? qn_jinja_integer(read_count(reader)) : read_until(reader, "]"));
            accept(reader, "]");
        }
    }
    return value;
}

static void close_field(format_reader *reader) {
    if (!accept(reader, "}")) {
        qn_jinja_fail(reader->run, "a field of a format has no closing }");
    }
}

// Starts after the opening brace.
static void append_brace_field(format_reader *reader, jinja_value *text) {
    jinja_run *run = reader->run;
    jinja_value value = read_field_value(reader);
    if (accept(reader, "!") && qn_is_one_of(peek(reader), "sra")) {
        value = convert(run, value, accept(reader, "sra"));
    }

    jinja_value specification = qn_jinja_literal("");
    if (accept(reader, ":")) {
        specification = read_until(reader, "{}");
        while (accept(reader, "{")) {
            qn_jinja_append(run, &specification, qn_jinja_to_string(run, read_field_value(reader)));
            close_field(reader);
            qn_jinja_append(run, &specification, read_until(reader, "{}"));
        }
    }
    close_field(reader);

    jinja_field field = parse_specification(run, specification, qn_jinja_is_number(value));
    append_field(reader, text, specification.size > 0 ? value : qn_jinja_to_string(run, value), &field);
}

jinja_value qn_jinja_format_braces(jinja_run *run, jinja_value format, const jinja_arguments *arguments) {
    format_reader reader = {.run = run, .format = format, .arguments = *arguments};
    jinja_value text = qn_jinja_substring(format, 0, 0);
    qn_jinja_spend_bytes(run, format.size);
    while (reader.offset < format.size && qn_jinja_spend(run, 1)) {
        char brace = accept(&reader, "{}");
        if (!brace) {
            qn_jinja_append(run, &text, read_until(&reader, "{}"));
        } else if (peek(&reader) == brace) {
            qn_jinja_append(run, &text, qn_jinja_substring(format, reader.offset, reader.offset + 1));
            reader.offset++;
        } else if (brace == '{') {
            append_brace_field(&reader, &text);
        } else {
            qn_jinja_fail(run, "a format has a single }");
        }
    }
    return text;
}
