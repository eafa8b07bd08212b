// UTF-8 that arrives in parts. utf8proc cannot tell a character that is unfinished from one that is wrong.
#include "text/stream.h"

#include <string.h>

static const char replacement[3] = {'\xEF', '\xBF', '\xBD'};

// 0 if no character starts with this byte.
static size_t character_size(uint8_t first) {
    if (first < 0x80) {
        return 1;
    }
    if (first < 0xC2 || first > 0xF4) {
        return 0;
    }
    return first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
}

// The second byte's narrower ranges rule out overlong forms, surrogates and values past U+10FFFF.
static bool continues(const qn_stream *stream, uint8_t byte) {
    uint8_t first = stream->held_size == 1 ? stream->held[0] : 0;
    uint8_t lowest = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    uint8_t highest = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    return byte >= lowest && byte <= highest;
}

size_t qn_stream_finish(qn_stream *stream, char *text) {
    if (stream->held_size == 0) {
        return 0;
    }
    stream->held_size = 0;
    memcpy(text, replacement, sizeof replacement);
    return sizeof replacement;
}

size_t qn_stream_write(qn_stream *stream, const char *bytes, size_t size, char *text) {
    size_t written = 0;
    for (size_t at = 0; at < size; at++) {
        uint8_t byte = (uint8_t)bytes[at];
        if (!continues(stream, byte)) {
            written += qn_stream_finish(stream, text + written);
        }

        stream->held[stream->held_size++] = byte;
        size_t whole_size = character_size(stream->held[0]);
        if (whole_size == 0) {
            written += qn_stream_finish(stream, text + written);
        } else if (whole_size == stream->held_size) {
            memcpy(text + written, stream->held, whole_size);
            written += whole_size;
            stream->held_size = 0;
        }
    }
    return written;
}

bool qn_decoder_shows(const qn_decoder *decoder, int32_t token) {
    bool shows = decoder->show_special;
    for (size_t i = 0; i < decoder->shown_count; i++) {
        shows = shows || decoder->shown[i] == token;
    }
    return shows;
}

size_t qn_decoder_write(qn_decoder *decoder, int32_t token, char *text) {
    qn_span part = qn_tokenizer_text(decoder->tokenizer, token);
    if (qn_tokenizer_is_control(decoder->tokenizer, token)) {
        return qn_decoder_shows(decoder, token) ? qn_stream_write(&decoder->stream, part.bytes, part.size, text) : 0;
    }
    if (part.size == 0) {
        return 0;
    }

    size_t skipped = decoder->drop_space && part.bytes[0] == ' ';
    decoder->drop_space = false;
    return qn_stream_write(&decoder->stream, part.bytes + skipped, part.size - skipped, text);
}
