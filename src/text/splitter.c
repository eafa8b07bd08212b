// Reasoning comes between two markers, or in one of several messages that each have a header:
//     <|start|>assistant<|channel|>analysis<|message|>...<|end|><|start|>assistant<|channel|>final<|message|>...
#include "text/splitter.h"

#include <string.h>

#include "base/checked.h"
#include "base/strings.h"
#include "base/utf8.h"

typedef struct qn_reply_format {
    const char *markers[QN_MARKER_COUNT];
    const char *label;
} qn_reply_format;

static const qn_reply_format formats[] = {
    {{"<|start|>", "<|end|>", "<|channel|>", "<|message|>"}, NULL},
    {{"<|channel>", "<channel|>"}, "thought\n"},
    {{"<think>", "</think>"}, NULL},
    {{"[THINK]", "[/THINK]"}, NULL},
    {{"<seed:think>", "</seed:think>"}, NULL},
};

static const qn_reply_format *const think_tags = &formats[2];

static const struct {
    const char *name;
    qn_reply_part part;
} channels[] = {{"analysis", QN_PART_REASONING}, {"commentary", QN_PART_ANSWER}, {"final", QN_PART_ANSWER}};

// `split` is NULL, here and below, while the prompt is read.
static void write_bytes(qn_splitter *splitter, qn_reply_part part, const char *bytes, size_t size, qn_split *split) {
    if (split) {
        char *end = split->texts[part] + split->sizes[part];
        split->sizes[part] += qn_stream_write(&splitter->decoders[part].stream, bytes, size, end);
    }
}

static bool shows_markers(const qn_splitter *splitter) {
    return splitter->decoders[QN_PART_REASONING].show_special;
}

static void begin_run(qn_splitter *splitter, qn_reply_part part) {
    splitter->part = part;
    splitter->is_at_start = true;
    splitter->is_in_header = false;
    splitter->label_left = NULL;
}

// A blank line keeps the runs of one part apart.
static void add_to_run(qn_splitter *splitter, const char *bytes, size_t size, qn_split *split) {
    qn_reply_part part = splitter->part;
    if (part == QN_PART_REASONING && shows_markers(splitter)) {
        return;
    }

    for (; splitter->is_at_start && size > 0 && *bytes == '\n'; size--) {
        bytes++;
    }
    if (size == 0) {
        return;
    }
    if (splitter->is_at_start && splitter->has_text[part]) {
        write_bytes(splitter, part, "\n\n", 2, split);
    }
    write_bytes(splitter, part, bytes, size, split);
    splitter->is_at_start = false;
    splitter->has_text[part] |= split && !(size == 1 && *bytes == ' ');
}

// ---- Headers --------------------------------------------------------------------------------------------------------

static void begin_header(qn_splitter *splitter) {
    splitter->is_in_header = true;
    splitter->header[0] = '\0';
    splitter->header_size = 0;
    splitter->channel_start = 0;
}

static qn_reply_part part_of_channel(const qn_splitter *splitter) {
    for (size_t i = 0; splitter->channel_start > 0 && i < QN_COUNT(channels); i++) {
        if (qn_starts_with(splitter->header + splitter->channel_start, channels[i].name)) {
            return channels[i].part;
        }
    }
    return QN_PART_ANSWER;
}

// A message to a tool is part of the answer, in any channel. A line such as "to=functions.weather" leads it.
static void end_header(qn_splitter *splitter, qn_split *split) {
    const char *recipient = strstr(splitter->header, " to=");
    if (!recipient || qn_starts_with(recipient, " to=assistant")) {
        begin_run(splitter, part_of_channel(splitter));
        return;
    }
    begin_run(splitter, QN_PART_ANSWER);
    add_to_run(splitter, recipient + 1, strcspn(recipient + 1, " "), split);
    add_to_run(splitter, "\n", 1, split);
    if (split) {
        split->recipient = recipient + strlen(" to=");
        split->recipient_size = qn_utf8_valid_length(split->recipient, strcspn(split->recipient, " "));
    }
}

// The size of `word` if the text begins with it, or of the text if that ends inside the word. Otherwise 0.
static size_t size_of_word(const char *text, size_t size, const char *word) {
    size = qn_min(size, strlen(word));
    return memcmp(text, word, size) == 0 ? size : 0;
}

// No marker came to end the header, so what follows its role or its channel was text.
static void abandon_header(qn_splitter *splitter, qn_split *split) {
    const char *text = splitter->header + splitter->channel_start;
    size_t size = splitter->header_size - splitter->channel_start;
    size_t skipped = splitter->channel_start == 0 ? size_of_word(text, size, "assistant") : 0;
    for (size_t i = 0; splitter->channel_start > 0 && skipped == 0 && i < QN_COUNT(channels); i++) {
        skipped = size_of_word(text, size, channels[i].name);
    }
    begin_run(splitter, part_of_channel(splitter));
    add_to_run(splitter, text + skipped, size - skipped, split);
}

// Returns false if the text is too long for a header, which has then been abandoned.
static bool add_to_header(qn_splitter *splitter, const char *bytes, size_t size, qn_split *split) {
    if (size > QN_LONGEST_HEADER - splitter->header_size) {
        abandon_header(splitter, split);
        return false;
    }
    memcpy(splitter->header + splitter->header_size, bytes, size);
    splitter->header_size += size;
    splitter->header[splitter->header_size] = '\0';
    return true;
}

static void follow_message_marker(qn_splitter *splitter, qn_marker marker, qn_split *split) {
    if (marker == QN_MARKER_BODY) {
        if (splitter->is_in_header) {
            end_header(splitter, split);
        }
        return;
    }

    if (splitter->is_in_header && marker != QN_MARKER_CHANNEL) {
        abandon_header(splitter, split);
    }
    if (!splitter->is_in_header) {
        begin_header(splitter);
    }
    if (marker == QN_MARKER_CHANNEL && add_to_header(splitter, " ", 1, split)) {
        splitter->channel_start = splitter->header_size;
    }
}

// ---- Markers as text ------------------------------------------------------------------------------------------------

const char *qn_splitter_spelling(const qn_splitter *splitter, qn_marker marker) {
    return splitter->format->markers[marker];
}

static const char *next_spelling(const qn_splitter *splitter) {
    return qn_splitter_spelling(splitter, splitter->part == QN_PART_REASONING ? QN_MARKER_CLOSE : QN_MARKER_OPEN);
}

static void add_unmarked(qn_splitter *splitter, const char *bytes, size_t size, qn_split *split) {
    if (splitter->part == QN_PART_REASONING && shows_markers(splitter)) {
        write_bytes(splitter, QN_PART_REASONING, bytes, size, split);
    }
    add_to_run(splitter, bytes, size, split);
}

static void release_held(qn_splitter *splitter, qn_split *split) {
    add_unmarked(splitter, next_spelling(splitter), splitter->held_size, split);
    splitter->held_size = 0;
}

// A marker's first byte is nowhere else in it.
static void add_spelled(qn_splitter *splitter, char byte, qn_split *split) {
    const char *marker = next_spelling(splitter);
    bool is_reasoning = splitter->part == QN_PART_REASONING;
    if (byte != marker[splitter->held_size]) {
        release_held(splitter, split);
    }
    if (byte != marker[splitter->held_size] || (!is_reasoning && splitter->has_text[QN_PART_ANSWER])) {
        add_unmarked(splitter, &byte, 1, split);
    } else if (marker[++splitter->held_size] == '\0') {
        write_bytes(splitter, QN_PART_REASONING, marker, shows_markers(splitter) ? splitter->held_size : 0, split);
        splitter->held_size = 0;
        begin_run(splitter, is_reasoning ? QN_PART_ANSWER : QN_PART_REASONING);
    }
}

// But for line ends after it.
static bool ends_with(const qn_tokenizer *tokenizer, const int32_t *prompt, size_t length, const char *marker) {
    size_t left = strlen(marker);
    for (size_t at = length; at-- > 0;) {
        qn_span text = qn_tokenizer_text(tokenizer, prompt[at]);
        for (size_t i = text.size; i-- > 0;) {
            if (text.bytes[i] == '\n' && marker[left] == '\0') {
                continue;
            }
            if (text.bytes[i] != marker[--left]) {
                return false;
            }
            if (left == 0) {
                return true;
            }
        }
    }
    return false;
}

// ---- Tokens ---------------------------------------------------------------------------------------------------------

static void add_text(qn_splitter *splitter, const char *bytes, size_t size, qn_split *split) {
    if (splitter->is_in_header && add_to_header(splitter, bytes, size, split)) {
        return;
    }

    for (; splitter->is_spelled && size > 0; size--) {
        add_spelled(splitter, *bytes++, split);
    }

    for (; splitter->label_left && size > 0 && *splitter->label_left == *bytes; bytes++, size--) {
        splitter->label_left = splitter->label_left[1] ? splitter->label_left + 1 : NULL;
    }
    if (splitter->label_left && size > 0) {
        const char *label = splitter->format->label;
        add_to_run(splitter, label, (size_t)(splitter->label_left - label), split);
        splitter->label_left = NULL;
    }
    add_to_run(splitter, bytes, size, split);
}

// QN_MARKER_COUNT if the token is none.
static qn_marker marker_of(const qn_splitter *splitter, int32_t token) {
    qn_marker marker = 0;
    while (marker < QN_MARKER_COUNT && splitter->markers[marker] != token) {
        marker++;
    }
    return marker;
}

// A marker that is not a control token is also how the model spells its text, as when an answer explains <think>.
static bool is_quoted(const qn_splitter *splitter, qn_marker marker) {
    return splitter->part == QN_PART_REASONING ? marker == QN_MARKER_OPEN && splitter->has_text[QN_PART_REASONING]
                                               : splitter->has_text[QN_PART_ANSWER];
}

void qn_splitter_add(qn_splitter *splitter, int32_t token, qn_split *split) {
    qn_decoder *decoder = &splitter->decoders[QN_PART_ANSWER];
    qn_span text = qn_tokenizer_text(decoder->tokenizer, token);
    bool is_control = qn_tokenizer_is_control(decoder->tokenizer, token);
    qn_marker marker = marker_of(splitter, token);
    bool is_marker = marker != QN_MARKER_COUNT && (is_control || !is_quoted(splitter, marker));
    bool is_outside_answer = is_marker || splitter->is_in_header || splitter->part == QN_PART_REASONING;
    if (shows_markers(splitter) && is_outside_answer && !splitter->is_spelled) {
        write_bytes(splitter, QN_PART_REASONING, text.bytes, text.size, split);
    }

    if (is_marker && splitter->format->markers[QN_MARKER_BODY]) {
        follow_message_marker(splitter, marker, split);
    } else if (is_marker) {
        begin_run(splitter, marker == QN_MARKER_OPEN ? QN_PART_REASONING : QN_PART_ANSWER);
        splitter->label_left = marker == QN_MARKER_OPEN ? splitter->format->label : NULL;
    } else if (is_control && splitter->is_in_header) {
        add_to_header(splitter, " ", 1, split);
    } else if (text.size > 0 && (!is_control || qn_decoder_shows(decoder, token))) {
        size_t skipped = decoder->drop_space && text.bytes[0] == ' ';
        decoder->drop_space = decoder->drop_space && !split;
        add_text(splitter, text.bytes + skipped, text.size - skipped, split);
    }
}

void qn_splitter_finish(qn_splitter *splitter, qn_split *split) {
    if (splitter->is_in_header) {
        abandon_header(splitter, split);
    }
    release_held(splitter, split);
    for (qn_reply_part part = 0; part < QN_PART_COUNT; part++) {
        char *end = split->texts[part] + split->sizes[part];
        split->sizes[part] += qn_stream_finish(&splitter->decoders[part].stream, end);
    }
}

static bool find_markers(const qn_tokenizer *tokenizer, const qn_reply_format *format, int32_t *markers) {
    bool found = true;
    for (qn_marker marker = 0; marker < QN_MARKER_COUNT; marker++) {
        const char *text = format->markers[marker];
        markers[marker] = text ? qn_tokenizer_find_added(tokenizer, text) : QN_NO_TOKEN;
        found = found && (!text || markers[marker] != QN_NO_TOKEN);
    }
    return found;
}

// Where the prompt has an opening marker that nothing closes; its length if it has none. Any other control token ends
// the search, since a user's message may lie before it.
static size_t find_opening(const qn_splitter *splitter, const int32_t *prompt, size_t length) {
    const qn_tokenizer *tokenizer = splitter->decoders[QN_PART_ANSWER].tokenizer;
    for (size_t at = length; at-- > 0;) {
        qn_marker marker = marker_of(splitter, prompt[at]);
        if (marker == QN_MARKER_OPEN) {
            return at;
        }
        if (marker == QN_MARKER_CLOSE ||
            (marker == QN_MARKER_COUNT && qn_tokenizer_is_control(tokenizer, prompt[at]))) {
            break;
        }
    }
    return length;
}

qn_splitter qn_splitter_start(qn_decoder decoder, bool has_think_tags, const int32_t *prompt, size_t prompt_length) {
    qn_splitter splitter = {.decoders = {decoder, decoder}, .is_at_start = true};
    for (size_t i = 0; !splitter.format && i < QN_COUNT(formats); i++) {
        splitter.format = find_markers(decoder.tokenizer, &formats[i], splitter.markers) ? &formats[i] : NULL;
    }

    if (splitter.format) {
        for (size_t at = find_opening(&splitter, prompt, prompt_length); at < prompt_length; at++) {
            qn_splitter_add(&splitter, prompt[at], NULL);
        }
    } else if (has_think_tags) {
        splitter.format = think_tags;
        splitter.is_spelled = true;
        for (qn_marker marker = 0; marker < QN_MARKER_COUNT; marker++) {
            splitter.markers[marker] = QN_NO_TOKEN;
        }
        if (ends_with(decoder.tokenizer, prompt, prompt_length, next_spelling(&splitter))) {
            splitter.part = QN_PART_REASONING;
        }
    }
    splitter.may_reason = splitter.format && !ends_with(decoder.tokenizer, prompt, prompt_length,
                                                        qn_splitter_spelling(&splitter, QN_MARKER_CLOSE));
    return splitter;
}

// Its source tells, and not what it writes: DeepSeek-R1's first one only cuts the reasoning from earlier turns.
void qn_splitter_heed_template(qn_splitter *splitter, const qn_chat_template *chat) {
    splitter->may_reason =
        splitter->may_reason && (qn_chat_template_mentions(chat, qn_splitter_spelling(splitter, QN_MARKER_OPEN)) ||
                                 qn_chat_template_mentions(chat, qn_splitter_spelling(splitter, QN_MARKER_CLOSE)));
}

void qn_splitter_continue_answer(qn_splitter *splitter) {
    if (splitter->part == QN_PART_ANSWER) {
        splitter->is_at_start = false;
        splitter->has_text[QN_PART_ANSWER] = true;
    }
}
