// Reads one value of a call as its text arrives, and writes it as JSON. json-c cannot: it allocates, and shows nothing
// of a value before its end.
#ifndef QN_TEXT_TOOLS_VALUE_READER_H
#define QN_TEXT_TOOLS_VALUE_READER_H

#include "base/json.h"
#include "text/tools/look.h"

// Its owner has made the room. NULL takes everything, and keeps nothing.
typedef struct qn_sink {
    char *bytes;
    size_t size;
} qn_sink;

void qn_sink_write(qn_sink *sink, const char *bytes, size_t size);

// As the inside of a JSON string.
void qn_sink_escape(qn_sink *sink, const char *bytes, size_t size);

// A zeroed one is ready for JSON. It mends what has only one meaning: Python's True, False and None, and in a string a
// raw control character or a backslash that begins no escape.
typedef struct qn_value_reader {
    bool is_gemma; // keys are bare, and strings are raw text between two of QN_GEMMA_QUOTE
    bool is_in_key;
    uint8_t state;
    uint8_t depth;
    char closers[QN_JSON_MAX_DEPTH];
} qn_value_reader;

// Reads from `*at` and moves it. QN_YES: the value has ended there. QN_NO: what is there cannot continue it. A number
// ends only at the byte after it.
qn_verdict qn_value_read(qn_value_reader *reader, const char *text, size_t size, size_t *at, qn_sink *sink);

#endif
