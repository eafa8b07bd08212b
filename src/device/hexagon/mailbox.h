// How the bytes of the remote protocol (device/remote/wire.h) reach a DSP, which runs only while it is called. One
// exchange hands it requests and brings back replies. It has no heap: it asks the host for each region of memory.
#ifndef QN_DEVICE_HEXAGON_MAILBOX_H
#define QN_DEVICE_HEXAGON_MAILBOX_H

#include <stdint.h>

enum {
    QN_DSP_VERSION = 2,               // of this file
    QN_DSP_MAILBOX_BYTES = 1 << 20,   // each way
    QN_DSP_STATE_BYTES = 1 << 20,     // for its tables and its threads' stacks
    QN_DSP_OTHER_VERSION = 0x51560000 // what an exchange returns to a host of another version
};

// FastRPC's numbers for the methods: 0 opens a handle, and 1 closes it. Each has one buffer in and one out. The last
// two come before any exchange has compared versions, so they never change.
enum {
    QN_DSP_EXCHANGE = 2, // qn_dsp_call -> qn_dsp_result
    QN_DSP_ATTACH = 3,   // the int32_t descriptor of a buffer that the host has mapped -> its uint32_t address, or 0
    QN_DSP_DETACH = 4,   // likewise, before the host unmaps it -> 0
};

// Addresses are the DSP's. A region is zeroed, and starts at a page.
typedef struct qn_dsp_call {
    uint32_t version;
    uint32_t state;     // a region of QN_DSP_STATE_BYTES, the same for a whole session
    uint32_t granted;   // the region that the last result wanted, or 0 if there is no room
    uint32_t cancelled; // the number of a submit that may be cut short
    uint32_t size;
    uint32_t padding[27];
    uint8_t bytes[QN_DSP_MAILBOX_BYTES];
} qn_dsp_call;

typedef struct qn_dsp_result {
    uint32_t taken;    // of the call's bytes. The next call starts with the others
    uint32_t released; // a region that it is done with, or 0
    uint32_t wanted;   // the size of a new one, or 0
    uint32_t size;
    uint32_t padding[28];
    uint8_t bytes[QN_DSP_MAILBOX_BYTES];
} qn_dsp_result;

typedef struct qn_dsp_mailbox {
    qn_dsp_call call;
    qn_dsp_result result;
} qn_dsp_mailbox;

// ---- Under qemu -----------------------------------------------------------------------------------------------------

// The program gets the mailbox and a socket at these descriptors. It answers each order with one uint32_t.
enum {
    QN_EMULATOR_MAILBOX = 3,
    QN_EMULATOR_SOCKET = 4,
};

typedef enum qn_emulator_action {
    QN_EMULATOR_INVOKE, // `value` is FastRPC's word of a method and its counts -> the method's code
    QN_EMULATOR_MAP,    // `size` -> an address, or 0
    QN_EMULATOR_UNMAP,  // `value` is the address
} qn_emulator_action;

typedef struct qn_emulator_order {
    uint32_t action;
    uint32_t value;
    uint32_t size; // for an invocation, that of the call
} qn_emulator_order;

#endif
