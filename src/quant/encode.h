// The encoders, for the table in types.c. Others reach them through qn_type_info.
#ifndef QN_QUANT_ENCODE_H
#define QN_QUANT_ENCODE_H

#include <stddef.h>

enum {
    QN_ENCODER_VERSION = 1 // raise it when an encoder's output changes: the model cache keeps what they made
};

void qn_encode_f32(const float *values, void *blocks, size_t count);
void qn_encode_f16(const float *values, void *blocks, size_t count);
void qn_encode_bf16(const float *values, void *blocks, size_t count);
void qn_encode_q4_0(const float *values, void *blocks, size_t count);
void qn_encode_q5_0(const float *values, void *blocks, size_t count);
void qn_encode_q5_1(const float *values, void *blocks, size_t count);
void qn_encode_q8_0(const float *values, void *blocks, size_t count);

void qn_encode_q4_k(const float *values, void *blocks, size_t count);
void qn_encode_q5_k(const float *values, void *blocks, size_t count);
void qn_encode_q6_k(const float *values, void *blocks, size_t count);

#endif
