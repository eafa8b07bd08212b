// Calls whose arguments are one value: in a JSON object with the name, or after the name.
#include <string.h>

#include "text/tools/scan_steps.h"

static qn_scan_step scan_member;

// ---- A name, then the arguments -------------------------------------------------------------------------------------

static qn_verdict scan_id(qn_call_scanner *scanner) {
    qn_look look = qn_scan_look(scanner);
    if (qn_look_maybe(&look, "[CALL_ID]")) {
        qn_look_name(&look, "[{");
    }
    qn_look_maybe(&look, "[ARGS]");
    if (qn_scan_take(scanner, &look, scan_id) == QN_YES) {
        qn_scan_expect_arguments(scanner, qn_scan_after_call);
    }
    return look.verdict;
}

qn_verdict qn_scan_named(qn_call_scanner *scanner) {
    qn_look look = qn_scan_look(scanner);
    scanner->candidate.name = qn_look_name(&look, "[{ ");
    qn_look_past_space(&look);

    qn_look next = look;
    if (!qn_look_maybe(&next, "[CALL_ID]") && !qn_look_maybe(&next, "[ARGS]")) {
        qn_look_for(&next, "{");
    }
    look.verdict = next.verdict;
    return qn_scan_take(scanner, &look, scan_id) == QN_YES ? qn_scan_begin_call(scanner) : look.verdict;
}

qn_verdict qn_scan_gemma(qn_call_scanner *scanner) {
    qn_look look = qn_scan_look(scanner);
    qn_look_for(&look, scanner->rules.format->before_name);
    scanner->candidate.name = qn_look_name(&look, "{");
    if (qn_scan_take(scanner, &look, qn_scan_gemma) != QN_YES) {
        return look.verdict;
    }
    qn_scan_expect_arguments(scanner, qn_scan_after_call);
    return qn_scan_begin_call(scanner);
}

// ---- An object ------------------------------------------------------------------------------------------------------

// The text of a JSON string that holds JSON. A \u escape means the same inside that, so it stays.
static void unquote(qn_sink *sink, qn_span string) {
    static const char letters[] = "\"\\/nrt";
    static const char meanings[] = "\"\\/\n\r\t";
    for (size_t i = 1; i + 1 < string.size; i++) {
        const char *letter = string.bytes[i] == '\\' ? memchr(letters, string.bytes[i + 1], sizeof letters - 1) : NULL;
        qn_sink_write(sink, letter ? &meanings[letter - letters] : &string.bytes[i], 1);
        i += letter != NULL;
    }
}

// Ends the call with a value that has been read to its end: an object, a string that holds one, or null.
static void write_whole_arguments(qn_call_scanner *scanner, qn_span value) {
    qn_sink *output = &scanner->output;
    if (qn_span_is(value, "null") || qn_span_is(value, "\"\"")) {
        value = (qn_span){"{}", 2};
    } else if (value.bytes[0] == '"') {
        qn_sink text = {scanner->scratch, 0};
        unquote(&text, value);
        value = (qn_span){text.bytes, text.size};
    }

    qn_look rest = {value.bytes, value.size, 0, QN_YES};
    bool is_object = value.bytes[0] == '{' &&
                     qn_value_read(&(qn_value_reader){0}, value.bytes, value.size, &rest.at, output) == QN_YES;
    qn_look_past_space(&rest);
    qn_sink_write(output, value.bytes + rest.at, value.size - rest.at);
    qn_scan_end_call(scanner, is_object && rest.at == value.size);
}

// Ends a call once both its name and the whole of its arguments are known.
static qn_verdict join_name_and_arguments(qn_call_scanner *scanner) {
    qn_candidate *candidate = &scanner->candidate;
    if (!candidate->name.bytes || !candidate->early_arguments.bytes) {
        return QN_YES;
    }
    if (!candidate->has_begun && qn_scan_begin_call(scanner) != QN_YES) {
        return QN_NO;
    }
    write_whole_arguments(scanner, candidate->early_arguments);
    return QN_YES;
}

static qn_verdict keep_arguments(qn_call_scanner *scanner) {
    qn_candidate *candidate = &scanner->candidate;
    candidate->early_arguments =
        (qn_span){scanner->text + candidate->value_start, scanner->at - candidate->value_start};
    scanner->step = scan_member;
    return join_name_and_arguments(scanner);
}

static qn_verdict skip_value(qn_call_scanner *scanner) {
    qn_verdict verdict = qn_value_read(&scanner->reader, scanner->text, scanner->size, &scanner->at, NULL);
    size_t start = scanner->candidate.value_start;
    if (verdict == QN_YES) {
        scanner->step = scanner->step_after_value;
    } else if (scanner->candidate.is_open && scanner->step_after_value == keep_arguments &&
               (verdict == QN_NO || scanner->is_cut)) {
        qn_sink_write(&scanner->output, scanner->text + start, scanner->at - start);
    }
    return verdict;
}

static qn_verdict expect_value(qn_call_scanner *scanner, qn_scan_step *next) {
    scanner->reader = (qn_value_reader){0};
    scanner->candidate.value_start = scanner->at;
    scanner->step = skip_value;
    scanner->step_after_value = next;
    return QN_YES;
}

// Without an opener, JSON that happens to have a tool's name in it is a call only if arguments come too.
static qn_verdict scan_name(qn_call_scanner *scanner) {
    qn_candidate *candidate = &scanner->candidate;
    qn_look look = qn_scan_look(scanner);
    qn_look_for(&look, "\"");
    qn_span name = qn_look_name(&look, "\"");
    qn_look_for(&look, "\"");
    if (qn_scan_take(scanner, &look, scan_member) != QN_YES) {
        return look.verdict;
    }

    candidate->name = name;
    if (candidate->is_unmarked ? !qn_toolset_find(&scanner->rules.toolset, name)
                               : qn_scan_begin_call(scanner) != QN_YES) {
        return QN_NO;
    }
    return join_name_and_arguments(scanner);
}

static qn_verdict scan_arguments_member(qn_call_scanner *scanner) {
    if (!scanner->candidate.name.bytes || scanner->text[scanner->at] != '{') {
        return expect_value(scanner, keep_arguments);
    }
    qn_scan_expect_arguments(scanner, scan_member);
    return scanner->candidate.has_begun ? QN_YES : qn_scan_begin_call(scanner);
}

static qn_verdict end_object(qn_call_scanner *scanner) {
    if (scanner->candidate.is_open) {
        write_whole_arguments(scanner, (qn_span){"{}", 2});
    }
    scanner->step = qn_scan_after_call;
    return scanner->candidate.has_begun ? QN_YES : QN_NO;
}

static qn_verdict scan_member(qn_call_scanner *scanner) {
    qn_candidate *candidate = &scanner->candidate;
    qn_look look = qn_scan_look(scanner);
    if (qn_look_maybe(&look, "}")) {
        return qn_scan_take(scanner, &look, end_object);
    }

    qn_look_maybe(&look, ",");
    qn_look_past_space(&look);
    qn_look_for(&look, "\"");
    qn_span key = qn_look_name(&look, "\"");
    qn_look_for(&look, "\"");
    qn_look_past_space(&look);
    qn_look_for(&look, ":");
    qn_look_past_space(&look);
    if (look.verdict == QN_YES && look.at == look.size) {
        return QN_MAYBE;
    }
    if (look.verdict != QN_YES) {
        return look.verdict;
    }

    bool has_ended = candidate->has_begun && !candidate->is_open;
    if (!candidate->name.bytes && (qn_span_is(key, "name") || qn_span_is(key, "function"))) {
        return qn_scan_take(scanner, &look, scan_name);
    }
    if (!has_ended && (qn_span_is(key, "arguments") || qn_span_is(key, "parameters"))) {
        return qn_scan_take(scanner, &look, scan_arguments_member);
    }

    // Any other member may say something, so it is left as text.
    if (!qn_span_is(key, "id") && !qn_span_is(key, "type")) {
        return QN_NO;
    }
    scanner->at = look.at;
    return expect_value(scanner, scan_member);
}

// Qwen2.5's first template taught it doubled braces.
qn_verdict qn_scan_json(qn_call_scanner *scanner) {
    qn_look look = qn_scan_look(scanner);
    qn_look_maybe(&look, "[");
    qn_look_past_space(&look);
    qn_look_for(&look, "{");
    qn_look_maybe(&look, "{");
    return qn_scan_take(scanner, &look, scan_member);
}
