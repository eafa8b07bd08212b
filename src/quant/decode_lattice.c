// The decoders of IQ1, IQ2 and IQ3. A block is 256 values in 32 runs of 8, and a run is one or two points of a lattice.
#include "quant/decode.h"

#include "quant/codebooks.h"
#include "quant/fields.h"

// Bit i of `signs` makes value i negative.
static inline void write_signed(const int8_t magnitudes[8], uint32_t signs, float scale, float *restrict values) {
    static const uint32_t bits[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    for (int i = 0; i < 8; i++) {
        uint32_t sign = signs & bits[i] ? 0x80000000 : 0;
        values[i] = qn_float_from_bits(qn_float_bits(scale * (float)magnitudes[i]) ^ sign);
    }
}

static inline void write_signed_pair(const int8_t first[4], const int8_t second[4], uint32_t signs, float scale,
                                     float *values) {
    int8_t magnitudes[8];
    memcpy(magnitudes, first, 4);
    memcpy(magnitudes + 4, second, 4);
    write_signed(magnitudes, signs, scale, values);
}

// Seven signs are stored, and the eighth makes the number of negative values even.
static inline uint32_t even_signs(uint32_t stored) {
    return (stored & 127) | (uint32_t)__builtin_parity(stored & 127) << 7;
}

// A group's stored scale stands for an odd number.
static inline float odd(int scale) {
    return (float)(2 * scale + 1);
}

// An F16 factor, then for every four runs their 4 indices, and a word of their stored signs under a 4-bit scale.
void qn_decode_iq2_xxs(const void *blocks, float *values, size_t count) {
    const qn_lattices *points = qn_lattice_points();
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 66) {
        float factor = qn_field_f16(block) / 8;
        for (size_t run = 0; run < 32; run++, values += 8) {
            const uint8_t *group = block + 2 + run / 4 * 8;
            uint32_t signs = even_signs(qn_field_u32(group + 4) >> run % 4 * 7);
            write_signed(points->iq2_xxs[group[run % 4]], signs, factor * odd(group[7] >> 4), values);
        }
    }
}

// An F16 factor, a 9-bit index under the stored signs for each run, and a 4-bit scale for every two runs.
void qn_decode_iq2_xs(const void *blocks, float *values, size_t count) {
    const qn_lattices *points = qn_lattice_points();
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 74) {
        float factor = qn_field_f16(block) / 8;
        for (size_t run = 0; run < 32; run++, values += 8) {
            uint32_t code = qn_field_u16(block + 2 + 2 * run);
            float scale = factor * odd(qn_field_nibble(block + 66, (int)run / 2));
            write_signed(points->iq2_xs[code & 511], even_signs(code >> 9), scale, values);
        }
    }
}

// An F16 factor, the low bytes of the indices, the signs, the indices' top two bits, and a scale for every two runs.
void qn_decode_iq2_s(const void *blocks, float *values, size_t count) {
    const qn_lattices *points = qn_lattice_points();
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 82) {
        float factor = qn_field_f16(block) / 8;
        for (int run = 0; run < 32; run++, values += 8) {
            int index = (block[66 + run / 4] >> run % 4 * 2 & 3) << 8 | block[2 + run];
            float scale = factor * odd(qn_field_nibble(block + 74, run / 2));
            write_signed(points->iq2_s[index], block[34 + run], scale, values);
        }
    }
}

// An F16 factor, two indices for each run, and for every four runs a word of their stored signs under a 4-bit scale.
void qn_decode_iq3_xxs(const void *blocks, float *values, size_t count) {
    const qn_lattices *points = qn_lattice_points();
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 98) {
        float factor = qn_field_f16(block) / 4;
        for (size_t run = 0; run < 32; run++, values += 8) {
            const uint8_t *indices = block + 2 + 2 * run;
            uint32_t word = qn_field_u32(block + 66 + run / 4 * 4);
            write_signed_pair(points->iq3_xxs[indices[0]], points->iq3_xxs[indices[1]], even_signs(word >> run % 4 * 7),
                              factor * odd((int)(word >> 28)), values);
        }
    }
}

// An F16 factor, the low bytes of two indices for each run, their ninth bits, the signs, and a scale for every four
// runs.
void qn_decode_iq3_s(const void *blocks, float *values, size_t count) {
    const qn_lattices *points = qn_lattice_points();
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 110) {
        float factor = qn_field_f16(block);
        for (int run = 0; run < 32; run++, values += 8) {
            int ninth_bits = block[66 + run / 4] >> run % 4 * 2;
            const int8_t *left = points->iq3_s[(ninth_bits & 1) << 8 | block[2 + 2 * run]];
            const int8_t *right = points->iq3_s[(ninth_bits & 2) << 7 | block[3 + 2 * run]];
            write_signed_pair(left, right, block[74 + run], factor * odd(qn_field_nibble(block + 106, run / 4)),
                              values);
        }
    }
}

// IQ1's points are made of -1, 0 and 1, and are shifted by an eighth.
static inline void write_shifted(const int8_t point[8], int downward, float scale, float *restrict values) {
    float shift = 0.125F - 0.25F * (float)downward;
    for (int i = 0; i < 8; i++) {
        values[i] = scale * ((float)point[i] + shift);
    }
}

// An F16 factor, the low bytes of the indices, and for every four runs 16 bits: the top three of each index, a 3-bit
// scale, and the direction of the shift.
void qn_decode_iq1_s(const void *blocks, float *values, size_t count) {
    const qn_lattices *points = qn_lattice_points();
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 50) {
        float factor = qn_field_f16(block);
        for (size_t run = 0; run < 32; run++, values += 8) {
            int shared = qn_field_u16(block + 34 + run / 4 * 2);
            int index = (shared >> run % 4 * 3 & 7) << 8 | block[2 + run];
            write_shifted(points->iq1[index], shared >> 15, factor * odd(shared >> 12 & 7), values);
        }
    }
}

// The low bytes of the indices, a nibble for each run with the direction over the index's top three bits, and four
// times 16 bits: four 3-bit scales, one for every two runs, under a nibble of the F16 factor.
void qn_decode_iq1_m(const void *blocks, float *values, size_t count) {
    const qn_lattices *points = qn_lattice_points();
    const uint8_t *block = blocks;
    for (size_t first = 0; first < count; first += 256, block += 56) {
        int factor_bits = 0;
        for (int i = 0; i < 4; i++) {
            factor_bits |= block[49 + 2 * i] >> 4 << 4 * i;
        }
        float factor = qn_f16_to_float((uint16_t)factor_bits);

        for (size_t run = 0; run < 32; run++, values += 8) {
            int nibble = qn_field_nibble(block + 32, (int)run);
            int scale = qn_field_u16(block + 48 + run / 8 * 2) >> run % 8 / 2 * 3 & 7;
            write_shifted(points->iq1[(nibble & 7) << 8 | block[run]], nibble >> 3, factor * odd(scale), values);
        }
    }
}
