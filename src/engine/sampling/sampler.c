// The sampler. It is on every token's path, so it never sorts: one pass finds the maximum of each block of logits, and
// the later stages read only the blocks that can matter. Passes over the whole vocabulary compare floats as integers,
// which compilers vectorize without being allowed to reorder arithmetic.
#include "engine/sampling/sampler.h"

#include <float.h>
#include <math.h>

#include "base/alloc.h"
#include "base/checked.h"

enum {
    BLOCK_SIZE = 64,

    // Under a grammar.
    QUICK_MASK_STEPS = 1500,
    CHECKED_WITHOUT_TOP_K = 64,
    MOST_BLIND_DRAWS = 4,
};

typedef struct candidate {
    float logit;
    float weight; // what it counts for in keep_best or draw
    int32_t token;
} candidate;

struct qn_sampler {
    uint32_t vocabulary;
    uint32_t block_count;
    float *maxima;         // [block_count]
    candidate *candidates; // [vocabulary]
    uint32_t *occurrences; // [vocabulary], zero between calls
    bool *allowed;         // [vocabulary], a matcher's mask
};

qn_sampler *qn_sampler_create(uint32_t vocabulary, quern_error *error) {
    qn_sampler *sampler = qn_alloc(1, sizeof *sampler, error);
    if (!sampler) {
        return NULL;
    }

    sampler->vocabulary = vocabulary;
    sampler->block_count = (uint32_t)qn_divide_up(vocabulary, BLOCK_SIZE);
    sampler->maxima = qn_alloc(sampler->block_count, sizeof *sampler->maxima, error);
    sampler->candidates = qn_alloc(vocabulary, sizeof *sampler->candidates, error);
    sampler->occurrences = qn_alloc(vocabulary, sizeof *sampler->occurrences, error);
    sampler->allowed = qn_alloc(vocabulary, sizeof *sampler->allowed, error);
    if (!sampler->maxima || !sampler->candidates || !sampler->occurrences || !sampler->allowed) {
        qn_sampler_destroy(sampler);
        return NULL;
    }
    return sampler;
}

void qn_sampler_destroy(qn_sampler *sampler) {
    if (sampler) {
        qn_free(sampler->maxima);
        qn_free(sampler->candidates);
        qn_free(sampler->occurrences);
        qn_free(sampler->allowed);
        qn_free(sampler);
    }
}

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

// Maps a float's bits to an integer with the same order, and back.
static inline uint32_t flip_negative(uint32_t bits) {
    return bits ^ (0U - (bits >> 31)) >> 1;
}

// e^x for x <= 0, within about 1e-5 of it, and never below e^-87. Unlike expf it vectorizes.
static inline float exponential(float x) {
    const uint32_t lowest = (float_bits){.value = -87.0F}.bits;
    const float rounder = 0x1.8p23F; // adding it leaves the nearest integer in the low bits

    uint32_t bits = (float_bits){.value = x}.bits;
    x = (float_bits){.bits = bits < lowest ? bits : lowest}.value;

    float_bits exponent = {.value = x * 1.44269504F + rounder};
    float rest = x - (exponent.value - rounder) * 0.693147181F;
    float series = 1 + rest * (1 + rest * (1 / 2.0F + rest * (1 / 6.0F + rest * (1 / 24.0F + rest * (1 / 120.0F)))));
    return series * (float_bits){.bits = (exponent.bits + 127) << 23}.value;
}

bool qn_all_finite(const float *logits, uint32_t count) {
    uint32_t carries = 0; // only an exponent of all ones carries into the sign
    for (size_t token = 0; token < count; token++) {
        carries |= ((float_bits){.value = logits[token]}.bits & 0x7F800000) + 0x00800000;
    }
    return carries >> 31 == 0;
}

// Keeps an adjusted logit finite, but for a ban.
static float clamp_logit(double logit) {
    return isinf(logit) ? -INFINITY : (float)fmax(-FLT_MAX, fmin(logit, FLT_MAX));
}

static void apply_penalties(qn_sampler *sampler, const quern_sampling *sampling, const int32_t *history,
                            uint32_t length, float *logits) {
    if (sampling->repeat_penalty == 1 && sampling->presence_penalty == 0 && sampling->frequency_penalty == 0) {
        return;
    }

    uint32_t first = sampling->repeat_last_n < 0 ? 0 : length - (uint32_t)qn_min(length, sampling->repeat_last_n);
    for (uint32_t at = first; at < length; at++) {
        sampler->occurrences[history[at]]++;
    }

    for (uint32_t at = first; at < length; at++) {
        int32_t token = history[at];
        double occurrences = sampler->occurrences[token];
        if (occurrences > 0) {
            double logit = logits[token];
            logit = logit > 0 ? logit / sampling->repeat_penalty : logit * sampling->repeat_penalty;
            logits[token] = clamp_logit(logit - occurrences * sampling->frequency_penalty - sampling->presence_penalty);
            sampler->occurrences[token] = 0;
        }
    }
}

static inline float maximum(const float *values, size_t count) {
    int32_t best = INT32_MIN;
    for (size_t at = 0; at < count; at++) {
        int32_t key = (int32_t)flip_negative((float_bits){.value = values[at]}.bits);
        best = key > best ? key : best;
    }
    return (float_bits){.bits = flip_negative((uint32_t)best)}.value;
}

static size_t block_size(const qn_sampler *sampler, size_t block) {
    return qn_min(BLOCK_SIZE, sampler->vocabulary - block * BLOCK_SIZE);
}

static void find_maxima(qn_sampler *sampler, const float *logits) {
    for (size_t block = 0; block < sampler->block_count; block++) {
        sampler->maxima[block] = maximum(logits + block * BLOCK_SIZE, block_size(sampler, block));
    }
}

// The sum of e^(logit - best) over the vocabulary.
static double total_mass(const qn_sampler *sampler, const float *logits, float best) {
    float lanes[BLOCK_SIZE] = {0};
    for (size_t block = 0; block < sampler->block_count; block++) {
        size_t size = block_size(sampler, block);
        for (size_t lane = 0; lane < size; lane++) {
            lanes[lane] += exponential(logits[block * BLOCK_SIZE + lane] - best);
        }
    }

    double total = 0;
    for (size_t lane = 0; lane < BLOCK_SIZE; lane++) {
        total += lanes[lane];
    }
    return total;
}

// Lists the tokens whose logits reach `floor`, in order, each with a weight of 1. Returns their count.
static uint32_t collect(qn_sampler *sampler, const float *logits, float floor) {
    uint32_t count = 0;
    for (size_t block = 0; block < sampler->block_count; block++) {
        size_t size = sampler->maxima[block] >= floor ? block_size(sampler, block) : 0;
        for (size_t token = block * BLOCK_SIZE; token < block * BLOCK_SIZE + size; token++) {
            sampler->candidates[count] = (candidate){logits[token], 1, (int32_t)token};
            count += logits[token] >= floor;
        }
    }
    return count;
}

// Sets each weight to e^((logit - best) / temperature), and returns their sum.
static double weigh(candidate *candidates, uint32_t count, float best, float temperature) {
    double total = 0;
    for (size_t at = 0; at < count; at++) {
        candidates[at].weight = exponential((candidates[at].logit - best) / temperature);
        total += candidates[at].weight;
    }
    return total;
}

static void swap(candidate *a, candidate *b) {
    candidate held = *a;
    *a = *b;
    *b = held;
}

// Moves to the front the fewest best candidates, at least one, whose weights reach `goal`, and returns their count. The
// worst of them comes last. This is quickselect; of equal logits the lower token is the better.
static uint32_t keep_best(candidate *candidates, uint32_t count, double goal) {
    uint32_t kept = 0;
    while (kept < count) {
        swap(&candidates[kept + (count - kept) / 2], &candidates[count - 1]);
        candidate pivot = candidates[count - 1];

        uint32_t split = kept;
        double better = 0;
        for (uint32_t at = kept; at < count - 1; at++) {
            candidate *other = &candidates[at];
            if (other->logit > pivot.logit || (other->logit == pivot.logit && other->token < pivot.token)) {
                better += other->weight;
                swap(other, &candidates[split++]);
            }
        }
        swap(&candidates[split], &candidates[count - 1]);

        if (split > kept && better >= goal) {
            count = split;
            continue;
        }
        kept = split + 1;
        goal -= better + pivot.weight;
        if (goal <= 0) {
            break;
        }
    }
    return kept;
}

// Lists the best `top_k` tokens that are not banned. None of them is below the k-th greatest of the blocks' maxima.
static uint32_t collect_top_k(qn_sampler *sampler, const float *logits, uint32_t top_k) {
    float floor = -FLT_MAX;
    if (top_k <= sampler->block_count) {
        for (uint32_t block = 0; block < sampler->block_count; block++) {
            sampler->candidates[block] = (candidate){sampler->maxima[block], 1, (int32_t)block};
        }
        uint32_t kept = keep_best(sampler->candidates, sampler->block_count, top_k);
        floor = fmaxf(floor, sampler->candidates[kept - 1].logit);
    }
    return keep_best(sampler->candidates, collect(sampler, logits, floor), top_k);
}

static uint32_t drop_below(candidate *candidates, uint32_t count, float floor) {
    uint32_t kept = 0;
    for (uint32_t at = 0; at < count; at++) {
        candidates[kept] = candidates[at];
        kept += candidates[kept].logit >= floor;
    }
    return kept;
}

// Lists what passes top-k, top-p and min-p. Each keeps the best so many, so min-p may go early, as long as top-p's
// share is of the mass before it.
static uint32_t filter(qn_sampler *sampler, const quern_sampling *sampling, const float *logits, float best) {
    float floor = sampling->min_p > 0 ? best + logf(sampling->min_p) : -FLT_MAX;
    bool has_top_p = sampling->top_p < 1;
    double mass = 0;
    uint32_t count = 0;

    if (sampling->top_k > 0 && (uint32_t)sampling->top_k < sampler->vocabulary) {
        count = collect_top_k(sampler, logits, (uint32_t)sampling->top_k);
        mass = weigh(sampler->candidates, count, best, 1);
        count = drop_below(sampler->candidates, count, floor);
    } else if (has_top_p) {
        // Tokens below this weight cannot, all together, make up the share that top-p leaves out.
        mass = total_mass(sampler, logits, best);
        double negligible = (1.0 - sampling->top_p) * mass / sampler->vocabulary;
        count = collect(sampler, logits, fmaxf(floor, best + (float)fmin(log(negligible), 0)));
        weigh(sampler->candidates, count, best, 1);
    } else {
        count = collect(sampler, logits, floor);
    }
    return has_top_p ? keep_best(sampler->candidates, count, sampling->top_p * mass) : count;
}

// The finalizer of SplitMix64.
static uint64_t scramble(uint64_t value) {
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    return value ^ value >> 31;
}

// In [0, 1).
static double random_fraction(uint64_t seed, uint32_t position) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    return (double)(scramble(scramble(seed + golden_ratio) + position * golden_ratio) >> 11) * 0x1p-53;
}

static int32_t draw(const candidate *candidates, uint32_t count, double target) {
    uint32_t at = 0;
    double reached = candidates[0].weight;
    while (reached <= target && at + 1 < count) {
        reached += candidates[++at].weight;
    }
    return candidates[at].token;
}

static void adjust(qn_sampler *sampler, const qn_sample_rules *rules, const int32_t *history, uint32_t length,
                   float *logits) {
    for (size_t at = 0; at < rules->bias_count; at++) {
        const quern_logit_bias *bias = &rules->biases[at];
        logits[bias->token] = clamp_logit((double)logits[bias->token] + bias->bias);
    }
    for (size_t at = 0; rules->suppressed && at < rules->suppressed->count; at++) {
        if (rules->suppressed->tokens[at] < sampler->vocabulary) {
            logits[rules->suppressed->tokens[at]] = -INFINITY;
        }
    }
    apply_penalties(sampler, &rules->sampling, history, length, logits);
    find_maxima(sampler, logits);
}

// The blocks' maxima are those of `logits`. `fraction` is the random number.
static int32_t choose(qn_sampler *sampler, const quern_sampling *sampling, const float *logits, double fraction) {
    float best = maximum(sampler->maxima, sampler->block_count);
    if (isinf(best)) {
        return QN_NO_TOKEN;
    }
    if (sampling->temperature <= 0) {
        collect(sampler, logits, best);
        return sampler->candidates[0].token;
    }

    uint32_t count = filter(sampler, sampling, logits, best);
    double total = weigh(sampler->candidates, count, best, sampling->temperature);
    return draw(sampler->candidates, count, total * fraction);
}

int32_t qn_sample(qn_sampler *sampler, const qn_sample_rules *rules, const int32_t *history, uint32_t length,
                  float *logits) {
    adjust(sampler, rules, history, length, logits);
    return choose(sampler, &rules->sampling, logits, random_fraction((uint64_t)rules->sampling.seed, length));
}

// ---- Under a grammar ------------------------------------------------------------------------------------------------

// Each of these keeps the blocks' maxima right.
static void ban_token(qn_sampler *sampler, int32_t token, float *logits) {
    size_t block = (size_t)token / BLOCK_SIZE;
    logits[token] = -INFINITY;
    sampler->maxima[block] = maximum(logits + block * BLOCK_SIZE, block_size(sampler, block));
}

// False, with no change, if the mask takes more than `most_steps`.
static bool apply_mask(qn_sampler *sampler, qn_token_matcher *matcher, uint64_t most_steps, float *logits) {
    if (!qn_token_matcher_mask(matcher, sampler->allowed, most_steps)) {
        return false;
    }
    const uint32_t ban = (float_bits){.value = -INFINITY}.bits;
    const uint8_t *allowed = (const uint8_t *)sampler->allowed;
    for (size_t token = 0, count = sampler->vocabulary; token < count; token++) {
        uint32_t kept = 0U - allowed[token];
        logits[token] = (float_bits){.bits = ((float_bits){.value = logits[token]}.bits & kept) | (ban & ~kept)}.value;
    }
    find_maxima(sampler, logits);
    return true;
}

// Asks about the best `count` tokens, and bans those that are not allowed. Returns how many are.
static uint32_t sift_best(qn_sampler *sampler, qn_token_matcher *matcher, uint32_t count, float *logits) {
    uint32_t found = collect_top_k(sampler, logits, count);
    uint32_t allowed = found;
    for (uint32_t at = 0; at < found; at++) {
        if (!qn_token_matcher_allows(matcher, sampler->candidates[at].token)) {
            ban_token(sampler, sampler->candidates[at].token, logits);
            allowed--;
        }
    }
    return allowed;
}

// One pass, which asks about a token only if it beats the best `wanted` allowed ones so far.
static void sift_all(qn_sampler *sampler, qn_token_matcher *matcher, uint32_t wanted, float *logits) {
    float floor = -INFINITY;
    uint32_t count = 0;
    for (size_t block = 0; block < sampler->block_count; block++) {
        size_t size = sampler->maxima[block] > floor ? block_size(sampler, block) : 0;
        for (size_t token = block * BLOCK_SIZE; token < block * BLOCK_SIZE + size; token++) {
            if (logits[token] <= floor) {
                continue;
            }
            if (!qn_token_matcher_allows(matcher, (int32_t)token)) {
                logits[token] = -INFINITY;
                continue;
            }
            sampler->candidates[count++] = (candidate){logits[token], 1, (int32_t)token};
            if (count > wanted + wanted / 2) {
                count = keep_best(sampler->candidates, count, wanted);
                floor = sampler->candidates[count - 1].logit;
            }
        }
    }
    find_maxima(sampler, logits);
}

// Bans tokens until the best `wanted` of the rest are all allowed. Inside a string most of the best are, and between
// the parts of JSON a mask is quick. A whole mask inside a string would take milliseconds.
static void ban_among_best(qn_sampler *sampler, qn_token_matcher *matcher, uint32_t wanted, float *logits) {
    if (sift_best(sampler, matcher, wanted + wanted / 2, logits) < wanted &&
        !apply_mask(sampler, matcher, QUICK_MASK_STEPS, logits)) {
        sift_all(sampler, matcher, wanted, logits);
    }
}

int32_t qn_sample_allowed(qn_sampler *sampler, const qn_sample_rules *rules, qn_token_matcher *matcher,
                          const int32_t *history, uint32_t length, float *logits) {
    const quern_sampling *sampling = &rules->sampling;
    bool has_top_k = sampling->top_k > 0 && (uint32_t)sampling->top_k < sampler->vocabulary;
    adjust(sampler, rules, history, length, logits);
    ban_among_best(sampler, matcher,
                   sampling->temperature <= 0 ? 1
                   : has_top_k                ? (uint32_t)sampling->top_k
                                              : CHECKED_WITHOUT_TOP_K,
                   logits);

    // Only with no top-k can a draw reach a token that nobody has asked about. Another draw keeps the others' odds.
    uint64_t seed = (uint64_t)sampling->seed;
    for (uint32_t draws = 1;; draws++, seed = scramble(seed + draws)) {
        int32_t token = choose(sampler, sampling, logits, random_fraction(seed, length));
        if (token < 0 || qn_token_matcher_allows(matcher, token)) {
            return token;
        }
        ban_token(sampler, token, logits);
        if (draws == MOST_BLIND_DRAWS) {
            apply_mask(sampler, matcher, UINT64_MAX, logits);
        }
    }
}
