// The `cuda` back end: opening a device, and its memory, copies and events.
#include "device/cuda/back_end.h"

#include "base/alloc.h"

bool qn_cuda_enter(qn_cuda *cuda) {
    cuda->refusal = cuda->cu->cuCtxPushCurrent(cuda->context);
    return cuda->refusal == CUDA_SUCCESS;
}

CUresult qn_cuda_leave(const qn_cuda *cuda, CUresult code) {
    CUcontext left = NULL;
    (void)cuda->cu->cuCtxPopCurrent(&left);
    return code;
}

uint32_t qn_cuda_attribute(const qn_cuda *cuda, CUdevice_attribute attribute) {
    int value = 0;
    return cuda->cu->cuDeviceGetAttribute(&value, attribute, cuda->device) == CUDA_SUCCESS ? (uint32_t)value : 0;
}

void qn_cuda_log(const qn_cuda *cuda, quern_log_level level, const char *format, ...) {
    char message[512];
    size_t length = qn_print(message, sizeof message, "cuda%u: ", cuda->index);
    va_list arguments;
    va_start(arguments, format);
    qn_vprint(message + length, sizeof message - length, format, arguments);
    va_end(arguments);
    if (cuda->on_log) {
        cuda->on_log(cuda->user_data, level, message);
    }
}

static uint32_t count_devices(quern_error *error) {
    const qn_cuda_system *system = qn_cuda_load();
    if (system->device_count == 0) {
        qn_error_copy(error, &system->fault);
    }
    return system->device_count;
}

static void close_driver(qn_gpu_driver *driver) {
    qn_cuda *cuda = (qn_cuda *)driver;
    qn_cuda_close_blas(cuda);
    if (cuda->module) {
        (void)QN_CUDA_CALL(cuda, cuModuleUnload(cuda->module));
    }
    for (uint32_t i = 0; i < QN_GPU_QUEUE_COUNT && cuda->streams[i]; i++) {
        (void)QN_CUDA_CALL(cuda, cuStreamDestroy(cuda->streams[i]));
    }
    if (cuda->context) {
        (void)cuda->cu->cuDevicePrimaryCtxRelease(cuda->device);
    }
    qn_free(cuda);
}

static bool identify(qn_cuda *cuda, quern_error *error) {
    char name[80] = "";
    CUresult code = cuda->cu->cuDeviceGet(&cuda->device, (int)cuda->index);
    code = code == CUDA_SUCCESS ? cuda->cu->cuDeviceGetName(name, sizeof name - 1, cuda->device) : code;
    if (!qn_cuda_check(code, "reading its name", error)) {
        return false;
    }

    cuda->architecture = qn_cuda_attribute(cuda, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                         qn_cuda_attribute(cuda, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    cuda->driver.units = qn_cuda_attribute(cuda, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    qn_print(cuda->driver.description, sizeof cuda->driver.description, "%s, sm_%u", name, cuda->architecture);
    return cuda->driver.units > 0 || qn_fail(error, QUERN_ERROR_DEVICE, "its driver reports no multiprocessors");
}

// The streams do not wait for the default one, which the rest of the process may use.
static bool start(qn_cuda *cuda, quern_error *error) {
    CUcontext context = NULL;
    CUresult code = cuda->cu->cuDevicePrimaryCtxRetain(&context, cuda->device);
    cuda->context = code == CUDA_SUCCESS ? context : NULL;
    for (uint32_t i = 0; i < QN_GPU_QUEUE_COUNT && code == CUDA_SUCCESS; i++) {
        CUstream stream = NULL;
        code = QN_CUDA_CALL(cuda, cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        cuda->streams[i] = code == CUDA_SUCCESS ? stream : NULL;
    }

    size_t free_bytes = 0;
    size_t all_bytes = 0;
    code = code == CUDA_SUCCESS ? QN_CUDA_CALL(cuda, cuMemGetInfo(&free_bytes, &all_bytes)) : code;
    bool shares_ram = qn_cuda_attribute(cuda, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
    cuda->driver.memory = shares_ram ? qn_gpu_share_of_ram(free_bytes) : free_bytes;
    cuda->driver.largest_buffer = all_bytes;
    return qn_cuda_check(code, "opening it", error);
}

static qn_gpu_driver *open_driver(uint32_t index, const qn_device_options *options, quern_error *error) {
    const qn_cuda_system *system = qn_cuda_load();
    if (system->fault.status != QUERN_OK) {
        qn_error_copy(error, &system->fault);
        return NULL;
    }
    qn_cuda *cuda = qn_alloc(1, sizeof *cuda, error);
    if (!cuda) {
        return NULL;
    }

    *cuda = (qn_cuda){.driver.class = &qn_cuda_driver,
                      .cu = &system->cu,
                      .index = index,
                      .on_log = options->on_log,
                      .user_data = options->user_data};
    if (!identify(cuda, error) || !qn_cuda_check_kernels(cuda, &qn_cuda_kernels, error) || !start(cuda, error)) {
        close_driver(&cuda->driver);
        return NULL;
    }
    return &cuda->driver;
}

static void free_memory(qn_gpu_driver *driver, qn_gpu_memory *memory) {
    (void)QN_CUDA_CALL((qn_cuda *)driver, cuMemFree((uintptr_t)memory));
}

static qn_gpu_memory *alloc_memory(qn_gpu_driver *driver, uint64_t size, quern_error *error) {
    qn_cuda *cuda = (qn_cuda *)driver;
    CUstream stream = cuda->streams[QN_GPU_COMPUTE];
    CUdeviceptr address = 0;
    if (!qn_cuda_check(QN_CUDA_CALL(cuda, cuMemAlloc(&address, size)), "allocating", error)) {
        return NULL;
    }

    qn_gpu_memory *memory = (qn_gpu_memory *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): never followed
    CUresult code = QN_CUDA_CALL(cuda, cuMemsetD8Async(address, 0, size, stream));
    code = code == CUDA_SUCCESS ? QN_CUDA_CALL(cuda, cuStreamSynchronize(stream)) : code;
    if (!qn_cuda_check(code, "clearing its memory", error)) {
        free_memory(driver, memory);
        return NULL;
    }
    return memory;
}

// For all of the process's GPUs. Weights that are mapped from the model cache cannot be written, and need to say so.
static bool pin(qn_gpu_driver *driver, void *pages, uint64_t size) {
    qn_cuda *cuda = (qn_cuda *)driver;
    CUresult code = QN_CUDA_CALL(cuda, cuMemHostRegister(pages, size, CU_MEMHOSTREGISTER_PORTABLE));
    if (code == CUDA_ERROR_INVALID_VALUE || code == CUDA_ERROR_OPERATING_SYSTEM) {
        code = QN_CUDA_CALL(cuda,
                            cuMemHostRegister(pages, size, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_READ_ONLY));
    }

    quern_error cause;
    if (!qn_cuda_check(code, "pinning", &cause) && !cuda->has_failed_to_pin) {
        cuda->has_failed_to_pin = true;
        qn_cuda_log(cuda, QUERN_LOG_WARNING, "copies will be slower: %s", cause.message);
    }
    return code == CUDA_SUCCESS;
}

static void unpin(qn_gpu_driver *driver, void *pages) {
    (void)QN_CUDA_CALL((qn_cuda *)driver, cuMemHostUnregister(pages));
}

static bool upload(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_place to, const void *from, uint64_t size,
                   quern_error *error) {
    qn_cuda *cuda = (qn_cuda *)driver;
    return qn_cuda_check(QN_CUDA_CALL(cuda, cuMemcpyHtoDAsync(qn_cuda_address(to), from, size, cuda->streams[queue])),
                         "a copy to it", error);
}

static bool download(qn_gpu_driver *driver, qn_gpu_queue queue, void *to, qn_gpu_place from, uint64_t size,
                     quern_error *error) {
    qn_cuda *cuda = (qn_cuda *)driver;
    return qn_cuda_check(QN_CUDA_CALL(cuda, cuMemcpyDtoHAsync(to, qn_cuda_address(from), size, cuda->streams[queue])),
                         "a copy from it", error);
}

static bool copy(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_place to, qn_gpu_place from, uint64_t size,
                 quern_error *error) {
    qn_cuda *cuda = (qn_cuda *)driver;
    return qn_cuda_check(
        QN_CUDA_CALL(cuda, cuMemcpyDtoDAsync(qn_cuda_address(to), qn_cuda_address(from), size, cuda->streams[queue])),
        "a copy within it", error);
}

static qn_gpu_event *create_event(qn_gpu_driver *driver, bool timed, quern_error *error) {
    CUevent event = NULL;
    CUresult code =
        QN_CUDA_CALL((qn_cuda *)driver, cuEventCreate(&event, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING));
    return qn_cuda_check(code, "making an event", error) ? (qn_gpu_event *)event : NULL;
}

static void destroy_event(qn_gpu_driver *driver, qn_gpu_event *event) {
    (void)QN_CUDA_CALL((qn_cuda *)driver, cuEventDestroy((CUevent)event));
}

static bool mark(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_event *event, quern_error *error) {
    qn_cuda *cuda = (qn_cuda *)driver;
    return qn_cuda_check(QN_CUDA_CALL(cuda, cuEventRecord((CUevent)event, cuda->streams[queue])), "its work", error);
}

static bool poll_event(qn_gpu_driver *driver, qn_gpu_event *event, bool *passed, quern_error *error) {
    CUresult code = QN_CUDA_CALL((qn_cuda *)driver, cuEventQuery((CUevent)event));
    *passed = code == CUDA_SUCCESS;
    return code == CUDA_ERROR_NOT_READY || qn_cuda_check(code, "its work", error);
}

static bool follow(qn_gpu_driver *driver, qn_gpu_queue queue, qn_gpu_event *event, quern_error *error) {
    qn_cuda *cuda = (qn_cuda *)driver;
    CUresult code = QN_CUDA_CALL(cuda, cuStreamWaitEvent(cuda->streams[queue], (CUevent)event, CU_EVENT_WAIT_DEFAULT));
    return qn_cuda_check(code, "ordering its work", error);
}

static bool elapsed(qn_gpu_driver *driver, qn_gpu_event *from, qn_gpu_event *to, uint64_t *nanoseconds,
                    quern_error *error) {
    float milliseconds = 0;
    CUresult code = QN_CUDA_CALL((qn_cuda *)driver, cuEventElapsedTime(&milliseconds, (CUevent)from, (CUevent)to));
    *nanoseconds = milliseconds > 0 ? (uint64_t)(milliseconds * 1e6) : 0;
    return qn_cuda_check(code, "reading its clock", error);
}

const qn_gpu_driver_class qn_cuda_driver = {
    .name = "cuda",
    .count = count_devices,
    .open = open_driver,
    .close = close_driver,
    .alloc = alloc_memory,
    .free = free_memory,
    .pin = pin,
    .unpin = unpin,
    .upload = upload,
    .download = download,
    .copy = copy,
    .find_kernel = qn_cuda_find_kernel,
    .release_kernel = qn_cuda_release_kernel,
    .launch = qn_cuda_launch,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .mark = mark,
    .poll = poll_event,
    .follow = follow,
    .elapsed = elapsed,
    .begin_recording = qn_cuda_begin_recording,
    .end_recording = qn_cuda_end_recording,
    .replay = qn_cuda_replay,
    .destroy_recording = qn_cuda_destroy_recording,
    .gemm_type = qn_cuda_gemm_type,
    .gemm = qn_cuda_gemm,
};
