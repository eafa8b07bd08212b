// The table of tensor types.
#include "quant/types.h"

#include "base/checked.h"
#include "base/strings.h"
#include "quant/bounded.h"
#include "quant/decode.h"
#include "quant/encode.h"

static const qn_type_info types[QN_TYPE_LIMIT] = {
    [QN_TYPE_F32] = {"F32", 1, 4, qn_decode_f32, qn_encode_f32},
    [QN_TYPE_F16] = {"F16", 1, 2, qn_decode_f16, qn_encode_f16},
    [QN_TYPE_BF16] = {"BF16", 1, 2, qn_decode_bf16, qn_encode_bf16},
    [QN_TYPE_Q4_0] = {"Q4_0", 32, 18, qn_decode_q4_0, qn_encode_q4_0},
    [QN_TYPE_Q4_1] = {"Q4_1", 32, 20, qn_decode_q4_1, NULL},
    [QN_TYPE_Q5_0] = {"Q5_0", 32, 22, qn_decode_q5_0, qn_encode_q5_0},
    [QN_TYPE_Q5_1] = {"Q5_1", 32, 24, qn_decode_q5_1, qn_encode_q5_1},
    [QN_TYPE_Q8_0] = {"Q8_0", 32, 34, qn_decode_q8_0, qn_encode_q8_0},
    [QN_TYPE_Q8_N] = {"Q8_N", QN_BOUNDED_SIZE, QN_BOUNDED_BYTES, qn_decode_q8_n, qn_encode_q8_n},
    [QN_TYPE_Q4_K] = {"Q4_K", 256, 144, qn_decode_q4_k, qn_encode_q4_k},
    [QN_TYPE_Q5_K] = {"Q5_K", 256, 176, qn_decode_q5_k, qn_encode_q5_k},
    [QN_TYPE_Q6_K] = {"Q6_K", 256, 210, qn_decode_q6_k, qn_encode_q6_k},
    [QN_TYPE_Q2_K] = {"Q2_K", 256, 84, qn_decode_q2_k, NULL},
    [QN_TYPE_Q3_K] = {"Q3_K", 256, 110, qn_decode_q3_k, NULL},
    [QN_TYPE_IQ4_NL] = {"IQ4_NL", 32, 18, qn_decode_iq4_nl, NULL},
    [QN_TYPE_IQ4_XS] = {"IQ4_XS", 256, 136, qn_decode_iq4_xs, NULL},
    [QN_TYPE_MXFP4] = {"MXFP4", 32, 17, qn_decode_mxfp4, NULL},
    [QN_TYPE_NVFP4] = {"NVFP4", 64, 36, qn_decode_nvfp4, NULL},
    [QN_TYPE_Q1_0] = {"Q1_0", 128, 18, qn_decode_q1_0, NULL},
    [QN_TYPE_Q2_0] = {"Q2_0", 64, 18, qn_decode_q2_0, NULL},
    [QN_TYPE_TQ1_0] = {"TQ1_0", 256, 54, qn_decode_tq1_0, NULL},
    [QN_TYPE_TQ2_0] = {"TQ2_0", 256, 66, qn_decode_tq2_0, NULL},
    [QN_TYPE_IQ1_S] = {"IQ1_S", 256, 50, qn_decode_iq1_s, NULL},
    [QN_TYPE_IQ1_M] = {"IQ1_M", 256, 56, qn_decode_iq1_m, NULL},
    [QN_TYPE_IQ2_XXS] = {"IQ2_XXS", 256, 66, qn_decode_iq2_xxs, NULL},
    [QN_TYPE_IQ2_XS] = {"IQ2_XS", 256, 74, qn_decode_iq2_xs, NULL},
    [QN_TYPE_IQ2_S] = {"IQ2_S", 256, 82, qn_decode_iq2_s, NULL},
    [QN_TYPE_IQ3_XXS] = {"IQ3_XXS", 256, 98, qn_decode_iq3_xxs, NULL},
    [QN_TYPE_IQ3_S] = {"IQ3_S", 256, 110, qn_decode_iq3_s, NULL},

    // GGUF's other types hold no weights, or are retired. They are here so that a file can be refused by name.
    [9] = {"Q8_1", 32, 36, NULL, NULL},
    [15] = {"Q8_K", 256, 292, NULL, NULL},
    [24] = {"I8", 1, 1, NULL, NULL},
    [25] = {"I16", 1, 2, NULL, NULL},
    [26] = {"I32", 1, 4, NULL, NULL},
    [27] = {"I64", 1, 8, NULL, NULL},
    [28] = {"F64", 1, 8, NULL, NULL},
    [31] = {"Q4_0_4_4", 32, 18, NULL, NULL},
    [32] = {"Q4_0_4_8", 32, 18, NULL, NULL},
    [33] = {"Q4_0_8_8", 32, 18, NULL, NULL},

    // Those that only safetensors has. No file holds these ids, so they may move as GGUF's grow.
    [QN_TYPE_U8] = {"U8", 1, 1, NULL, NULL},
    {"BOOL", 1, 1, NULL, NULL},
    {"U16", 1, 2, NULL, NULL},
    {"U32", 1, 4, NULL, NULL},
    {"U64", 1, 8, NULL, NULL},
    {"C64", 1, 8, NULL, NULL},
    {"F4", 2, 1, NULL, NULL},
    {"F6_E2M3", 4, 3, NULL, NULL},
    {"F6_E3M2", 4, 3, NULL, NULL},
    {"F8_E4M3", 1, 1, NULL, NULL},
    {"F8_E5M2", 1, 1, NULL, NULL},
    {"F8_E8M0", 1, 1, NULL, NULL},
    {"F8_E4M3FNUZ", 1, 1, NULL, NULL},
    {"F8_E5M2FNUZ", 1, 1, NULL, NULL},
};

const qn_type_info *qn_type_info_of(uint32_t type) {
    return type < QN_TYPE_LIMIT && types[type].name ? &types[type] : NULL;
}

qn_type qn_type_named(const char *name) {
    for (uint32_t type = 0; type < QN_TYPE_LIMIT; type++) {
        if (types[type].name && qn_equals_any_case(name, types[type].name)) {
            return (qn_type)type;
        }
    }
    return QN_TYPE_LIMIT;
}

uint64_t qn_row_bytes(qn_type type, uint64_t count) {
    return qn_saturating_multiply(count / types[type].block_size, types[type].block_bytes);
}
