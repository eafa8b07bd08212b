// The reference decoders, for the table in types.c. Others reach them through qn_type_info.
// Each gives the same bits as the `gguf` Python package, or as ggml for a type that the package lacks.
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
void qn_decode_q2_k(const void *blocks, float *values, size_t count);
void qn_decode_q3_k(const void *blocks, float *values, size_t count);
void qn_decode_q4_k(const void *blocks, float *values, size_t count);
void qn_decode_q5_k(const void *blocks, float *values, size_t count);
void qn_decode_q6_k(const void *blocks, float *values, size_t count);

void qn_decode_iq4_nl(const void *blocks, float *values, size_t count);
void qn_decode_iq4_xs(const void *blocks, float *values, size_t count);
void qn_decode_mxfp4(const void *blocks, float *values, size_t count);
void qn_decode_nvfp4(const void *blocks, float *values, size_t count);
void qn_decode_q1_0(const void *blocks, float *values, size_t count);
void qn_decode_q2_0(const void *blocks, float *values, size_t count);
void qn_decode_tq1_0(const void *blocks, float *values, size_t count);
void qn_decode_tq2_0(const void *blocks, float *values, size_t count);

void qn_decode_iq1_s(const void *blocks, float *values, size_t count);
void qn_decode_iq1_m(const void *blocks, float *values, size_t count);
void qn_decode_iq2_xxs(const void *blocks, float *values, size_t count);
void qn_decode_iq2_xs(const void *blocks, float *values, size_t count);
void qn_decode_iq2_s(const void *blocks, float *values, size_t count);
void qn_decode_iq3_xxs(const void *blocks, float *values, size_t count);
void qn_decode_iq3_s(const void *blocks, float *values, size_t count);

#endif
