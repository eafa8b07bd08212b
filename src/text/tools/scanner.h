// Finds the tool calls in text as it grows. The result does not depend on how the text arrives, and what turns out to
// be no call is given back as text.
#ifndef QN_TEXT_TOOLS_SCANNER_H
#define QN_TEXT_TOOLS_SCANNER_H

#include "text/tools/formats.h"
#include "text/tools/toolset.h"

enum {
    QN_MAX_TOOL_CALLS = 1024 // in one reply
};

typedef struct qn_call_scanner qn_call_scanner;

typedef struct qn_call_rules {
    const qn_call_format *format;
    qn_toolset toolset;
    uint32_t most_calls; // up to QN_MAX_TOOL_CALLS. A scanner needs at least one
    bool is_exact;       // a grammar watches for calls, so only what it knows may begin one
    bool has_schema;     // text is an answer in JSON, in whose strings no call begins
} qn_call_rules;

// `text` is what a qn_stream writes for at most `most_bytes`. It never moves, and outlives the scanner. No other
// function allocates.
qn_call_scanner *qn_call_scanner_create(const qn_call_rules *rules, const char *text, uint64_t most_bytes,
                                        quern_error *error);
void qn_call_scanner_destroy(qn_call_scanner *scanner);

// Reads on in the first `size` bytes, and returns the next run of text that is no call; an empty one once it needs
// more. White space next to a call is left out. With `is_cut`, all is decided as if nothing followed.
qn_span qn_call_scanner_next(qn_call_scanner *scanner, size_t size, bool is_cut);

// After a cut: the text that follows is the arguments of a call, if `recipient` names a function. Returns whether so.
bool qn_call_scanner_address(qn_call_scanner *scanner, qn_span recipient);

// The calls so far. A NUL follows the arguments of each that has ended.
const quern_tool_call *qn_call_scanner_calls(const qn_call_scanner *scanner, uint32_t *count);

// The last call that it may take has ended, so it reads no further.
bool qn_call_scanner_is_full(const qn_call_scanner *scanner);

#endif
