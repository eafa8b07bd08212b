// The DSP of a phone, through the system's libcdsprpc.so, which is loaded when it is first needed. The mailbox and all
// regions are shared buffers. The host touches only the mailbox, whose caches FastRPC cleans around each call.
#include <dlfcn.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "device/hexagon/driver.h"
#include "device/hexagon/fastrpc_api.h"
#include "device/symbols.h"

static const char uri[] = "file:///libquern_skel.so?quern_skel_handle_invoke&_modver=1.0" QN_RPC_COMPUTE_SUFFIX;

#define POINTER(result, name, parameters) result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
typedef struct rpc_api {
    QN_RPC_FUNCTIONS(POINTER)
} rpc_api;

static rpc_api rpc;
static void *library;
static const char *missing; // a function that it lacks

typedef struct fastrpc {
    qn_dsp_driver driver;
    uint64_t handle;
} fastrpc;

#define SYMBOL_ROW(result, name, parameters) {#name, offsetof(rpc_api, name)},

static void load(void) {
    static const qn_symbol symbols[] = {QN_RPC_FUNCTIONS(SYMBOL_ROW)};
    library = dlopen("libcdsprpc.so", RTLD_NOW | RTLD_LOCAL);
    library = library ? library : dlopen("libcdsprpc.so.1", RTLD_NOW | RTLD_LOCAL);
    missing = library ? qn_bind_symbols(library, symbols, QN_COUNT(symbols), &rpc) : NULL;
}

bool qn_fastrpc_is_present(void) {
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;
    (void)pthread_once(&loaded, load);
    return library != NULL;
}

// FastRPC gives its own failures and the method's in the same way.
static bool fastrpc_exchange(qn_dsp_driver *driver, uint32_t *code, quern_error *error) {
    (void)error;
    qn_dsp_mailbox *mailbox = driver->mailbox;
    qn_rpc_argument arguments[] = {{{&mailbox->call, offsetof(qn_dsp_call, bytes) + mailbox->call.size}},
                                   {{&mailbox->result, sizeof mailbox->result}}};
    uint64_t handle = ((fastrpc *)driver)->handle;
    *code = (uint32_t)rpc.remote_handle64_invoke(handle, QN_RPC_SCALARS(QN_DSP_EXCHANGE, 1, 1), arguments);
    return true;
}

// The kernel zeroes such memory.
static void *allocate(size_t size) {
    return rpc.rpcmem_alloc(QN_RPC_SYSTEM_HEAP, QN_RPC_CACHED, (int)size);
}

// QN_DSP_ATTACH or QN_DSP_DETACH. 0 if the call fails.
static uint32_t ask_about(const qn_dsp_driver *driver, uint32_t method, int32_t descriptor) {
    uint32_t address = 0;
    qn_rpc_argument arguments[] = {{{&descriptor, sizeof descriptor}}, {{&address, sizeof address}}};
    int code = rpc.remote_handle64_invoke(((const fastrpc *)driver)->handle, QN_RPC_SCALARS(method, 1, 1), arguments);
    return code == 0 ? address : 0;
}

// Not remote_mem_map, which would give the address at once: mainline Linux's driver refuses its kind of mapping.
static bool fastrpc_map(qn_dsp_driver *driver, qn_dsp_region *region) {
    region->memory = allocate(region->size);
    if (!region->memory) {
        return false;
    }

    int descriptor = rpc.rpcmem_to_fd(region->memory);
    if (rpc.fastrpc_mmap(QN_RPC_COMPUTE_DOMAIN, descriptor, region->memory, 0, region->size,
                         QN_RPC_MAP_BY_DESCRIPTOR) == 0) {
        region->address = ask_about(driver, QN_DSP_ATTACH, descriptor);
        if (region->address != 0) {
            return true;
        }
        rpc.fastrpc_munmap(QN_RPC_COMPUTE_DOMAIN, descriptor, region->memory, region->size);
    }
    rpc.rpcmem_free(region->memory);
    return false;
}

static void fastrpc_unmap(qn_dsp_driver *driver, const qn_dsp_region *region) {
    int descriptor = rpc.rpcmem_to_fd(region->memory);
    ask_about(driver, QN_DSP_DETACH, descriptor);
    rpc.fastrpc_munmap(QN_RPC_COMPUTE_DOMAIN, descriptor, region->memory, region->size);
    rpc.rpcmem_free(region->memory);
}

static void fastrpc_stop(qn_dsp_driver *driver) {
    (void)driver;
    rpc.remote_session_control(QN_RPC_KILL, &(int){QN_RPC_COMPUTE_DOMAIN}, sizeof(int));
}

static void fastrpc_close(qn_dsp_driver *driver) {
    rpc.remote_handle64_close(((fastrpc *)driver)->handle);
    if (driver->mailbox) {
        rpc.rpcmem_free(driver->mailbox);
    }
    qn_free(driver);
}

static const qn_dsp_driver_class fastrpc_class = {fastrpc_exchange, fastrpc_map, fastrpc_unmap, fastrpc_stop,
                                                  fastrpc_close};

qn_dsp_driver *qn_fastrpc_open(quern_error *error) {
    if (missing) {
        qn_error_set(error, QUERN_ERROR_DEVICE, "hexagon: libcdsprpc.so is too old: it lacks %s", missing);
        return NULL;
    }
    fastrpc *f = qn_alloc(1, sizeof *f, error);
    if (!f) {
        return NULL;
    }

    // That is refused once the DSP's process has started, so only the opening can tell whether it matters.
    int refusal = rpc.remote_session_control(QN_RPC_ALLOW_UNSIGNED, &(qn_rpc_switch){QN_RPC_COMPUTE_DOMAIN, 1},
                                             sizeof(qn_rpc_switch));
    int code = rpc.remote_handle64_open(uri, &f->handle);
    if (code != 0) {
        qn_error_set(error, QUERN_ERROR_DEVICE,
                     "hexagon: the NPU did not load libquern_skel.so (FastRPC error 0x%x). %s", (unsigned)code,
                     refusal != 0 ? "This machine does not let it run unsigned code"
                                  : "Name that file's folder in ADSP_LIBRARY_PATH");
        qn_free(f);
        return NULL;
    }

    f->driver = (qn_dsp_driver){&fastrpc_class, allocate(sizeof(qn_dsp_mailbox))};
    if (!f->driver.mailbox) {
        qn_error_set(error, QUERN_ERROR_MEMORY, "hexagon: FastRPC has no memory to share with the NPU");
        fastrpc_close(&f->driver);
        return NULL;
    }
    return &f->driver;
}
