// Turns a decoder's frames into one channel at 16 kHz.
#ifndef QN_AUDIO_CONVERTER_H
#define QN_AUDIO_CONVERTER_H

#include "audio/decoding/decoder.h"

typedef struct qn_converter qn_converter;

// It borrows `decoder`.
qn_converter *qn_converter_create(qn_decoder *decoder, quern_error *error);
void qn_converter_destroy(qn_converter *converter);

// `*count` is 0 at the end. If the decoder fails, all that it gave before comes first.
bool qn_converter_read(qn_converter *converter, float *samples, size_t capacity, size_t *count, quern_error *error);

#endif
