// The methods of Python's str.
#include "text/jinja/builtins.h"

#include "text/jinja/collections.h"
#include "text/jinja/format.h"
#include "text/jinja/letters.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

static jinja_value method_change_case(jinja_run *run, const jinja_call *call) {
    return qn_jinja_change_case(run, call->self, (jinja_case)call->variant);
}

static jinja_value method_has_case(jinja_run *run, const jinja_call *call) {
    return qn_jinja_boolean(qn_jinja_has_case(run, call->self, (jinja_case)call->variant));
}

static bool is_ascii(uint32_t character) {
    return character < 0x80;
}

enum {
    ALPHABETIC,
    ALPHANUMERIC,
    DECIMAL,
    DIGIT,
    NUMERIC,
    SPACE,
    ASCII,
    PRINTABLE,
};

static jinja_value method_is_all(jinja_run *run, const jinja_call *call) {
    static const struct {
        bool (*holds)(uint32_t character);
        bool if_empty;
    } classes[] = {
        [ALPHABETIC] = {qn_jinja_is_letter, false},
        [ALPHANUMERIC] = {qn_jinja_is_alphanumeric, false},
        [DECIMAL] = {qn_jinja_is_decimal, false},
        [DIGIT] = {qn_jinja_is_digit, false},
        [NUMERIC] = {qn_jinja_is_numeric, false},
        [SPACE] = {qn_jinja_is_space, false},
        [ASCII] = {is_ascii, true},
        [PRINTABLE] = {qn_jinja_is_printable, true},
    };

    bool all = call->self.size > 0 || classes[call->variant].if_empty;
    for (size_t offset = 0; all && offset < call->self.size && qn_jinja_spend(run, 1);) {
        all = classes[call->variant].holds(qn_jinja_next_character(call->self, &offset));
    }
    return qn_jinja_boolean(all);
}

static jinja_value method_strip(jinja_run *run, const jinja_call *call) {
    return qn_jinja_strip(run, call->self, call->given[0], (jinja_side)call->variant);
}

// The part of the string between the arguments `start` and `end`. Absent if they cross, or start past the end.
static jinja_value window(jinja_run *run, const jinja_call *call) {
    jinja_value string = call->self;
    int64_t start = qn_jinja_integer_or(call->given[1], 0);
    size_t from = qn_jinja_character_offset(run, string, start);
    size_t to = qn_jinja_character_offset(run, string, qn_jinja_integer_or(call->given[2], INT64_MAX));
    if (from > to || (from == string.size && start > (int64_t)qn_jinja_character_count(run, string))) {
        return (jinja_value){0};
    }
    return qn_jinja_substring(string, from, to);
}

static bool has_affix(jinja_run *run, jinja_value string, jinja_value affix, int side) {
    if (affix.kind != JINJA_STRING) {
        qn_jinja_fail_type(run, "match the start or end of a string with", affix);
        return false;
    }
    return string.kind == JINJA_STRING && affix.size <= string.size && qn_jinja_spend_bytes(run, affix.size) &&
           memcmp(string.text + (side == JINJA_LEFT ? 0 : string.size - affix.size), affix.text, affix.size) == 0;
}

static jinja_value method_has_affix(jinja_run *run, const jinja_call *call) {
    jinja_value string = window(run, call);
    jinja_value affixes = call->given[0].kind == JINJA_TUPLE ? call->given[0] : qn_jinja_list(call->given, 1);
    bool found = false;
    for (size_t i = 0; i < affixes.count && !found && qn_jinja_spend(run, 1); i++) {
        found = has_affix(run, string, qn_jinja_at(affixes, i), call->variant);
    }
    return qn_jinja_boolean(found);
}

static jinja_value method_remove_affix(jinja_run *run, const jinja_call *call) {
    jinja_value string = call->self;
    size_t size = has_affix(run, string, call->given[0], call->variant) ? call->given[0].size : 0;
    return call->variant == JINJA_LEFT ? qn_jinja_substring(string, size, string.size)
                                       : qn_jinja_substring(string, 0, string.size - size);
}

static size_t find_from(jinja_run *run, jinja_value string, jinja_value needle, int side) {
    return side == JINJA_LEFT ? qn_jinja_find(run, string, needle, 0) : qn_jinja_find_last(run, string, needle);
}

static jinja_value method_find(jinja_run *run, const jinja_call *call) {
    jinja_value part = window(run, call);
    size_t match = part.kind == JINJA_STRING ? find_from(run, part, call->given[0], call->variant) : JINJA_NOT_FOUND;
    if (match == JINJA_NOT_FOUND) {
        return qn_jinja_integer(-1);
    }
    jinja_value before = qn_jinja_substring(call->self, 0, (size_t)(part.text - call->self.text) + match);
    return qn_jinja_integer((int64_t)qn_jinja_character_count(run, before));
}

static jinja_value method_index(jinja_run *run, const jinja_call *call) {
    jinja_value index = method_find(run, call);
    return index.integer < 0 ? qn_jinja_fail(run, "%s did not find the substring", call->builtin->name) : index;
}

static jinja_value method_count(jinja_run *run, const jinja_call *call) {
    jinja_value part = window(run, call);
    jinja_value needle = call->given[0];
    if (part.kind != JINJA_STRING) {
        return qn_jinja_integer(0);
    }
    if (needle.size == 0) {
        return qn_jinja_integer((int64_t)qn_jinja_character_count(run, part) + 1);
    }
    int64_t count = 0;
    for (size_t match = qn_jinja_find(run, part, needle, 0); match != JINJA_NOT_FOUND;
         match = qn_jinja_find(run, part, needle, match + needle.size)) {
        count++;
    }
    return qn_jinja_integer(count);
}

static jinja_value method_replace(jinja_run *run, const jinja_call *call) {
    jinja_value replacement = qn_jinja_escape_for(run, call->self, call->given[1]);
    return qn_jinja_replace(run, call->self, call->given[0], replacement, qn_jinja_integer_or(call->given[2], -1));
}

// The white space character nearest to one side, or absent.
static jinja_value find_space(jinja_run *run, jinja_value string, int side) {
    size_t offset = side == JINJA_LEFT ? 0 : string.size;
    size_t passed = 0;
    while (side == JINJA_LEFT ? offset < string.size : offset > 0) {
        size_t edge = offset;
        passed++;
        if (qn_jinja_is_space(side == JINJA_LEFT ? qn_jinja_next_character(string, &offset)
                                                 : qn_jinja_previous_character(string, &offset))) {
            qn_jinja_spend_bytes(run, passed);
            return side == JINJA_LEFT ? qn_jinja_substring(string, edge, offset)
                                      : qn_jinja_substring(string, offset, edge);
        }
    }
    qn_jinja_spend_bytes(run, passed);
    return (jinja_value){0};
}

// Cuts a string into what is before the separator nearest to one side, that separator, and what is after it. Without
// a separator, white space is one. False if there is none.
static bool cut(jinja_run *run, jinja_value string, jinja_value separator, int side, jinja_value parts[3]) {
    size_t match = JINJA_NOT_FOUND;
    if (separator.kind != JINJA_STRING) {
        separator = find_space(run, string, side);
        match = separator.kind == JINJA_STRING ? (size_t)(separator.text - string.text) : match;
    } else if (separator.size > 0) {
        match = find_from(run, string, separator, side);
    } else {
        qn_jinja_fail(run, "a separator cannot be empty");
    }
    if (match == JINJA_NOT_FOUND) {
        return false;
    }
    parts[0] = qn_jinja_substring(string, 0, match);
    parts[1] = qn_jinja_substring(string, match, match + separator.size);
    parts[2] = qn_jinja_substring(string, match + separator.size, string.size);
    return true;
}

static jinja_value method_split(jinja_run *run, const jinja_call *call) {
    bool at_spaces = call->given[0].kind != JINJA_STRING;
    bool forward = call->variant == JINJA_LEFT;
    int64_t limit = qn_jinja_integer_or(call->given[1], -1);

    jinja_value pieces = qn_jinja_list(NULL, 0);
    jinja_value rest = call->self;
    for (jinja_value parts[3]; !run->failed; rest = parts[forward ? 2 : 0]) {
        if (at_spaces) {
            rest = qn_jinja_strip(run, rest, qn_jinja_none(), (jinja_side)call->variant);
        }
        if ((int64_t)pieces.count == limit || !cut(run, rest, call->given[0], call->variant, parts)) {
            break;
        }
        qn_jinja_push(run, &pieces, parts[forward ? 0 : 2]);
    }
    if (rest.size > 0 || !at_spaces) {
        qn_jinja_push(run, &pieces, rest);
    }
    return forward ? pieces : qn_jinja_reverse(pieces);
}

static jinja_value method_partition(jinja_run *run, const jinja_call *call) {
    jinja_value parts[3] = {qn_jinja_literal(""), qn_jinja_literal(""), qn_jinja_literal("")};
    if (!cut(run, call->self, call->given[0], call->variant, parts)) {
        parts[call->variant == JINJA_LEFT ? 0 : 2] = call->self;
    }
    return qn_jinja_copy_as_tuple(run, qn_jinja_list(parts, 3));
}

static jinja_value method_split_lines(jinja_run *run, const jinja_call *call) {
    return qn_jinja_split_lines(run, call->self, qn_jinja_is_true(call->given[0]));
}

static jinja_value method_join(jinja_run *run, const jinja_call *call) {
    jinja_value items = qn_jinja_iterate(run, call->given[0]);
    for (size_t i = 0; i < items.count; i++) {
        if (qn_jinja_at(items, i).kind != JINJA_STRING) {
            return qn_jinja_fail_type(run, "join", qn_jinja_at(items, i));
        }
    }
    return qn_jinja_join(run, items, call->self);
}

static jinja_value method_pad(jinja_run *run, const jinja_call *call) {
    jinja_value fill = qn_jinja_given_or(call->given[1], qn_jinja_literal(" "));
    if (qn_jinja_character_count(run, fill) != 1) {
        return qn_jinja_fail(run, "the fill of %s must be one character", call->builtin->name);
    }
    return qn_jinja_pad(run, call->self, call->given[0].integer, fill, (jinja_side)call->variant);
}

static jinja_value method_zero_fill(jinja_run *run, const jinja_call *call) {
    jinja_value string = call->self;
    int64_t width = call->given[0].integer;
    size_t sign = width > 0 && (qn_jinja_text_has_at(string, 0, "-") || qn_jinja_text_has_at(string, 0, "+"));
    jinja_value result = qn_jinja_substring(string, 0, sign);
    qn_jinja_append(run, &result,
                    qn_jinja_pad(run, qn_jinja_substring(string, sign, string.size), width - (int64_t)sign,
                                 qn_jinja_literal("0"), JINJA_LEFT));
    return result;
}

static jinja_value method_expand_tabs(jinja_run *run, const jinja_call *call) {
    int64_t tab_size = qn_jinja_integer_or(call->given[0], 8);
    jinja_value result = qn_jinja_literal("");
    int64_t column = 0;
    for (size_t offset = 0; offset < call->self.size && qn_jinja_spend(run, 1);) {
        size_t start = offset;
        uint32_t character = qn_jinja_next_character(call->self, &offset);
        if (character != '\t') {
            qn_jinja_append(run, &result, qn_jinja_substring(call->self, start, offset));
        } else if (tab_size > 0) {
            jinja_value space = qn_jinja_with_origin(qn_jinja_literal(" "), qn_jinja_origin_at(call->self, start));
            qn_jinja_append_repeated(run, &result, space, tab_size - column % tab_size);
        }
        column = character == '\t' || character == '\n' || character == '\r' ? 0 : column + 1;
    }
    return result;
}

static jinja_value method_format(jinja_run *run, const jinja_call *call) {
    return qn_jinja_format_braces(run, call->self, &call->rest);
}

static jinja_value method_format_map(jinja_run *run, const jinja_call *call) {
    if (call->given[0].kind != JINJA_DICT) {
        return qn_jinja_fail_type(run, "take fields from", call->given[0]);
    }
    return qn_jinja_format_braces(run, call->self, &(jinja_arguments){qn_jinja_list(NULL, 0), call->given[0]});
}

const jinja_builtin qn_jinja_string_methods[] = {
    {"strip", method_strip, JINJA_BOTH_SIDES, "chars:s?"},
    {"lstrip", method_strip, JINJA_LEFT, "chars:s?"},
    {"rstrip", method_strip, JINJA_RIGHT, "chars:s?"},
    {"split", method_split, JINJA_LEFT, "sep:s? maxsplit:i?"},
    {"rsplit", method_split, JINJA_RIGHT, "sep:s? maxsplit:i?"},
    {"splitlines", method_split_lines, 0, "keepends?"},
    {"partition", method_partition, JINJA_LEFT, "sep:s"},
    {"rpartition", method_partition, JINJA_RIGHT, "sep:s"},
    {"startswith", method_has_affix, JINJA_LEFT, "prefix start:i? end:i?"},
    {"endswith", method_has_affix, JINJA_RIGHT, "suffix start:i? end:i?"},
    {"removeprefix", method_remove_affix, JINJA_LEFT, "prefix:s"},
    {"removesuffix", method_remove_affix, JINJA_RIGHT, "suffix:s"},
    {"find", method_find, JINJA_LEFT, "sub:s start:i? end:i?"},
    {"rfind", method_find, JINJA_RIGHT, "sub:s start:i? end:i?"},
    {"index", method_index, JINJA_LEFT, "sub:s start:i? end:i?"},
    {"rindex", method_index, JINJA_RIGHT, "sub:s start:i? end:i?"},
    {"count", method_count, 0, "sub:s start:i? end:i?"},
    {"replace", method_replace, 0, "old:s new:s count:i?"},
    {"join", method_join, 0, "iterable"},
    {"format", method_format, 0, "*"},
    {"format_map", method_format_map, 0, "mapping"},
    {"ljust", method_pad, JINJA_RIGHT, "width:i fillchar:s?"},
    {"rjust", method_pad, JINJA_LEFT, "width:i fillchar:s?"},
    {"center", method_pad, JINJA_BOTH_SIDES, "width:i fillchar:s?"},
    {"zfill", method_zero_fill, 0, "width:i"},
    {"expandtabs", method_expand_tabs, 0, "tabsize:i?"},
    {"lower", method_change_case, JINJA_LOWER, ""},
    {"upper", method_change_case, JINJA_UPPER, ""},
    {"capitalize", method_change_case, JINJA_CAPITALIZE, ""},
    {"title", method_change_case, JINJA_TITLE, ""},
    {"swapcase", method_change_case, JINJA_SWAP_CASE, ""},
    {"casefold", method_change_case, JINJA_FOLD_CASE, ""},
    {"islower", method_has_case, JINJA_LOWER, ""},
    {"isupper", method_has_case, JINJA_UPPER, ""},
    {"istitle", method_has_case, JINJA_TITLE, ""},
    {"isalpha", method_is_all, ALPHABETIC, ""},
    {"isalnum", method_is_all, ALPHANUMERIC, ""},
    {"isdecimal", method_is_all, DECIMAL, ""},
    {"isdigit", method_is_all, DIGIT, ""},
    {"isnumeric", method_is_all, NUMERIC, ""},
    {"isspace", method_is_all, SPACE, ""},
    {"isascii", method_is_all, ASCII, ""},
    {"isprintable", method_is_all, PRINTABLE, ""},
    {0},
};
