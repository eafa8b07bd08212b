// Reading a weight's rows in the type that it runs in.
#include "graph/weight.h"

#include <string.h>

#include "base/checked.h"

enum {
    CONVERTED_VALUES = 16 * 1024, // at a time: a multiple of every block size, and small enough to stay in the cache
    TRANSPOSED_ROWS = 128,        // at a time. Each column of them takes a read of its own
    TRANSPOSED_SPAN = 2 * TRANSPOSED_ROWS,
    MXFP4_VALUES = 32,
    MXFP4_CODE_BYTES = MXFP4_VALUES / 2,
    JOINED_BLOCKS = 256, // at a time
};

qn_type qn_weight_source_type(const qn_weight_info *weight) {
    return weight->scales ? QN_TYPE_MXFP4 : weight->tensor->type;
}

const qn_tensor *qn_weight_tensor(const qn_weight_info *weight, uint32_t index) {
    if (weight->stack) {
        return index < weight->stack_count ? weight->stack[index] : NULL;
    }
    if (index == 0) {
        return weight->tensor;
    }
    return index == 1 ? weight->scales : NULL;
}

static uint64_t source_row(const qn_weight_info *weight, uint32_t row) {
    uint64_t offset = weight->run > 0 ? (uint64_t)(row / weight->run) * weight->period + row % weight->run : row;
    return weight->first_row + offset;
}

// Of one tensor, if there is a stack of them.
static uint64_t tensor_rows(const qn_weight_info *weight) {
    if (weight->scales) {
        return qn_min(weight->tensor->bytes / MXFP4_CODE_BYTES, weight->scales->bytes) * MXFP4_VALUES / weight->columns;
    }
    return weight->tensor->bytes / qn_row_bytes(weight->tensor->type, weight->columns);
}

bool qn_weight_fits_source(const qn_weight_info *weight) {
    return source_row(weight, weight->rows - 1) < tensor_rows(weight) * (weight->stack ? weight->stack_count : 1);
}

static bool needs_conversion(const qn_weight_info *weight) {
    return weight->tensor && qn_weight_source_type(weight) != weight->type;
}

bool qn_weight_file_offset(const qn_weight_info *weight, uint64_t *offset) {
    if (!weight->tensor || !weight->is_matrix || needs_conversion(weight) || weight->run > 0 || weight->stack ||
        weight->scales || weight->transposed_rows > 0) {
        return false;
    }
    *offset = weight->tensor->offset + weight->first_row * qn_row_bytes(weight->type, weight->columns);
    return true;
}

uint64_t qn_weight_bytes(const qn_weight_info *weight) {
    return weight->rows * qn_row_bytes(weight->type, weight->columns);
}

uint32_t qn_weight_rows_at_once(const qn_weight_info *weight) {
    return weight->transposed_rows > 0 ? TRANSPOSED_ROWS : 1;
}

size_t qn_weight_scratch_bytes(const qn_weight_info *weight) {
    if (weight->transposed_rows > 0) {
        return (size_t)TRANSPOSED_ROWS * weight->columns * sizeof(float);
    }
    if (!needs_conversion(weight)) {
        return 0;
    }
    return CONVERTED_VALUES * sizeof(float) + qn_row_bytes(qn_weight_source_type(weight), CONVERTED_VALUES);
}

// A block of GGUF's is its exponent, then byte i with values i and i + 16.
static void join_block(uint8_t exponent, const uint8_t *pairs, uint8_t *block) {
    block[0] = exponent;
    for (size_t i = 0; i < MXFP4_CODE_BYTES / 2; i++) {
        uint8_t early = pairs[i];
        uint8_t late = pairs[i + MXFP4_CODE_BYTES / 2];
        block[1 + 2 * i] = (uint8_t)((early & 0x0f) | late << 4);
        block[2 + 2 * i] = (uint8_t)(early >> 4 | (late & 0xf0));
    }
}

static bool read_joined(const qn_weight_info *weight, uint64_t first_block, uint64_t count, uint8_t *blocks,
                        quern_error *error) {
    uint8_t pairs[JOINED_BLOCKS][MXFP4_CODE_BYTES];
    uint8_t exponents[JOINED_BLOCKS];
    for (uint64_t done = 0; done < count; done += JOINED_BLOCKS) {
        size_t now = qn_min(count - done, JOINED_BLOCKS);
        if (!qn_tensor_read(weight->tensor, (first_block + done) * MXFP4_CODE_BYTES, now * MXFP4_CODE_BYTES, pairs,
                            error) ||
            !qn_tensor_read(weight->scales, first_block + done, now, exponents, error)) {
            return false;
        }
        for (size_t i = 0; i < now; i++) {
            join_block(exponents[i], pairs[i], blocks + (done + i) * (1 + MXFP4_CODE_BYTES));
        }
    }
    return true;
}

// Values that are neighbours in one tensor of the source.
typedef struct stretch {
    const qn_tensor *tensor;
    uint64_t first;
    uint64_t count;
} stretch;

static bool read_stored(const qn_weight_info *weight, stretch from, void *blocks, quern_error *error) {
    if (weight->scales) {
        return read_joined(weight, from.first / MXFP4_VALUES, from.count / MXFP4_VALUES, blocks, error);
    }
    qn_type type = from.tensor->type;
    return qn_tensor_read(from.tensor, qn_row_bytes(type, from.first), qn_row_bytes(type, from.count), blocks, error);
}

static bool read_converted(const qn_weight_info *weight, stretch from, uint8_t *rows, float *values,
                           quern_error *error) {
    void *blocks = values + CONVERTED_VALUES;
    for (uint64_t done = 0; done < from.count; done += CONVERTED_VALUES) {
        stretch part = {from.tensor, from.first + done, qn_min(from.count - done, CONVERTED_VALUES)};
        if (!read_stored(weight, part, blocks, error)) {
            return false;
        }
        qn_type_info_of(qn_weight_source_type(weight))->decode(blocks, values, part.count);
        qn_type_info_of(weight->type)->encode(values, rows + qn_row_bytes(weight->type, done), part.count);
    }
    return true;
}

// Each of these reads the first of `count` rows from `row` on, and as many more as suits it. It returns how many, or 0
// after an error.

static uint32_t read_neighbours(const qn_weight_info *weight, uint32_t row, uint32_t count, uint8_t *rows,
                                void *scratch, quern_error *error) {
    uint64_t height = tensor_rows(weight);
    uint64_t first = source_row(weight, row);
    count = (uint32_t)qn_min(count, height - first % height);
    if (weight->run > 0) {
        count = (uint32_t)qn_min(count, weight->run - row % weight->run);
    }

    stretch from = {weight->stack ? weight->stack[first / height] : weight->tensor, first % height * weight->columns,
                    (uint64_t)count * weight->columns};
    bool read = needs_conversion(weight) ? read_converted(weight, from, rows, scratch, error)
                                         : read_stored(weight, from, rows, error);
    return read ? count : 0;
}

static uint32_t read_transposed(const qn_weight_info *weight, uint32_t row, uint32_t count, uint8_t *rows,
                                void *scratch, quern_error *error) {
    uint64_t height = weight->transposed_rows;
    uint64_t first = source_row(weight, row);
    uint64_t end = qn_min(first + TRANSPOSED_SPAN, (first / height + 1) * height);
    uint32_t places[TRANSPOSED_ROWS] = {0}; // of the rows within a column's stretch
    uint32_t taken = 1;
    for (; taken < qn_min(count, TRANSPOSED_ROWS) && source_row(weight, row + taken) < end; taken++) {
        places[taken] = (uint32_t)(source_row(weight, row + taken) - first);
    }

    float *values = scratch; // [taken, columns]
    for (uint64_t column = 0; column < weight->columns; column++) {
        float stored[TRANSPOSED_SPAN];
        float decoded[TRANSPOSED_SPAN];
        stretch from = {weight->tensor, (first / height * weight->columns + column) * height + first % height,
                        places[taken - 1] + 1};
        if (!read_stored(weight, from, stored, error)) {
            return 0;
        }
        qn_type_info_of(weight->tensor->type)->decode(stored, decoded, from.count);
        for (size_t i = 0; i < taken; i++) {
            values[i * weight->columns + column] = decoded[places[i]];
        }
    }
    qn_type_info_of(weight->type)->encode(values, rows, (size_t)taken * weight->columns);
    return taken;
}

bool qn_weight_read(const qn_weight_info *weight, uint32_t first_row, uint32_t row_count, void *rows, void *scratch,
                    quern_error *error) {
    uint64_t row_bytes = qn_row_bytes(weight->type, weight->columns);
    if (!weight->tensor) {
        uint32_t period = weight->constant_rows > 0 ? weight->constant_rows : weight->rows;
        for (uint32_t i = 0; i < row_count; i++) {
            memcpy((uint8_t *)rows + i * row_bytes,
                   (const uint8_t *)weight->constant + (first_row + i) % period * row_bytes, row_bytes);
        }
        return true;
    }

    for (uint32_t done = 0; done < row_count;) {
        uint32_t now = (weight->transposed_rows > 0 ? read_transposed : read_neighbours)(
            weight, first_row + done, row_count - done, (uint8_t *)rows + done * row_bytes, scratch, error);
        if (now == 0) {
            return false;
        }
        done += now;
    }
    return true;
}
