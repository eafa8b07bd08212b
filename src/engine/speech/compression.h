// How repetitive a text is, by Whisper's measure.
#ifndef QN_ENGINE_SPEECH_COMPRESSION_H
#define QN_ENGINE_SPEECH_COMPRESSION_H

#include <stddef.h>

#include "base/error.h"

// Its size over the size that zlib compresses it to. `size` is below 4 GiB.
bool qn_compression_ratio(const char *text, size_t size, float *ratio, quern_error *error);

#endif
