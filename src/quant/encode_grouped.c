// The encoders of Q4_K, Q5_K and Q6_K, which search for the scales that lose least.
//
// A block is first transposed, so that each of its groups is a lane of the inner loops. They then vectorize with no
// sum reordered, and give the same bytes on every processor.
#include "quant/encode.h"

#include <math.h>
#include <stdbool.h>

#include "quant/fields.h"

#define SPECIALIZED static inline __attribute__((always_inline))

enum {
    BLOCK = 256,
    MOST_GROUPS = 16,
    F16_NAN = 0x7e00,
};

// `groups` and `top` are constants in each encoder.
typedef struct shape {
    int groups;
    float top; // levels run from 0 to this
} shape;

typedef struct lanes {
    float values[BLOCK];       // [position in the group, group]
    float weights[BLOCK];      // of each value's squared error
    float lowest[MOST_GROUPS]; // at most 0
    float highest[MOST_GROUPS];
} lanes;

// For each group, value = scale * level - minimum.
typedef struct grids {
    float scales[MOST_GROUPS];
    float minimums[MOST_GROUPS];
} grids;

// The best so far for each group.
typedef struct choice {
    grids grids;
    float errors[MOST_GROUPS];
} choice;

// Large values tend to meet large inputs, so an error in them counts for more. False if a value is not finite.
SPECIALIZED bool transpose(shape s, const float *values, lanes *block) {
    int size = BLOCK / s.groups;
    for (int group = 0; group < s.groups; group++) {
        for (int i = 0; i < size; i++) {
            block->values[i * s.groups + group] = values[group * size + i];
        }
        block->lowest[group] = 0;
        block->highest[group] = -INFINITY;
    }

    float magnitudes[MOST_GROUPS] = {0};
    for (int first = 0; first < BLOCK; first += s.groups) {
        for (int group = 0; group < s.groups; group++) {
            float value = block->values[first + group];
            magnitudes[group] += fabsf(value);
            block->lowest[group] = value < block->lowest[group] ? value : block->lowest[group];
            block->highest[group] = value > block->highest[group] ? value : block->highest[group];
        }
    }
    for (int first = 0; first < BLOCK; first += s.groups) {
        for (int group = 0; group < s.groups; group++) {
            block->weights[first + group] =
                magnitudes[group] * (2.0F / (float)size) + fabsf(block->values[first + group]);
        }
    }

    bool finite = true;
    for (int group = 0; group < s.groups; group++) {
        finite = finite && isfinite(magnitudes[group]);
    }
    return finite;
}

// NaN gives `low`. Floats near 1.5 * 2^23 are whole numbers, so the addition does the rounding.
static inline float nearest(float value, float low, float high) {
    value = value > low ? value : low;
    value = value < high ? value : high;
    return value + 0x1.8p23F - 0x1.8p23F;
}

static inline float inverse_of(float value) {
    return fabsf(value) > 1e-30F ? 1 / value : 0;
}

SPECIALIZED void invert_scales(shape s, const grids *grid, float *inverses) {
    for (int group = 0; group < s.groups; group++) {
        inverses[group] = inverse_of(grid->scales[group]);
    }
}

SPECIALIZED void keep_better(shape s, const grids *grid, const float *errors, bool is_first, choice *best) {
    for (int group = 0; group < s.groups; group++) {
        bool better = is_first || errors[group] < best->errors[group];
        best->errors[group] = better ? errors[group] : best->errors[group];
        best->grids.scales[group] = better ? grid->scales[group] : best->grids.scales[group];
        best->grids.minimums[group] = better ? grid->minimums[group] : best->grids.minimums[group];
    }
}

SPECIALIZED void try_as_given(shape s, const lanes *block, const grids *grid, bool is_first, choice *best) {
    float inverses[MOST_GROUPS];
    float errors[MOST_GROUPS] = {0};
    invert_scales(s, grid, inverses);
    for (int first = 0; first < BLOCK; first += s.groups) {
#pragma GCC unroll 1 // unrolled, GCC would try to vectorize the outer loop instead
        for (int group = 0; group < s.groups; group++) {
            float raised = block->values[first + group] + grid->minimums[group];
            float miss = nearest(raised * inverses[group], 0, s.top) * grid->scales[group] - raised;
            errors[group] += block->weights[first + group] * miss * miss;
        }
    }
    keep_better(s, grid, errors, is_first, best);
}

// The levels come out in the order of the values.
SPECIALIZED void round_to_levels(shape s, const float *values, const grids *grid, uint8_t levels[BLOCK]) {
    int size = BLOCK / s.groups;
    for (int group = 0; group < s.groups; group++, values += size, levels += size) {
        float inverse = inverse_of(grid->scales[group]);
        float minimum = grid->minimums[group];
        for (int i = 0; i < size; i++) {
            levels[i] = (uint8_t)(int32_t)nearest((values[i] + minimum) * inverse, 0, s.top);
        }
    }
}

// Writes an F16 that is no less than `factor`, so that no group's multiple of it is out of range, and returns that.
static float write_factor(uint8_t *field, float factor) {
    uint16_t half = qn_float_to_f16(factor);
    half = (uint16_t)(half + (qn_f16_to_float(half) < factor));
    qn_set_field_u16(field, half);
    return qn_f16_to_float(half);
}

// ---- Q4_K and Q5_K --------------------------------------------------------------------------------------------------

// Sums over a group, each term times its weight.
typedef struct moments {
    float one[MOST_GROUPS];
    float value[MOST_GROUPS];
    float level[MOST_GROUPS];
    float level_level[MOST_GROUPS];
    float level_value[MOST_GROUPS];
} moments;

// Takes the levels that `grid` gives, and tries the least-squares line through them. Errors here lack a constant term.
SPECIALIZED void try_refitted(shape s, const lanes *block, const grids *grid, moments sums, choice *best) {
    float inverses[MOST_GROUPS];
    invert_scales(s, grid, inverses);
    for (int first = 0; first < BLOCK; first += s.groups) {
#pragma GCC unroll 1
        for (int group = 0; group < s.groups; group++) {
            float value = block->values[first + group];
            float level = nearest((value + grid->minimums[group]) * inverses[group], 0, s.top);
            float weighted = block->weights[first + group] * level;
            sums.level[group] += weighted;
            sums.level_level[group] += weighted * level;
            sums.level_value[group] += weighted * value;
        }
    }

    grids fitted = {0};
    float errors[MOST_GROUPS] = {0};
    for (int group = 0; group < s.groups; group++) {
        float spread = sums.one[group] * sums.level_level[group] - sums.level[group] * sums.level[group];
        float minimum =
            (sums.level[group] * sums.level_value[group] - sums.level_level[group] * sums.value[group]) / spread;

        // A minimum cannot be negative, and equal levels settle no line.
        minimum = spread > 1e-4F * sums.one[group] * sums.level_level[group] ? minimum : grid->minimums[group];
        minimum = minimum > 0 ? minimum : 0;
        float scale = (sums.level_value[group] + minimum * sums.level[group]) * inverse_of(sums.level_level[group]);
        scale = scale > 0 ? scale : 0;

        fitted.scales[group] = scale;
        fitted.minimums[group] = minimum;
        errors[group] =
            minimum * (minimum * sums.one[group] + 2 * sums.value[group]) - scale * scale * sums.level_level[group];
    }
    keep_better(s, &fitted, errors, false, best);
}

// Starts from grids whose ends lie a little inside or outside each group's range.
SPECIALIZED grids search_freely(shape s, const lanes *block) {
    static const float margins[][2] = {
        // in levels, below and above
        {0, 0},     {0.3F, 0},      {0, 0.3F},     {0.3F, 0.3F},  {-0.3F, 0},
        {0, -0.3F}, {-0.3F, -0.3F}, {0.3F, -0.3F}, {-0.3F, 0.3F},
    };
    moments sums = {0};
    for (int first = 0; first < BLOCK; first += s.groups) {
        for (int group = 0; group < s.groups; group++) {
            sums.one[group] += block->weights[first + group];
            sums.value[group] += block->weights[first + group] * block->values[first + group];
        }
    }

    choice best = {0};
    for (size_t trial = 0; trial < sizeof margins / sizeof *margins; trial++) {
        grids grid;
        for (int group = 0; group < s.groups; group++) {
            float range = block->highest[group] - block->lowest[group];
            grid.scales[group] = range / (s.top + margins[trial][0] + margins[trial][1]);
            grid.minimums[group] = -block->lowest[group] - margins[trial][0] * grid.scales[group];
        }
        try_refitted(s, block, &grid, sums, &best);
    }
    try_refitted(s, block, &best.grids, sums, &best);
    return best.grids;
}

SPECIALIZED float largest(shape s, const float *values) {
    float most = 0;
    for (int group = 0; group < s.groups; group++) {
        most = fabsf(values[group]) > most ? fabsf(values[group]) : most;
    }
    return most;
}

// Scales and minimums are stored as 6-bit multiples of two factors. This tries the four ways to round them.
SPECIALIZED grids search_stored(shape s, const lanes *block, const grids *ideal, const float factors[2]) {
    choice best = {0};
    for (int trial = 0; trial < 4; trial++) {
        grids grid;
        for (int group = 0; group < s.groups; group++) {
            float scale = ideal->scales[group] * inverse_of(factors[0]) + (trial & 1 ? 0.5F : -0.5F);
            grid.scales[group] = nearest(scale, 0, 63) * factors[0];

            // The middle of the grid stays in place.
            float moved = ideal->minimums[group] + (grid.scales[group] - ideal->scales[group]) * s.top / 2;
            grid.minimums[group] =
                nearest(moved * inverse_of(factors[1]) + (trial & 2 ? 0.5F : -0.5F), 0, 63) * factors[1];
        }
        try_as_given(s, block, &grid, trial == 0, &best);
    }
    return best.grids;
}

// The layouts are described at the decoders.
static void pack_group_factors(const float *values, float factor, int which, uint8_t packed[12]) {
    for (int group = 0; group < 4; group++) {
        int early = (int)nearest(values[group] * inverse_of(factor), 0, 63);
        int late = (int)nearest(values[group + 4] * inverse_of(factor), 0, 63);
        packed[4 * which + group] = (uint8_t)(late >> 4 << 6 | early);
        packed[8 + group] |= (uint8_t)((late & 15) << 4 * which);
    }
}

SPECIALIZED void encode_with_minimums(const float *values, uint8_t *restrict out, int bits) {
    const shape s = {8, (float)((1 << bits) - 1)};
    memset(out, 0, 48);
    lanes block;
    if (!transpose(s, values, &block)) {
        memset(out, 0, 16 + 32 * (size_t)bits);
        qn_set_field_u16(out, F16_NAN);
        return;
    }

    grids ideal = search_freely(s, &block);
    const float factors[2] = {write_factor(out, largest(s, ideal.scales) / 63),
                              write_factor(out + 2, largest(s, ideal.minimums) / 63)};
    grids stored = search_stored(s, &block, &ideal, factors);
    pack_group_factors(stored.scales, factors[0], 0, out + 4);
    pack_group_factors(stored.minimums, factors[1], 1, out + 4);

    uint8_t levels[BLOCK];
    round_to_levels(s, values, &stored, levels);
    uint8_t *nibbles = out + (bits == 5 ? 48 : 16);
    for (int pair = 0; pair < 4; pair++) {
        for (int i = 0; i < 32; i++) {
            int low = levels[64 * pair + i];
            int high = levels[64 * pair + 32 + i];
            nibbles[32 * pair + i] = (uint8_t)((low & 15) | high << 4);
            if (bits == 5) {
                out[16 + i] |= (uint8_t)((low >> 4 | high >> 4 << 1) << 2 * pair);
            }
        }
    }
}

void qn_encode_q4_k(const float *values, void *blocks, size_t count) {
    for (size_t block = 0; block < count / BLOCK; block++) {
        encode_with_minimums(values + block * BLOCK, (uint8_t *)blocks + block * 144, 4);
    }
}

void qn_encode_q5_k(const float *values, void *blocks, size_t count) {
    for (size_t block = 0; block < count / BLOCK; block++) {
        encode_with_minimums(values + block * BLOCK, (uint8_t *)blocks + block * 176, 5);
    }
}

// ---- Q6_K -----------------------------------------------------------------------------------------------------------

// A scale is a signed 8-bit multiple of the factor. The search tries those around the one that puts the group's extreme
// value on the lowest level, which is the one furthest from zero.
SPECIALIZED grids search_centred(shape s, const lanes *block, uint8_t *factor_field) {
    float plain[MOST_GROUPS];
    for (int group = 0; group < s.groups; group++) {
        plain[group] =
            (block->highest[group] > -block->lowest[group] ? block->highest[group] : block->lowest[group]) / -32;
    }
    float factor = write_factor(factor_field, largest(s, plain) / 122);

    choice best = {0};
    for (int step = -1; step <= 5; step++) {
        grids grid;
        for (int group = 0; group < s.groups; group++) {
            float multiple = nearest(fabsf(plain[group]) * inverse_of(factor) + (float)step, 0, 127);
            grid.scales[group] = copysignf(multiple * factor, plain[group]);
            grid.minimums[group] = 32 * grid.scales[group];
        }
        try_as_given(s, block, &grid, step == -1, &best);
    }
    return best.grids;
}

static void encode_centred(const float *values, uint8_t *restrict out) {
    const shape s = {16, 63};
    lanes block;
    if (!transpose(s, values, &block)) {
        memset(out, 0, 208);
        qn_set_field_u16(out + 208, F16_NAN);
        return;
    }

    grids stored = search_centred(s, &block, out + 208);
    float inverse = inverse_of(qn_field_f16(out + 208));
    for (int group = 0; group < s.groups; group++) {
        out[192 + group] = (uint8_t)(int32_t)nearest(stored.scales[group] * inverse, -127, 127);
    }

    uint8_t levels[BLOCK];
    round_to_levels(s, values, &stored, levels);
    for (size_t half = 0; half < 2; half++) {
        const uint8_t *from = levels + 128 * half;
        for (size_t i = 0; i < 64; i++) {
            out[64 * half + i] = (uint8_t)((from[i] & 15) | from[64 + i] << 4);
        }
        for (size_t i = 0; i < 32; i++) {
            out[128 + 32 * half + i] =
                (uint8_t)(from[i] >> 4 | from[32 + i] >> 4 << 2 | from[64 + i] >> 4 << 4 | from[96 + i] >> 4 << 6);
        }
    }
}

void qn_encode_q6_k(const float *values, void *blocks, size_t count) {
    for (size_t block = 0; block < count / BLOCK; block++) {
        encode_centred(values + block * BLOCK, (uint8_t *)blocks + block * 210);
    }
}
