// The protocol between a host and a far side that computes for it. Every record is little-endian, of fixed width, and
// free of pointers, so a 32-bit program with no libc can share this header. docs/remote.md has the conversation.
#ifndef QN_DEVICE_REMOTE_WIRE_H
#define QN_DEVICE_REMOTE_WIRE_H

#include "device/command.h"

enum {
    QN_WIRE_MAGIC = 0x6e727551, // "Qurn"
    QN_WIRE_VERSION = 1,
    QN_WIRE_PATH_SIZE = 4096,
    QN_WIRE_MESSAGE_SIZE = 1024, // the most bytes of a failure's text
    QN_WIRE_MOST_ROWS = 1 << 28, // or positions, or columns, that a far side accepts
};

// Commands and steps travel as they are, so a change to them, or to what an op means, needs a new version too.
_Static_assert(sizeof(qn_command) == 536 && sizeof(qn_step) == 40 && sizeof(qn_step_row) == 20 &&
                   sizeof(qn_step_sequence) == 28 && QN_OP_COUNT == 29,
               "raise QN_WIRE_VERSION");

// The first bytes in each direction, in every version.
typedef struct qn_wire_greeting {
    uint32_t magic;
    uint32_t version;
} qn_wire_greeting;

// Each request's body, and then that of its reply. Buffers and lists have numbers from 1.
typedef enum qn_wire_kind {
    QN_WIRE_OPEN,          // qn_wire_options -> qn_wire_limits
    QN_WIRE_CLOSE,         //
    QN_WIRE_COST,          // qn_wire_cost -> int64_t nanoseconds, negative if it cannot run the command
    QN_WIRE_WEIGHT_BYTES,  // qn_wire_shape -> uint64_t
    QN_WIRE_SCRATCH_BYTES, // qn_wire_list, its commands -> uint64_t
    QN_WIRE_ALLOC,         // qn_wire_alloc, a uint64_t end for each part -> uint32_t buffer
    QN_WIRE_FREE,          // uint32_t buffer. The lists that use it are released
    QN_WIRE_FIND,          // qn_wire_tensor -> qn_wire_found
    QN_WIRE_LOAD,          // qn_wire_weight, then its qn_wire_tensors, or with none its rows in the file layout
    QN_WIRE_PREPARE,       // qn_wire_list, its commands, a uint32_t buffer or 0 for each slot -> uint32_t list
    QN_WIRE_RELEASE,       // uint32_t list
    QN_WIRE_WRITE,         // qn_wire_range, its bytes
    QN_WIRE_READ,          // qn_wire_range -> its bytes
    QN_WIRE_COPY,          // a qn_wire_range to write, and one of that size to read
    QN_WIRE_SUBMIT,        // qn_wire_submit, a step -> if it is timed, uint64_t nanoseconds for each command
    QN_WIRE_KINDS,
} qn_wire_kind;

typedef struct qn_wire_request {
    uint32_t kind;
    uint32_t number; // its reply repeats it, and a cancel names it
    uint64_t size;   // of the body that follows
} qn_wire_request;

#define QN_WIRE_PULSE UINT32_MAX

// One for each request, in order. Between them a busy far side sends pulses, which have no body.
typedef struct qn_wire_reply {
    uint32_t status; // a quern_status, or QN_WIRE_PULSE. A failure's body is its text
    uint32_t number;
    uint64_t size;
    uint64_t computing; // nanoseconds that a submit took on the device
} qn_wire_reply;

typedef struct qn_wire_options {
    uint32_t threads;
    uint32_t no_fp16;
    char isa[32]; // every text ends with a NUL
} qn_wire_options;

// As in qn_device_limits.
typedef struct qn_wire_limits {
    uint64_t memory;
    uint64_t largest_buffer;
    uint32_t threads;
    uint32_t has_half_products;
    uint32_t attends_in_fp16;
    uint32_t reads_files; // it is worth asking QN_WIRE_FIND
    char description[128];
    char kernels[32];
} qn_wire_limits;

typedef struct qn_wire_cost {
    qn_command command;
    uint64_t rows;
} qn_wire_cost;

typedef struct qn_wire_shape {
    uint32_t type;
    uint32_t rows;
    uint32_t columns;
    uint32_t is_matrix;
} qn_wire_shape;

typedef struct qn_wire_list {
    qn_step_limits limits;
    uint32_t command_count;
    uint32_t slot_count;
} qn_wire_list;

typedef struct qn_wire_alloc {
    uint64_t size;
    uint32_t dense;
    uint32_t part_count; // 0: it is in one piece
} qn_wire_alloc;

typedef struct qn_wire_range {
    uint64_t offset;
    uint64_t size;
    uint64_t buffer;
} qn_wire_range;

// Bytes of a file, as the host names it.
typedef struct qn_wire_tensor {
    uint64_t offset;
    uint64_t bytes;
    uint64_t stamp; // a hash of the host's qn_file_stamp
    uint64_t type;
    char path[QN_WIRE_PATH_SIZE];
} qn_wire_tensor;

typedef enum qn_wire_finding {
    QN_WIRE_ABSENT,
    QN_WIRE_SAME_FILE, // by its stamp
    QN_WIRE_HASHED,    // another file of that name, which the host must compare
} qn_wire_finding;

typedef struct qn_wire_found {
    uint64_t finding;
    uint64_t hash;
} qn_wire_found;

// As in qn_weight_info.
typedef struct qn_wire_weight {
    uint64_t offset;
    uint32_t buffer;
    uint32_t tensor_count;
    qn_wire_shape shape;
    uint32_t first_row;
    uint32_t run;
    uint32_t period;
    uint32_t transposed_rows;
    uint32_t is_stack;
    uint32_t has_scales;
} qn_wire_weight;

// The step that follows has limits that are its live counts, so it has no unused rows.
typedef struct qn_wire_submit {
    uint32_t list;
    uint32_t timed;
} qn_wire_submit;

// ---- Over shared memory ---------------------------------------------------------------------------------------------

enum {
    QN_WIRE_RING_BYTES = 1 << 20
};

// What one side writes. Counts of bytes wrap around, and all four words are accessed atomically.
typedef struct qn_wire_side {
    uint32_t sent;      // into `ring`
    uint32_t received;  // from the other side's
    uint32_t asleep;    // the other side must wake it after changing a count
    uint32_t cancelled; // the number of a submit that may be cut short
    uint8_t padding[112];
    uint8_t ring[QN_WIRE_RING_BYTES];
} qn_wire_side;

typedef struct qn_wire_memory {
    qn_wire_side host;
    qn_wire_side far;
} qn_wire_memory;

#endif
