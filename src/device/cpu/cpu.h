// The CPU device's parts. Every thread of the pool walks the whole command list, and the threads share out each
// command by claiming chunks of its outputs. A sum is never split between threads.
#ifndef QN_DEVICE_CPU_H
#define QN_DEVICE_CPU_H

#include "base/checked.h"
#include "base/pool.h"
#include "device/cpu/kernels.h"
#include "device/host.h"

enum {
    QN_CPU_LINE_FLOATS = 16 // in a cache line
};

typedef struct qn_cpu {
    qn_device device;
    const qn_cpu_kernels *kernels;
    qn_reading reading;
    qn_pool *pool;
    uint32_t threads;
} qn_cpu;

// The best kernels that the processor can run, and that are no better than `cap`, which may be NULL.
const qn_cpu_kernels *qn_cpu_choose_kernels(const char *cap, quern_error *error);

// The same with 16-bit float arithmetic, where the ISA has such kernels and the processor can run them.
const qn_cpu_kernels *qn_cpu_with_fp16(const qn_cpu_kernels *kernels);

qn_reading qn_cpu_choose_reading(void);

qn_device *qn_cpu_open(const qn_cpu_kernels *kernels, uint32_t threads, quern_error *error);

// Reads a matrix and packs it into strips, on all threads.
bool qn_cpu_load_matrix(const qn_cpu *cpu, const qn_weight_info *weight, uint8_t *strips, quern_error *error);

bool qn_cpu_measure_peaks(qn_device *device, uint64_t bytes, qn_device_peaks *peaks, quern_error *error);

// One thread's view of the command being run.
typedef struct qn_cpu_call {
    const qn_cpu_kernels *kernels;
    qn_reading reading;
    qn_worker *worker;
    const qn_buffer *slots;
    const qn_step *step;
    const atomic_bool *cancel;

    const qn_command *command;
    uint32_t rows; // live

    uint8_t *own_scratch;
    uint8_t *shared_scratch; // take it through qn_cpu_take_shared
    bool shared_in_use;
} qn_cpu_call;

// A row of one of the command's inputs. A vector has only row 0.
static inline const float *qn_cpu_input(const qn_cpu_call *call, uint32_t input, size_t row) {
    return qn_host_row(call->slots, &call->command->inputs[input], row);
}

static inline float *qn_cpu_output(const qn_cpu_call *call, size_t row) {
    return qn_host_row(call->slots, &call->command->output, row);
}

typedef struct qn_cpu_scratch {
    uint64_t own; // for each thread
    uint64_t shared;
} qn_cpu_scratch;

typedef struct qn_cpu_op {
    void (*run)(qn_cpu_call *call);
    qn_cpu_scratch (*scratch)(const qn_cpu *cpu, const qn_command *command, const qn_step_limits *limits); // or NULL
} qn_cpu_op;

extern const qn_cpu_op qn_cpu_linear;  // matmul and the ops fused around it
extern const qn_cpu_op qn_cpu_experts; // the same for expert_matmul
extern const qn_cpu_op qn_cpu_attention;
extern const qn_cpu_op qn_cpu_attention_map;
extern const qn_cpu_op qn_cpu_causal_conv;
extern const qn_cpu_op qn_cpu_ssm_scan;
extern const qn_cpu_op qn_cpu_gated_delta;
const qn_cpu_op *qn_cpu_row_op(qn_op op); // all others

// The weights' side of a product with some rows of a matrix, the first of which starts a strip. Those of a mapped
// matrix are packed into `packed`.
qn_matmul qn_cpu_matmul_of(const qn_cpu_call *call, const qn_operand *matrix, uint32_t first, uint32_t count,
                           uint8_t *packed);

// Stores one head of a step's row, after RoPE, in its page.
void qn_cpu_store_key(const qn_cpu_call *call, void *pages, uint32_t row, uint32_t head, const float *key);
void qn_cpu_store_value(const qn_cpu_call *call, void *pages, uint32_t row, uint32_t head, const float *value);

// As qn_pool_claim. Once the step is cancelled it hands out nothing, and the threads just meet at the barriers left.
static inline bool qn_cpu_claim(const qn_cpu_call *call, uint32_t count, uint32_t *chunk) {
    while (qn_pool_claim(call->worker, count, chunk)) {
        if (!qn_is_cancelled(call->cancel)) {
            return true;
        }
    }
    return false;
}

// Waits, if need be, until no thread is using the shared scratch for an earlier command.
static inline uint8_t *qn_cpu_take_shared(qn_cpu_call *call) {
    if (call->shared_in_use) {
        qn_pool_barrier(call->worker);
    }
    call->shared_in_use = true;
    return call->shared_scratch;
}

// Sets aside the next `bytes` of a scratch area, and returns their offset.
static inline uint64_t qn_cpu_carve(uint64_t *used, uint64_t bytes) {
    uint64_t offset = *used;
    *used += qn_round_up(bytes, QN_OPERAND_ALIGNMENT);
    return offset;
}

#endif
