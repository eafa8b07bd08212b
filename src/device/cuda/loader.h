// The system's CUDA driver, which is loaded when it is first needed. No part of the toolkit is linked.
#ifndef QN_CUDA_LOADER_H
#define QN_CUDA_LOADER_H

#include <cuda.h>

#include "base/error.h"

// cuda.h turns some of these names into those of later versions, here and wherever they are called.
#define QN_CUDA_FUNCTIONS(X)                                                                                           \
    X(cuInit)                                                                                                          \
    X(cuDriverGetVersion)                                                                                              \
    X(cuGetErrorString)                                                                                                \
    X(cuDeviceGetCount)                                                                                                \
    X(cuDeviceGet)                                                                                                     \
    X(cuDeviceGetName)                                                                                                 \
    X(cuDeviceGetAttribute)                                                                                            \
    X(cuDevicePrimaryCtxRetain)                                                                                        \
    X(cuDevicePrimaryCtxRelease)                                                                                       \
    X(cuCtxPushCurrent)                                                                                                \
    X(cuCtxPopCurrent)                                                                                                 \
    X(cuMemGetInfo)                                                                                                    \
    X(cuMemAlloc)                                                                                                      \
    X(cuMemFree)                                                                                                       \
    X(cuMemHostRegister)                                                                                               \
    X(cuMemHostUnregister)                                                                                             \
    X(cuMemsetD8Async)                                                                                                 \
    X(cuMemcpyHtoDAsync)                                                                                               \
    X(cuMemcpyDtoHAsync)                                                                                               \
    X(cuMemcpyDtoDAsync)                                                                                               \
    X(cuStreamCreate)                                                                                                  \
    X(cuStreamDestroy)                                                                                                 \
    X(cuStreamSynchronize)                                                                                             \
    X(cuStreamWaitEvent)                                                                                               \
    X(cuStreamBeginCapture)                                                                                            \
    X(cuStreamEndCapture)                                                                                              \
    X(cuEventCreate)                                                                                                   \
    X(cuEventDestroy)                                                                                                  \
    X(cuEventRecord)                                                                                                   \
    X(cuEventQuery)                                                                                                    \
    X(cuEventElapsedTime)                                                                                              \
    X(cuModuleLoadData)                                                                                                \
    X(cuModuleUnload)                                                                                                  \
    X(cuModuleGetFunction)                                                                                             \
    X(cuFuncGetAttribute)                                                                                              \
    X(cuLaunchKernelEx)                                                                                                \
    X(cuGraphInstantiate)                                                                                              \
    X(cuGraphDestroy)                                                                                                  \
    X(cuGraphLaunch)                                                                                                   \
    X(cuGraphExecDestroy)

#define QN_CUDA_POINTER(name) __typeof__(name) *(name);
typedef struct qn_cuda_api {
    QN_CUDA_FUNCTIONS(QN_CUDA_POINTER)
} qn_cuda_api;

typedef struct qn_cuda_system {
    qn_cuda_api cu;
    int version; // of CUDA that the driver supports, as in CUDA_VERSION

    // A driver that is there and does not work has devices that do not open, so that the user hears of it.
    uint32_t device_count;
    quern_error fault; // why there are none or they do not open, if its status is not QUERN_OK
} qn_cuda_system;

// From any thread.
const qn_cuda_system *qn_cuda_load(void);

// Turns a code into an error about `action`, such as "a copy to it".
bool qn_cuda_check(CUresult code, const char *action, quern_error *error);

// For a macro's argument, which has by then become the name of the later version.
#define QN_CUDA_TEXT(name) #name

#endif
