// Sampling settings: their ranges, and those that come with a model.
#ifndef QN_ENGINE_SAMPLING_SAMPLING_H
#define QN_ENGINE_SAMPLING_SAMPLING_H

#include "engine/sampling/sampler.h"
#include "format/gguf_writer.h"
#include "format/model_file.h"

bool qn_sampling_check(const quern_sampling *sampling, quern_error *error);

// The defaults, then what generation_config.json or GGUF's general.sampling.* holds. A failure leaves the defaults.
bool qn_sampling_read(const qn_model_file *file, quern_sampling *sampling, qn_suppressed *suppressed,
                      quern_error *error);

// Writes those that differ from the defaults, and that GGUF has a key for.
void qn_sampling_write_gguf(const quern_sampling *sampling, const qn_suppressed *suppressed, qn_gguf_writer *writer);

#endif
