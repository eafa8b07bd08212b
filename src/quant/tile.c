// Packing rows into strips, and back.
#include "quant/tile.h"

#include <string.h>

// Where in a block the F16 numbers are, as a range of bytes. The rest is runs.
typedef struct tile_shape {
    uint8_t halves_start;
    uint8_t halves_end;
    bool fifth_bits; // the run after the halves
} tile_shape;

static const tile_shape shapes[QN_TYPE_LIMIT] = {
    [QN_TYPE_F32] = {0, 0, false},  [QN_TYPE_F16] = {0, 2, false},      [QN_TYPE_BF16] = {0, 2, false},
    [QN_TYPE_Q4_0] = {0, 2, false}, [QN_TYPE_Q4_1] = {0, 4, false},     [QN_TYPE_Q5_0] = {0, 2, true},
    [QN_TYPE_Q5_1] = {0, 4, true},  [QN_TYPE_Q8_0] = {0, 2, false},     [QN_TYPE_Q4_K] = {0, 4, false},
    [QN_TYPE_Q5_K] = {0, 4, false}, [QN_TYPE_Q6_K] = {208, 210, false},
};

// Bit 4s + i goes to bit 8i + s.
static uint32_t spread_fifth_bits(uint32_t bits) {
    uint32_t spread = 0;
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t every_fourth = bits >> i & 0x11111111;
        uint32_t pairs = (every_fourth | every_fourth >> 3) & 0x03030303;
        uint32_t nibbles = (pairs | pairs >> 6) & 0x000f000f;
        spread |= ((nibbles | nibbles >> 12) & 0xff) << 8 * i;
    }
    return spread;
}

static uint32_t gather_fifth_bits(uint32_t spread) {
    uint32_t bits = 0;
    for (uint32_t value = 0; value < 32; value++) {
        bits |= (spread >> (value % 4 * 8 + value / 4) & 1) << value;
    }
    return bits;
}

static void reorder_run(uint8_t *run, uint32_t (*reorder)(uint32_t)) {
    uint32_t bits;
    memcpy(&bits, run, sizeof bits);
    bits = reorder(bits);
    memcpy(run, &bits, sizeof bits);
}

// Interleaves bytes [start, end) of `count` rows, in pieces of `size`.
static inline void interleave(const uint8_t *restrict rows, size_t count, size_t row_bytes, size_t start, size_t end,
                              size_t size, uint8_t *restrict strip) {
    for (size_t offset = start; offset < end; offset += size) {
#pragma GCC unroll 16
        for (size_t row = 0; row < count; row++) {
            memcpy(strip + QN_STRIP_ROWS * offset + row * size, rows + row * row_bytes + offset, size);
        }
    }
}

// Inlined, so that a whole strip has a copy of its own in which the count is constant.
static inline __attribute__((always_inline)) void pack_strip(qn_type type, size_t row_bytes, const uint8_t *rows,
                                                             size_t count, uint8_t *strip) {
    tile_shape shape = shapes[type];
    size_t block_bytes = qn_type_info_of(type)->block_bytes;
    if (block_bytes == 2) { // nothing but halves
        interleave(rows, count, row_bytes, 0, row_bytes, 2, strip);
        return;
    }

    for (size_t block = 0; block < row_bytes; block += block_bytes) {
        interleave(rows, count, row_bytes, block, block + shape.halves_start, 4, strip);
        interleave(rows, count, row_bytes, block + shape.halves_start, block + shape.halves_end, 2, strip);
        interleave(rows, count, row_bytes, block + shape.halves_end, block + block_bytes, 4, strip);

        for (size_t row = 0; row < count && shape.fifth_bits; row++) {
            reorder_run(strip + QN_STRIP_ROWS * (block + shape.halves_end) + 4 * row, spread_fifth_bits);
        }
    }
}

void qn_pack_rows(qn_type type, uint32_t columns, const void *rows, uint32_t row_count, void *strips) {
    size_t row_bytes = qn_row_bytes(type, columns);
    for (size_t row = 0; row < row_count; row += QN_STRIP_ROWS) {
        const uint8_t *source = (const uint8_t *)rows + row * row_bytes;
        uint8_t *strip = (uint8_t *)strips + row * row_bytes;
        if (row_count - row >= QN_STRIP_ROWS) {
            pack_strip(type, row_bytes, source, QN_STRIP_ROWS, strip);
        } else {
            memset(strip, 0, QN_STRIP_ROWS * row_bytes);
            pack_strip(type, row_bytes, source, row_count - row, strip);
        }
    }
}

static inline void pick(const uint8_t *strip, size_t row, size_t start, size_t end, size_t size, uint8_t *blocks) {
    for (size_t offset = start; offset < end; offset += size) {
        memcpy(blocks + offset, strip + QN_STRIP_ROWS * offset + row * size, size);
    }
}

void qn_unpack_row(qn_type type, uint32_t columns, const void *strip, uint32_t row, void *blocks) {
    tile_shape shape = shapes[type];
    size_t block_bytes = qn_type_info_of(type)->block_bytes;
    size_t row_bytes = qn_row_bytes(type, columns);

    for (size_t block = 0; block < row_bytes; block += block_bytes) {
        pick(strip, row, block, block + shape.halves_start, 4, blocks);
        pick(strip, row, block + shape.halves_start, block + shape.halves_end, 2, blocks);
        pick(strip, row, block + shape.halves_end, block + block_bytes, 4, blocks);

        if (shape.fifth_bits) {
            reorder_run((uint8_t *)blocks + block + shape.halves_end, gather_fifth_bits);
        }
    }
}
