// The DSP as a library in a FastRPC process on a phone. The process supplies these functions, and need not have the
// weak ones.
#include "device/hexagon/dsp/platform.h"

#define SUPPLIED __attribute__((visibility("default")))
#define OPTIONAL __attribute__((visibility("default"), weak))

typedef struct thread_attributes {
    char name[16];
    uint8_t partition;
    uint8_t profiling_id;
    uint16_t priority;
    uint8_t group;
    uint8_t bus_priority;
    int16_t timetest_id;
    uint32_t stack_size;
    void *stack;
    uint16_t detach_state;
} thread_attributes;

_Static_assert(offsetof(thread_attributes, stack_size) == 24 && sizeof(thread_attributes) == 36, "as QuRT has it");

SUPPLIED int qurt_thread_create(uint32_t *id, thread_attributes *attributes, void (*run)(void *), void *context);
SUPPLIED int qurt_thread_join(uint32_t id, int *status);
SUPPLIED void qurt_thread_exit(int status);
SUPPLIED uint32_t qurt_thread_get_id(void);
SUPPLIED int qurt_thread_get_priority(uint32_t id);
SUPPLIED int qurt_futex_wait(void *word, int value);
SUPPLIED int qurt_futex_wake(void *word, int count);
SUPPLIED int HAP_mmap_get(int descriptor, void **address, uint64_t *physical);
SUPPLIED int HAP_mmap_put(int descriptor);
OPTIONAL int qurt_hvx_get_units(void);
OPTIONAL void *HAP_request_VTCM(uint32_t size, uint32_t in_one_page);
OPTIONAL int HAP_release_VTCM(void *memory);

qn_dsp_platform qn_dsp_platform_facts(void) {
    uint32_t units = qurt_hvx_get_units ? (uint32_t)qurt_hvx_get_units() >> 8 & 0xff : 0; // of 128 bytes
    units = units > 0 ? units : 1;
    return (qn_dsp_platform){"Hexagon NPU, used only when named", units, units, .spins = 20000};
}

// The timer ticks at 19.2 MHz, or every 52.0833 ns. A division would be a loop.
uint64_t qn_dsp_time(void) {
    uint64_t ticks = 0;
    __asm__ volatile("%0 = c31:30" : "=r"(ticks));
    return ticks * 52 + (ticks * 1365 >> 14);
}

uint64_t qn_dsp_true_time(void) {
    return qn_dsp_time();
}

uint32_t qn_dsp_attach(int32_t descriptor) {
    void *address = NULL;
    uint64_t physical = 0;
    return HAP_mmap_get(descriptor, &address, &physical) == 0 ? (uintptr_t)address : 0;
}

void qn_dsp_detach(int32_t descriptor) {
    HAP_mmap_put(descriptor);
}

void *qn_dsp_vtcm_take(uint32_t size) {
    return HAP_request_VTCM && HAP_release_VTCM ? HAP_request_VTCM(size, 0) : NULL;
}

void qn_dsp_vtcm_give_back(void *memory) {
    HAP_release_VTCM(memory);
}

static void run_thread(void *context) {
    qn_dsp_thread *thread = context;
    thread->run(thread->context);
    qurt_thread_exit(0);
}

bool qn_dsp_thread_start(qn_dsp_thread *thread) {
    thread_attributes attributes = {
        .name = "quern",
        .priority = (uint16_t)qurt_thread_get_priority(qurt_thread_get_id()),
        .bus_priority = 255, // the default, as is the next
        .timetest_id = -2,
        .stack_size = sizeof thread->stack,
        .stack = thread->stack,
    };
    return qurt_thread_create(&thread->id, &attributes, run_thread, thread) == 0;
}

void qn_dsp_thread_join(qn_dsp_thread *thread) {
    int status = 0;
    qurt_thread_join(thread->id, &status);
}

void qn_dsp_sleep(uint32_t *word, uint32_t value) {
    qurt_futex_wait(word, (int)value);
}

void qn_dsp_wake_all(uint32_t *word) {
    qurt_futex_wake(word, INT32_MAX);
}
