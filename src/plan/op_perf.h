// Times each op of a device, at the sizes of real models.
#ifndef QN_PLAN_OP_PERF_H
#define QN_PLAN_OP_PERF_H

#include "device/registry.h"
#include "graph/ops.h"
#include "quant/types.h"

typedef struct qn_op_timing {
    const char *op;
    const char *type;
    char shape[64];
    uint32_t rows; // of all its sequences
    uint32_t sequences;

    double seconds;    // for one call: the median of several runs
    double operations; // of its products; 0 if it has none
    double bytes;      // of the weights or the cache that it must read; for an op with neither, of its rows

    // The time that the device's peaks allow, as a share of `seconds`, and which peak decides it.
    double share;
    bool bound_by_memory;
} qn_op_timing;

typedef struct qn_op_perf_options {
    const char *op; // NULL: all
    qn_type type;   // QN_TYPE_LIMIT: all
    qn_device_peaks peaks;
    uint64_t rotation_bytes; // a few-row op takes turns among this much of weights, so that no cache can hold them
} qn_op_perf_options;

// Returning false stops the run, and `error` is left to the callback's owner.
typedef bool qn_op_timing_report(void *context, const qn_op_timing *timing);

// Ops that the device cannot run are left out.
bool qn_time_ops(qn_device *device, const qn_op_perf_options *options, qn_op_timing_report *report, void *context,
                 quern_error *error);

#endif
