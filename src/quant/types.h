// Tensor types: one descriptor each, with the reference decoder and, for some, an encoder.
#ifndef QN_QUANT_TYPES_H
#define QN_QUANT_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The values are GGUF's.
typedef enum qn_type {
    QN_TYPE_F32 = 0,
    QN_TYPE_F16 = 1,
    QN_TYPE_Q4_0 = 2,
    QN_TYPE_Q4_1 = 3,
    QN_TYPE_Q5_0 = 6,
    QN_TYPE_Q5_1 = 7,
    QN_TYPE_Q8_0 = 8,
    QN_TYPE_Q2_K = 10,
    QN_TYPE_Q3_K = 11,
    QN_TYPE_Q4_K = 12,
    QN_TYPE_Q5_K = 13,
    QN_TYPE_Q6_K = 14,
    QN_TYPE_IQ2_XXS = 16,
    QN_TYPE_IQ2_XS = 17,
    QN_TYPE_IQ3_XXS = 18,
    QN_TYPE_IQ1_S = 19,
    QN_TYPE_IQ4_NL = 20,
    QN_TYPE_IQ3_S = 21,
    QN_TYPE_IQ2_S = 22,
    QN_TYPE_IQ4_XS = 23,
    QN_TYPE_IQ1_M = 29,
    QN_TYPE_BF16 = 30,
    QN_TYPE_TQ1_0 = 34,
    QN_TYPE_TQ2_0 = 35,
    QN_TYPE_MXFP4 = 39,
    QN_TYPE_NVFP4 = 40,
    QN_TYPE_Q1_0 = 41,
    QN_TYPE_Q2_0 = 42,
    QN_TYPE_GGUF_LIMIT = 48, // ids from here on are for the types that GGUF lacks
    QN_TYPE_U8 = QN_TYPE_GGUF_LIMIT,
    QN_TYPE_Q8_N = 63,  // no file holds it: see bounded.h
    QN_TYPE_LIMIT = 64, // above every id
} qn_type;

typedef struct qn_type_info {
    const char *name;
    uint32_t block_size;  // values in a block; a row is a whole number of blocks
    uint32_t block_bytes; // blocks need no alignment

    // `count` is a number of values, and a multiple of block_size.
    void (*decode)(const void *blocks, float *values, size_t count); // NULL: Quern knows the name, and cannot run it
    void (*encode)(const float *values, void *blocks, size_t count); // NULL: Quern cannot quantize to it
} qn_type_info;

// NULL for an id that names no type.
const qn_type_info *qn_type_info_of(uint32_t type);

// In any letter case. QN_TYPE_LIMIT for an unknown name.
qn_type qn_type_named(const char *name);

// The size of a row of `count` values.
uint64_t qn_row_bytes(qn_type type, uint64_t count);

#endif
