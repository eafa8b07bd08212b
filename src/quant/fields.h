// Reading and writing the fields of a block, which has no alignment.
#ifndef QN_QUANT_FIELDS_H
#define QN_QUANT_FIELDS_H

#include <stdint.h>
#include <string.h>

#include "quant/half.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Model files are little-endian, and Quern reads them as they are"
#endif

static inline uint16_t qn_field_u16(const uint8_t *bytes) {
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint32_t qn_field_u32(const uint8_t *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline float qn_field_f16(const uint8_t *bytes) {
    return qn_f16_to_float(qn_field_u16(bytes));
}

// Low nibbles come first.
static inline int qn_field_nibble(const uint8_t *bytes, int index) {
    return bytes[index / 2] >> index % 2 * 4 & 15;
}

static inline void qn_set_field_u16(uint8_t *bytes, uint16_t value) {
    memcpy(bytes, &value, sizeof value);
}

#endif
