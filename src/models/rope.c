// RoPE's frequencies. A graph sees only the resulting vector and a gain, so no kernel knows of any scaling.
#include "models/rope.h"

#include <math.h>

#define FULL_TURN (2 * M_PI)

void qn_rope_config_init(qn_rope_config *rope) {
    *rope = (qn_rope_config){
        .pairing = QN_ROPE_HALVES,
        .base = 10000,
        .gain = 1,
        .factor = 1,
        .slow_turns = 1,
        .fast_turns = 32,
        .whole_pairs = true,
    };
    for (uint32_t pair = 0; pair < QN_MAX_ROPE_PAIRS; pair++) {
        rope->divisors[pair] = 1;
        rope->long_divisors[pair] = 1;
    }
}

float qn_yarn_gain(float factor, float strength) {
    return factor > 1 ? 1 + 0.1F * strength * logf(factor) : 1;
}

static bool check_above(const char *what, float value, float bound, quern_error *error) {
    if (!isfinite(value) || value <= bound) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "RoPE's %s is %g, but must be above %g", what, value, bound);
    }
    return true;
}

bool qn_rope_config_check(const qn_rope_config *rope, uint32_t head_size, quern_error *error) {
    if (rope->channels == 0 || rope->channels % 2 != 0 || rope->channels > head_size) {
        return qn_fail(error, QUERN_ERROR_FORMAT,
                       "RoPE turns %u channels, but that must be an even number from 2 to the head size, %u",
                       rope->channels, head_size);
    }
    return check_above("base", rope->base, 1, error) && check_above("scaling factor", rope->factor, 0, error) &&
           check_above("original context", (float)rope->original_context, 0, error) &&
           check_above("gain", rope->gain, 0, error) &&
           check_above("low-frequency bound", rope->slow_turns, 0, error) &&
           check_above("high-frequency bound", rope->fast_turns, 0, error);
}

static double clamp_to_unit(double value) {
    return fmin(fmax(value, 0), 1);
}

// The pair, as a real number, that turns so many times in the original context.
static double pair_that_turns(const qn_rope_config *rope, double turns) {
    return rope->channels * log(rope->original_context / (turns * FULL_TURN)) / (2 * log((double)rope->base));
}

static double yarn_ramp(const qn_rope_config *rope, uint32_t pair) {
    double start = pair_that_turns(rope, rope->fast_turns);
    double end = pair_that_turns(rope, rope->slow_turns);
    if (rope->whole_pairs) {
        start = floor(start);
        end = ceil(end);
    }
    start = fmax(start, 0);
    end = fmin(end, rope->channels - 1); // channels, not pairs: models were tuned with this bound
    return clamp_to_unit((pair - start) / (end == start ? 0.001 : end - start));
}

static double band_ramp(const qn_rope_config *rope, double frequency) {
    double turns = rope->original_context * frequency / FULL_TURN;
    if (turns <= rope->slow_turns) {
        return 1;
    }
    return turns >= rope->fast_turns ? 0 : (rope->fast_turns - turns) / (rope->fast_turns - rope->slow_turns);
}

// From 0, for a pair that keeps its frequency, to 1, for one that is slowed by the whole factor.
static double stretch_of(const qn_rope_config *rope, uint32_t pair, double frequency) {
    switch (rope->scaling) {
    case QN_SCALING_LINEAR:
        return 1;
    case QN_SCALING_BANDS:
        return band_ramp(rope, frequency);
    case QN_SCALING_YARN:
        return yarn_ramp(rope, pair);
    default:
        return 0;
    }
}

static double plain_frequency(const qn_rope_config *rope, uint32_t pair) {
    return pow(rope->base, -2.0 * pair / rope->channels);
}

// What the scaling multiplies a pair's frequency by.
static double slowing_of(const qn_rope_config *rope, uint32_t pair) {
    double stretch = stretch_of(rope, pair, plain_frequency(rope, pair));
    return 1 - stretch + stretch / rope->factor;
}

void qn_rope_fold_scaling(qn_rope_config *rope) {
    for (uint32_t pair = 0; pair < rope->channels / 2; pair++) {
        rope->divisors[pair] = (float)(rope->divisors[pair] / slowing_of(rope, pair));
    }
    rope->scaling = QN_SCALING_NONE;
}

bool qn_rope_frequencies(const qn_rope_config *rope, uint32_t context, float *frequencies, quern_error *error) {
    bool is_long = context > rope->original_context;
    if (is_long && rope->scaling == QN_SCALING_DYNAMIC) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "a context of %u needs dynamic RoPE scaling, which is not supported. Use %u or less", context,
                       rope->original_context);
    }

    // One set serves the whole context. Changing sets when a sequence grows, as transformers does, would make its
    // cached keys wrong and its logits depend on how it was chunked.
    const float *divisors = is_long && rope->scaling == QN_SCALING_LONG_ROPE ? rope->long_divisors : rope->divisors;
    for (uint32_t pair = 0; pair < rope->channels / 2; pair++) {
        if (!check_above("factor for a pair of channels", divisors[pair], 0, error)) {
            return false;
        }
        double frequency = plain_frequency(rope, pair) * slowing_of(rope, pair) / divisors[pair];
        if (frequency > 1e6) {
            return qn_fail(error, QUERN_ERROR_FORMAT, "RoPE's factors give a frequency of %g, which no model has",
                           frequency);
        }
        frequencies[pair] = divisors[pair] < QN_STOPPED_PAIR ? (float)frequency : 0;
    }
    return true;
}
