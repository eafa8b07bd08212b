// The two 16-bit floats, in portable C.
#ifndef QN_QUANT_HALF_H
#define QN_QUANT_HALF_H

#include <stdint.h>
#include <string.h>

static inline float qn_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t qn_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float qn_bf16_to_float(uint16_t half) {
    return qn_float_from_bits((uint32_t)half << 16);
}

// Rounds to nearest, ties to even.
static inline uint16_t qn_float_to_bf16(float value) {
    uint32_t bits = qn_float_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000) {
        return (uint16_t)(bits >> 16 | 0x40);
    }
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float qn_f16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = half & 0x7fff;
    if (magnitude < 0x400) {
        return qn_float_from_bits(sign | qn_float_bits((float)magnitude * 0x1p-24F));
    }
    uint32_t exponent_shift = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return qn_float_from_bits(sign | ((magnitude << 13) + (exponent_shift << 23)));
}

// Rounds to nearest, ties to even, as the processors' own instructions do.
static inline uint16_t qn_float_to_f16(float value) {
    uint32_t sign = qn_float_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = qn_float_bits(value) & 0x7fffffff;
    if (magnitude >= qn_float_bits(65520.0F)) {
        return (uint16_t)(sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00));
    }
    if (magnitude < qn_float_bits(0x1p-14F)) {
        // Floats just above 0.5 are 2^-24 apart, like subnormal halves, so this addition does the rounding.
        return (uint16_t)(sign | (qn_float_bits(qn_float_from_bits(magnitude) + 0.5F) - qn_float_bits(0.5F)));
    }
    uint32_t rounded = magnitude + 0xfff + (magnitude >> 13 & 1);
    return (uint16_t)(sign | (rounded - ((127U - 15) << 23)) >> 13);
}

#endif
