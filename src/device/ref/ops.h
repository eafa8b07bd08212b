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

// NULL for a fused op.
qn_ref_op *qn_ref_op_of(qn_op op);

// The floats of scratch that a command uses.
uint64_t qn_ref_scratch_floats(const qn_command *command, const qn_step_limits *limits);

#endif
