// Sorts a reply's tokens, as they arrive, into reasoning and the answer. The vocabulary's markers tell the format.
#ifndef QN_TEXT_SPLITTER_H
#define QN_TEXT_SPLITTER_H

#include "text/chat_template.h"
#include "text/stream.h"

typedef enum qn_reply_part {
    QN_PART_ANSWER,
    QN_PART_REASONING,
    QN_PART_COUNT,
} qn_reply_part;

typedef enum qn_marker {
    QN_MARKER_OPEN,
    QN_MARKER_CLOSE,
    QN_MARKER_CHANNEL, // this and the next only where messages have headers
    QN_MARKER_BODY,
    QN_MARKER_COUNT,
} qn_marker;

enum {
    QN_LONGEST_HEADER = 256,
    // Over a whole reply, a part gets at most this much more than qn_decoder_write could write for the same tokens.
    QN_SPLITTER_SLACK = QN_STREAM_GROWTH * QN_LONGEST_HEADER,
};

typedef struct qn_splitter {
    const struct qn_reply_format *format; // NULL if the vocabulary has no markers for reasoning
    int32_t markers[QN_MARKER_COUNT];
    qn_decoder decoders[QN_PART_COUNT];
    bool is_spelled;  // the markers are no tokens, but text that may be split anywhere
    size_t held_size; // of the one that may come next, whose start has come
    bool may_reason;  // for a grammar: the reply may open with reasoning. Any that does is split off regardless

    qn_reply_part part;
    bool is_at_start; // of a run of text, whose first line ends are left out
    bool has_text[QN_PART_COUNT];
    const char *label_left; // what has not come yet of the label that follows the opening marker, or NULL

    bool is_in_header;
    char header[QN_LONGEST_HEADER + 1];
    size_t header_size;
    size_t channel_start; // in the header; 0 if it names none
} qn_splitter;

// Where a call writes each part's new text, in whole characters. It adds to the sizes.
typedef struct qn_split {
    char *texts[QN_PART_COUNT];
    size_t sizes[QN_PART_COUNT];

    // If the token began a message to a tool: such as "functions.weather", until the next token.
    const char *recipient;
    size_t recipient_size;
} qn_split;

// The prompt may have opened the reasoning. With the decoder's `show_special`, the markers and headers that set the
// parts apart go into the reasoning. The other functions need a splitter that found a format.
// With `has_think_tags`, a vocabulary that has no markers spells <think> and </think>.
qn_splitter qn_splitter_start(qn_decoder decoder, bool has_think_tags, const int32_t *prompt, size_t prompt_length);

const char *qn_splitter_spelling(const qn_splitter *splitter, qn_marker marker);

// A template wrote the prompt. The model is not to reason if that knows neither marker.
void qn_splitter_heed_template(qn_splitter *splitter, const qn_chat_template *chat);

// The prompt ends with the start of an answer.
void qn_splitter_continue_answer(qn_splitter *splitter);

// Allocates nothing.
void qn_splitter_add(qn_splitter *splitter, int32_t token, qn_split *split);

// Writes what was held back.
void qn_splitter_finish(qn_splitter *splitter, qn_split *split);

#endif
