// The text between calls, and what all syntaxes share.
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "text/stream.h"
#include "text/tools/scan_steps.h"

static qn_scan_step scan_text;

qn_call_scanner *qn_call_scanner_create(const qn_call_rules *rules, const char *text, uint64_t most_bytes,
                                        quern_error *error) {
    // Address space, which takes memory only as it is written.
    uint64_t room = qn_saturating_multiply(most_bytes, QN_JSON_GROWTH + QN_STREAM_GROWTH);
    uint64_t size = qn_saturating_add(sizeof(qn_call_scanner), room);
    qn_call_scanner *scanner = qn_alloc_pages(size, false, error);
    if (scanner) {
        scanner->rules = *rules;
        scanner->text = text;
        scanner->step = scan_text;
        scanner->output.bytes = (char *)(scanner + 1);
        scanner->scratch = scanner->output.bytes + most_bytes * QN_JSON_GROWTH;
        scanner->mapped_size = size;
    }
    return scanner;
}

void qn_call_scanner_destroy(qn_call_scanner *scanner) {
    if (scanner) {
        qn_free_pages(scanner, scanner->mapped_size);
    }
}

const quern_tool_call *qn_call_scanner_calls(const qn_call_scanner *scanner, uint32_t *count) {
    *count = scanner->call_count;
    return scanner->calls;
}

bool qn_call_scanner_is_full(const qn_call_scanner *scanner) {
    return scanner->call_count == scanner->rules.most_calls && !scanner->candidate.is_open;
}

// ---- Calls ----------------------------------------------------------------------------------------------------------

qn_look qn_scan_look(const qn_call_scanner *scanner) {
    qn_look look = {scanner->text, scanner->size, scanner->at, QN_YES};
    qn_look_past_space(&look);
    return look;
}

qn_verdict qn_scan_take(qn_call_scanner *scanner, const qn_look *look, qn_scan_step *next) {
    if (look->verdict == QN_YES) {
        scanner->at = look->at;
        scanner->step = next;
    }
    return look->verdict;
}

qn_verdict qn_scan_begin_call(qn_call_scanner *scanner) {
    qn_candidate *candidate = &scanner->candidate;
    candidate->tool = qn_toolset_find(&scanner->rules.toolset, candidate->name);
    bool has_name = candidate->name.size > 0 && candidate->name.size <= QN_LONGEST_TOOL_NAME;
    if (!has_name || (candidate->is_unmarked && !candidate->tool)) {
        return QN_NO;
    }

    qn_sink *output = &scanner->output;
    quern_tool_call *call = &scanner->calls[scanner->call_count++];
    call->name = output->bytes + output->size;
    qn_sink_write(output, candidate->name.bytes, candidate->name.size);
    qn_sink_write(output, "", 1);
    call->arguments = output->bytes + output->size;
    candidate->has_begun = true;
    candidate->is_open = true;
    return QN_YES;
}

static void show_arguments(qn_call_scanner *scanner) {
    if (scanner->candidate.is_open) {
        quern_tool_call *call = &scanner->calls[scanner->call_count - 1];
        call->arguments_size = (size_t)(scanner->output.bytes + scanner->output.size - call->arguments);
    }
}

void qn_scan_end_call(qn_call_scanner *scanner, bool is_complete) {
    if (scanner->candidate.is_open) {
        show_arguments(scanner);
        qn_sink_write(&scanner->output, "", 1);
        scanner->calls[scanner->call_count - 1].is_complete = is_complete;
        scanner->candidate.is_open = false;
    }
}

static qn_verdict scan_arguments(qn_call_scanner *scanner) {
    qn_verdict verdict = qn_value_read(&scanner->reader, scanner->text, scanner->size, &scanner->at, &scanner->output);
    if (verdict == QN_YES) {
        qn_scan_end_call(scanner, true);
        scanner->step = scanner->step_after_value;
    } else if (verdict == QN_MAYBE && scanner->is_cut) {
        qn_sink_write(&scanner->output, scanner->text + scanner->at, scanner->size - scanner->at);
    }
    return verdict;
}

static qn_verdict scan_start_of_arguments(qn_call_scanner *scanner) {
    qn_look look = qn_scan_look(scanner);
    qn_look_for(&look, "{");
    scanner->step = look.verdict == QN_YES ? scan_arguments : scanner->step;
    return look.verdict;
}

void qn_scan_expect_arguments(qn_call_scanner *scanner, qn_scan_step *next) {
    scanner->reader = (qn_value_reader){.is_gemma = scanner->rules.format->syntax == QN_SYNTAX_GEMMA};
    scanner->step = scan_start_of_arguments;
    scanner->step_after_value = next;
}

static void begin_candidate(qn_call_scanner *scanner, size_t start, bool is_unmarked) {
    static qn_scan_step *const first_steps[QN_SYNTAX_COUNT] = {
        [QN_SYNTAX_JSON] = qn_scan_json, [QN_SYNTAX_NAMED] = qn_scan_named, [QN_SYNTAX_GEMMA] = qn_scan_gemma,
        [QN_SYNTAX_TAGS] = qn_scan_tags, [QN_SYNTAX_MESSAGE] = scan_text,
    };
    scanner->candidate = (qn_candidate){.start = start, .is_unmarked = is_unmarked};
    scanner->step = first_steps[scanner->rules.format->syntax];
}

bool qn_call_scanner_address(qn_call_scanner *scanner, qn_span recipient) {
    qn_look look = {recipient.bytes, recipient.size, 0, QN_YES};
    bool is_function = qn_look_maybe(&look, "functions.");
    qn_span name = {recipient.bytes + look.at, recipient.size - look.at};
    scanner->candidate = (qn_candidate){.start = scanner->at, .is_unmarked = !is_function, .name = name};
    if (qn_call_scanner_is_full(scanner) || qn_scan_begin_call(scanner) != QN_YES) {
        return false;
    }
    qn_scan_expect_arguments(scanner, qn_scan_after_call);
    return true;
}

// Models close their calls, and list several, in more ways than they were taught.
qn_verdict qn_scan_after_call(qn_call_scanner *scanner) {
    const qn_call_format *format = scanner->rules.format;
    qn_look look = qn_scan_look(scanner);
    if (qn_look_maybe(&look, format->closer)) {
        return qn_scan_take(scanner, &look, scan_text);
    }
    if (format->syntax != QN_SYNTAX_JSON && format->syntax != QN_SYNTAX_TAGS) {
        return look.verdict == QN_MAYBE ? QN_MAYBE : QN_NO;
    }
    if (qn_look_maybe(&look, "]") || qn_look_maybe(&look, "}")) {
        return qn_scan_take(scanner, &look, qn_scan_after_call);
    }

    if (qn_look_maybe(&look, ",") || qn_look_maybe(&look, ";")) {
        qn_look_past_space(&look);
    }
    size_t start = look.at;
    qn_look_for(&look, format->syntax == QN_SYNTAX_JSON ? "{" : QN_TAG_FUNCTION);
    if (look.verdict == QN_YES) {
        begin_candidate(scanner, start, scanner->candidate.is_unmarked);
        scanner->at = start;
    }
    return look.verdict;
}

// ---- Text -----------------------------------------------------------------------------------------------------------

static bool has_seen_text(const qn_call_scanner *scanner) {
    return scanner->has_text || scanner->text_end > scanner->settled;
}

// Only a reply's start may be a call with nothing to mark it.
static qn_verdict may_be_bare_json(const qn_call_scanner *scanner) {
    const qn_call_format *format = scanner->rules.format;
    bool is_exact = scanner->rules.is_exact;
    if (format->syntax != QN_SYNTAX_JSON || has_seen_text(scanner) || (is_exact && !format->is_opener_optional)) {
        return QN_NO;
    }

    qn_look look = {scanner->text, scanner->size, scanner->at, QN_YES};
    if (!qn_look_maybe(&look, is_exact ? format->before_name : "{")) {
        qn_look_for(&look, is_exact ? format->other_before_name : "[");
    }
    if (is_exact) {
        qn_look_name(&look, "\"");
        qn_look_for(&look, format->after_name);
    }
    return look.verdict;
}

// Begins a candidate if one starts here.
static qn_verdict try_openers(qn_call_scanner *scanner) {
    const qn_call_format *format = scanner->rules.format;
    size_t start = scanner->at;
    qn_look look = {scanner->text, scanner->size, start, QN_YES};
    bool is_marked = qn_look_maybe(&look, format->opener);
    bool is_stray = !is_marked && qn_look_maybe(&look, format->stray_opener);
    if (look.verdict == QN_YES && !is_marked && !is_stray) {
        look.verdict = may_be_bare_json(scanner);
    }
    if (look.verdict != QN_YES) {
        return scanner->is_cut ? QN_NO : look.verdict;
    }

    // This syntax's stray opener is the first tag of the call itself.
    bool is_bare_tag = is_stray && format->syntax == QN_SYNTAX_TAGS;
    scanner->at = is_bare_tag ? start : look.at;
    begin_candidate(scanner, start, scanner->at == start);
    return QN_YES;
}

// White space waits for what follows it, which may be a call.
static qn_verdict scan_text(qn_call_scanner *scanner) {
    bool follows_call = scanner->candidate.has_begun;
    for (; scanner->at < scanner->size; scanner->at++) {
        if (qn_is_space(scanner->text[scanner->at])) {
            scanner->settled += follows_call && !scanner->has_text && scanner->settled == scanner->at;
            continue;
        }

        qn_verdict verdict = scanner->rules.has_schema && has_seen_text(scanner) ? QN_NO : try_openers(scanner);
        if (verdict != QN_NO) {
            return verdict;
        }
        scanner->candidate.has_begun = follows_call = false;
        scanner->text_end = scanner->at + 1;
    }

    if (scanner->is_cut && follows_call) {
        scanner->settled = scanner->size;
    } else if (scanner->is_cut) {
        scanner->text_end = scanner->size;
    }
    return QN_MAYBE;
}

// Nothing more is coming to a call that was cut, and all that is left of it is a part of some marker.
static void return_to_text(qn_call_scanner *scanner, bool is_cut) {
    if (scanner->candidate.has_begun) {
        qn_scan_end_call(scanner, false);
        scanner->at = is_cut ? scanner->size : scanner->at;
        scanner->settled = scanner->at;
    } else {
        scanner->at = scanner->candidate.start + 1;
        scanner->text_end = scanner->at;
    }
    scanner->step = scan_text;
}

qn_span qn_call_scanner_next(qn_call_scanner *scanner, size_t size, bool is_cut) {
    scanner->size = size;
    scanner->is_cut = is_cut;
    for (bool goes_on = true; goes_on && scanner->text_end <= scanner->settled && !qn_call_scanner_is_full(scanner);) {
        bool is_in_text = scanner->step == scan_text;
        qn_verdict verdict = scanner->step(scanner);
        if (!is_in_text && scanner->candidate.has_begun) {
            scanner->settled = scanner->at;
        }

        if (!is_in_text && (verdict == QN_NO || (verdict == QN_MAYBE && is_cut))) {
            return_to_text(scanner, verdict == QN_MAYBE);
        } else {
            goes_on = verdict == QN_YES;
        }
    }
    show_arguments(scanner);

    qn_span run = {scanner->text + scanner->settled, scanner->text_end - qn_min(scanner->text_end, scanner->settled)};
    scanner->settled += run.size;
    scanner->has_text |= run.size > 0;
    return run;
}
