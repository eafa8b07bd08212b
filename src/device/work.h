// The work that a command stands for, whichever device runs it: what costs and rates are worked out from.
#ifndef QN_DEVICE_WORK_H
#define QN_DEVICE_WORK_H

#include "device/command.h"

// A multiply-add is two operations. Only the products of matmuls, attention and recurrent ops count.
typedef struct qn_command_work {
    double int8_operations;  // over quantized weights
    double bf16_operations;  // over BF16 weights
    double int16_operations; // of attention. A device does half as many of them as of int8
    double float_operations;
    double bytes; // of the matrices or the cache that it must read; for an op with neither, of its rows in and out
} qn_command_work;

qn_command_work qn_command_work_of(const qn_command *command, const qn_step *step);

static inline double qn_work_operations(const qn_command_work *work) {
    return work->int8_operations + work->int16_operations + work->bf16_operations + work->float_operations;
}

// For a device's costs: the outputs of one row, and the multiply-adds of the command's matrices for it.
double qn_command_row_work(const qn_command *command);

#endif
