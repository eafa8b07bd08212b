// The little of Qualcomm's FastRPC that Quern uses, for the host and for the DSP. The numbers and types are those of
// remote.h and rpcmem.h in qualcomm/fastrpc.
#ifndef QN_DEVICE_HEXAGON_FASTRPC_API_H
#define QN_DEVICE_HEXAGON_FASTRPC_API_H

#include <stddef.h>
#include <stdint.h>

enum {
    QN_RPC_COMPUTE_DOMAIN = 3,
    QN_RPC_ALLOW_UNSIGNED = 2,    // with a qn_rpc_switch
    QN_RPC_KILL = 6,              // with the domain, as an int
    QN_RPC_MAP_BY_DESCRIPTOR = 2, // by which the DSP then asks for the address
    QN_RPC_SYSTEM_HEAP = 25,
    QN_RPC_CACHED = 1,
};

#define QN_RPC_COMPUTE_SUFFIX "&_dom=cdsp"
#define QN_RPC_SCALARS(method, inputs, outputs) ((uint32_t)(method) << 24 | (inputs) << 16 | (outputs) << 8)

typedef union qn_rpc_argument {
    struct {
        void *address;
        size_t size;
    } buffer;
    uint64_t handle;
} qn_rpc_argument;

typedef struct qn_rpc_switch {
    int domain;
    int enable;
} qn_rpc_switch;

// Of libcdsprpc.so. Those that return an int return 0 for success, except rpcmem_to_fd.
#define QN_RPC_FUNCTIONS(X)                                                                                            \
    X(int, remote_session_control, (uint32_t request, void *data, uint32_t size))                                      \
    X(int, remote_handle64_open, (const char *uri, uint64_t *handle))                                                  \
    X(int, remote_handle64_invoke, (uint64_t handle, uint32_t scalars, qn_rpc_argument * arguments))                   \
    X(int, remote_handle64_close, (uint64_t handle))                                                                   \
    X(int, fastrpc_mmap, (int domain, int descriptor, void *memory, int offset, size_t size, unsigned flags))          \
    X(int, fastrpc_munmap, (int domain, int descriptor, void *memory, size_t size))                                    \
    X(void *, rpcmem_alloc, (int heap, uint32_t flags, int size))                                                      \
    X(void, rpcmem_free, (void *memory))                                                                               \
    X(int, rpcmem_to_fd, (void *memory))

#endif
