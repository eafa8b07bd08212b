// One ARM ISA's tables of kernels: without 16-bit float arithmetic, and with it.
#include "device/cpu/kernels/arm/integers.h"

enum {
    MOST_DECODING_ROWS = QN_NEON == QN_SMMLA ? 4 : UINT16_MAX // past this, smmla repays expanding any type
};

extern const qn_attention_kernels qn_fp16_attention_kernels;

static bool find_type(qn_type type, qn_integer_type *found) {
    return QN_OF_ISA(tiled_type)(type, found) || QN_OF_ISA(low_bit_type)(type, found);
}

static void integer_matmul(const qn_matmul *m) {
    qn_integer_type type;
    (void)find_type(m->type, &type);
    qn_zero_output(m);
    if (m->rows <= qn_min(type.most_rows, MOST_DECODING_ROWS)) {
        type.decoding_matmul(m);
    } else {
        QN_OF_ISA(panel_matmul)(&type, m);
    }
}

static qn_matmul_kernel matmul_of(qn_type type) {
    qn_integer_type found;
    return find_type(type, &found) ? (qn_matmul_kernel){found.staging, integer_matmul} : QN_OF_ISA(float_matmul)(type);
}

// NOLINTBEGIN(bugprone-macro-parentheses): strings are joined
#define KERNELS(suffix, matmul_lookup, attention_kernels, peak_kernels)                                                \
    {                                                                                                                  \
        .name = QN_NAME_OF(QN_ISA) suffix, .row = &QN_OF_ISA(row_kernels), .stagers = QN_OF_ISA(stagers),              \
        .matmul = (matmul_lookup), .attention = &(attention_kernels), .recurrent = &QN_OF_ISA(recurrent_kernels),      \
        .peak = &(peak_kernels),                                                                                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

const qn_cpu_kernels QN_OF_ISA(kernels) = KERNELS("", matmul_of, QN_OF_ISA(attention_kernels), QN_OF_ISA(peak_kernels));
const qn_cpu_kernels QN_OF_ISA(fp16_kernels) = KERNELS("+fp16", matmul_of, qn_fp16_attention_kernels,
                                                       QN_OF_ISA(peak_kernels));

#if QN_NEON == QN_SMMLA
qn_matmul_kernel qn_bf16_float_matmul(qn_type type);
extern const qn_peak_kernels qn_bf16_peak_kernels;

static qn_matmul_kernel matmul_with_bf16(qn_type type) {
    return type == QN_TYPE_BF16 ? qn_bf16_float_matmul(type) : matmul_of(type);
}

const qn_cpu_kernels QN_OF_ISA(bf16_kernels) = KERNELS("+fp16+bf16", matmul_with_bf16, qn_fp16_attention_kernels,
                                                       qn_bf16_peak_kernels);
#endif
