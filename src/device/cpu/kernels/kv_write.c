// Writes one position's key or value into a page of the KV cache.
#include "device/cpu/kernels/attention.h"

// Magnitudes are compared as integers, among which a NaN is the largest: it then spoils the scale, and is not lost.
QN_INLINE void write_f16(const qn_kv_part *part, uint8_t *head, uint32_t position, const float *x) {
    uint16_t *numbers = qn_kv_numbers(part, head);
    uint16_t largest = 0;

    for (size_t start = 0; start < part->size; start += QN_KV_BLOCK) {
        size_t count = qn_min(part->size - start, QN_KV_BLOCK);
        uint16_t halves[QN_KV_BLOCK];
        for (size_t i = 0; i < QN_KV_BLOCK; i += QN_LANES) {
            qn_store_f16(halves + i, i < count ? qn_load_some(x + start + i, count - i) : qn_splat(0));
        }
        for (size_t i = 0; i < QN_KV_BLOCK; i++) {
            uint16_t magnitude = halves[i] & 0x7fff;
            largest = magnitude > largest ? magnitude : largest;
        }

        for (size_t i = 0; i < count; i++) {
            numbers[qn_kv_index(part, position, start + i)] = halves[i];
        }
    }
    qn_kv_scales(part, head)[position] = largest;
}

QN_INLINE void write_q8_0(const qn_kv_part *part, uint8_t *head, uint32_t position, const float *x) {
    uint8_t *numbers = qn_kv_numbers(part, head);

    for (size_t start = 0; start < part->size; start += QN_KV_BLOCK) {
        size_t count = qn_min(part->size - start, QN_KV_BLOCK);
        float block[QN_KV_BLOCK];
        for (size_t i = 0; i < QN_KV_BLOCK; i += QN_LANES) {
            qn_store(block + i, i < count ? qn_load_some(x + start + i, count - i) : qn_splat(0));
        }
        uint32_t largest = 0;
        for (size_t i = 0; i < QN_KV_BLOCK; i++) {
            uint32_t magnitude = qn_float_bits(block[i]) & 0x7fffffff;
            largest = magnitude > largest ? magnitude : largest;
        }

        float scale = qn_float_from_bits(largest) / 127;
        float inverse = scale > 0 ? 1 / scale : 0;
        qn_kv_scales(part, head)[start / QN_KV_BLOCK * QN_PAGE_POSITIONS + position] = qn_float_to_f16(scale);

        uint32_t codes[QN_KV_BLOCK];
        for (size_t i = 0; i < QN_KV_BLOCK; i += QN_LANES) {
            qn_store_ints(codes + i, (qn_ints)(qn_load(block + i) * inverse + QN_ROUNDER));
        }
        for (size_t i = 0; i < count; i += 4) {
            QN_UNROLL
            for (size_t j = 0; j < 4; j++) {
                numbers[qn_kv_index(part, position, start + i + j)] = (uint8_t)codes[i + j];
            }
        }
    }
}

QN_INLINE void write_part(qn_kv_part part, uint8_t *head, uint32_t position, const float *x) {
    if (part.type == QN_KV_F16) {
        write_f16(&part, head, position, x);
    } else {
        write_q8_0(&part, head, position, x);
    }
}

void QN_OF_ISA(write_key)(const qn_kv_shape *shape, uint8_t *head, uint32_t position, const float *key) {
    write_part(qn_kv_keys(shape), head, position, key);
}

void QN_OF_ISA(write_value)(const qn_kv_shape *shape, uint8_t *head, uint32_t position, const float *value) {
    write_part(qn_kv_values(shape), head, position, value);
}
