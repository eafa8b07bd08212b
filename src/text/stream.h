// Turns tokens' bytes into valid UTF-8, a part at a time. A character may be split over any number of parts.
#ifndef QN_TEXT_STREAM_H
#define QN_TEXT_STREAM_H

#include "text/tokenizer/tokenizer.h"

// A zeroed one is ready.
typedef struct qn_stream {
    uint8_t held[4]; // the start of a character
    uint8_t held_size;
} qn_stream;

enum {
    QN_STREAM_GROWTH = 3 // over a whole stream, no more bytes than this are written for each one read
};

// Writes the characters that `bytes` complete, and returns their size. Bytes that can make no character become U+FFFD,
// one for each longest valid start, as the Unicode standard recommends.
size_t qn_stream_write(qn_stream *stream, const char *bytes, size_t size, char *text);

// Ends the stream: writes U+FFFD if it stops inside a character. Returns the size written.
size_t qn_stream_finish(qn_stream *stream, char *text);

enum {
    QN_MAX_SHOWN_MARKERS = 3
};

// A stream that reads tokens.
typedef struct qn_decoder {
    const qn_tokenizer *tokenizer;
    bool show_special;                   // control tokens give their marker text, not nothing
    bool drop_space;                     // a space at the start of the text is the tokenizer's own, and is left out
    int32_t shown[QN_MAX_SHOWN_MARKERS]; // control tokens that give their marker text in any case
    uint8_t shown_count;
    qn_stream stream;
} qn_decoder;

// Whether a control token gives its marker text.
bool qn_decoder_shows(const qn_decoder *decoder, int32_t token);

// As qn_stream_write, for a token's bytes.
size_t qn_decoder_write(qn_decoder *decoder, int32_t token, char *text);

#endif
