// Calls in Qwen's tags. A value has no quotes, so only the tool's schema tells the string "1" from the number.
//     <function=f>\n<parameter=a>\nVALUE\n</parameter>\n</function>
#include <string.h>

#include "base/checked.h"
#include "base/strings.h"
#include "text/tools/scan_steps.h"

static qn_scan_step scan_parameter;

static unsigned types_of_json(char first) {
    static const struct {
        const char *firsts;
        unsigned types;
    } table[] = {
        {"-0123456789", QN_JSON_INTEGER | QN_JSON_FRACTION},
        {"tfTF", QN_JSON_BOOLEAN},
        {"nN", QN_JSON_NULL},
        {"[", QN_JSON_ARRAY},
        {"{", QN_JSON_OBJECT},
    };
    for (size_t i = 0; i < QN_COUNT(table); i++) {
        if (qn_is_one_of(first, table[i].firsts)) {
            return table[i].types;
        }
    }
    return 0;
}

// Writes the value that has just ended as JSON if it is that, unless the schema would rather have a string.
static void write_whole_value(qn_call_scanner *scanner) {
    size_t start = scanner->candidate.value_start;
    size_t end = scanner->at;
    qn_look look = {scanner->text, end, start, QN_YES};
    qn_look_past_space(&look);
    const qn_tag_key *key = scanner->candidate.value_key;
    unsigned types = types_of_json(scanner->text[look.at]);
    bool may_be_json = key->json ? qn_automaton_accepts(key->json, scanner->text + start, end - start)
                                 : types && ((key->types & types) || !(key->types & QN_JSON_STRING));

    // The byte after the value is there, and ends a number.
    size_t written = scanner->output.size;
    bool is_json = may_be_json &&
                   qn_value_read(&(qn_value_reader){0}, scanner->text, end + 1, &look.at, &scanner->output) == QN_YES;
    qn_look_past_space(&look);
    if (!is_json || look.at != end) {
        scanner->output.size = written;
        qn_sink_write(&scanner->output, "\"", 1);
        qn_sink_escape(&scanner->output, scanner->text + start, end - start);
        qn_sink_write(&scanner->output, "\"", 1);
    }
}

// The closing tag counts only before another tag, and at the start of a line if the value began on a new one.
static qn_look look_for_end_of_value(const qn_call_scanner *scanner) {
    qn_look look = {scanner->text, scanner->size, scanner->at, QN_YES};
    if (scanner->rules.is_exact) {
        qn_look_for(&look, QN_TAG_VALUE_END);
        return look;
    }

    if (scanner->candidate.is_value_on_own_lines && scanner->at > scanner->candidate.value_start) {
        qn_look_for(&look, "\n");
    } else {
        qn_look_maybe(&look, "\n");
    }
    qn_look_for(&look, QN_TAG_PARAMETER_END);

    qn_look next = look;
    qn_look_past_space(&next);
    if (!qn_look_maybe(&next, QN_TAG_PARAMETER) && !qn_look_maybe(&next, QN_TAG_FUNCTION_END)) {
        qn_look_for(&next, scanner->rules.format->closer);
    }
    bool is_last = look.verdict == QN_YES && next.verdict == QN_MAYBE && scanner->is_cut;
    look.verdict = is_last ? QN_YES : next.verdict;
    return look;
}

// A value that can only be a string is written as it comes.
static qn_verdict scan_value(qn_call_scanner *scanner) {
    bool is_string = scanner->candidate.value_key->types == QN_JSON_STRING;
    qn_look end = look_for_end_of_value(scanner);
    for (; end.verdict == QN_NO; end = look_for_end_of_value(scanner)) {
        qn_sink_escape(is_string ? &scanner->output : NULL, scanner->text + scanner->at++, 1);
    }

    if (end.verdict == QN_YES && is_string) {
        qn_sink_write(&scanner->output, "\"", 1);
    } else if (end.verdict == QN_YES) {
        write_whole_value(scanner);
    } else if (scanner->is_cut && !is_string) {
        size_t start = scanner->candidate.value_start;
        qn_sink_write(&scanner->output, "\"", 1);
        qn_sink_escape(&scanner->output, scanner->text + start, scanner->at - start);
    }
    return qn_scan_take(scanner, &end, scan_parameter);
}

static qn_verdict scan_parameter(qn_call_scanner *scanner) {
    qn_candidate *candidate = &scanner->candidate;
    qn_sink *output = &scanner->output;
    qn_look look = qn_scan_look(scanner);
    qn_look closer = look;
    if (qn_look_maybe(&closer, scanner->rules.format->closer) || qn_look_maybe(&look, QN_TAG_FUNCTION_END)) {
        qn_sink_write(output, "}", 1);
        qn_scan_end_call(scanner, true);
        return qn_scan_take(scanner, &look, qn_scan_after_call);
    }

    qn_look_for(&look, QN_TAG_PARAMETER);
    qn_span key = qn_look_name(&look, ">");
    qn_look_for(&look, ">");
    candidate->is_value_on_own_lines = qn_look_maybe(&look, "\n");
    if (qn_scan_take(scanner, &look, scan_value) != QN_YES) {
        return closer.verdict == QN_MAYBE ? QN_MAYBE : look.verdict;
    }

    candidate->value_start = scanner->at;
    candidate->value_key = qn_tag_key_named(candidate->tool ? candidate->tool->keys : NULL, key);
    qn_sink_write(output, ", ", candidate->member_count++ > 0 ? 2 : 0);
    qn_sink_write(output, "\"", 1);
    qn_sink_escape(output, key.bytes, key.size);
    qn_sink_write(output, "\": ", 3);
    qn_sink_write(output, "\"", candidate->value_key->types == QN_JSON_STRING);
    return QN_YES;
}

qn_verdict qn_scan_tags(qn_call_scanner *scanner) {
    qn_look look = qn_scan_look(scanner);
    qn_look_for(&look, QN_TAG_FUNCTION);
    scanner->candidate.name = qn_look_name(&look, ">");
    qn_look_for(&look, ">");
    if (qn_scan_take(scanner, &look, scan_parameter) != QN_YES) {
        return look.verdict;
    }

    qn_verdict verdict = qn_scan_begin_call(scanner);
    qn_sink_write(&scanner->output, "{", verdict == QN_YES);
    return verdict;
}
