// The frequencies of rotary position embeddings, with the ways of stretching them to a longer context.
#ifndef QN_MODELS_ROPE_H
#define QN_MODELS_ROPE_H

#include "base/error.h"
#include "graph/ops.h"

enum {
    QN_MAX_HEAD_SIZE = 1024,
    QN_MAX_ROPE_PAIRS = QN_MAX_HEAD_SIZE / 2,
};

// The divisor of a pair that does not turn, as GGUF has it.
#define QN_STOPPED_PAIR 1e30F

typedef enum qn_rope_scaling {
    QN_SCALING_NONE,
    QN_SCALING_LINEAR,
    QN_SCALING_DYNAMIC,   // none, up to the original context; Quern goes no further
    QN_SCALING_BANDS,     // "llama3": slow pairs are stretched and fast ones are not
    QN_SCALING_YARN,      // the same idea with another ramp, and a gain
    QN_SCALING_LONG_ROPE, // a learned divisor for each pair, one set for short contexts and one for long, and a gain
} qn_rope_scaling;

typedef struct qn_rope_config {
    qn_rope_pairing pairing;
    uint32_t channels; // of each head that turn, the first ones
    float base;
    float gain; // on both cosine and sine

    qn_rope_scaling scaling;
    float factor;
    uint32_t original_context;

    // Bands and YaRN stretch a pair fully if it turns fewer than `slow_turns` times in the original context, and not at
    // all if it turns more than `fast_turns` times.
    float slow_turns;
    float fast_turns;
    bool whole_pairs; // YaRN's ramp starts and ends at a pair

    // With any scaling, each pair's frequency is divided by one of these. All 1, unless the model has its own.
    float divisors[QN_MAX_ROPE_PAIRS];
    float long_divisors[QN_MAX_ROPE_PAIRS]; // LongRoPE's, for a context longer than the original
} qn_rope_config;

// Plain RoPE, with YaRN's usual ramp ready.
void qn_rope_config_init(qn_rope_config *rope);

// YaRN's gain for a context `factor` times as long. The paper's `strength` is 1.
float qn_yarn_gain(float factor, float strength);

bool qn_rope_config_check(const qn_rope_config *rope, uint32_t head_size, quern_error *error);

// Expresses the stretch of each pair as its divisor, and leaves no scaling.
void qn_rope_fold_scaling(qn_rope_config *rope);

// Fills channels / 2 frequencies, in radians per position, for sequences of up to `context` positions.
bool qn_rope_frequencies(const qn_rope_config *rope, uint32_t context, float *frequencies, quern_error *error);

#endif
