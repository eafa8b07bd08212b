// Uncompressed WAV. libsndfile reads the format and converts the samples, but where they end is decided here: it
// believes the header, and programs that stream or crash leave a size there that is too small, too large or 0.
#include <stdlib.h>
#include <string.h>

#include "audio/decoding/decoder.h"
#include "audio/decoding/view.h"
#include "audio/support.h"

enum {
    HEADER_LIMIT = 16 << 20,
    CHUNK_LIMIT = 1000, // before the samples
};

static const uint64_t OPEN_ENDED = UINT64_MAX;

typedef struct wav_header {
    bool is_big_endian;
    size_t size;
    uint64_t data_size; // or OPEN_ENDED
    unsigned frame_size;
} wav_header;

typedef struct wav_decoder {
    qn_decoder base;
    qn_stream *stream;
    wav_header header;
    qn_view view;
    SNDFILE *samples;
    uint64_t frames_read;
} wav_decoder;

static const struct {
    int encoding;
    unsigned size;
} encodings[] = {
    {SF_FORMAT_PCM_U8, 1}, {SF_FORMAT_PCM_16, 2}, {SF_FORMAT_PCM_24, 3}, {SF_FORMAT_PCM_32, 4},
    {SF_FORMAT_FLOAT, 4},  {SF_FORMAT_DOUBLE, 8}, {SF_FORMAT_ULAW, 1},   {SF_FORMAT_ALAW, 1},
};

static bool decline(quern_error *error) {
    return app_fail(error, QUERN_ERROR_UNSUPPORTED, "it is not uncompressed WAV");
}

static uint64_t number_at(const wav_header *header, const unsigned char *bytes, size_t size) {
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++) {
        number = number << 8 | bytes[header->is_big_endian ? i : size - 1 - i];
    }
    return number;
}

static bool look_at(qn_stream *stream, uint64_t size, quern_error *error) {
    if (size > HEADER_LIMIT) {
        return decline(error);
    }
    return qn_stream_look(stream, (size_t)size, error) && (stream->ahead_size >= size || decline(error));
}

// RF64 keeps the size in a chunk of its own. In plain WAV of more than 4 GiB, it has wrapped around.
static uint64_t true_data_size(const qn_stream *stream, uint64_t size, uint64_t long_size) {
    if (long_size > 0) {
        return long_size < INT64_MAX ? long_size : OPEN_ENDED;
    }
    bool is_possible = stream->size >= 0 && size <= (uint64_t)stream->size;
    return (qn_is_placeholder_size(size) && !is_possible) || stream->size > UINT32_MAX ? OPEN_ENDED : size;
}

// Looks ahead as far as the first sample.
static bool find_samples(qn_stream *stream, wav_header *header, quern_error *error) {
    if (!look_at(stream, 12, error)) {
        return false;
    }
    header->is_big_endian = memcmp(stream->ahead, "RIFX", 4) == 0;
    bool is_riff = header->is_big_endian || memcmp(stream->ahead, "RIFF", 4) == 0;
    if ((!is_riff && memcmp(stream->ahead, "RF64", 4) != 0) || memcmp(stream->ahead + 8, "WAVE", 4) != 0) {
        return decline(error);
    }

    uint64_t long_size = 0;
    size_t at = 12;
    for (int chunk = 0; chunk < CHUNK_LIMIT; chunk++) {
        if (!look_at(stream, at + 8, error)) {
            return false;
        }
        uint64_t size = number_at(header, stream->ahead + at + 4, 4);
        if (memcmp(stream->ahead + at, "data", 4) == 0) {
            header->size = at + 8;
            header->data_size = true_data_size(stream, size, long_size);
            return true;
        }

        if (!look_at(stream, at + 8 + size, error)) {
            return false;
        }
        if (size >= 16 && memcmp(stream->ahead + at, "fmt ", 4) == 0) {
            header->frame_size = (unsigned)number_at(header, stream->ahead + at + 20, 2);
        } else if (size >= 16 && memcmp(stream->ahead + at, "ds64", 4) == 0) {
            long_size = number_at(header, stream->ahead + at + 16, 8);
        }
        at += 8 + (size_t)size + size % 2;
    }
    return decline(error);
}

static bool fetch_header(qn_view *view, void *bytes, size_t size, size_t *count, quern_error *error) {
    (void)error;
    memcpy(bytes, ((qn_stream *)view->source)->ahead + view->position, size);
    *count = size;
    return true;
}

static bool fetch_samples(qn_view *view, void *bytes, size_t size, size_t *count, quern_error *error) {
    return qn_stream_read(view->source, bytes, size, count, error);
}

// Fills `info` with what libsndfile needs to read the samples with no header.
static bool read_format(qn_stream *stream, const wav_header *header, SF_INFO *info, quern_error *error) {
    qn_view view = {.fetch = fetch_header, .source = stream, .length = (int64_t)header->size};
    SNDFILE *file = qn_view_open(&view, info);
    if (!file) {
        return decline(error);
    }
    sf_close(file);

    for (size_t i = 0; i < APP_COUNT(encodings); i++) {
        if ((info->format & SF_FORMAT_SUBMASK) == encodings[i].encoding &&
            header->frame_size == encodings[i].size * (unsigned)info->channels) {
            info->format =
                SF_FORMAT_RAW | encodings[i].encoding | (header->is_big_endian ? SF_ENDIAN_BIG : SF_ENDIAN_LITTLE);
            return true;
        }
    }
    return decline(error);
}

// A chunk has a name of printable characters and a modest size, which samples hardly ever imitate.
static bool is_chunk_or_tag(const wav_header *header, const unsigned char *bytes) {
    if (memcmp(bytes, "ID3", 3) == 0 || memcmp(bytes, "TAG", 3) == 0 || memcmp(bytes, "APETAGEX", 8) == 0) {
        return true;
    }
    for (int i = 0; i < 4; i++) {
        if (bytes[i] < ' ' || bytes[i] > '~') {
            return false;
        }
    }
    return number_at(header, bytes + 4, 4) < 1 << 24;
}

// At the stated end: if what follows is no chunk, the header was written before the recording was done.
static bool look_past_end(wav_decoder *wav, quern_error *error) {
    qn_stream *stream = wav->stream;
    size_t rest = (size_t)(wav->header.data_size % wav->header.frame_size);
    size_t next = rest + wav->header.data_size % 2; // some programs leave out the byte that pads an odd size
    if (!qn_stream_look(stream, next + 8, error)) {
        return false;
    }
    if (stream->ahead_size < next + 8) {
        return true;
    }

    if (memcmp(stream->ahead + next, "RIFF", 4) == 0) {
        return app_fail(error, QUERN_ERROR_FORMAT, "another WAV file follows after %.1f s. Give them one by one",
                        (double)wav->frames_read / wav->base.rate);
    }
    if (!is_chunk_or_tag(&wav->header, stream->ahead + next) && !is_chunk_or_tag(&wav->header, stream->ahead + rest)) {
        wav->header.data_size = OPEN_ENDED;
        return true;
    }
    return stream->size >= 0 || qn_stream_skip(stream, UINT64_MAX, error); // a pipe's writer may finish in peace
}

static uint64_t frames_left(const wav_decoder *wav) {
    return wav->header.data_size / wav->header.frame_size - wav->frames_read;
}

static bool read_wav(qn_decoder *decoder, float *frames, size_t capacity, size_t *count, quern_error *error) {
    wav_decoder *wav = (wav_decoder *)decoder;
    if (frames_left(wav) == 0 && !look_past_end(wav, error)) {
        return false;
    }

    size_t wanted = capacity < frames_left(wav) ? capacity : (size_t)frames_left(wav);
    *count = (size_t)sf_readf_float(wav->samples, frames, (sf_count_t)wanted);
    wav->frames_read += *count;
    if (qn_view_has_failed(&wav->view, error)) {
        return false;
    }

    // Some programs count the header as samples.
    bool is_short = wav->header.data_size != OPEN_ENDED && frames_left(wav) > wav->header.size / wav->header.frame_size;
    if (*count == 0 && is_short) {
        return app_fail(error, QUERN_ERROR_FORMAT, QN_CUT_SHORT, (double)wav->frames_read / decoder->rate,
                        decoder->duration);
    }
    return true;
}

static void close_wav(qn_decoder *decoder) {
    wav_decoder *wav = (wav_decoder *)decoder;
    if (wav->samples) {
        sf_close(wav->samples);
    }
    free(wav);
}

static double duration_of(const qn_stream *stream, const wav_header *header, int rate) {
    double bytes_per_second = (double)header->frame_size * rate;
    if (header->data_size != OPEN_ENDED && header->data_size > 0) {
        return (double)header->data_size / bytes_per_second;
    }
    return stream->size < 0 ? -1 : (double)(stream->size - (int64_t)header->size) / bytes_per_second;
}

qn_decoder *qn_wav_open(qn_stream *stream, quern_error *error) {
    wav_header header = {0};
    SF_INFO info = {0};
    if (!find_samples(stream, &header, error) || !read_format(stream, &header, &info, error)) {
        return NULL;
    }

    wav_decoder *wav = qn_audio_alloc(1, sizeof *wav, error);
    if (!wav) {
        return NULL;
    }
    *wav = (wav_decoder){
        .base = {.rate = info.samplerate, .channels = info.channels, .read = read_wav, .close = close_wav},
        .stream = stream,
        .header = header,
        .view = {.fetch = fetch_samples, .source = stream, .length = INT64_MAX / 2},
    };
    wav->base.duration = duration_of(stream, &header, info.samplerate);
    wav->samples = qn_view_open(&wav->view, &info);
    if (wav->samples ? !qn_stream_skip(stream, header.size, error) : !decline(error)) {
        close_wav(&wav->base);
        return NULL;
    }
    return &wav->base;
}
