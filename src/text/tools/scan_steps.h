// The scanner, as the files that read each syntax share it. Its state is the step to take next.
#ifndef QN_TEXT_TOOLS_SCAN_STEPS_H
#define QN_TEXT_TOOLS_SCAN_STEPS_H

#include "text/grammar/tag_keys.h"
#include "text/tools/scanner.h"
#include "text/tools/value_reader.h"

// QN_YES: it has moved on. QN_MAYBE: it needs more text. QN_NO: this is no call, or no longer one.
typedef qn_verdict qn_scan_step(qn_call_scanner *scanner);

// What is known of the call that is being read, or of what may become one.
typedef struct qn_candidate {
    size_t start;
    bool is_unmarked; // no opener came before it, so it must name one of the tools
    bool has_begun;   // it is among the calls, and its text can no longer be given back
    bool is_open;     // its arguments may grow
    qn_span name;
    const qn_tool *tool; // NULL if the name is unknown

    size_t value_start;
    qn_span early_arguments; // that came before the name
    const qn_tag_key *value_key;
    bool is_value_on_own_lines;
    uint32_t member_count;
} qn_candidate;

struct qn_call_scanner {
    qn_call_rules rules;
    const char *text;
    size_t size;
    bool is_cut;

    size_t at;       // how far it has read
    size_t settled;  // what lies before it has been given back, or is part of a call
    size_t text_end; // what lies from `settled` to here is text, to be given back
    bool has_text;
    qn_scan_step *step;
    qn_scan_step *step_after_value;
    qn_candidate candidate;
    qn_value_reader reader;

    qn_sink output; // the calls' names and arguments
    char *scratch;  // room for all of the text
    uint64_t mapped_size;
    uint32_t call_count;
    quern_tool_call calls[QN_MAX_TOOL_CALLS];
};

// From where the scanner is, past any white space.
qn_look qn_scan_look(const qn_call_scanner *scanner);

// Returns the look's verdict. If that is QN_YES, moves to its end, and to the step `next`.
qn_verdict qn_scan_take(qn_call_scanner *scanner, const qn_look *look, qn_scan_step *next);

// Counts the candidate as a call. QN_NO if its name does not allow that.
qn_verdict qn_scan_begin_call(qn_call_scanner *scanner);
void qn_scan_end_call(qn_call_scanner *scanner, bool is_complete);

// Makes the next step read the call's arguments, which end it, and go on to `next`.
void qn_scan_expect_arguments(qn_call_scanner *scanner, qn_scan_step *next);

// The first step of each syntax, and the one that follows a call of any.
qn_scan_step qn_scan_json, qn_scan_named, qn_scan_gemma, qn_scan_tags, qn_scan_after_call;

#endif
