// The decoders of the floats, and of the types that have evenly spaced levels in groups of 16 or 32.
#include "quant/decode.h"

#include "quant/fields.h"

void qn_decode_f32(const void *blocks, float *restrict values, size_t count) {
    memcpy(values, blocks, count * sizeof *values);
}

void qn_decode_f16(const void *blocks, float *restrict values, size_t count) {
    const uint8_t *halves = blocks;
    for (size_t i = 0; i < count; i++) {
        values[i] = qn_field_f16(halves + 2 * i);
    }
}

void qn_decode_bf16(const void *blocks, float *restrict values, size_t count) {
    const uint8_t *halves = blocks;
    for (size_t i = 0; i < count; i++) {
        values[i] = qn_bf16_to_float(qn_field_u16(halves + 2 * i));
    }
}

// Of 32 levels in 16 bytes, the first 16 are the low nibbles. `fifth_bits`, if given, is 4 bytes of one bit a level.
static inline void unpack_32(const uint8_t *nibbles, const uint8_t *fifth_bits, uint8_t levels[32]) {
    for (int i = 0; i < 16; i++) {
        levels[i] = nibbles[i] & 15;
        levels[i + 16] = nibbles[i] >> 4;
    }
    for (int i = 0; fifth_bits && i < 32; i++) {
        levels[i] |= (fifth_bits[i / 8] >> i % 8 & 1) << 4;
    }
}

// A block is an F16 scale, the fifth bits if `bits` is 5, and the nibbles. Value = scale * (level - 2^(bits - 1)).
static inline void decode_centred(const uint8_t *block, float *restrict values, size_t count, int bits) {
    for (size_t first = 0; first < count; first += 32, block += 2 + 4 * bits) {
        uint8_t levels[32];
        unpack_32(block + (bits == 5 ? 6 : 2), bits == 5 ? block + 2 : NULL, levels);

        float scale = qn_field_f16(block);
        for (size_t i = 0; i < 32; i++) {
            values[first + i] = scale * (float)(levels[i] - (1 << (bits - 1)));
        }
    }
}

// The same with an F16 minimum after the scale. Value = scale * level + minimum.
static inline void decode_with_minimum(const uint8_t *block, float *restrict values, size_t count, int bits) {
    for (size_t first = 0; first < count; first += 32, block += 4 + 4 * bits) {
        uint8_t levels[32];
        unpack_32(block + (bits == 5 ? 8 : 4), bits == 5 ? block + 4 : NULL, levels);

        float scale = qn_field_f16(block);
        float minimum = qn_field_f16(block + 2);
        for (size_t i = 0; i < 32; i++) {
            values[first + i] = scale * (float)levels[i] + minimum;
        }
    }
}

void qn_decode_q4_0(const void *blocks, float *restrict values, size_t count) {
    decode_centred(blocks, values, count, 4);
}

void qn_decode_q5_0(const void *blocks, float *restrict values, size_t count) {
    decode_centred(blocks, values, count, 5);
}

void qn_decode_q4_1(const void *blocks, float *restrict values, size_t count) {
    decode_with_minimum(blocks, values, count, 4);
}

void qn_decode_q5_1(const void *blocks, float *restrict values, size_t count) {
    decode_with_minimum(blocks, values, count, 5);
}

// A block is an F16 scale and 32 signed bytes.
void qn_decode_q8_0(const void *blocks, float *restrict values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 32, block += 34) {
        float scale = qn_field_f16(block);
        for (size_t i = 0; i < 32; i++) {
            values[first + i] = scale * (float)(int8_t)block[2 + i];
        }
    }
}

// A block of 256 is a byte for each group of 16, with its scale under its minimum, 64 bytes of bit pairs, and two F16
// factors. Each half of 128 values has its own 32 bytes of pairs. Value = scale * level - minimum.
void qn_decode_q2_k(const void *blocks, float *restrict values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 84) {
        for (size_t group = 0; group < 16; group++, values += 16) {
            const uint8_t *pairs = block + 16 + group / 8 * 32 + group % 2 * 16;
            float scale = qn_field_f16(block + 80) * (float)(block[group] & 15);
            float minimum = qn_field_f16(block + 82) * (float)(block[group] >> 4);
            for (int i = 0; i < 16; i++) {
                values[i] = scale * (float)(pairs[i] >> (int)(group % 8 / 2 * 2) & 3) - minimum;
            }
        }
    }
}

// A block of 256 is 32 bytes of third bits, 64 bytes of bit pairs as in Q2_K, the low nibbles and then the top two bits
// of a scale for each group of 16, and an F16 factor. Value = (scale - 32) * (level - 4).
void qn_decode_q3_k(const void *blocks, float *restrict values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 110) {
        for (size_t group = 0; group < 16; group++, values += 16) {
            const uint8_t *third_bits = block + group % 2 * 16;
            const uint8_t *pairs = block + 32 + group / 8 * 32 + group % 2 * 16;
            int low = block[96 + group % 8] >> group / 8 * 4 & 15;
            int high = block[104 + group % 4] >> group / 4 * 2 & 3;

            float scale = qn_field_f16(block + 108) * (float)((high << 4 | low) - 32);
            int run = (int)group / 2;
            for (int i = 0; i < 16; i++) {
                int level = (third_bits[i] >> run & 1) << 2 | (pairs[i] >> run % 4 * 2 & 3);
                values[i] = scale * (float)(level - 4);
            }
        }
    }
}

// Twelve bytes hold a 6-bit scale (`which` 0) and minimum (`which` 1) for each of eight groups. Those of the first four
// groups are the low bits of bytes 0 to 7. The others are a nibble of bytes 8 to 11 under the bits that those leave.
static inline float group_factor(const uint8_t packed[12], int group, int which) {
    uint8_t shared = packed[4 * which + group % 4];
    return (float)(group < 4 ? shared & 63 : (shared >> 6) << 4 | (packed[4 + group] >> 4 * which & 15));
}

// A block of 256 is two F16 factors, 12 bytes of group factors, 32 bytes of fifth bits if `bits` is 5, and 128 bytes of
// nibbles. Two groups of 32 share each run of 32 bytes. Value = scale * level - minimum.
static inline void decode_grouped(const uint8_t *block, float *restrict values, size_t count, int bits) {
    for (size_t first = 0; first < count; first += 256, block += 16 + 32 * bits) {
        const uint8_t *fifth_bits = block + 16;
        const uint8_t *nibbles = block + (bits == 5 ? 48 : 16);

        for (int group = 0; group < 8; group++, values += 32) {
            float scale = qn_field_f16(block) * group_factor(block + 4, group, 0);
            float minimum = qn_field_f16(block + 2) * group_factor(block + 4, group, 1);
            for (int i = 0; i < 32; i++) {
                int low = nibbles[group / 2 * 32 + i] >> group % 2 * 4 & 15;
                int high = bits == 5 ? fifth_bits[i] >> group & 1 : 0;
                values[i] = scale * (float)(high << 4 | low) - minimum;
            }
        }
    }
}

void qn_decode_q4_k(const void *blocks, float *restrict values, size_t count) {
    decode_grouped(blocks, values, count, 4);
}

void qn_decode_q5_k(const void *blocks, float *restrict values, size_t count) {
    decode_grouped(blocks, values, count, 5);
}

// A block of 256 is 128 bytes of nibbles, 64 bytes of top bit pairs, a signed scale for each group of 16, and an F16
// factor. Each half of 128 values has its own 64 bytes of nibbles and 32 of pairs. Value = scale * (level - 32).
void qn_decode_q6_k(const void *blocks, float *restrict values, size_t count) {
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 210) {
        for (int group = 0; group < 16; group++, values += 16) {
            int half = group / 8;
            int position = group % 8 * 16; // within the half
            const uint8_t *nibbles = block + 64 * half + position % 64;
            const uint8_t *pairs = block + 128 + 32 * half + position % 32;

            float scale = qn_field_f16(block + 208) * (float)(int8_t)block[192 + group];
            for (int i = 0; i < 16; i++) {
                int low = nibbles[i] >> position / 64 * 4 & 15;
                int high = pairs[i] >> position / 32 * 2 & 3;
                values[i] = scale * (float)((high << 4 | low) - 32);
            }
        }
    }
}
