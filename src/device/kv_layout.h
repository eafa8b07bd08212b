// The bytes of a KV page. It holds, for each head in turn, a part with the keys and then a part with the values. A part
// is rows of 64 F16 scales, one for each position, and then the numbers:
//
//   type   scales                                      keys                        values
//   F16    one row: the position's largest magnitude   [channel][position]         [position][channel]
//   Q8_0   a row for each 32 channels, or fewer        [channel / 4][position][4]  [position / 4][channel][4]
//
// An F16 number stands for itself, and its scale only saves attention from looking for it. A Q8_0 number is a signed
// byte, times its scale. Either way, neighbours belong to neighbouring outputs of attention, so that a vector lane can
// own one output.
#ifndef QN_DEVICE_KV_LAYOUT_H
#define QN_DEVICE_KV_LAYOUT_H

#include <stddef.h>

#include "graph/step.h"
#include "quant/types.h"

enum {
    QN_KV_BLOCK = 32, // channels under one scale of Q8_0
    QN_KV_SCALE_ROW_BYTES = QN_PAGE_POSITIONS * sizeof(uint16_t),
};

typedef struct qn_kv_part {
    uint32_t type; // a qn_kv_type
    bool is_values;
    uint32_t size;
    uint32_t channels; // that it has room for: `size`, rounded up to 4
    uint32_t scale_rows;
    uint64_t bytes;
    uint64_t offset; // within the head
} qn_kv_part;

// The tensor type that holds the same numbers, for its name.
static inline qn_type qn_kv_tensor_type(uint32_t type) {
    return type == QN_KV_F16 ? QN_TYPE_F16 : QN_TYPE_Q8_0;
}

static inline qn_kv_part qn_kv_part_of(uint32_t type, uint32_t size) {
    qn_kv_part part = {.type = type, .size = size, .channels = (size + 3) / 4 * 4};
    part.scale_rows = type == QN_KV_F16 ? 1 : (size + QN_KV_BLOCK - 1) / QN_KV_BLOCK;
    part.bytes = (uint64_t)part.scale_rows * QN_KV_SCALE_ROW_BYTES +
                 (uint64_t)part.channels * QN_PAGE_POSITIONS * (type == QN_KV_F16 ? sizeof(uint16_t) : 1);
    return part;
}

static inline qn_kv_part qn_kv_keys(const qn_kv_shape *shape) {
    return qn_kv_part_of(shape->key_type, shape->key_size);
}

static inline qn_kv_part qn_kv_values(const qn_kv_shape *shape) {
    qn_kv_part part = qn_kv_part_of(shape->value_type, shape->value_size);
    part.is_values = true;
    part.offset = qn_kv_keys(shape).bytes;
    return part;
}

static inline uint64_t qn_kv_head_bytes(const qn_kv_shape *shape) {
    return qn_kv_keys(shape).bytes + qn_kv_values(shape).bytes;
}

static inline uint64_t qn_kv_page_bytes(const qn_kv_shape *shape) {
    return shape->heads * qn_kv_head_bytes(shape);
}

static inline uint8_t *qn_kv_head(void *pages, const qn_kv_shape *shape, uint32_t page, uint32_t head) {
    return (uint8_t *)pages + ((uint64_t)page * shape->heads + head) * qn_kv_head_bytes(shape);
}

// [scale row][position]
static inline uint16_t *qn_kv_scales(const qn_kv_part *part, uint8_t *head) {
    return (uint16_t *)(head + part->offset);
}

static inline void *qn_kv_numbers(const qn_kv_part *part, uint8_t *head) {
    return head + part->offset + (size_t)part->scale_rows * QN_KV_SCALE_ROW_BYTES;
}

// Where a number is among the part's. A run of four bytes is in the order 0 2 1 3, so that its even bytes are the first
// pair and its odd bytes the second.
static inline size_t qn_kv_index(const qn_kv_part *part, size_t position, size_t channel) {
    size_t summed = part->is_values ? position : channel;
    size_t output = part->is_values ? channel : position;
    size_t outputs = part->is_values ? part->channels : QN_PAGE_POSITIONS;
    if (part->type == QN_KV_F16) {
        return summed * outputs + output;
    }
    return (summed / 4 * outputs + output) * 4 + summed % 2 * 2 + summed % 4 / 2;
}

#endif
