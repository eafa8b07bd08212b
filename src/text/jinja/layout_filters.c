// Filters that fit text to a width or a margin.
#include "text/jinja/builtins.h"

#include "text/jinja/collections.h"
#include "text/jinja/letters.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

static jinja_value filter_center(jinja_run *run, const jinja_call *call) {
    return qn_jinja_pad(run, qn_jinja_to_string(run, call->self), qn_jinja_integer_or(call->given[0], 80),
                        qn_jinja_literal(" "), JINJA_BOTH_SIDES);
}

// The line end that a filter puts where one was in the text, and so of the same origin.
static jinja_value line_end_after(jinja_value text, jinja_value line) {
    return qn_jinja_with_origin(qn_jinja_literal("\n"),
                                qn_jinja_origin_at(text, (size_t)(line.text - text.text) + line.size));
}

static jinja_value filter_indent(jinja_run *run, const jinja_call *call) {
    jinja_value margin = qn_jinja_or(call->given[0], qn_jinja_integer(4));
    if (qn_jinja_is_integer(margin)) {
        margin = qn_jinja_pad(run, qn_jinja_literal(""), margin.integer, qn_jinja_literal(" "), JINJA_LEFT);
    }
    if (call->self.kind != JINJA_STRING || margin.kind != JINJA_STRING) {
        return call->self.kind != JINJA_STRING ? qn_jinja_fail_type(run, "indent", call->self)
                                               : qn_jinja_fail_type(run, "indent by", margin);
    }

    jinja_value text = call->self;
    qn_jinja_append(run, &text, qn_jinja_literal("\n")); // so that an empty last line counts
    jinja_value lines = qn_jinja_split_lines(run, text, false);
    jinja_value result = qn_jinja_substring(text, 0, 0);
    for (size_t i = 0; i < lines.count && !run->failed; i++) {
        jinja_value line = qn_jinja_at(lines, i);
        if (i > 0) {
            qn_jinja_append(run, &result, line_end_after(text, qn_jinja_at(lines, i - 1)));
        }
        if (i == 0 ? qn_jinja_is_true(call->given[1]) : line.size > 0 || qn_jinja_is_true(call->given[2])) {
            qn_jinja_append(run, &result, margin);
        }
        qn_jinja_append(run, &result, line);
    }
    return result;
}

static jinja_value filter_truncate(jinja_run *run, const jinja_call *call) {
    int64_t length = qn_jinja_integer_or(call->given[0], 255);
    jinja_value ending = qn_jinja_given_or(call->given[2], qn_jinja_literal("..."));
    int64_t ending_length = (int64_t)qn_jinja_character_count(run, ending);
    int64_t leeway = qn_jinja_integer_or(call->given[3], 5);
    if (length < ending_length || leeway < 0) {
        return qn_jinja_fail(run, "truncate needs a length that holds its ending, and a leeway of at least 0");
    }
    if ((int64_t)qn_jinja_length(run, call->self) - leeway <= length) {
        return call->self;
    }
    if (call->self.kind != JINJA_STRING) {
        return qn_jinja_fail_type(run, "truncate", call->self);
    }

    jinja_value text =
        qn_jinja_substring(call->self, 0, qn_jinja_character_offset(run, call->self, length - ending_length));
    size_t space =
        qn_jinja_is_true(call->given[1]) ? JINJA_NOT_FOUND : qn_jinja_find_last(run, text, qn_jinja_literal(" "));
    if (space != JINJA_NOT_FOUND) {
        text = qn_jinja_substring(text, 0, space);
    }
    qn_jinja_append(run, &text, qn_jinja_escape_for(run, text, ending));
    return text;
}

// What follows is Python's textwrap. A line is cut into chunks (words, parts of words and runs of blanks), and as many
// as fit go on each row.
typedef struct wrapper {
    jinja_run *run;
    jinja_value characters; // of the line
    size_t width;
    bool break_long_words;
    bool break_on_hyphens;
} wrapper;

// 0 outside the line, on either side.
static uint32_t character_at(const wrapper *wrap, size_t index) {
    size_t offset = 0;
    return index < wrap->characters.count ? qn_jinja_next_character(qn_jinja_at(wrap->characters, index), &offset) : 0;
}

static bool is_blank(const wrapper *wrap, size_t index) {
    return character_at(wrap, index) == ' ' || character_at(wrap, index) == '\t';
}

static bool is_hyphen(const wrapper *wrap, size_t index) {
    return character_at(wrap, index) == '-';
}

static bool is_letter(const wrapper *wrap, size_t index) {
    return qn_jinja_is_word(character_at(wrap, index)) && !qn_jinja_is_decimal(character_at(wrap, index));
}

// The end of a dash (two hyphens or more, between words) that starts at `index`, or 0.
static size_t dash_end(const wrapper *wrap, size_t index) {
    uint32_t before = character_at(wrap, index - 1);
    if (!qn_jinja_is_word(before) && !(before > 0 && before < 0x80 && strchr("!\"'&.,?", (int)before))) {
        return 0;
    }
    size_t end = index;
    while (is_hyphen(wrap, end)) {
        end++;
    }
    return end >= index + 2 && qn_jinja_is_word(character_at(wrap, end)) ? end : 0;
}

// Whether a word may break after the hyphen at `index`: it needs two letters on each side.
static bool is_breaking_hyphen(const wrapper *wrap, size_t index) {
    return is_hyphen(wrap, index) && is_letter(wrap, index - 1) && is_letter(wrap, index + 1) &&
           is_letter(wrap, index - 2 - is_hyphen(wrap, index - 2)) &&
           is_letter(wrap, index + 2 + is_hyphen(wrap, index + 2));
}

static size_t chunk_end(const wrapper *wrap, size_t start) {
    bool blank = is_blank(wrap, start);
    bool hyphens = wrap->break_on_hyphens && !blank;
    if (hyphens && dash_end(wrap, start)) {
        return dash_end(wrap, start);
    }
    size_t end = start + 1;
    for (; end < wrap->characters.count && is_blank(wrap, end) == blank && qn_jinja_spend(wrap->run, 2); end++) {
        if (hyphens && is_breaking_hyphen(wrap, end)) {
            return end + 1;
        }
        if (hyphens && dash_end(wrap, end)) {
            break;
        }
    }
    return end;
}

// Where to cut a chunk that no row can hold, when `room` characters are left on this one.
static size_t long_word_cut(const wrapper *wrap, size_t start, size_t room) {
    size_t cut = start + room;
    bool past_hyphens = false;
    for (size_t i = start; wrap->break_on_hyphens && i < start + room; i++) {
        cut = past_hyphens && is_hyphen(wrap, i) ? i + 1 : cut;
        past_hyphens |= !is_hyphen(wrap, i);
    }
    return cut;
}

// Fills a row from `*position`, which is within a chunk that ends at `*end`, and moves both on. Returns where the row
// ends without its last blanks.
static size_t fill_row(const wrapper *wrap, size_t *position, size_t *end) {
    size_t start = *position;
    size_t last_chunk = start;
    size_t count = wrap->characters.count;
    while (*position < count && *end - start <= wrap->width && qn_jinja_spend(wrap->run, 1)) {
        last_chunk = *position;
        *position = *end;
        *end = chunk_end(wrap, *position);
    }

    bool fits_no_row = *end - *position > wrap->width;
    if (*position < count && fits_no_row) {
        if (wrap->break_long_words) {
            last_chunk = *position;
            *position = long_word_cut(wrap, *position, wrap->width - (*position - start));
        } else if (*position == start) {
            *position = *end;
            *end = chunk_end(wrap, *position);
        }
    }
    return is_blank(wrap, last_chunk) ? last_chunk : *position;
}

static jinja_value wrap_line(const wrapper *wrap, jinja_value separator) {
    jinja_value rows = qn_jinja_list(NULL, 0);
    size_t position = 0;
    size_t end = chunk_end(wrap, 0);
    while (position < wrap->characters.count && qn_jinja_spend(wrap->run, 1)) {
        if (rows.count > 0 && is_blank(wrap, position)) {
            position = end;
            end = chunk_end(wrap, position);
        }
        size_t start = position;
        size_t count = fill_row(wrap, &position, &end) - start;
        if (count > 0) {
            qn_jinja_push(wrap->run, &rows,
                          qn_jinja_join(wrap->run, qn_jinja_subsequence(wrap->characters, start, count, 1),
                                        qn_jinja_literal("")));
        }
    }
    return qn_jinja_join(wrap->run, rows, separator);
}

static jinja_value filter_word_wrap(jinja_run *run, const jinja_call *call) {
    int64_t width = qn_jinja_integer_or(call->given[0], 79);
    if (call->self.kind != JINJA_STRING) {
        return qn_jinja_fail_type(run, "wrap", call->self);
    }
    if (width < 1) {
        return qn_jinja_fail(run, "the width of wordwrap must be at least 1");
    }
    wrapper wrap = {
        .run = run,
        .width = (size_t)width,
        .break_long_words = qn_jinja_is_true(qn_jinja_or(call->given[1], qn_jinja_boolean(true))),
        .break_on_hyphens = qn_jinja_is_true(qn_jinja_or(call->given[3], qn_jinja_boolean(true))),
    };
    jinja_value separator = qn_jinja_given_or(call->given[2], qn_jinja_literal("\n"));

    jinja_value lines = qn_jinja_split_lines(run, call->self, false);
    jinja_value wrapped = qn_jinja_list(NULL, 0);
    for (size_t i = 0; i < lines.count && !run->failed; i++) {
        wrap.characters = qn_jinja_iterate(run, qn_jinja_at(lines, i));
        qn_jinja_push(run, &wrapped, wrap_line(&wrap, separator));
    }
    return qn_jinja_join(run, wrapped, separator);
}

const jinja_builtin qn_jinja_layout_filters[] = {
    {"center", filter_center, 0, "width:i?"},
    {"indent", filter_indent, 0, "width? first? blank?"},
    {"truncate", filter_truncate, 0, "length:i? killwords? end:s? leeway:i?"},
    {"wordwrap", filter_word_wrap, 0, "width:i? break_long_words? wrapstring:s? break_on_hyphens?"},
    {0},
};
