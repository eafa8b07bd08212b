// The `ref` device: runs the scalar reference of each op, on one thread, over weights in the file layout.
#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/ref/ops.h"
#include "device/work.h"

extern const qn_device_class qn_ref_device;

static qn_device *ref_open(const qn_device_options *options, quern_error *error) {
    (void)options;
    qn_device *device = qn_alloc(1, sizeof *device, error);
    if (device) {
        device->class = &qn_ref_device;
    }
    return device;
}

static void ref_close(qn_device *device) {
    qn_free(device);
}

static void ref_limits(const qn_device *device, qn_device_limits *limits) {
    (void)device;
    *limits = (qn_device_limits){
        .name = "ref",
        .description = "plain C, slow, for checking other devices",
        .kernels = "scalar",
        .threads = 1,
        .memory = qn_os_available_memory(),
        .layout = "rows",
        .layout_version = 1,
    };
}

static double ref_cost(const qn_device *device, const qn_command *command, uint32_t rows) {
    (void)device;
    return qn_ref_op_of(command->op) ? qn_command_row_work(command) * (rows + 1) : QN_CANNOT_RUN;
}

static uint64_t ref_weight_bytes(const qn_device *device, const qn_weight_info *weight) {
    (void)device;
    return qn_weight_bytes(weight);
}

static uint64_t ref_scratch_bytes(const qn_device *device, const qn_command_list *list) {
    (void)device;
    uint64_t floats = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        floats = qn_max(floats, qn_ref_scratch_floats(&list->commands[i], &list->limits));
    }
    return floats * sizeof(float);
}

static bool ref_submit(qn_device *device, qn_prepared *prepared, const qn_submission *submission, qn_fence *fence,
                       quern_error *error) {
    if (!qn_host_take_turn(device, fence, error)) {
        return false;
    }

    for (uint32_t i = 0; i < prepared->list.count && !qn_is_cancelled(submission->cancel); i++) {
        const qn_command *command = &prepared->list.commands[i];
        qn_ref_call call = {command, prepared->slots, submission->step, qn_command_rows(command, submission->step)};

        uint64_t start = submission->times ? qn_os_time() : 0;
        if (call.rows > 0) {
            qn_ref_op_of(command->op)(&call);
        }
        if (submission->times) {
            submission->times[i] = qn_os_time() - start;
        }
    }
    return true;
}

const qn_device_class qn_ref_device = {
    .name = "ref",
    .is_host = true,
    .open = ref_open,
    .close = ref_close,
    .limits = ref_limits,
    .cost = ref_cost,
    .weight_bytes = ref_weight_bytes,
    .scratch_bytes = ref_scratch_bytes,
    .alloc = qn_host_alloc,
    .free = qn_host_free,
    .load_weight = qn_host_load_rows,
    .prepare = qn_host_prepare,
    .release = qn_host_release,
    .copy = qn_host_copy,
    .submit = ref_submit,
    .wait = qn_host_wait,
};
