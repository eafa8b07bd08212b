// The DSP as a Linux program, for qemu-hexagon. It takes orders from a socket, and calls what FastRPC would.
#include "device/hexagon/dsp/platform.h"
#include "device/hexagon/mailbox.h"

enum {
    READ = 63,
    WRITE = 64,
    EXIT_THREAD = 93,
    EXIT_PROCESS = 94,
    FUTEX = 98,
    OLD_CLOCK = 113, // which bench/qemu_clock.c leaves alone
    UNMAP = 215,
    CLONE = 220,
    MAP = 222,
    CLOCK = 403,

    READ_AND_WRITE = 3,
    MAP_SHARED = 1,
    MAP_FRESH = 0x4022, // private, anonymous, and with no swap reserved
    CLOCK_MONOTONIC = 1,
    FUTEX_WAIT = 0,
    FUTEX_WAKE = 1,
    CLONE_AS_THREAD = 0x350f00, // shares everything, and has its id set at the start and cleared at the end

    VTCM_BYTES = 1 << 20, // ordinary memory here, so that the code that uses it runs
};

static int32_t call(int32_t number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) {
    register uintptr_t r0 __asm__("r0") = a;
    register uintptr_t r1 __asm__("r1") = b;
    register uintptr_t r2 __asm__("r2") = c;
    register uintptr_t r3 __asm__("r3") = d;
    register uintptr_t r4 __asm__("r4") = e;
    register uintptr_t r5 __asm__("r5") = 0;
    register int32_t r6 __asm__("r6") = number;
    __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
    return (int32_t)r0;
}

// 0 on failure.
static uintptr_t map(uint32_t size, uint32_t flags, int descriptor) {
    uintptr_t address = (uintptr_t)call(MAP, 0, size, READ_AND_WRITE, flags, (uintptr_t)descriptor);
    return address % 4096 == 0 ? address : 0;
}

qn_dsp_platform qn_dsp_platform_facts(void) {
    return (qn_dsp_platform){"Hexagon v66 emulated by qemu: slow, for checking, and used only when named", .threads = 2,
                             .most_threads = 4, .spins = 0};
}

uint64_t qn_dsp_time(void) {
    static uint64_t time[2]; // only the first thread asks
    call(CLOCK, CLOCK_MONOTONIC, (uintptr_t)time, 0, 0, 0);
    return time[0] * 1000000000 + (uint32_t)time[1];
}

uint64_t qn_dsp_true_time(void) {
    uint32_t time[2] = {0};
    call(OLD_CLOCK, CLOCK_MONOTONIC, (uintptr_t)time, 0, 0, 0);
    return time[0] * 1000000000ULL + time[1];
}

// Here a buffer's descriptor is its address.
uint32_t qn_dsp_attach(int32_t descriptor) {
    return (uint32_t)descriptor;
}

void qn_dsp_detach(int32_t descriptor) {
    (void)descriptor;
}

void *qn_dsp_vtcm_take(uint32_t size) {
    static _Alignas(128) uint8_t memory[VTCM_BYTES];
    return size <= sizeof memory ? memory : NULL;
}

void qn_dsp_vtcm_give_back(void *memory) {
    (void)memory;
}

static void run_thread(qn_dsp_thread *thread) {
    thread->run(thread->context);
    call(EXIT_THREAD, 0, 0, 0, 0, 0);
}

// The new thread has the same registers but another stack, so it must not return to compiled code. qemu and Linux
// differ on which argument names the word to clear, so both do.
bool qn_dsp_thread_start(qn_dsp_thread *thread) {
    register intptr_t r0 __asm__("r0") = CLONE_AS_THREAD;
    register void *r1 __asm__("r1") = thread->stack + sizeof thread->stack;
    register void *r2 __asm__("r2") = &thread->id;
    register void *r3 __asm__("r3") = &thread->id;
    register void *r4 __asm__("r4") = &thread->id;
    register int32_t r6 __asm__("r6") = CLONE;
    __asm__ volatile("trap0(#1)\n"
                     "p0 = cmp.eq(r0, #0)\n"
                     "if (!p0) jump 1f\n"
                     "r29 = r1\n"
                     "r0 = %[thread]\n"
                     "callr %[run]\n"
                     "1:"
                     : "+&r"(r0)
                     : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r6), [thread] "r"(thread), [run] "r"(run_thread)
                     : "memory", "p0");
    return r0 > 0;
}

void qn_dsp_thread_join(qn_dsp_thread *thread) {
    for (uint32_t id; (id = __atomic_load_n(&thread->id, __ATOMIC_SEQ_CST)) != 0;) {
        qn_dsp_sleep(&thread->id, id);
    }
}

void qn_dsp_sleep(uint32_t *word, uint32_t value) {
    call(FUTEX, (uintptr_t)word, FUTEX_WAIT, value, 0, 0);
}

void qn_dsp_wake_all(uint32_t *word) {
    call(FUTEX, (uintptr_t)word, FUTEX_WAKE, INT32_MAX, 0, 0);
}

static uint32_t obey(const qn_emulator_order *order, qn_dsp_mailbox *mailbox) {
    if (order->action == QN_EMULATOR_MAP) {
        return map(order->size, MAP_FRESH, -1);
    }
    if (order->action == QN_EMULATOR_UNMAP) {
        return (uint32_t)call(UNMAP, order->value, order->size, 0, 0, 0);
    }
    qn_rpc_argument arguments[3] = {{{&mailbox->call, order->size}}, {{&mailbox->result, sizeof mailbox->result}}};
    return (uint32_t)quern_skel_handle_invoke(0, order->value, arguments);
}

void _start(void);

// It ends when the host closes the socket, or dies.
void _start(void) {
    uintptr_t mailbox = map(sizeof(qn_dsp_mailbox), MAP_SHARED, QN_EMULATOR_MAILBOX);
    qn_emulator_order order = {0};
    while (mailbox && call(READ, QN_EMULATOR_SOCKET, (uintptr_t)&order, sizeof order, 0, 0) == sizeof order) {
        uint32_t answer = obey(&order, (qn_dsp_mailbox *)mailbox); // NOLINT(performance-no-int-to-ptr)
        call(WRITE, QN_EMULATOR_SOCKET, (uintptr_t)&answer, sizeof answer, 0, 0);
    }
    call(EXIT_PROCESS, mailbox == 0, 0, 0, 0, 0);
}
