// Chooses the next token from a row of logits.
#ifndef QN_ENGINE_SAMPLING_SAMPLER_H
#define QN_ENGINE_SAMPLING_SAMPLER_H

#include "text/grammar/matcher.h"

// Scratch for one vocabulary. It remembers nothing between calls, so one serves all of an engine's requests.
typedef struct qn_sampler qn_sampler;

qn_sampler *qn_sampler_create(uint32_t vocabulary, quern_error *error);
void qn_sampler_destroy(qn_sampler *sampler);

enum {
    QN_MOST_SUPPRESSED = 4096
};

// Tokens that a model's makers never want sampled. Some may be past its vocabulary.
typedef struct qn_suppressed {
    uint32_t count;
    uint32_t tokens[QN_MOST_SUPPRESSED];
} qn_suppressed;

typedef struct qn_sample_rules {
    quern_sampling sampling; // checked, and with its seed chosen
    const quern_logit_bias *biases;
    size_t bias_count;
    const qn_suppressed *suppressed; // or NULL
} qn_sample_rules;

bool qn_all_finite(const float *logits, uint32_t count);

// The token that follows `history`, or QN_NO_TOKEN if the biases ban every one. The logits are finite, and are changed.
// The random number depends on the seed and on `length` alone, so not on what else was sampled, or when.
int32_t qn_sample(qn_sampler *sampler, const qn_sample_rules *rules, const int32_t *history, uint32_t length,
                  float *logits);

// The same, as if the biases also banned each token that the matcher does not allow. With top-p and no top-k, unlikely
// tokens that it does not allow may count toward the mass of which top-p is a share.
int32_t qn_sample_allowed(qn_sampler *sampler, const qn_sample_rules *rules, qn_token_matcher *matcher,
                          const int32_t *history, uint32_t length, float *logits);

#endif
