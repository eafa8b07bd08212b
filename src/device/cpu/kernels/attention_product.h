// The product of attention: rows of floats times a page of the KV cache.
#ifndef QN_KERNELS_ATTENTION_PRODUCT_H
#define QN_KERNELS_ATTENTION_PRODUCT_H

#include "device/cpu/kernels/isa.h"

// output[row][column] += a[row][...] . b[...][column], each sum taken in order.
typedef struct qn_page_product {
    const float *a;
    size_t a_stride; // in floats
    uint32_t rows;
    uint32_t depth;

    const uint16_t *b;
    size_t b_stride;  // in halves
    uint32_t columns; // a multiple of 16

    // When rows are few it asks for as many bytes as b has, from these places abreast.
    const uint8_t *later[QN_SPAN_PAGES];

    bool overwrites; // the sums start from zero
    float *output;
    size_t output_stride;
} qn_page_product;

void QN_OF_ISA(page_product)(const qn_page_product *product);

#endif
