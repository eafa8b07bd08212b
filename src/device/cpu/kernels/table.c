// One ISA's table of kernels.
#include "device/cpu/kernels/bounded.h"
#include "device/cpu/kernels/low_bit.h"

static qn_matmul_kernel matmul_of(qn_type type) {
    if (type == QN_TYPE_Q8_N) {
        return (qn_matmul_kernel){QN_STAGING_BOUNDED, QN_OF_ISA(bounded_matmul)};
    }
    qn_matmul_kernel kernel = QN_OF_ISA(int_matmul)(type);
    kernel = kernel.run ? kernel : QN_OF_ISA(low_bit_matmul)(type);
    return kernel.run ? kernel : QN_OF_ISA(float_matmul)(type);
}

const qn_cpu_kernels QN_OF_ISA(kernels) = {
    .name = QN_NAME_OF(QN_ISA),
    .row = &QN_OF_ISA(row_kernels),
    .stagers = QN_OF_ISA(stagers),
    .matmul = matmul_of,
    .attention = &QN_OF_ISA(attention_kernels),
    .recurrent = &QN_OF_ISA(recurrent_kernels),
    .peak = &QN_OF_ISA(peak_kernels),
};
