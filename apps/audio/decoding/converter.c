// Mixes channels, and resamples with libsoxr.
#include "audio/decoding/converter.h"

#include <math.h>
#include <soxr.h>
#include <stdlib.h>

#include "audio/support.h"

enum {
    BLOCK = 4096 // frames
};

static const float LARGEST_SAMPLE = 1e10F; // above floats that were saved on the scale of 32-bit integers

struct qn_converter {
    qn_decoder *decoder;
    soxr_t resampler;
    uint64_t frames_read;
    size_t used; // of the block
    size_t count;
    bool has_ended;
    quern_error failure; // why it ended, if not well
    float block[];       // [BLOCK, channels], and then mixed in place
};

qn_converter *qn_converter_create(qn_decoder *decoder, quern_error *error) {
    if (decoder->rate < QN_AUDIO_LOWEST_RATE || decoder->rate > QN_AUDIO_HIGHEST_RATE) {
        app_error_set(error, QUERN_ERROR_LIMIT, "its sample rate is %d Hz, but must be from %d to %d", decoder->rate,
                      QN_AUDIO_LOWEST_RATE, QN_AUDIO_HIGHEST_RATE);
        return NULL;
    }

    // libsndfile allows 1,024 channels.
    qn_converter *converter =
        qn_audio_alloc(1, sizeof *converter + sizeof(float) * BLOCK * (size_t)decoder->channels, error);
    if (!converter) {
        return NULL;
    }
    soxr_error_t failure = NULL;
    converter->decoder = decoder;
    converter->resampler = soxr_create(decoder->rate, QUERN_SAMPLE_RATE, 1, &failure, NULL, NULL, NULL);
    if (failure) {
        app_error_set(error, QUERN_ERROR_MEMORY, "cannot resample it: %s", failure);
        qn_converter_destroy(converter);
        return NULL;
    }
    return converter;
}

void qn_converter_destroy(qn_converter *converter) {
    if (converter) {
        soxr_delete(converter->resampler);
        free(converter);
    }
}

// A miswired microphone gives one channel as the negative of the other, and their mean is silence.
static void undo_inversion(float *frames, size_t count) {
    double sum = 0;
    double difference = 0;
    for (size_t i = 0; i < 2 * count; i += 2) {
        sum += fabsf(frames[i] + frames[i + 1]);
        difference += fabsf(frames[i] - frames[i + 1]);
    }
    for (size_t i = 0; i < count && difference > 4 * sum; i++) {
        frames[2 * i + 1] = -frames[2 * i + 1];
    }
}

// Returns how many frames come before one that is no number.
static size_t mix(float *frames, size_t count, size_t channels) {
    if (channels == 2) {
        undo_inversion(frames, count);
    }
    for (size_t i = 0; i < count; i++) {
        float sum = 0;
        for (size_t channel = 0; channel < channels; channel++) {
            sum += frames[i * channels + channel];
        }
        frames[i] = sum / (float)channels;
        if (!(fabsf(frames[i]) <= LARGEST_SAMPLE)) {
            return i;
        }
    }
    return count;
}

static void read_block(qn_converter *converter) {
    qn_decoder *decoder = converter->decoder;
    size_t count = 0;
    if (!decoder->read(decoder, converter->block, BLOCK, &count, &converter->failure)) {
        count = 0;
    }

    converter->used = 0;
    converter->count = mix(converter->block, count, (size_t)decoder->channels);
    converter->frames_read += converter->count;
    converter->has_ended = count == 0 || converter->count < count;
    if (converter->count < count) {
        app_error_set(&converter->failure, QUERN_ERROR_FORMAT, "it is damaged: a sample at %.1f s is %g",
                      (double)converter->frames_read / decoder->rate, (double)converter->block[converter->count]);
    }
}

bool qn_converter_read(qn_converter *converter, float *samples, size_t capacity, size_t *count, quern_error *error) {
    bool is_flushing = false;
    for (*count = 0; *count == 0 && !is_flushing;) {
        if (converter->used == converter->count && !converter->has_ended) {
            read_block(converter);
        }

        size_t left = converter->count - converter->used;
        size_t taken = 0;
        is_flushing = left == 0;
        soxr_error_t failure =
            soxr_process(converter->resampler, is_flushing ? NULL : converter->block + converter->used, left, &taken,
                         samples, capacity, count);
        if (failure) {
            return app_fail(error, QUERN_ERROR_MEMORY, "cannot resample it: %s", failure);
        }
        converter->used += taken;
    }

    if (*count == 0 && converter->failure.status != QUERN_OK) {
        *error = converter->failure;
        return false;
    }
    return true;
}
