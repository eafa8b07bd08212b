// The table of tensor types.
#include "quant/types.h"

#include <stdbool.h>

#include "base/checked.h"
#include "quant/decode.h"
#include "quant/encode.h"

static const qn_type_info types[QN_TYPE_LIMIT] = {
    [QN_TYPE_F32] = {"F32", 1, 4, qn_decode_f32, qn_encode_f32},
    [QN_TYPE_F16] = {"F16", 1, 2, qn_decode_f16, qn_encode_f16},
    [QN_TYPE_BF16] = {"BF16", 1, 2, qn_decode_bf16, qn_encode_bf16},
    [QN_TYPE_Q4_0] = {"Q4_0", 32, 18, qn_decode_q4_0, qn_encode_q4_0},
    [QN_TYPE_Q4_1] = {"Q4_1", 32, 20, qn_decode_q4_1, NULL},
    [QN_TYPE_Q5_0] = {"Q5_0", 32, 22, qn_decode_q5_0, NULL},
    [QN_TYPE_Q5_1] = {"Q5_1", 32, 24, qn_decode_q5_1, NULL},
    [QN_TYPE_Q8_0] = {"Q8_0", 32, 34, qn_decode_q8_0, qn_encode_q8_0},
    [QN_TYPE_Q4_K] = {"Q4_K", 256, 144, qn_decode_q4_k, NULL},
    [QN_TYPE_Q5_K] = {"Q5_K", 256, 176, qn_decode_q5_k, NULL},
    [QN_TYPE_Q6_K] = {"Q6_K", 256, 210, qn_decode_q6_k, NULL},

    // The rest of GGUF's types, so that a file that holds them can be listed and refused by name.
    [9] = {"Q8_1", 32, 36, NULL, NULL},
    [10] = {"Q2_K", 256, 84, NULL, NULL},
    [11] = {"Q3_K", 256, 110, NULL, NULL},
    [15] = {"Q8_K", 256, 292, NULL, NULL},
    [16] = {"IQ2_XXS", 256, 66, NULL, NULL},
    [17] = {"IQ2_XS", 256, 74, NULL, NULL},
    [18] = {"IQ3_XXS", 256, 98, NULL, NULL},
    [19] = {"IQ1_S", 256, 50, NULL, NULL},
    [20] = {"IQ4_NL", 32, 18, NULL, NULL},
    [21] = {"IQ3_S", 256, 110, NULL, NULL},
    [22] = {"IQ2_S", 256, 82, NULL, NULL},
    [23] = {"IQ4_XS", 256, 136, NULL, NULL},
    [24] = {"I8", 1, 1, NULL, NULL},
    [25] = {"I16", 1, 2, NULL, NULL},
    [26] = {"I32", 1, 4, NULL, NULL},
    [27] = {"I64", 1, 8, NULL, NULL},
    [28] = {"F64", 1, 8, NULL, NULL},
    [29] = {"IQ1_M", 256, 56, NULL, NULL},
    [31] = {"Q4_0_4_4", 32, 18, NULL, NULL},
    [32] = {"Q4_0_4_8", 32, 18, NULL, NULL},
    [33] = {"Q4_0_8_8", 32, 18, NULL, NULL},
    [34] = {"TQ1_0", 256, 54, NULL, NULL},
    [35] = {"TQ2_0", 256, 66, NULL, NULL},
    [39] = {"MXFP4", 32, 17, NULL, NULL},
    [40] = {"NVFP4", 64, 36, NULL, NULL},
    [41] = {"Q1_0", 128, 18, NULL, NULL},
    [42] = {"Q2_0", 64, 18, NULL, NULL},

    // Those that only safetensors has. No file holds these ids, so they may move as GGUF's grow.
    [QN_TYPE_GGUF_LIMIT] = {"BOOL", 1, 1, NULL, NULL},
    {"U8", 1, 1, NULL, NULL},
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

// Not strcasecmp, for which "i" and "I" differ in a Turkish locale.
static bool spells(const char *text, const char *upper_case) {
    for (; *upper_case; text++, upper_case++) {
        if ((*text >= 'a' && *text <= 'z' ? *text - 'a' + 'A' : *text) != *upper_case) {
            return false;
        }
    }
    return *text == '\0';
}

qn_type qn_type_named(const char *name) {
    for (uint32_t type = 0; type < QN_TYPE_LIMIT; type++) {
        if (types[type].name && spells(name, types[type].name)) {
            return (qn_type)type;
        }
    }
    return QN_TYPE_LIMIT;
}

uint64_t qn_row_bytes(qn_type type, uint64_t count) {
    return qn_saturating_multiply(count / types[type].block_size, types[type].block_bytes);
}
