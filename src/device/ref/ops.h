// The scalar reference of each op.
#ifndef QN_DEVICE_REF_OPS_H
#define QN_DEVICE_REF_OPS_H

#include "device/host.h"

typedef struct qn_ref_call {
    const qn_command *command;
    const qn_buffer *slots;
    const qn_step *step;
    uint32_t rows; // live
} qn_ref_call;

typedef void qn_ref_op(const qn_ref_call *call);

static inline const float *qn_ref_input(const qn_ref_call *call, uint32_t input, size_t row) {
    return qn_host_row(call->slots, &call->command->inputs[input], row);
}

// NULL if the command lacks it.
static inline const float *qn_ref_vector(const qn_ref_call *call, uint32_t input) {
    return qn_host_address(call->slots, &call->command->inputs[input]);
}

static inline float *qn_ref_output(const qn_ref_call *call, size_t row) {
    return qn_host_row(call->slots, &call->command->output, row);
}

static inline float *qn_ref_scratch(const qn_ref_call *call) {
    return call->slots[QN_SLOT_SCRATCH].host;
}

void qn_ref_decode_row(const qn_ref_call *call, const qn_operand *matrix, size_t row, float *values);
double qn_ref_dot(const float *x, const float *y, size_t count);

qn_ref_op qn_ref_kv_write, qn_ref_attention, qn_ref_attention_map;
qn_ref_op qn_ref_route, qn_ref_expert_matmul, qn_ref_combine;
qn_ref_op qn_ref_causal_conv, qn_ref_ssm_scan, qn_ref_gated_delta;

// NULL for a fused op.
qn_ref_op *qn_ref_op_of(qn_op op);

// The floats of scratch that a command uses.
uint64_t qn_ref_scratch_floats(const qn_command *command, const qn_step_limits *limits);

#endif
