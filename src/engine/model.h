// The public model handle. It never changes once open.
#ifndef QN_ENGINE_MODEL_H
#define QN_ENGINE_MODEL_H

#include "engine/sampling/sampler.h"
#include "format/model_file.h"
#include "models/model.h"
#include "text/chat_template.h"
#include "text/tokenizer/tokenizer.h"

// Only the vocabulary must be sound. Each other part keeps its failure, for the call that needs that part.
struct quern_model {
    qn_model_file *file;
    qn_tokenizer *tokenizer;

    qn_model_summary summary;
    quern_error summary_error; // why it cannot generate from text. A sound speech model has this and a summary too

    qn_chat_template *chat; // NULL if it has none, or a faulty one
    quern_error chat_error;

    quern_sampling sampling;
    qn_suppressed suppressed;
    quern_error sampling_error;
};

static inline bool qn_model_is_speech(const quern_model *model) {
    return model->summary.mel_bins > 0;
}

uint32_t qn_model_vocabulary(const quern_model *model);

// Fails if the weights have fewer tokens than the tokenizer needs, or were left as zeros by a download.
bool qn_model_check_weights(const quern_model *model, quern_error *error);

// Fails unless every token is in the vocabulary.
bool qn_model_check_tokens(const quern_model *model, const int32_t *tokens, size_t count, quern_error *error);

// Its own template, or an error that says why there is none.
const qn_chat_template *qn_model_template(const quern_model *model, quern_error *error);

// Parses another template, for the special tokens of `model`, which may be NULL.
qn_chat_template *qn_model_parse_template(const quern_model *model, const char *source, quern_error *error);

#endif
