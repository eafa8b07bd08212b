// Reading a weight's rows in the type that it runs in.
#include "graph/weight.h"

#include <string.h>

#include "base/checked.h"

enum {
    CONVERTED_VALUES = 16 * 1024 // at a time: a multiple of every block size, and small enough to stay in the cache
};

static bool needs_conversion(const qn_weight_info *weight) {
    return weight->tensor && weight->tensor->type != weight->type;
}

bool qn_weight_file_offset(const qn_weight_info *weight, uint64_t *offset) {
    if (!weight->tensor || !weight->is_matrix || needs_conversion(weight)) {
        return false;
    }
    *offset = weight->tensor->offset + weight->first_row * qn_row_bytes(weight->type, weight->columns);
    return true;
}

uint64_t qn_weight_bytes(const qn_weight_info *weight) {
    return weight->rows * qn_row_bytes(weight->type, weight->columns);
}

size_t qn_weight_scratch_bytes(const qn_weight_info *weight) {
    if (!needs_conversion(weight)) {
        return 0;
    }
    return CONVERTED_VALUES * sizeof(float) + qn_row_bytes(weight->tensor->type, CONVERTED_VALUES);
}

static bool read_converted(const qn_weight_info *weight, uint64_t first, uint64_t count, uint8_t *rows, float *values,
                           quern_error *error) {
    qn_type source = weight->tensor->type;
    void *blocks = values + CONVERTED_VALUES;

    for (uint64_t done = 0; done < count; done += CONVERTED_VALUES) {
        size_t now = qn_min(count - done, CONVERTED_VALUES);
        if (!qn_tensor_read(weight->tensor, qn_row_bytes(source, first + done), qn_row_bytes(source, now), blocks,
                            error)) {
            return false;
        }
        qn_type_info_of(source)->decode(blocks, values, now);
        qn_type_info_of(weight->type)->encode(values, rows + qn_row_bytes(weight->type, done), now);
    }
    return true;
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

    uint64_t source_row = (uint64_t)weight->first_row + first_row;
    if (needs_conversion(weight)) {
        return read_converted(weight, source_row * weight->columns, (uint64_t)row_count * weight->columns, rows,
                              scratch, error);
    }
    return qn_tensor_read(weight->tensor, source_row * row_bytes, row_count * row_bytes, rows, error);
}
