// A plugin for qemu-aarch64 and qemu-hexagon that turns the guest's clocks into a count of its instructions, one for
// each nanosecond. Whatever a program then reports as a time is a count. The guest must compute on one thread.
//
// With the argument marks=on, it also prints the count after each of the guest's writes to standard error.
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

// Version 1 of qemu's plugin interface, which is that of qemu 6.0 to 8.2. Debian does not package its header.
struct qemu_plugin_tb;
struct qemu_plugin_insn;
typedef void translation_callback(uint64_t plugin, struct qemu_plugin_tb *block);
typedef void call_callback(uint64_t plugin, unsigned cpu, int64_t number, uint64_t first, uint64_t second, uint64_t,
                           uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
typedef void return_callback(uint64_t plugin, unsigned cpu, int64_t number, int64_t result);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, translation_callback *callback);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, call_callback *callback);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t plugin, return_callback *callback);
void qemu_plugin_register_vcpu_tb_exec_inline(struct qemu_plugin_tb *block, int operation, void *counter,
                                              uint64_t step);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *block);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *instruction);
void *qemu_plugin_insn_haddr(const struct qemu_plugin_insn *instruction);
const void *qemu_plugin_insn_data(const struct qemu_plugin_insn *instruction);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *instruction);

#define EXPORTED __attribute__((visibility("default")))
EXPORTED int qemu_plugin_version = 1;
EXPORTED int qemu_plugin_install(uint64_t plugin, const void *information, int count, char **arguments);

enum {
    ADD_INLINE = 0,
    GUEST_WRITE = 64,
    GUEST_CLOCK_GETTIME = 113,
    HEXAGON_CLOCK_GETTIME = 403,
    NANOSECONDS = 1000000000,
};

static uint64_t instructions;
static uint64_t guest_base; // what the host adds to a guest's address
static bool prints_marks;
static bool is_hexagon;
static _Thread_local uint64_t call_arguments[2];

// qemu takes a Hexagon packet for one instruction. Of its words, a duplex is two, and a constant's extension none.
static uint64_t count_in_packets(const struct qemu_plugin_tb *block) {
    uint64_t count = 0;
    for (size_t index = 0; index < qemu_plugin_tb_n_insns(block); index++) {
        const struct qemu_plugin_insn *packet = qemu_plugin_tb_get_insn(block, index);
        for (size_t at = 0; at < qemu_plugin_insn_size(packet); at += sizeof(uint32_t)) {
            uint32_t word = 0;
            memcpy(&word, (const char *)qemu_plugin_insn_data(packet) + at, sizeof word);
            count += (word >> 14 & 3) == 0 ? 2 : word >> 28 != 0;
        }
    }
    return count;
}

static void count_block(uint64_t plugin, struct qemu_plugin_tb *block) {
    (void)plugin;
    const struct qemu_plugin_insn *first = qemu_plugin_tb_get_insn(block, 0);
    if (qemu_plugin_insn_haddr(first)) {
        guest_base = (uintptr_t)qemu_plugin_insn_haddr(first) - qemu_plugin_insn_vaddr(first);
    }
    uint64_t count = is_hexagon ? count_in_packets(block) : qemu_plugin_tb_n_insns(block);
    qemu_plugin_register_vcpu_tb_exec_inline(block, ADD_INLINE, &instructions, count);
}

static void note_call(uint64_t plugin, unsigned cpu, int64_t number, uint64_t first, uint64_t second, uint64_t third,
                      uint64_t fourth, uint64_t fifth, uint64_t sixth, uint64_t seventh, uint64_t eighth) {
    (void)plugin, (void)cpu, (void)number, (void)third, (void)fourth, (void)fifth, (void)sixth, (void)seventh,
        (void)eighth;
    call_arguments[0] = first;
    call_arguments[1] = second;
}

static void end_call(uint64_t plugin, unsigned cpu, int64_t number, int64_t result) {
    (void)plugin, (void)cpu;
    if (number == (is_hexagon ? HEXAGON_CLOCK_GETTIME : GUEST_CLOCK_GETTIME) && result == 0) {
        const uint64_t time[2] = {instructions / NANOSECONDS, instructions % NANOSECONDS};
        memcpy((void *)(guest_base + call_arguments[1]), time, sizeof time); // NOLINT(performance-no-int-to-ptr)
    } else if (number == GUEST_WRITE && call_arguments[0] == 2 && prints_marks) {
        (void)fprintf(stderr, "<%" PRIu64 " instructions>", instructions);
    }
}

int qemu_plugin_install(uint64_t plugin, const void *information, int count, char **arguments) {
    is_hexagon = strcmp(*(const char *const *)information, "hexagon") == 0; // its first member
    prints_marks = count == 1 && strcmp(arguments[0], "marks=on") == 0;
    if (count > (int)prints_marks) {
        (void)fputs("qemu_clock: the only argument is marks=on\n", stderr);
        return 1;
    }
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, count_block);
    qemu_plugin_register_vcpu_syscall_cb(plugin, note_call);
    qemu_plugin_register_vcpu_syscall_ret_cb(plugin, end_call);
    return 0;
}
