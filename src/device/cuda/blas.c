// The products of prompts, through cuBLAS if the system has it.
#include <cublas_v2.h>
#include <dlfcn.h>
#include <pthread.h>

#include "base/checked.h"
#include "device/cuda/back_end.h"
#include "device/symbols.h"

enum {
    BF16_ARCHITECTURE = 80 // the first with tensor cores for it
};

#define FUNCTIONS(X) X(cublasCreate) X(cublasDestroy) X(cublasSetStream) X(cublasGemmEx) X(cublasGetStatusString)

typedef struct blas_api {
    FUNCTIONS(QN_CUDA_POINTER)
} blas_api;

static blas_api blas;
static bool is_loaded;

#define SYMBOL_ROW(name) {QN_CUDA_TEXT(name), offsetof(blas_api, name)},

// These versions have the same functions. Each needs a driver of at least its own.
static void load(void) {
    static const qn_symbol symbols[] = {FUNCTIONS(SYMBOL_ROW)};
    void *library = qn_cuda_load()->version >= 13000 ? dlopen("libcublas.so.13", RTLD_NOW | RTLD_LOCAL) : NULL;
    library = library ? library : dlopen("libcublas.so.12", RTLD_NOW | RTLD_LOCAL);
    is_loaded = library && !qn_bind_symbols(library, symbols, QN_COUNT(symbols), &blas);
}

static bool check(cublasStatus_t status, quern_error *error) {
    return status == CUBLAS_STATUS_SUCCESS ||
           qn_fail(error, status == CUBLAS_STATUS_ALLOC_FAILED ? QUERN_ERROR_MEMORY : QUERN_ERROR_DEVICE,
                   "cuBLAS failed: %s", blas.cublasGetStatusString(status));
}

static bool enter(qn_cuda *cuda, quern_error *error) {
    return qn_cuda_enter(cuda) || qn_cuda_check(cuda->refusal, "calling cuBLAS", error);
}

static bool start(qn_cuda *cuda, quern_error *error) {
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;
    (void)pthread_once(&loaded, load);
    if (!is_loaded) {
        return qn_fail(error, QUERN_ERROR_DEVICE,
                       "cuBLAS 12 or 13 cannot be loaded. Install it, or add its folder to LD_LIBRARY_PATH");
    }
    if (!enter(cuda, error)) {
        return false;
    }

    cublasHandle_t handle = NULL;
    cuda->blas = check(blas.cublasCreate(&handle), error) ? handle : NULL;
    bool started = cuda->blas && check(blas.cublasSetStream(handle, cuda->streams[QN_GPU_COMPUTE]), error);
    (void)qn_cuda_leave(cuda, CUDA_SUCCESS);
    return started;
}

void qn_cuda_close_blas(qn_cuda *cuda) {
    if (cuda->blas && qn_cuda_enter(cuda)) {
        (void)blas.cublasDestroy(cuda->blas);
        (void)qn_cuda_leave(cuda, CUDA_SUCCESS);
    }
    cuda->blas = NULL;
}

// cuBLAS takes long to start, so that waits for the first question: a device may be opened only to be listed.
//
// Quantized weights become BF16 where they can, since F16 inputs need a scale for each row. Its 8 bits lose less than
// the bytes that matvec makes of the same inputs.
qn_type qn_cuda_gemm_type(const qn_gpu_driver *driver, qn_type matrix) {
    qn_cuda *cuda = (qn_cuda *)driver;
    quern_error cause;
    if (!cuda->has_tried_blas && !start(cuda, &cause)) {
        qn_cuda_close_blas(cuda);
        qn_cuda_log(cuda, QUERN_LOG_WARNING, "prompts will be slower, with no tensor cores: %s", cause.message);
    }
    cuda->has_tried_blas = true;

    if (!cuda->blas) {
        return QN_TYPE_LIMIT;
    }
    if (matrix == QN_TYPE_F32 || matrix == QN_TYPE_F16) {
        return matrix;
    }
    return cuda->architecture >= BF16_ARCHITECTURE ? QN_TYPE_BF16 : matrix == QN_TYPE_BF16 ? QN_TYPE_F32 : QN_TYPE_F16;
}

static void *pointer_to(qn_gpu_place place) {
    return (void *)(uintptr_t)qn_cuda_address(place); // NOLINT(performance-no-int-to-ptr): only the device follows it
}

// cuBLAS reads by columns, so to it each operand is the transpose of ours.
bool qn_cuda_gemm(qn_gpu_driver *driver, const qn_gpu_gemm *gemm, quern_error *error) {
    static const float one = 1;
    static const float zero = 0;
    qn_cuda *cuda = (qn_cuda *)driver;
    cudaDataType type = gemm->type == QN_TYPE_F32 ? CUDA_R_32F : gemm->type == QN_TYPE_F16 ? CUDA_R_16F : CUDA_R_16BF;
    int depth = (int)gemm->columns;
    if (!enter(cuda, error)) {
        return false;
    }

    cublasStatus_t status = blas.cublasGemmEx(cuda->blas, CUBLAS_OP_T, CUBLAS_OP_N, (int)gemm->outputs, (int)gemm->rows,
                                              depth, &one, pointer_to(gemm->matrix), type, depth, pointer_to(gemm->x),
                                              type, depth, &zero, pointer_to(gemm->output), CUDA_R_32F,
                                              (int)gemm->output_stride, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    (void)qn_cuda_leave(cuda, CUDA_SUCCESS);
    return check(status, error);
}
