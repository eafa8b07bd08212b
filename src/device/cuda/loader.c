// Loading the system's CUDA driver, and saying what its codes mean.
#include "device/cuda/loader.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/checked.h"
#include "device/symbols.h"

static qn_cuda_system found;

// A driver runs the code of any toolkit of its own major version, or of an earlier one.
static void check_age(const char *missing) {
    if (found.version / 1000 < CUDA_VERSION / 1000 || missing) {
        qn_error_set(&found.fault, QUERN_ERROR_DEVICE,
                     "NVIDIA's driver is too old: it supports CUDA %d.%d, and Quern was built with %d.%d. Update the "
                     "driver, or build with its version of the toolkit",
                     found.version / 1000, found.version % 1000 / 10, CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
    }
}

#define SYMBOL_ROW(name) {QN_CUDA_TEXT(name), offsetof(qn_cuda_api, name)},

static void load(void) {
    static const qn_symbol symbols[] = {QN_CUDA_FUNCTIONS(SYMBOL_ROW)};
    const qn_cuda_api *cu = &found.cu;
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    const char *missing = library ? qn_bind_symbols(library, symbols, QN_COUNT(symbols), &found.cu) : NULL;
    if (!cu->cuInit || !cu->cuDriverGetVersion || !cu->cuGetErrorString || !cu->cuDeviceGetCount) {
        qn_error_set(&found.fault, QUERN_ERROR_DEVICE, "libcuda.so.1 cannot be loaded. Install NVIDIA's driver");
        return;
    }

    int count = 0;
    CUresult code = cu->cuInit(0);
    code = code == CUDA_SUCCESS ? cu->cuDeviceGetCount(&count) : code;
    code = code == CUDA_SUCCESS ? cu->cuDriverGetVersion(&found.version) : code;
    if (code == CUDA_ERROR_STUB_LIBRARY) {
        qn_error_set(&found.fault, QUERN_ERROR_DEVICE, "libcuda.so.1 is the toolkit's stub. Install NVIDIA's driver");
    } else if (code == CUDA_ERROR_NO_DEVICE || (code == CUDA_SUCCESS && count == 0)) {
        qn_error_set(&found.fault, QUERN_ERROR_DEVICE,
                     "NVIDIA's driver finds no GPU, or CUDA_VISIBLE_DEVICES hides them all");
    } else if (qn_cuda_check(code, "starting NVIDIA's driver", &found.fault)) {
        found.device_count = (uint32_t)count;
        check_age(missing);
    } else {
        found.device_count = 1;
    }
}

const qn_cuda_system *qn_cuda_load(void) {
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;
    (void)pthread_once(&loaded, load);
    return &found;
}

static const char *advice_for(CUresult code) {
    static const char restart[] = ". CUDA works again only once the program is restarted";
    static const struct {
        CUresult code;
        const char *advice;
    } known[] = {
        {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, ". After an update of the driver, restart the machine"},
        {CUDA_ERROR_DEVICE_UNAVAILABLE, ". Another program may have it for itself"},
        {CUDA_ERROR_NO_BINARY_FOR_GPU, ". Build Quern on this machine"},
        {CUDA_ERROR_JIT_COMPILER_NOT_FOUND, ". Build Quern on this machine"},
        {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, ". Update the driver, or build Quern on this machine"},
        {CUDA_ERROR_ILLEGAL_ADDRESS, restart},
        {CUDA_ERROR_MISALIGNED_ADDRESS, restart},
        {CUDA_ERROR_ILLEGAL_INSTRUCTION, restart},
        {CUDA_ERROR_LAUNCH_TIMEOUT, restart},
        {CUDA_ERROR_LAUNCH_FAILED, restart},
    };
    for (size_t i = 0; i < QN_COUNT(known); i++) {
        if (code == known[i].code) {
            return known[i].advice;
        }
    }
    return "";
}

bool qn_cuda_check(CUresult code, const char *action, quern_error *error) {
    const char *meaning = NULL;
    if (code == CUDA_SUCCESS) {
        return true;
    }
    (void)found.cu.cuGetErrorString(code, &meaning);
    return qn_fail(error, code == CUDA_ERROR_OUT_OF_MEMORY ? QUERN_ERROR_MEMORY : QUERN_ERROR_DEVICE,
                   "%s failed: %s (CUDA error %d)%s", action, meaning ? meaning : "the driver gives no reason",
                   (int)code, advice_for(code));
}
