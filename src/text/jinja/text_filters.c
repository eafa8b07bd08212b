// Filters that make, change or escape text.
#include "text/jinja/builtins.h"

#include <inttypes.h>

#include "text/jinja/access.h"
#include "text/jinja/collections.h"
#include "text/jinja/format.h"
#include "text/jinja/json.h"
#include "text/jinja/letters.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

static jinja_value filter_default(jinja_run *run, const jinja_call *call) {
    (void)run;
    bool lacking =
        call->self.kind == JINJA_UNDEFINED || (qn_jinja_is_true(call->given[1]) && !qn_jinja_is_true(call->self));
    return lacking ? qn_jinja_or(call->given[0], qn_jinja_literal("")) : call->self;
}

static jinja_value filter_attribute(jinja_run *run, const jinja_call *call) {
    return qn_jinja_get_only_attribute(run, call->self, call->given[0]);
}

static jinja_value filter_string(jinja_run *run, const jinja_call *call) {
    return qn_jinja_to_string(run, call->self);
}

static jinja_value filter_change_case(jinja_run *run, const jinja_call *call) {
    return qn_jinja_change_case(run, qn_jinja_to_string(run, call->self), (jinja_case)call->variant);
}

static jinja_value filter_trim(jinja_run *run, const jinja_call *call) {
    return qn_jinja_strip(run, qn_jinja_to_string(run, call->self), call->given[0], JINJA_BOTH_SIDES);
}

static jinja_value filter_replace(jinja_run *run, const jinja_call *call) {
    jinja_value string = qn_jinja_with_flavor(qn_jinja_to_string(run, call->self), JINJA_PLAIN);
    jinja_value old = qn_jinja_to_string(run, call->given[0]);
    return qn_jinja_replace(run, string, old, qn_jinja_to_string(run, call->given[1]),
                            qn_jinja_integer_or(call->given[2], -1));
}

static jinja_value filter_format(jinja_run *run, const jinja_call *call) {
    jinja_value values = call->rest.keywords;
    if (values.kind == JINJA_ABSENT) {
        values = qn_jinja_copy_as_tuple(run, call->rest.positional);
    } else if (call->rest.positional.count > 0) {
        return qn_jinja_fail(run, "format takes positional or keyword arguments, but not both");
    }
    return qn_jinja_format_percent(run, qn_jinja_to_string(run, call->self), values);
}

static jinja_value filter_word_count(jinja_run *run, const jinja_call *call) {
    jinja_value string = qn_jinja_to_string(run, call->self);
    int64_t count = 0;
    bool in_word = false;
    for (size_t offset = 0; offset < string.size && qn_jinja_spend(run, 1);) {
        bool is_word = qn_jinja_is_word(qn_jinja_next_character(string, &offset));
        count += is_word && !in_word;
        in_word = is_word;
    }
    return qn_jinja_integer(count);
}

// transformers' own, not Jinja's.
static jinja_value filter_to_json(jinja_run *run, const jinja_call *call) {
    jinja_json_style style = {.ensure_ascii = qn_jinja_is_true(call->given[0]),
                              .sort_keys = qn_jinja_is_true(call->given[3])};

    jinja_value indent = call->given[1];
    if (qn_jinja_is_integer(indent)) {
        style.indent = qn_jinja_pad(run, qn_jinja_literal(""), indent.integer, qn_jinja_literal(" "), JINJA_LEFT);
    } else if (indent.kind == JINJA_STRING) {
        style.indent = indent;
    } else if (qn_jinja_is_given(indent)) {
        return qn_jinja_fail_type(run, "indent JSON with", indent);
    }

    style.item_separator = qn_jinja_literal(qn_jinja_is_given(indent) ? "," : ", ");
    style.key_separator = qn_jinja_literal(": ");
    if (qn_jinja_is_given(call->given[2])) {
        jinja_value separators = qn_jinja_iterate(run, call->given[2]);
        if (separators.count != 2 || qn_jinja_at(separators, 0).kind != JINJA_STRING ||
            qn_jinja_at(separators, 1).kind != JINJA_STRING) {
            return qn_jinja_fail(run, "the separators of tojson must be two strings");
        }
        style.item_separator = qn_jinja_at(separators, 0);
        style.key_separator = qn_jinja_at(separators, 1);
    }
    return qn_jinja_to_json(run, call->self, &style);
}

static jinja_value filter_safe(jinja_run *run, const jinja_call *call) {
    return qn_jinja_with_flavor(qn_jinja_to_string(run, call->self), JINJA_MARKUP);
}

static jinja_value filter_escape(jinja_run *run, const jinja_call *call) {
    return qn_jinja_escape_html(run, call->self);
}

static jinja_value filter_force_escape(jinja_run *run, const jinja_call *call) {
    return qn_jinja_escape_html(run, qn_jinja_with_flavor(qn_jinja_to_string(run, call->self), JINJA_PLAIN));
}

static jinja_value filter_xml_attributes(jinja_run *run, const jinja_call *call) {
    if (call->self.kind != JINJA_DICT) {
        return qn_jinja_fail_type(run, "take attributes from", call->self);
    }
    bool leading_space = qn_jinja_is_true(qn_jinja_or(call->given[0], qn_jinja_boolean(true)));
    jinja_value text = qn_jinja_literal("");
    for (size_t i = 0; i < call->self.dict->keys.count && qn_jinja_spend(run, 1); i++) {
        jinja_value name = qn_jinja_escape_html(run, qn_jinja_at(call->self.dict->keys, i));
        jinja_value value = qn_jinja_at(call->self.dict->values, i);
        if (value.kind <= JINJA_NONE) {
            continue;
        }
        for (size_t j = 0; j < name.size; j++) {
            if (strchr(" \t\n\r\f\v/=", name.text[j])) {
                return qn_jinja_fail(run, "'%.*s' cannot be the name of an attribute", qn_jinja_quoted_size(name),
                                     name.text);
            }
        }
        qn_jinja_append(run, &text, qn_jinja_literal(leading_space || text.size > 0 ? " " : ""));
        qn_jinja_append(run, &text, name);
        qn_jinja_append(run, &text, qn_jinja_literal("=\""));
        qn_jinja_append(run, &text, qn_jinja_escape_html(run, value));
        qn_jinja_append(run, &text, qn_jinja_literal("\""));
    }
    return text;
}

static void append_for_url(jinja_run *run, jinja_value *target, jinja_value value, bool in_query) {
    jinja_value string = qn_jinja_to_string(run, value);
    for (size_t i = 0; i < string.size && !run->failed; i++) {
        uint8_t byte = (uint8_t)string.text[i];
        if (byte > 0 && byte < 0x80 && (qn_jinja_is_word(byte) || strchr(in_query ? ".-~ " : ".-~/", byte))) {
            qn_jinja_append_character(run, target, byte == ' ' ? '+' : byte, qn_jinja_origin_at(string, i));
        } else {
            qn_jinja_append_format(run, target, qn_jinja_origin_at(string, i), "%%%02" PRIX8, byte);
        }
    }
}

static jinja_value filter_url_encode(jinja_run *run, const jinja_call *call) {
    jinja_value text = qn_jinja_literal("");
    if (call->self.kind == JINJA_STRING || !qn_jinja_is_iterable(call->self)) {
        append_for_url(run, &text, call->self, false);
        return text;
    }

    jinja_value pairs =
        call->self.kind == JINJA_DICT ? qn_jinja_dict_items(run, call->self) : qn_jinja_iterate(run, call->self);
    for (size_t i = 0; i < pairs.count && !run->failed; i++) {
        jinja_value pair = qn_jinja_iterate(run, qn_jinja_at(pairs, i));
        if (pair.count != 2) {
            return qn_jinja_fail(run, "urlencode needs pairs");
        }
        qn_jinja_append(run, &text, qn_jinja_literal(i > 0 ? "&" : ""));
        append_for_url(run, &text, qn_jinja_at(pair, 0), true);
        qn_jinja_append(run, &text, qn_jinja_literal("="));
        append_for_url(run, &text, qn_jinja_at(pair, 1), true);
    }
    return text;
}

// Better refused than rendered nearly as Python would.
static jinja_value filter_unsupported(jinja_run *run, const jinja_call *call) {
    return qn_jinja_fail(run, "the filter '%s' is not supported", call->builtin->name);
}

const jinja_builtin qn_jinja_text_filters[] = {
    {"default", filter_default, 0, "default_value? boolean?"},
    {"d", filter_default, 0, "default_value? boolean?"},
    {"attr", filter_attribute, 0, "name:s"},
    {"string", filter_string, 0, ""},
    {"lower", filter_change_case, JINJA_LOWER, ""},
    {"upper", filter_change_case, JINJA_UPPER, ""},
    {"capitalize", filter_change_case, JINJA_CAPITALIZE, ""},
    {"title", filter_change_case, JINJA_TITLE_WORDS, ""},
    {"trim", filter_trim, 0, "chars:s?"},
    {"replace", filter_replace, 0, "old new count:i?"},
    {"format", filter_format, 0, "*"},
    {"wordcount", filter_word_count, 0, ""},
    {"tojson", filter_to_json, 0, "ensure_ascii? indent? separators? sort_keys?"},
    {"safe", filter_safe, 0, ""},
    {"escape", filter_escape, 0, ""},
    {"e", filter_escape, 0, ""},
    {"forceescape", filter_force_escape, 0, ""},
    {"xmlattr", filter_xml_attributes, 0, "autospace?"},
    {"urlencode", filter_url_encode, 0, ""},
    {"pprint", filter_unsupported, 0, "*"},
    {"striptags", filter_unsupported, 0, "*"},
    {"urlize", filter_unsupported, 0, "*"},
    {0},
};
