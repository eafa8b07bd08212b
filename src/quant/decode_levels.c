// The decoders of the types whose codes index 16 levels, and of those that have two, three or four even levels.
#include "quant/decode.h"

#include "quant/codebooks.h"
#include "quant/fields.h"

// The low nibbles of `count` bytes are the first values, and the high nibbles the rest.
static inline void look_up(const uint8_t *nibbles, int count, const int8_t levels[16], float scale,
                           float *restrict values) {
    float scaled[16];
    for (int i = 0; i < 16; i++) {
        scaled[i] = scale * (float)levels[i];
    }
    for (int i = 0; i < count; i++) {
        values[i] = scaled[nibbles[i] & 15];
        values[count + i] = scaled[nibbles[i] >> 4];
    }
}

// A block of 32 is an F16 scale and 16 bytes of nibbles.
void qn_decode_iq4_nl(const void *blocks, float *values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 32, block += 18) {
        look_up(block + 2, 16, qn_iq4_levels, qn_field_f16(block), values + first);
    }
}

// A block of 256 is an F16 factor, the top two bits and then the low nibbles of eight scales, and the groups' nibbles.
void qn_decode_iq4_xs(const void *blocks, float *values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 136) {
        const uint8_t *nibbles = block + 8;
        for (int group = 0; group < 8; group++, nibbles += 16, values += 32) {
            int scale = (qn_field_u16(block + 2) >> 2 * group & 3) << 4 | qn_field_nibble(block + 4, group);
            look_up(nibbles, 16, qn_iq4_levels, qn_field_f16(block) * (float)(scale - 32), values);
        }
    }
}

// A block of 32 is a byte of exponent and 16 bytes of nibbles. The doubled levels are scaled by 2^(exponent - 128).
void qn_decode_mxfp4(const void *blocks, float *values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 32, block += 17) {
        uint32_t exponent = block[0];
        float scale = qn_float_from_bits(exponent > 1 ? (exponent - 1) << 23 : 1U << (21 + exponent));
        look_up(block + 1, 16, qn_fp4_levels, scale, values + first);
    }
}

// The sign bit is ignored, and the code of NaN counts as zero.
static inline float e4m3_magnitude(uint8_t code) {
    return code == 0x7f ? 0 : qn_f16_to_float((uint16_t)((code & 0x7f) << 7)) * 256;
}

// A block of 64 is an E4M3 scale for each of four groups of 16, and 8 bytes of nibbles for each.
void qn_decode_nvfp4(const void *blocks, float *values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 64, block += 36) {
        for (size_t group = 0; group < 4; group++, values += 16) {
            look_up(block + 4 + 8 * group, 8, qn_fp4_levels, e4m3_magnitude(block[group]) / 2, values);
        }
    }
}

// A block of 128 is an F16 scale and a bit for each value. Value = scale if the bit is set, else -scale.
void qn_decode_q1_0(const void *blocks, float *values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 128, block += 18) {
        const float levels[2] = {-qn_field_f16(block), qn_field_f16(block)};
        for (size_t byte = 0; byte < 16; byte++, values += 8) {
            unsigned bits = block[2 + byte];
            for (int i = 0; i < 8; i++) {
                values[i] = levels[bits >> i & 1];
            }
        }
    }
}

// A block of 64 is an F16 scale and the levels in order, two bits each. Value = scale * (level - 1).
void qn_decode_q2_0(const void *blocks, float *restrict values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 64, block += 18) {
        float scale = qn_field_f16(block);
        for (size_t byte = 0; byte < 16; byte++, values += 4) {
            for (int i = 0; i < 4; i++) {
                values[i] = scale * (float)((block[2 + byte] >> 2 * i & 3) - 1);
            }
        }
    }
}

// A byte is a fraction of 256, and its digits in base 3 are levels: first the top digit of every byte, then the next.
static inline void decode_digits(const uint8_t *bytes, int count, int digits, float scale, float *restrict values) {
    for (int digit = 0, power = 1; digit < digits; digit++, power *= 3, values += count) {
        for (int i = 0; i < count; i++) {
            values[i] = scale * (float)(((uint8_t)(bytes[i] * power) * 3 >> 8) - 1);
        }
    }
}

// A block of 256 is three runs of bytes and an F16 scale. Value = scale * (level - 1).
void qn_decode_tq1_0(const void *blocks, float *values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 54) {
        float scale = qn_field_f16(block + 52);
        decode_digits(block, 32, 5, scale, values + first);
        decode_digits(block + 32, 16, 5, scale, values + first + 160);
        decode_digits(block + 48, 4, 4, scale, values + first + 240);
    }
}

// A block of 256 is 64 bytes of bit pairs, 32 for each half, and an F16 scale. Value = scale * (level - 1).
void qn_decode_tq2_0(const void *blocks, float *restrict values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 66) {
        float scale = qn_field_f16(block + 64);
        for (int run = 0; run < 8; run++, values += 32) {
            for (int i = 0; i < 32; i++) {
                values[i] = scale * (float)((block[run / 4 * 32 + i] >> run % 4 * 2 & 3) - 1);
            }
        }
    }
}
