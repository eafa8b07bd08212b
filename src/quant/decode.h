// The reference decoders, for the table in types.c. Others reach them through qn_type_info.
#ifndef QN_QUANT_DECODE_H
#define QN_QUANT_DECODE_H

#include <stddef.h>

void qn_decode_f32(const void *blocks, float *values, size_t count);
void qn_decode_f16(const void *blocks, float *values, size_t count);
void qn_decode_bf16(const void *blocks, float *values, size_t count);
void qn_decode_q4_0(const void *blocks, float *values, size_t count);
void qn_decode_q4_1(const void *blocks, float *values, size_t count);
void qn_decode_q5_0(const void *blocks, float *values, size_t count);
void qn_decode_q5_1(const void *blocks, float *values, size_t count);
void qn_decode_q8_0(const void *blocks, float *values, size_t count);
void qn_decode_q4_k(const void *blocks, float *values, size_t count);
void qn_decode_q5_k(const void *blocks, float *values, size_t count);
void qn_decode_q6_k(const void *blocks, float *values, size_t count);

#endif
