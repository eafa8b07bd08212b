// Whatever libsndfile reads. It stops without a word at a cut, at a second stream and at a length that it has guessed,
// so this file checks, at the end, that the end is real.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "audio/decoding/decoder.h"
#include "audio/decoding/ogg_headers.h"
#include "audio/decoding/view.h"
#include "audio/support.h"

enum {
    ID3V1_SIZE = 128,
    ID3V2_HEADER = 10,
    APE_FOOTER = 32,
    MP3_SLACK = 4096,       // bytes of padding frames that a decoder may leave unread
    OTHER_SLACK = 256,      // an empty last page, or an ID3v1 tag
    MP3_BITRATE_RANGE = 64, // more than the highest bitrate over the lowest
    LOG_SIZE = 16384,
};

typedef struct sound_decoder {
    qn_decoder base;
    int file;
    int64_t size;
    int64_t start; // after any ID3v2 tags
    qn_view view;
    SNDFILE *sound;
    SF_INFO info;
    bool is_length_known;
    bool has_failed; // libsndfile has reported an error
    int64_t frames_read;
} sound_decoder;

static bool fetch(qn_view *view, void *bytes, size_t size, size_t *count, quern_error *error) {
    const sound_decoder *decoder = view->source;
    if (view->length > decoder->size && view->position >= view->length - ID3V1_SIZE) {
        memset(bytes, 0, size); // the search for a tag, at an end that is not there
        *count = size;
        return true;
    }
    return qn_read_at(decoder->file, view->position, bytes, size, count, error);
}

// A failure is left in the view, where the next read finds it.
static size_t peek(sound_decoder *decoder, int64_t offset, void *bytes, size_t size) {
    size_t count = 0;
    return offset >= 0 && qn_read_at(decoder->file, offset, bytes, size, &count, &decoder->view.failure) ? count : 0;
}

static int64_t skip_id3v2_tags(sound_decoder *decoder) {
    unsigned char bytes[ID3V2_HEADER];
    int64_t offset = 0;
    while (peek(decoder, offset, bytes, sizeof bytes) == sizeof bytes && memcmp(bytes, "ID3", 3) == 0) {
        offset += ID3V2_HEADER +
                  ((bytes[6] & 0x7F) << 21 | (bytes[7] & 0x7F) << 14 | (bytes[8] & 0x7F) << 7 | (bytes[9] & 0x7F));
    }
    return offset;
}

// Encoders that can seek put the length in the first frame.
static bool mp3_states_length(sound_decoder *decoder) {
    unsigned char bytes[MP3_SLACK];
    size_t count = peek(decoder, decoder->start, bytes, sizeof bytes);
    for (size_t i = 0; i + 4 <= count; i++) {
        if (memcmp(bytes + i, "Xing", 4) == 0 || memcmp(bytes + i, "Info", 4) == 0) {
            return true;
        }
    }
    return false;
}

// An APE tag may hold a picture. Its footer is last, or comes before an ID3v1 tag.
static int64_t ape_tag_size(sound_decoder *decoder) {
    for (int after = 0; after <= ID3V1_SIZE; after += ID3V1_SIZE) {
        unsigned char footer[APE_FOOTER];
        if (peek(decoder, decoder->size - after - APE_FOOTER, footer, sizeof footer) == APE_FOOTER &&
            memcmp(footer, "APETAGEX", 8) == 0) {
            return (int64_t)footer[15] << 24 | footer[14] << 16 | footer[13] << 8 | footer[12];
        }
    }
    return 0;
}

// Whether there is more sound than libsndfile has read, as in files that were joined.
static bool has_more(sound_decoder *decoder) {
    int64_t position = decoder->view.position;
    switch (decoder->info.format & SF_FORMAT_TYPEMASK) {
    case SF_FORMAT_MPEG:
        return decoder->size - ape_tag_size(decoder) - position > MP3_SLACK;
    case SF_FORMAT_OGG:
    case SF_FORMAT_FLAC:
        return decoder->size - position > OTHER_SLACK;
    default: // chunks of any size may follow the sound, but a header that was never finished says that there is none
        return decoder->frames_read == 0 && decoder->size - position > MP3_SLACK;
    }
}

// For chunked formats, libsndfile shortens the length to fit the file, and says so only in its log:
// "SSND : 352008 (should be 99954)".
static bool logs_a_cut(const char *log) {
    static const char *const chunks[] = {"data : ", "SSND : ", "riff : ", "Data Size   : "};
    for (size_t i = 0; i < APP_COUNT(chunks); i++) {
        const char *line = strstr(log, chunks[i]);
        char *end = NULL;
        uint64_t stated = line ? strtoull(line + strlen(chunks[i]), &end, 10) : 0;
        if (line && strncmp(end, " (should be ", 12) == 0 && !qn_is_placeholder_size(stated) &&
            stated > strtoull(end + 12, NULL, 10) + OTHER_SLACK) {
            return true;
        }
    }
    return false;
}

static bool check_end(sound_decoder *decoder, quern_error *error) {
    double seconds = (double)decoder->frames_read / decoder->base.rate;
    bool goes_on = has_more(decoder);
    if (qn_view_has_failed(&decoder->view, error)) {
        return false;
    }
    if (goes_on) {
        if (decoder->has_failed) {
            (void)snprintf(decoder->base.damage, sizeof decoder->base.damage,
                           "it is damaged after %.1f s, so some sound may be missing", seconds);
        }
        return app_fail(error, QUERN_ERROR_UNSUPPORTED, "it has damage or a second stream after %.1f s", seconds);
    }
    if (decoder->is_length_known && seconds < decoder->base.duration - 0.1) {
        return app_fail(error, QUERN_ERROR_FORMAT, QN_CUT_SHORT, seconds, decoder->base.duration);
    }

    char log[LOG_SIZE] = "";
    sf_command(decoder->sound, SFC_GET_LOG_INFO, log, sizeof log);
    if (logs_a_cut(log)) {
        return app_fail(error, QUERN_ERROR_FORMAT,
                        "it ends after %.1f s, before its header says. It was probably not copied whole", seconds);
    }
    // A recording that was stopped abruptly looks the same as a copy that was.
    if (decoder->has_failed || strstr(log, "end-of-stream bit") || strstr(log, "without an End-Of-Stream")) {
        (void)snprintf(decoder->base.damage, sizeof decoder->base.damage, QN_NO_END, seconds);
    }
    return true;
}

static bool read_sound(qn_decoder *base, float *frames, size_t capacity, size_t *count, quern_error *error) {
    sound_decoder *decoder = (sound_decoder *)base;
    sf_count_t got = decoder->has_failed ? 0 : sf_readf_float(decoder->sound, frames, (sf_count_t)capacity);
    decoder->has_failed = decoder->has_failed || sf_error(decoder->sound) != SF_ERR_NO_ERROR;
    *count = got > 0 ? (size_t)got : 0;
    decoder->frames_read += (int64_t)*count;
    return !qn_view_has_failed(&decoder->view, error) && (*count > 0 || check_end(decoder, error));
}

static void close_sound(qn_decoder *base) {
    sound_decoder *decoder = (sound_decoder *)base;
    if (decoder->sound) {
        sf_close(decoder->sound);
    }
    free(decoder);
}

static bool open_with_length(sound_decoder *decoder, int64_t length, quern_error *error) {
    decoder->info = (SF_INFO){0};
    decoder->view = (qn_view){.fetch = fetch, .source = decoder, .length = length};
    decoder->sound = qn_view_open(&decoder->view, &decoder->info);
    return !qn_view_has_failed(&decoder->view, error) &&
           (decoder->sound || app_fail(error, QUERN_ERROR_UNSUPPORTED, "it is not plain WAV, FLAC, MP3 or Ogg"));
}

static bool open_sound(sound_decoder *decoder, quern_error *error) {
    struct stat status;
    if (fstat(decoder->file, &status) != 0) {
        return qn_audio_fail_errno(error, "read it");
    }
    decoder->size = status.st_size;
    decoder->start = skip_id3v2_tags(decoder);
    if (qn_view_has_failed(&decoder->view, error) || !qn_ogg_check_headers(decoder->file, decoder->start, error) ||
        !open_with_length(decoder, decoder->size, error)) {
        return false;
    }

    const SF_INFO *info = &decoder->info;
    decoder->is_length_known = info->frames < SF_COUNT_MAX;
    decoder->base.duration = decoder->is_length_known ? (double)info->frames / info->samplerate : -1;
    if ((info->format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG || mp3_states_length(decoder)) {
        return true;
    }

    if (qn_view_has_failed(&decoder->view, error)) {
        return false;
    }

    // The length is a guess from the first frame's bitrate and the file's size. A larger size puts it out of the way.
    decoder->is_length_known = false;
    sf_close(decoder->sound);
    return open_with_length(decoder, decoder->size * MP3_BITRATE_RANGE, error);
}

qn_decoder *qn_sound_file_open(int file, quern_error *error) {
    sound_decoder *decoder = qn_audio_alloc(1, sizeof *decoder, error);
    if (!decoder) {
        return NULL;
    }
    decoder->base = (qn_decoder){.read = read_sound, .close = close_sound};
    decoder->file = file;
    if (!open_sound(decoder, error)) {
        close_sound(&decoder->base);
        return NULL;
    }
    decoder->base.rate = decoder->info.samplerate;
    decoder->base.channels = decoder->info.channels;
    return &decoder->base;
}
