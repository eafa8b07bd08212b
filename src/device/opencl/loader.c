// Loading the system's OpenCL, and listing the devices that can run Quern's kernels.
#include "device/opencl/loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "base/checked.h"
#include "base/strings.h"
#include "device/symbols.h"

enum {
    MOST_PLATFORMS = 16,
    NEEDED_THREADS = 256,
    NEEDED_SHARED_BYTES = 32 * 1024,
};

static qn_opencl_system found;

#define FUNCTION_ROW(name) {"cl" #name, offsetof(qn_opencl_api, name)},

// An OpenCL that the process has already comes first: the host program's, or a debugger's such as oclgrind's.
static void *open_library(void) {
    static const char *const names[] = {NULL, "libOpenCL.so.1", "libOpenCL.so"}; // the last is Android's
    for (size_t i = 0; i < QN_COUNT(names); i++) {
        void *library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
        if (library && dlsym(library, "clGetPlatformIDs")) {
            return library;
        }
        if (library) {
            dlclose(library);
        }
    }
    return NULL;
}

static bool load_functions(quern_error *error) {
    static const qn_symbol functions[] = {QN_OPENCL_FUNCTIONS(FUNCTION_ROW)};
    void *library = open_library();
    if (!library) {
        return qn_fail(error, QUERN_ERROR_DEVICE,
                       "libOpenCL.so.1 cannot be loaded. Install an OpenCL loader, such as ocl-icd, and your GPU's "
                       "OpenCL driver");
    }

    const char *missing = qn_bind_symbols(library, functions, QN_COUNT(functions), &found.cl);
    if (missing) {
        dlclose(library);
    }
    return !missing ||
           qn_fail(error, QUERN_ERROR_DEVICE, "libOpenCL lacks %s, so it is older than OpenCL 1.2", missing);
}

void qn_opencl_read_text(const qn_opencl_api *cl, cl_device_id device, cl_device_info name, char *text, size_t size) {
    char whole[1024] = "";
    bool read = cl->GetDeviceInfo(device, name, sizeof whole - 1, whole, NULL) == CL_SUCCESS;
    qn_print(text, size, "%s", read ? whole : "");
}

// The host is little-endian, so a narrower number fills the low bytes.
uint64_t qn_opencl_read_number(const qn_opencl_api *cl, cl_device_id device, cl_device_info name) {
    uint64_t number = 0;
    return cl->GetDeviceInfo(device, name, sizeof number, &number, NULL) == CL_SUCCESS ? number : 0;
}

static bool is_usable(const qn_opencl_api *cl, cl_device_id device, quern_error *error) {
    char name[128];
    char version[64];
    qn_opencl_read_text(cl, device, CL_DEVICE_NAME, name, sizeof name);
    qn_opencl_read_text(cl, device, CL_DEVICE_OPENCL_C_VERSION, version, sizeof version);

    const char *lack = NULL;
    if (!qn_opencl_read_number(cl, device, CL_DEVICE_AVAILABLE) ||
        !qn_opencl_read_number(cl, device, CL_DEVICE_COMPILER_AVAILABLE)) {
        lack = "is not available, or has no compiler";
    } else if (qn_starts_with(version, "OpenCL C 1.0") || qn_starts_with(version, "OpenCL C 1.1")) {
        lack = "lacks OpenCL C 1.2";
    } else if (qn_opencl_read_number(cl, device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < NEEDED_THREADS ||
               qn_opencl_read_number(cl, device, CL_DEVICE_LOCAL_MEM_SIZE) < NEEDED_SHARED_BYTES) {
        lack = "lacks groups of 256 threads with 32 KiB of local memory";
    }
    return !lack || qn_fail(error, QUERN_ERROR_DEVICE, "the OpenCL device %s %s", name, lack);
}

// oclgrind claims every type, and emulators of other hardware call themselves accelerators.
static qn_opencl_kind kind_of(const qn_opencl_api *cl, cl_device_id device) {
    uint64_t type = qn_opencl_read_number(cl, device, CL_DEVICE_TYPE);
    if ((type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU)) != CL_DEVICE_TYPE_GPU) {
        return QN_OPENCL_NO_GPU;
    }
    return qn_opencl_read_number(cl, device, CL_DEVICE_HOST_UNIFIED_MEMORY) ? QN_OPENCL_INTEGRATED : QN_OPENCL_DISCRETE;
}

static void add_device(qn_opencl_system *system, qn_opencl_hardware device) {
    uint32_t at = system->device_count++;
    for (; at > 0 && system->devices[at - 1].kind > device.kind; at--) {
        system->devices[at] = system->devices[at - 1];
    }
    system->devices[at] = device;
}

void qn_opencl_list_devices(qn_opencl_system *system) {
    const qn_opencl_api *cl = &system->cl;
    qn_error_set(&system->absence, QUERN_ERROR_DEVICE, "no OpenCL driver offers a device. Install that of your GPU");

    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count = 0;
    if (cl->GetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS) {
        return;
    }
    for (uint32_t p = 0; p < qn_min(platform_count, MOST_PLATFORMS); p++) {
        cl_device_id ids[QN_OPENCL_MOST_DEVICES];
        cl_uint count = 0;
        if (cl->GetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, QN_COUNT(ids), ids, &count) != CL_SUCCESS) {
            continue;
        }
        for (uint32_t d = 0; d < qn_min(count, QN_COUNT(ids)) && system->device_count < QN_OPENCL_MOST_DEVICES; d++) {
            if (is_usable(cl, ids[d], &system->absence)) {
                add_device(system, (qn_opencl_hardware){platforms[p], ids[d], kind_of(cl, ids[d])});
            }
        }
    }
}

bool qn_opencl_is_automatic(const qn_opencl_system *system, uint32_t index) {
    const qn_opencl_hardware *first = system->devices;
    const qn_opencl_hardware *device = system->devices + index;
    return device->kind != QN_OPENCL_NO_GPU && device->kind == first->kind && device->platform == first->platform;
}

static void load(void) {
    if (load_functions(&found.absence)) {
        qn_opencl_list_devices(&found);
    }
}

const qn_opencl_system *qn_opencl_load(void) {
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;
    (void)pthread_once(&loaded, load);
    return &found;
}

bool qn_opencl_check(cl_int code, const char *action, quern_error *error) {
    static const struct {
        cl_int code;
        quern_status status;
        const char *meaning;
    } known[] = {
        {CL_MEM_OBJECT_ALLOCATION_FAILURE, QUERN_ERROR_MEMORY, "the device's memory is full"},
        {CL_INVALID_BUFFER_SIZE, QUERN_ERROR_MEMORY, "the buffer is too large"},
        {CL_OUT_OF_HOST_MEMORY, QUERN_ERROR_MEMORY, "the driver is out of host memory"},
        {CL_OUT_OF_RESOURCES, QUERN_ERROR_DEVICE, "the device is out of resources, or was reset"},
        {CL_DEVICE_NOT_AVAILABLE, QUERN_ERROR_DEVICE, "the device is not available"},
        {CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, QUERN_ERROR_DEVICE, "earlier work failed"},
        {CL_INVALID_WORK_GROUP_SIZE, QUERN_ERROR_DEVICE, "the device cannot run it in groups of that size"},
    };
    for (size_t i = 0; i < QN_COUNT(known); i++) {
        if (code == known[i].code) {
            return qn_fail(error, known[i].status, "%s failed: %s (OpenCL error %d)", action, known[i].meaning, code);
        }
    }
    return code == CL_SUCCESS || qn_fail(error, QUERN_ERROR_DEVICE, "%s failed with OpenCL error %d", action, code);
}
