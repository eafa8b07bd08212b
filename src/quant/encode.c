// The encoders that need no search. Each gives the same bytes as the `gguf` Python package.
//
// They run over a whole model while it loads, so the loops are of the kinds that compilers vectorize: maxima are taken
// over the bits of floats, since a float maximum may not be reordered, and rounding is an addition and a conversion.
#include "quant/encode.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "quant/fields.h"

void qn_encode_f32(const float *values, void *blocks, size_t count) {
    memcpy(blocks, values, count * sizeof *values);
}

void qn_encode_f16(const float *values, void *blocks, size_t count) {
    uint8_t *halves = blocks;
    for (size_t i = 0; i < count; i++) {
        qn_set_field_u16(halves + 2 * i, qn_float_to_f16(values[i]));
    }
}

void qn_encode_bf16(const float *values, void *blocks, size_t count) {
    uint8_t *halves = blocks;
    for (size_t i = 0; i < count; i++) {
        qn_set_field_u16(halves + 2 * i, qn_float_to_bf16(values[i]));
    }
}

// Ordered as the magnitudes are, with NaN above all.
static inline int32_t magnitude_bits(float value) {
    return (int32_t)(qn_float_bits(value) & 0x7fffffff);
}

static inline int32_t largest_magnitude_bits(const float values[32]) {
    int32_t largest = 0;
    for (int i = 0; i < 32; i++) {
        int32_t magnitude = magnitude_bits(values[i]);
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

// The first value of the largest magnitude, with its sign.
static inline float extreme_value(const float values[32]) {
    int32_t largest = largest_magnitude_bits(values);

    // Counting the signs avoids a search, whose end the processor cannot predict, unless both signs reach the largest.
    int32_t positive = 0;
    int32_t negative = 0;
    for (int i = 0; i < 32; i++) {
        positive += qn_float_bits(values[i]) == (uint32_t)largest;
        negative += qn_float_bits(values[i]) == ((uint32_t)largest | 0x80000000);
    }
    if (positive == 0 || negative == 0) {
        return qn_float_from_bits((uint32_t)largest | (uint32_t)(negative > 0) << 31);
    }

    while (magnitude_bits(*values) != largest) {
        values++;
    }
    return *values;
}

// 0 for a block that has no levels: it is all zero, too small to scale, or not finite. The stored scale then says
// which, so a NaN among the weights still shows in the logits.
static inline float inverse_scale(float scale) {
    float inverse = scale == 0 ? 0 : 1 / scale;
    return isfinite(inverse) ? inverse : 0;
}

// The layouts are described at the decoders. `fifth_bits` may be NULL.
static inline void pack_32(const uint8_t levels[32], uint8_t *fifth_bits, uint8_t *nibbles) {
    for (size_t i = 0; i < 16; i++) {
        nibbles[i] = (uint8_t)((levels[i] & 15) | levels[i + 16] << 4);
    }
    for (size_t byte = 0; fifth_bits && byte < 4; byte++) {
        // The product gathers one bit of each byte in its top byte.
        uint64_t eight;
        memcpy(&eight, levels + 8 * byte, sizeof eight);
        fifth_bits[byte] = (uint8_t)((eight >> 4 & 0x0101010101010101) * 0x0102040810204080 >> 56);
    }
}

static inline void encode_centred(const float *values, uint8_t *block, size_t count, int bits) {
    const uint8_t middle = (uint8_t)(1 << (bits - 1));
    const uint8_t top = (uint8_t)(2 * middle - 1);
    for (size_t first = 0; first < count; first += 32, block += 2 + 4 * bits) {
        float scale = extreme_value(values + first) / -(float)middle;
        float inverse = inverse_scale(scale);
        qn_set_field_u16(block, qn_float_to_f16(scale));

        uint8_t levels[32];
        memset(levels, middle, sizeof levels);
        for (size_t i = 0; inverse != 0 && i < 32; i++) {
            uint8_t level = (uint8_t)(int32_t)(values[first + i] * inverse + ((float)middle + 0.5F));
            levels[i] = level < top ? level : top;
        }
        pack_32(levels, bits == 5 ? block + 2 : NULL, block + (bits == 5 ? 6 : 2));
    }
}

void qn_encode_q4_0(const float *values, void *blocks, size_t count) {
    encode_centred(values, blocks, count, 4);
}

void qn_encode_q5_0(const float *values, void *blocks, size_t count) {
    encode_centred(values, blocks, count, 5);
}

void qn_encode_q5_1(const float *values, void *blocks, size_t count) {
    uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 32, block += 24) {
        float lowest = values[first];
        float highest = values[first];
        for (size_t i = 1; i < 32; i++) {
            lowest = values[first + i] < lowest ? values[first + i] : lowest;
            highest = values[first + i] > highest ? values[first + i] : highest;
        }
        bool has_nan = largest_magnitude_bits(values + first) > magnitude_bits(INFINITY);
        float scale = has_nan ? NAN : (highest - lowest) / 31;
        float inverse = inverse_scale(scale);
        qn_set_field_u16(block, qn_float_to_f16(scale));
        qn_set_field_u16(block + 2, qn_float_to_f16(lowest));

        uint8_t levels[32] = {0};
        for (size_t i = 0; inverse != 0 && i < 32; i++) {
            levels[i] = (uint8_t)(int32_t)((values[first + i] - lowest) * inverse + 0.5F);
        }
        pack_32(levels, block + 4, block + 8);
    }
}

// As roundf: ties go away from zero. Adding a whole half would carry the float just below a half up to 1.
static inline int32_t round_to_integer(float value) {
    const float almost_half = 0x1.fffffep-2F;
    return (int32_t)(value + qn_float_from_bits(qn_float_bits(almost_half) | (qn_float_bits(value) & 0x80000000)));
}

void qn_encode_q8_0(const float *values, void *blocks, size_t count) {
    uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 32, block += 34) {
        float scale = qn_float_from_bits((uint32_t)largest_magnitude_bits(values + first)) / 127;
        float inverse = inverse_scale(scale);
        qn_set_field_u16(block, qn_float_to_f16(scale));
        if (inverse == 0) {
            memset(block + 2, 0, 32);
            continue;
        }

        int8_t levels[32];
        for (size_t i = 0; i < 32; i++) {
            levels[i] = (int8_t)round_to_integer(values[first + i] * inverse);
        }
        memcpy(block + 2, levels, sizeof levels);
    }
}
