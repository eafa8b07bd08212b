// A stand-in for libcdsprpc.so, whose DSP is the emulator. It aborts on a call that breaks FastRPC's rules.
//
// STAND_IN_FAULT may be no-library, signed-only, other-version, little-memory or few-addresses. At the exit it prints
// its counts.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/hexagon/driver.h"
#include "device/hexagon/fastrpc_api.h"

#define DECLARE(result, name, parameters) __attribute__((visibility("default"))) result name parameters;
QN_RPC_FUNCTIONS(DECLARE)

#define REQUIRE(rule) ((rule) ? (void)0 : ((void)fputs("stand-in: broken rule: " #rule "\n", stderr), abort()))

enum {
    FAILED = 0x4e,
    HANDLE = 0x1234,
    MOST_BUFFERS = 256,
    FEW_BUFFERS = 5,
};

typedef struct buffer {
    char *memory; // NULL: its descriptor is free
    size_t size;
    qn_dsp_region region; // zeroed unless it is mapped
    bool is_attached;
} buffer;

static buffer buffers[MOST_BUFFERS]; // by their descriptors
static qn_dsp_driver *dsp;
static bool allows_unsigned;
static bool has_ended;       // the DSP's process
static unsigned invocations; // of the exchange
static unsigned kills;

static bool has_fault(const char *name) {
    const char *fault = getenv("STAND_IN_FAULT");
    return fault && strcmp(fault, name) == 0;
}

__attribute__((destructor)) static void report(void) {
    unsigned kept = dsp != NULL;
    for (int i = 0; i < MOST_BUFFERS; i++) {
        kept += buffers[i].memory != NULL;
    }
    (void)fprintf(stderr, "stand-in: %u invocations, %u kills, %u kept\n", invocations, kills, kept);
}

void *rpcmem_alloc(int heap, uint32_t flags, int size) {
    REQUIRE(heap == QN_RPC_SYSTEM_HEAP && flags == QN_RPC_CACHED && size > 0);
    buffer *b = buffers;
    while (b->memory) {
        REQUIRE(++b < buffers + MOST_BUFFERS);
    }
    *b = (buffer){b >= buffers + FEW_BUFFERS && has_fault("little-memory") ? NULL : calloc(1, (size_t)size),
                  .size = size};
    return b->memory;
}

// That of the buffer in which the bytes lie.
static int descriptor_of(const void *bytes, size_t size) {
    for (int i = 0; i < MOST_BUFFERS; i++) {
        if (buffers[i].memory && (uintptr_t)bytes - (uintptr_t)buffers[i].memory <= buffers[i].size - size &&
            size <= buffers[i].size) {
            return i;
        }
    }
    return -1;
}

int rpcmem_to_fd(void *memory) {
    return descriptor_of(memory, 1);
}

void rpcmem_free(void *memory) {
    int descriptor = rpcmem_to_fd(memory);
    REQUIRE(descriptor >= 0 && buffers[descriptor].region.address == 0);
    buffers[descriptor].memory = NULL;
    free(memory);
}

static buffer *whole_buffer(int domain, int descriptor, const void *memory, size_t size) {
    REQUIRE(dsp && domain == QN_RPC_COMPUTE_DOMAIN && descriptor >= 0 && descriptor < MOST_BUFFERS);
    REQUIRE(memory && memory == buffers[descriptor].memory && size == buffers[descriptor].size && size % 4096 == 0);
    return &buffers[descriptor];
}

int fastrpc_mmap(int domain, int descriptor, void *memory, int offset, size_t size, unsigned flags) {
    buffer *b = whole_buffer(domain, descriptor, memory, size);
    REQUIRE(offset == 0 && flags == QN_RPC_MAP_BY_DESCRIPTOR && b->region.address == 0);
    b->region.size = (uint32_t)size;
    return dsp->class->map(dsp, &b->region) ? 0 : FAILED;
}

int fastrpc_munmap(int domain, int descriptor, void *memory, size_t size) {
    buffer *b = whole_buffer(domain, descriptor, memory, size);
    REQUIRE(b->region.address != 0 && (!b->is_attached || has_ended));
    dsp->class->unmap(dsp, &b->region);
    b->region.address = 0;
    return 0;
}

int remote_session_control(uint32_t request, void *data, uint32_t size) {
    REQUIRE(*(const int *)data == QN_RPC_COMPUTE_DOMAIN);
    if (request == QN_RPC_KILL) {
        REQUIRE(dsp && size == sizeof(int));
        dsp->class->stop(dsp);
        kills++;
        return 0;
    }
    REQUIRE(request == QN_RPC_ALLOW_UNSIGNED && size == sizeof(qn_rpc_switch));
    allows_unsigned = ((const qn_rpc_switch *)data)->enable && !has_fault("signed-only");
    return allows_unsigned ? 0 : FAILED;
}

static int invoke(uint32_t scalars, size_t size) {
    uint32_t code = FAILED;
    has_ended = !qn_emulator_ask(dsp, (qn_emulator_order){QN_EMULATOR_INVOKE, scalars, (uint32_t)size}, &code, NULL);
    return has_ended ? FAILED : (int)code;
}

// Keeps the books of HAP_mmap_get and HAP_mmap_put. The emulator knows a buffer by its address.
static int attach_or_detach(uint32_t scalars, const qn_rpc_argument *arguments) {
    REQUIRE(arguments[0].buffer.size == sizeof(int32_t) && arguments[1].buffer.size == sizeof(uint32_t));
    int32_t descriptor = *(const int32_t *)arguments[0].buffer.address;
    bool attaches = scalars >> 24 == QN_DSP_ATTACH;
    REQUIRE(descriptor >= 0 && descriptor < MOST_BUFFERS);
    buffer *b = &buffers[descriptor];
    REQUIRE(b->region.address != 0 && b->is_attached != attaches);

    uint32_t address = attaches && descriptor >= FEW_BUFFERS && has_fault("few-addresses") ? 0 : b->region.address;
    memcpy(&dsp->mailbox->call, &address, sizeof address);
    int code = invoke(scalars, sizeof address);
    memcpy(arguments[1].buffer.address, &dsp->mailbox->result, sizeof address);
    b->is_attached = code == 0 ? attaches && address != 0 : b->is_attached;
    return code;
}

int remote_handle64_open(const char *uri, uint64_t *handle) {
    REQUIRE(!dsp && strcmp(uri, "file:///libquern_skel.so?quern_skel_handle_invoke&_modver=1.0&_dom=cdsp") == 0);
    const char *folders = getenv("ADSP_LIBRARY_PATH");
    (void)fprintf(stderr, "stand-in looks for the DSP's code in %s\n", folders ? folders : "the system's folders");
    dsp = allows_unsigned && !has_fault("no-library") ? qn_emulator_open(NULL) : NULL;
    *handle = HANDLE;
    return dsp ? invoke(QN_RPC_SCALARS(0, 2, 0) | 1, 0) : FAILED; // the name's length, the name, and a handle
}

int remote_handle64_invoke(uint64_t handle, uint32_t scalars, qn_rpc_argument *arguments) {
    REQUIRE(dsp && handle == HANDLE && (scalars & 0xffffff) == QN_RPC_SCALARS(0, 1, 1) && scalars >> 24 > 1);
    if (scalars >> 24 != QN_DSP_EXCHANGE) {
        return attach_or_detach(scalars, arguments);
    }
    REQUIRE(descriptor_of(arguments[0].buffer.address, arguments[0].buffer.size) >= 0);
    REQUIRE(descriptor_of(arguments[1].buffer.address, arguments[1].buffer.size) >= 0);
    invocations++;

    qn_dsp_mailbox *mailbox = dsp->mailbox;
    memcpy(&mailbox->call, arguments[0].buffer.address, arguments[0].buffer.size);
    mailbox->call.version += has_fault("other-version");
    int code = invoke(scalars, arguments[0].buffer.size);
    memcpy(arguments[1].buffer.address, &mailbox->result, offsetof(qn_dsp_result, bytes) + mailbox->result.size);
    return code;
}

int remote_handle64_close(uint64_t handle) {
    REQUIRE(dsp && handle == HANDLE);
    int code = invoke(QN_RPC_SCALARS(1, 0, 0) | 1 << 4, 0);
    dsp->class->close(dsp);
    dsp = NULL;
    return code;
}
