// From the file layout of each tensor type to strips, and from a strip back to floats.
#include "device/hexagon/dsp/strips.h"

#include "quant/half.h"
#include "quant/types.h"

typedef uint16_t __attribute__((may_alias)) half_word;

// 32 columns of a row, in the terms of its coding.
typedef struct block {
    float scales[2];   // of its two halves; or under OFFSET, those of its group's scales and minimums
    uint32_t steps[2]; // its own scale and minimum under OFFSET, of 6 bits
    uint32_t quads[BLOCK_QUADS];
} block;

// Blocks are aligned to two bytes, and no more.
KERNEL uint32_t word_at(const uint8_t *bytes) {
    return ((const half_word *)bytes)[0] | (uint32_t)((const half_word *)bytes)[1] << 16;
}

KERNEL float half_at(const uint8_t *bytes) {
    return qn_f16_to_float(*(const half_word *)bytes);
}

KERNEL void read_nibbles(const uint8_t *nibbles, block *b) {
    for (int quad = 0; quad < 4; quad++) {
        b->quads[quad] = word_at(nibbles + 4 * quad) & 0x0f0f0f0f;
        b->quads[quad + 4] = word_at(nibbles + 4 * quad) >> 4 & 0x0f0f0f0f;
    }
}

// Each of these reads one block of a row, as quant/decode.c describes them. Without `has_codes`, only its scales.

static void read_q4_0(const uint8_t *row, uint32_t index, bool has_codes, block *b) {
    const uint8_t *bytes = row + index * 18;
    b->scales[0] = half_at(bytes);
    if (has_codes) {
        read_nibbles(bytes + 2, b);
    }
}

// As SIXES. The product spreads four bits over four bytes.
static void read_q5_0(const uint8_t *row, uint32_t index, bool has_codes, block *b) {
    const uint8_t *bytes = row + index * 22;
    b->scales[0] = b->scales[1] = half_at(bytes);
    if (has_codes) {
        read_nibbles(bytes + 6, b);
        for (int quad = 0; quad < BLOCK_QUADS; quad++) {
            b->quads[quad] += (((word_at(bytes + 2) >> 4 * quad & 15) * 0x00204081 & 0x01010101) << 4) + 0x10101010;
        }
    }
}

static void read_q8_0(const uint8_t *row, uint32_t index, bool has_codes, block *b) {
    const uint8_t *bytes = row + index * 34;
    b->scales[0] = half_at(bytes);
    for (int quad = 0; has_codes && quad < BLOCK_QUADS; quad++) {
        b->quads[quad] = word_at(bytes + 2 + 4 * quad) ^ 0x80808080;
    }
}

static void read_q4_k(const uint8_t *row, uint32_t index, bool has_codes, block *b) {
    const uint8_t *bytes = row + index / 8 * 144;
    uint32_t group = index % 8;
    for (uint32_t which = 0; which < 2; which++) {
        uint32_t shared = bytes[4 + 4 * which + group % 4];
        b->steps[which] = group < 4 ? shared & 63 : (shared >> 6) << 4 | (bytes[8 + group] >> 4 * which & 15);
        b->scales[which] = half_at(bytes + 2 * which) * (which == 0 ? 1 : 1.0F / MINIMUM_WEIGHT);
    }
    for (uint32_t quad = 0; has_codes && quad < BLOCK_QUADS; quad++) {
        b->quads[quad] = word_at(bytes + 16 + group / 2 * 32 + 4 * quad) >> group % 2 * 4 & 0x0f0f0f0f;
    }
}

static void read_q6_k(const uint8_t *row, uint32_t index, bool has_codes, block *b) {
    const uint8_t *bytes = row + index / 8 * 210;
    uint32_t half = index / 4 % 2;
    uint32_t quarter = index % 4;
    for (uint32_t which = 0; which < 2; which++) {
        b->scales[which] = half_at(bytes + 208) * (float)(int8_t)bytes[192 + index % 8 * 2 + which];
    }
    for (uint32_t quad = 0; has_codes && quad < BLOCK_QUADS; quad++) {
        uint32_t low = word_at(bytes + 64 * half + quarter % 2 * 32 + 4 * quad) >> quarter / 2 * 4 & 0x0f0f0f0f;
        b->quads[quad] = low | (word_at(bytes + 128 + 32 * half + 4 * quad) >> 2 * quarter & 0x03030303) << 4;
    }
}

typedef struct source {
    qn_dsp_coding coding;
    uint32_t block_size; // as in qn_type_info. 0: the DSP does not run the type
    uint32_t block_bytes;
    void (*read)(const uint8_t *row, uint32_t index, bool has_codes, block *b);
} source;

static const source sources[QN_TYPE_LIMIT] = {
    [QN_TYPE_F32] = {WORDS, 1, 4, NULL},
    [QN_TYPE_F16] = {HALVES, 1, 2, NULL},
    [QN_TYPE_BF16] = {HALVES, 1, 2, NULL},
    [QN_TYPE_Q4_0] = {NIBBLES, 32, 18, read_q4_0},
    [QN_TYPE_Q5_0] = {SIXES, 32, 22, read_q5_0},
    [QN_TYPE_Q8_0] = {BYTES, 32, 34, read_q8_0},
    [QN_TYPE_Q4_K] = {OFFSET, 256, 144, read_q4_k},
    [QN_TYPE_Q6_K] = {SIXES, 256, 210, read_q6_k},
};

qn_dsp_coding qn_dsp_coding_of(uint32_t type) {
    return type < QN_TYPE_LIMIT && sources[type].block_size > 0 ? sources[type].coding : NO_CODING;
}

uint32_t qn_dsp_source_bytes(const qn_wire_shape *shape) {
    return shape->columns / sources[shape->type].block_size * sources[shape->type].block_bytes;
}

uint64_t qn_dsp_weight_bytes(const qn_wire_shape *shape) {
    qn_dsp_coding coding = qn_dsp_coding_of(shape->type);
    uint64_t count = (uint64_t)shape->rows * shape->columns;
    if (count == 0 || shape->rows > QN_WIRE_MOST_ROWS || shape->columns > QN_WIRE_MOST_ROWS) {
        return 0;
    }
    if (!shape->is_matrix) {
        return shape->type == QN_TYPE_F32 ? count * sizeof(float) : 0;
    }
    if (coding == NO_CODING) {
        return count;
    }
    bool is_whole = shape->columns % sources[shape->type].block_size == 0;
    return is_whole ? (uint64_t)units_of(shape->rows, LANES) * strip_vectors(coding, shape->columns) * sizeof(vector)
                    : 0;
}

// ---- Packing --------------------------------------------------------------------------------------------------------

// Sets a row's factor from the bits of its largest magnitude, and returns what makes that `top`. A row with a number
// that is not finite has such a factor.
static float set_factor(uint32_t *lane, uint32_t largest_bits, float top) {
    float largest = qn_float_from_bits(largest_bits);
    bool is_usual = largest > 1e-25F && largest < 1e37F;
    *lane = qn_float_bits(is_usual ? quotient(largest, top) : largest <= 1e-25F ? 0 : __builtin_inff());
    return is_usual ? quotient(top, largest) : largest <= 1e-25F ? 0 : 1;
}

KERNEL uint32_t magnitude_bits(float value) {
    return qn_float_bits(value) & INT32_MAX;
}

// Words of a lane are LANES apart.
static void put_codes(qn_dsp_coding coding, const uint32_t quads[BLOCK_QUADS], uint32_t *lane) {
    if (coding == BYTES) {
        UNROLLED for (int i = 0; i < 8; i++) {
            lane[i * LANES] = quads[i];
        }
    } else if (coding == SIXES) {
        UNROLLED for (int i = 0; i < 6; i++) {
            lane[i * LANES] = quads[i / 3 * 4 + i % 3] | (quads[i / 3 * 4 + 3] >> i % 3 * 2 & 0x03030303) << 6;
        }
    } else {
        UNROLLED for (int i = 0; i < 4; i++) {
            lane[i * LANES] = quads[i] | quads[i + 4] << 4;
        }
    }
}

static void pack_blocks(const source *from, const uint8_t *row, uint32_t blocks, uint32_t *lane) {
    qn_dsp_coding coding = from->coding;
    block b = {0};
    uint32_t largest = 0;
    for (uint32_t index = 0; index < blocks; index++) {
        from->read(row, index, false, &b);
        largest = most(largest, most(magnitude_bits(b.scales[0]), magnitude_bits(b.scales[1])));
    }
    float multiplier = set_factor(lane, largest, coding == OFFSET ? 256 : INT16_MAX);

    for (uint32_t index = 0; index < blocks; index++) {
        uint32_t *unit = lane + (1 + index / 2 * unit_vectors(coding)) * LANES;
        from->read(row, index, true, &b);
        if (coding == OFFSET) {
            uint32_t *group = lane + (first_group(coding, blocks * BLOCK) + index / (2 * GROUP_UNITS) * 2) * LANES;
            group[0] = (uint32_t)nearest(b.scales[0] * multiplier * 0x1p22F);
            group[LANES] = (uint32_t)nearest(b.scales[1] * multiplier * 0x1p22F);
            ((half_word *)unit)[index % 2] = (uint16_t)(b.steps[0] << 9 | b.steps[1] << 1);
        }
        for (uint32_t which = 0; coding != OFFSET && which < scale_vectors(coding); which++) {
            ((half_word *)(unit + which * LANES))[index % 2] = (uint16_t)nearest(b.scales[which] * multiplier);
        }
        put_codes(coding, b.quads, unit + (scale_vectors(coding) + index % 2 * code_vectors(coding)) * LANES);
    }
}

KERNEL float float_at(uint32_t type, const uint8_t *row, uint32_t column) {
    if (type == QN_TYPE_F32) {
        return qn_float_from_bits(word_at(row + 4 * column));
    }
    return type == QN_TYPE_F16 ? half_at(row + 2 * column) : qn_bf16_to_float(((const half_word *)row)[column]);
}

static void pack_floats(uint32_t type, const uint8_t *row, uint32_t columns, uint32_t *lane) {
    uint32_t largest = 0;
    for (uint32_t column = 0; column < columns; column++) {
        largest = most(largest, magnitude_bits(float_at(type, row, column)));
    }
    float multiplier = set_factor(lane, largest, type == QN_TYPE_F32 ? 0x1p30F : INT16_MAX);

    for (uint32_t column = 0; column < columns; column++) {
        int32_t number = nearest(float_at(type, row, column) * multiplier);
        if (type == QN_TYPE_F32) {
            lane[(1 + column) * LANES] = (uint32_t)number;
        } else {
            ((half_word *)(lane + (1 + column / 2) * LANES))[column % 2] = (uint16_t)number;
        }
    }
}

void qn_dsp_pack_strip(const qn_wire_shape *shape, const uint8_t *rows, uint32_t count, vector *strip) {
    const source *from = &sources[shape->type];
    uint32_t row_bytes = qn_dsp_source_bytes(shape);
    memset(strip, 0, strip_vectors(from->coding, shape->columns) * sizeof *strip);
    for (uint32_t row = 0; row < count; row++) {
        if (from->read) {
            pack_blocks(from, rows + row * row_bytes, shape->columns / BLOCK, (uint32_t *)strip + row);
        } else {
            pack_floats(shape->type, rows + row * row_bytes, shape->columns, (uint32_t *)strip + row);
        }
    }
}

// ---- Unpacking ------------------------------------------------------------------------------------------------------

KERNEL int32_t half_in(const vector *from, uint32_t lane, uint32_t half) {
    return (int16_t)((const half_word *)from)[2 * lane + half];
}

void qn_dsp_unpack_row(qn_dsp_coding coding, const vector *strip, uint32_t lane, uint32_t columns, float *values) {
    float factor = ((const float *)strip)[lane];
    for (uint32_t column = 0; coding >= HALVES && column < columns; column++) {
        int32_t number = coding == WORDS ? ((const int32_t *)(strip + 1 + column))[lane]
                                         : half_in(strip + 1 + column / 2, lane, column % 2);
        values[column] = factor * (float)number;
    }

    for (uint32_t index = 0; coding < HALVES && index < columns / BLOCK; index++) {
        const vector *unit = strip + 1 + index / 2 * unit_vectors(coding);
        vector codes[BLOCK_QUADS];
        unpack_block(coding, unit + scale_vectors(coding) + index % 2 * code_vectors(coding), codes);

        int32_t bits = half_in(unit, lane, index % 2);
        float scales[2] = {(float)bits, (float)half_in(unit + (coding == SIXES), lane, index % 2)};
        float minimum = 0;
        if (coding == OFFSET) {
            const int32_t *group =
                (const int32_t *)(strip + first_group(coding, columns) + index / (2 * GROUP_UNITS) * 2);
            scales[0] = scales[1] = (float)(bits & 0xff00) * (float)group[lane] * 0x1p-31F;
            minimum = (float)(MINIMUM_WEIGHT * (bits << 8 & 0xff00)) * (float)group[LANES + lane] * 0x1p-31F;
        }
        for (uint32_t i = 0; i < BLOCK; i++) {
            int32_t code = ((const uint8_t *)&codes[i / 4])[4 * lane + i % 4] - zero_code(coding);
            values[index * BLOCK + i] = factor * (scales[i / (BLOCK / 2)] * (float)code - minimum);
        }
    }
}
