// What the DSP's code needs of its system: QuRT on a phone (on_qurt.c), or Linux as qemu presents it (on_qemu.c).
#ifndef QN_DSP_PLATFORM_H
#define QN_DSP_PLATFORM_H

#include <stdbool.h>
#include <stdint.h>

#include "device/hexagon/fastrpc_api.h"

typedef struct qn_dsp_platform {
    const char *description;
    uint32_t threads;      // by default
    uint32_t most_threads; // that can use HVX at once
    uint32_t spins;        // before a waiting thread sleeps
} qn_dsp_platform;

qn_dsp_platform qn_dsp_platform_facts(void);

// Two clocks in nanoseconds, for profiles and for deadlines. Under qemu a plugin may make the first count instructions.
uint64_t qn_dsp_time(void);
uint64_t qn_dsp_true_time(void);

// The address of a buffer that the host has mapped, or 0. The host can unmap it once it is detached.
uint32_t qn_dsp_attach(int32_t descriptor);
void qn_dsp_detach(int32_t descriptor);

// Fast memory beside the vector units. NULL if there is not that much.
void *qn_dsp_vtcm_take(uint32_t size);
void qn_dsp_vtcm_give_back(void *memory);

enum {
    QN_DSP_STACK_BYTES = 32 << 10
};

typedef struct qn_dsp_thread {
    _Alignas(128) uint8_t stack[QN_DSP_STACK_BYTES];
    void (*run)(void *context);
    void *context;
    uint32_t id; // the platform's
} qn_dsp_thread;

bool qn_dsp_thread_start(qn_dsp_thread *thread);
void qn_dsp_thread_join(qn_dsp_thread *thread);

// Sleeps if the word has that value, and may return for no reason.
void qn_dsp_sleep(uint32_t *word, uint32_t value);
void qn_dsp_wake_all(uint32_t *word);

// The way in, on both platforms, by the name and the rules of FastRPC.
__attribute__((visibility("default"))) int quern_skel_handle_invoke(uint64_t handle, uint32_t scalars,
                                                                    qn_rpc_argument *arguments);

#endif
